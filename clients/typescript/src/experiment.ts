// Deciding and reporting through the service, and what a fallback does when it cannot answer.

import {
  BanditError,
  Conflict,
  InvalidRequest,
  NotFound,
  RewardConflict,
  Unavailable,
} from "./errors.js";
import { type Decider, UNENROLLED } from "./local/decider.js";
import type { Reported } from "./local/outbox.js";
import { EXPERIMENTS, Management, once } from "./management.js";
import type {
  Decision,
  DecisionRequest,
  Definition,
  LocalStatus,
  Outcome,
  Receipt,
  Repeatable,
  Reward,
  StoredExperiment,
  SubjectEvent,
} from "./messages.js";
import { type Call, finite, randomId, type Transport } from "./transport.js";

/** Keeps the application working through an outage, a pause, a deletion or a revoked key. */
export interface Fallback {
  /** The arms to play in the meantime, best first. */
  arms: readonly string[];
  /** How many of them make a decision; all by default. Spare ones replace excluded ones. */
  plays?: number;
  /** How long to wait for the service, retries included. 500 by default. */
  afterMs?: number;
  /** After three failures in a row, how long to fall back without asking. 2,000 by default. */
  recheckMs?: number;
  /** By arm, what a decision's `payloads` hold in the meantime. */
  payloads?: Record<string, unknown>;
}

/** What a handle gets from its client. */
export interface Shared {
  transport: Transport;
  /** Each definition whose `create` met an outage, until the service is known to have it. */
  uncreated: Map<string, Definition>;
  /** Only a local experiment, or one with a fallback, has one. It holds the queue. */
  decider: Decider | undefined;
}

type Answer = Omit<Decision, "arm" | "payload" | "fallback" | "createdAt" | "version"> & {
  created_at: string;
};

const NOTHING: Receipt = { accepted: 0, duplicates: 0, late: 0, dropped: 0, queued: 0, ignored: 0 };
const FAILURES_BEFORE_RESTING = 3; // One slow answer is not yet an outage.

export class Experiment extends Management {
  readonly #shared: Shared;
  #failures = 0;
  #askAgainAt = 0;

  constructor(
    shared: Shared,
    key: string,
    protected readonly fallback?: Fallback,
  ) {
    super(shared.transport, key);
    const { arms, plays = 1 } = fallback ?? {};
    if (arms && !(plays >= 1 && plays <= arms.length)) {
      throw new RangeError("a fallback needs at least one arm, and no more plays than arms");
    }
    this.#shared = shared;
  }

  /**
   * The same definition again is harmless. With a fallback, an outage gives undefined, and a later
   * decision creates the experiment.
   */
  async create(definition: Definition): Promise<StoredExperiment | undefined> {
    try {
      return await this.#create(definition, this.fallback && this.transport.timeoutMs);
    } catch (error) {
      const isMistake = error instanceof InvalidRequest || error instanceof Conflict;
      if (!this.fallback || !(error instanceof BanditError) || isMistake) throw error;
      this.transport.warn(`Cannot create ${this.key} yet: ${error.message}`);
      this.#shared.uncreated.set(this.key, definition);
    }
  }

  async decide(request: DecisionRequest & Repeatable = {}): Promise<Decision> {
    const { subject, context, exclude } = request;
    const body = { subject, context, exclude };
    const call = { method: "POST", body, headers: once(request), expects: "arms" };
    const decide = async () => decisionOf(await this.ask<Answer>("/decisions", call));
    return this.orFallBack(decide, this.spares([request])?.[0]);
  }

  /** Up to 1,000 decisions at once: so many alike, or one for each request. */
  decideBatch(batch: number | DecisionRequest[], options: Repeatable = {}): Promise<Decision[]> {
    const body = typeof batch === "number" ? { count: batch } : { requests: batch };
    const call = { method: "POST", body, headers: once(options), expects: "items" };
    const decide = async () =>
      (await this.ask<{ items: Answer[] }>("/decisions/batch", call)).items.map(decisionOf);
    return this.orFallBack(decide, this.spares(requestsOf(batch)));
  }

  /** Reports one play, by its decision or that decision's id. */
  reward(decision: Reward["decision"], outcome: Outcome): Promise<Receipt> {
    return this.rewardMany([{ ...outcome, decision }]);
  }

  /** Reports up to 10,000 plays of any decisions, all or nothing. */
  async rewardMany(rewards: Reward[]): Promise<Receipt> {
    const items = rewards.map(rewardJson);
    const real = items.filter(({ decision_id: id }) => id !== null && id !== UNENROLLED);
    const receipt = { ...NOTHING, ...(real.length ? await this.deliver("rewards", real) : {}) };
    const dropped = items.filter(({ decision_id: id }) => id === null).length;
    receipt.dropped += dropped;
    receipt.ignored += items.length - real.length - dropped;
    return receipt;
  }

  /** Reports what a subject did: the reward, or a metric by `name`. */
  event(event: SubjectEvent): Promise<Receipt> {
    return this.events([event]);
  }

  /** Reports up to 10,000 events, all or nothing. */
  async events(events: SubjectEvent[]): Promise<Receipt> {
    const items = events.map(({ id = randomId(), subject, name, value, at }) => {
      return { id, subject, name, value: finite("value", value), at };
    });
    return { ...NOTHING, ...(items.length ? await this.deliver("events", items) : {}) };
  }

  /** Sends all that is queued. Throws `Unavailable` if nothing moves for a deadline. */
  async flush(): Promise<void> {
    await this.#shared.decider?.background.flush();
  }

  /** The allocation in use, and what has been queued, sent and dropped. */
  localStatus(): LocalStatus {
    const { decider } = this.#shared;
    if (decider) return decider.status();
    throw new TypeError("only an experiment that is local or has a fallback has a queue");
  }

  protected async deliver(
    route: "rewards" | "events",
    items: Reported[],
  ): Promise<Partial<Receipt>> {
    try {
      const call = { method: "POST", body: { [route]: items }, expects: "accepted" };
      return await this.ask<Receipt>(`/${route}`, call);
    } catch (error) {
      const { decider } = this.#shared;
      if (!decider || !isCovered(error)) throw error;
      const what = `${items.length} ${route} for ${this.key}: ${error.message}`;
      const mayPass = error instanceof Unavailable;
      this.transport.warn(`${mayPass ? "Queueing" : "Dropping"} ${what}`);
      return mayPass ? decider.report(route, items) : { dropped: items.length };
    }
  }

  protected ask<T>(route: string, call: Omit<Call, "path">): Promise<T> {
    return this.transport.send({ ...call, path: this.path + route, deadlineMs: this.#afterMs });
  }

  /** Gives `spare`, if there is one, when the service cannot answer. */
  protected async orFallBack<T>(ask: () => Promise<T>, spare: T | undefined): Promise<T> {
    if (spare && performance.now() < this.#askAgainAt) return spare;
    const { uncreated } = this.#shared;
    try {
      const answer = await ask().catch(async (error) => {
        const definition = uncreated.get(this.key);
        if (!definition || !(error instanceof NotFound)) throw error;
        await this.#create(definition, this.#afterMs);
        return ask();
      });
      this.#failures = 0;
      uncreated.delete(this.key);
      return answer;
    } catch (error) {
      if (!spare || !(isCovered(error) || uncreated.has(this.key))) throw error;
      this.transport.warn(`Playing the fallback arms of ${this.key}: ${error}`);
      if (++this.#failures >= FAILURES_BEFORE_RESTING) {
        this.#askAgainAt = performance.now() + (this.fallback?.recheckMs ?? 2_000);
      }
      return spare;
    }
  }

  /** A fallback decision for each request, unless any would have no arm. */
  protected spares(requests: DecisionRequest[]): Decision[] | undefined {
    const { fallback } = this;
    if (!fallback) return undefined;
    const spares = requests.map(({ exclude }) => {
      const arms = fallback.arms.filter((arm) => !exclude?.includes(arm)).slice(0, fallback.plays);
      const payloads = fallback.payloads
        ? arms.map((arm) => fallback.payloads?.[arm] ?? null)
        : null;
      const unknown = { id: null, round: null, explored: null, propensities: null, reason: null };
      return decisionOf({
        ...unknown,
        arms,
        payloads,
        holdout: false,
        enrolled: false,
        created_at: new Date().toISOString(),
      });
    });
    return spares.every((spare) => spare.arms.length) ? spares : undefined;
  }

  get #afterMs(): number | undefined {
    return this.fallback && (this.fallback.afterMs ?? 500);
  }

  #create(definition: Definition, deadlineMs?: number): Promise<StoredExperiment> {
    const body = { ...definition, key: this.key };
    return this.transport.send({ method: "POST", path: EXPERIMENTS, body, deadlineMs });
  }
}

/** A fallback hides every failure but those that only a change to the program can mend. */
function isCovered(error: unknown): error is BanditError {
  if (!(error instanceof InvalidRequest)) {
    return error instanceof BanditError && !(error instanceof RewardConflict);
  }
  // A decision is unknown once its experiment has been deleted and created again.
  const faults = error.problem.errors;
  return faults.length > 0 && faults.every(({ pointer }) => pointer.endsWith("/decision_id"));
}

export function requestsOf(batch: number | DecisionRequest[]): DecisionRequest[] {
  return typeof batch === "number" ? Array.from({ length: batch }, () => ({})) : batch;
}

function decisionOf({ created_at, ...answer }: Answer): Decision {
  return {
    ...answer,
    arm: answer.arms[0],
    payload: answer.payloads?.[0] ?? null,
    fallback: answer.id === null,
    createdAt: new Date(created_at),
    version: null,
  };
}

function rewardJson({ decision, arm, state, value, skipped, metrics }: Reward): Reported {
  const isWhole = typeof decision === "object" && decision !== null;
  arm ??= isWhole && decision.arms.length === 1 ? decision.arm : undefined;
  if (arm === undefined) {
    throw new TypeError("name the arm: only a decision with a single arm implies it");
  }
  const numbers =
    metrics &&
    Object.fromEntries(
      Object.entries(metrics).map(([name, number]) => [name, finite(name, Number(number))]),
    );
  const decision_id = isWhole ? decision.id : decision;
  return { decision_id, arm, state, value: finite("value", value), skipped, metrics: numbers };
}
