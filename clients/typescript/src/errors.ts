// One tree of errors, made from the service's problem details (RFC 9457).

const PROBLEM_PREFIX = "urn:markov-bandit:problem:";

/** One bad field of a request, at a JSON pointer such as `#/rewards/3/arm`. */
export interface FieldError {
  pointer: string;
  detail: string;
}

/** Why a request failed. `type` is fixed for each cause; `detail` says what to change. */
export interface Problem {
  status: number;
  type: string;
  title: string;
  detail: string;
  errors: FieldError[];
}

export class BanditError extends Error {
  override name = this.constructor.name;
}

/** No usable answer came in time. A write may or may not have been committed. */
export class Unavailable extends BanditError {}

/** The answer was still 429 at the deadline, as when arms are at `max_pending`. */
export class Busy extends Unavailable {
  constructor(
    message: string,
    readonly retryAfterMs: number,
  ) {
    super(message);
  }
}

/** The service said no and changed nothing. Sending the same again will not help. */
export class Refused extends BanditError {
  constructor(readonly problem: Problem) {
    super(`${problem.status} ${problem.title}: ${problem.detail}`);
  }

  /** False for the answer of a proxy. */
  get isFromService(): boolean {
    return this.problem.type.startsWith(PROBLEM_PREFIX);
  }

  static from(problem: Problem): Refused {
    if (problem.type === `${PROBLEM_PREFIX}paused`) return new Paused(problem);
    if (problem.type === `${PROBLEM_PREFIX}reward-conflict`) return new RewardConflict(problem);
    return new (BY_STATUS[problem.status] ?? Refused)(problem);
  }
}

/** Something in the request is wrong; `problem.errors` points at each bad field. */
export class InvalidRequest extends Refused {
  /** What the service would answer, for a decision that is made without it. */
  static at(pointer: string, detail: string, cause = "invalid-request"): InvalidRequest {
    const [type, title] = [PROBLEM_PREFIX + cause, "The request is invalid"];
    return new InvalidRequest({ status: 422, type, title, detail, errors: [{ pointer, detail }] });
  }
}

export class Unauthorized extends Refused {}
export class Forbidden extends Refused {}
export class NotFound extends Refused {}

/** The request contradicts what is stored. */
export class Conflict extends Refused {}

/** That play already has a different reward. */
export class RewardConflict extends Conflict {}

export class Paused extends Conflict {
  constructor(
    problem: Problem = {
      status: 409,
      type: `${PROBLEM_PREFIX}paused`,
      title: "The experiment is paused",
      detail: 'Resume it with update({ status: "running" }).',
      errors: [],
    },
  ) {
    super(problem);
  }
}

const BY_STATUS: Record<number, typeof Refused> = {
  400: InvalidRequest,
  401: Unauthorized,
  403: Forbidden,
  404: NotFound,
  409: Conflict,
  413: InvalidRequest,
  422: InvalidRequest,
};
