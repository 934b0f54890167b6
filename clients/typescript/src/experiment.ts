// Deciding and reporting, through the service.

import { Paused, Unavailable } from "./errors.js";
import { Management, once } from "./management.js";
import type {
  Decision,
  DecisionRequest,
  Outcome,
  Receipt,
  Repeatable,
  Reward,
  SubjectEvent,
} from "./messages.js";
import { type Call, finite, randomId, type Transport } from "./transport.js";

/** Keeps an outage, or a pause, from breaking the caller's request. */
export interface Fallback {
  /** The arms to play in the meantime, best first. */
  arms: readonly string[];
  /** How many of them make a decision; all by default. Spare ones replace excluded ones. */
  plays?: number;
  /** How long to wait for the service, retries included. 500 by default. */
  afterMs?: number;
  /** After three failures in a row, how long to fall back without asking. 2,000 by default. */
  recheckMs?: number;
}

type Answer = Pick<Decision, "id" | "round" | "arms" | "explored" | "holdout" | "propensities"> & {
  created_at: string;
};
export type Reported = Record<string, unknown>;

export const NOTHING: Receipt = { accepted: 0, duplicates: 0, late: 0, dropped: 0, queued: 0 };
const FAILURES_BEFORE_RESTING = 3; // One slow answer is no outage.

export class Experiment extends Management {
  readonly #fallback: Fallback | undefined;
  #failures = 0;
  #askAgainAt = 0;

  constructor(transport: Transport, key: string, fallback?: Fallback) {
    super(transport, key);
    const { arms, plays = 1 } = fallback ?? {};
    if (arms && !(plays >= 1 && plays <= arms.length)) {
      throw new RangeError("a fallback needs at least one arm, and no more plays than arms");
    }
    this.#fallback = fallback;
  }

  async decide(request: DecisionRequest & Repeatable = {}): Promise<Decision> {
    const { subject, context, exclude } = request;
    const [decision] = await this.orFallBack([request], async () => {
      const body = { subject, context, exclude };
      const call = { method: "POST", body, headers: once(request), expects: "arms" };
      return [decisionOf(await this.ask<Answer>("/decisions", call))];
    });
    return decision;
  }

  /** Up to 1,000 decisions at once: so many alike, or one for each request. */
  decideBatch(batch: number | DecisionRequest[], options: Repeatable = {}): Promise<Decision[]> {
    return this.orFallBack(requestsOf(batch), async () => {
      const body = typeof batch === "number" ? { count: batch } : { requests: batch };
      const call = { method: "POST", body, headers: once(options), expects: "items" };
      return (await this.ask<{ items: Answer[] }>("/decisions/batch", call)).items.map(decisionOf);
    });
  }

  /** Reports one play, by its decision or that decision's id. */
  reward(decision: Reward["decision"], outcome: Outcome): Promise<Receipt> {
    return this.rewardMany([{ ...outcome, decision }]);
  }

  /** Reports up to 10,000 plays of any decisions, all or nothing. */
  async rewardMany(rewards: Reward[]): Promise<Receipt> {
    const real = rewards.map(rewardJson).filter((reward) => reward.decision_id !== null);
    const receipt = real.length ? await this.deliver("rewards", real) : NOTHING;
    return { ...receipt, dropped: receipt.dropped + rewards.length - real.length };
  }

  /** Reports what a subject did, where the unit is the subject. */
  event(event: SubjectEvent): Promise<Receipt> {
    return this.events([event]);
  }

  /** Reports up to 10,000 events, all or nothing. */
  async events(events: SubjectEvent[]): Promise<Receipt> {
    const items = events.map(({ id = randomId(), subject, value, at }) => {
      return { id, subject, value: finite("value", value), at };
    });
    return items.length ? this.deliver("events", items) : { ...NOTHING };
  }

  protected async deliver(route: "rewards" | "events", items: Reported[]): Promise<Receipt> {
    try {
      const call = { method: "POST", body: { [route]: items }, expects: "accepted" };
      return { ...NOTHING, ...(await this.ask<Receipt>(`/${route}`, call)) };
    } catch (error) {
      if (!this.#fallback || !(error instanceof Unavailable)) throw error;
      this.transport.warn(`Dropping ${items.length} ${route} for ${this.key}: ${error.message}`);
      return { ...NOTHING, dropped: items.length };
    }
  }

  protected ask<T>(route: string, call: Omit<Call, "path">): Promise<T> {
    const deadlineMs = this.#fallback && (this.#fallback.afterMs ?? 500);
    return this.transport.send({ ...call, path: this.path + route, deadlineMs });
  }

  protected async orFallBack(requests: DecisionRequest[], decide: () => Promise<Decision[]>) {
    const spares = this.spares(requests);
    if (spares && performance.now() < this.#askAgainAt) return spares;
    try {
      const decisions = await decide();
      this.#failures = 0;
      return decisions;
    } catch (error) {
      if (!spares || !(error instanceof Unavailable || error instanceof Paused)) throw error;
      this.transport.warn(`Playing the fallback arms of ${this.key}: ${error.message}`);
      if (++this.#failures >= FAILURES_BEFORE_RESTING) {
        this.#askAgainAt = performance.now() + (this.#fallback?.recheckMs ?? 2_000);
      }
      return spares;
    }
  }

  /** A fallback decision for each request, unless any would have no arm. */
  protected spares(requests: DecisionRequest[]): Decision[] | undefined {
    const fallback = this.#fallback;
    if (!fallback) return undefined;
    const spares = requests.map(({ exclude }): Decision => {
      const arms = fallback.arms.filter((arm) => !exclude?.includes(arm)).slice(0, fallback.plays);
      const unknown = { id: null, round: null, explored: null, propensities: null, version: null };
      const createdAt = new Date();
      return { ...unknown, arms, arm: arms[0], holdout: false, fallback: true, createdAt };
    });
    return spares.every((spare) => spare.arms.length) ? spares : undefined;
  }
}

export function requestsOf(batch: number | DecisionRequest[]): DecisionRequest[] {
  return typeof batch === "number" ? Array.from({ length: batch }, () => ({})) : batch;
}

function decisionOf(answer: Answer): Decision {
  const { id, round, arms, explored, holdout, propensities = null } = answer;
  const rest = { fallback: false, createdAt: new Date(answer.created_at), version: null };
  return { id, round, arms, arm: arms[0], explored, holdout, propensities, ...rest };
}

function rewardJson({ decision, arm, state, value, skipped }: Reward): Reported {
  const isWhole = typeof decision === "object" && decision !== null;
  arm ??= isWhole && decision.arms.length === 1 ? decision.arm : undefined;
  if (arm === undefined) {
    throw new TypeError("name the arm: only a decision with a single arm implies it");
  }
  const decision_id = isWhole ? decision.id : decision;
  return { decision_id, arm, state, value: finite("value", value), skipped };
}
