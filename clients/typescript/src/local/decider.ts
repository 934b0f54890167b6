// Making one experiment's decisions. All of a client's local handles on it share this.

import { InvalidRequest, Paused, Refused } from "../errors.js";
import type { Reported } from "../experiment.js";
import { pathOf } from "../management.js";
import type { Decision, DecisionRequest, Repeatable } from "../messages.js";
import { randomId, toJson, type Transport } from "../transport.js";
import { Allocation, type Published } from "./allocation.js";
import { Background } from "./background.js";
import { Outbox, type Route } from "./outbox.js";
import type { LocalStatus, Settings } from "./settings.js";

/** What a subject was last told. Its sticky arms come with what it takes to draw them again. */
interface Visit {
  decision: Decision;
  windowEnd: number;
  promise: {
    arms: readonly string[];
    allocation: Allocation;
    exclude: readonly string[] | undefined;
    end: number;
  };
}

type Request = DecisionRequest & Repeatable;

const SUBJECT = /^[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}$/u;
// Marks a decision that found no room in the queue, so that any process drops its rewards.
const UNLOGGED = "unlogged-";

export class Decider {
  allocation: Allocation | undefined;
  readonly background: Background;
  readonly #outbox: Outbox;
  readonly #path: string;
  readonly #idPrefix = `${randomId()}-`;
  readonly #visits = new Map<string, Visit>();
  #made = 0;
  #confirmedAt = 0;
  #isClosed = false;

  constructor(
    private readonly transport: Transport,
    key: string,
    readonly settings: Settings,
  ) {
    this.#path = pathOf(key);
    this.#outbox = new Outbox(transport, this.#path, settings.queue, this.#idPrefix);
    this.background = new Background(transport, settings, this.#outbox, () => this.#poll());
  }

  adopt(published: Published): void {
    if (this.#isClosed) throw new TypeError("the client is closed");
    this.allocation = new Allocation(published);
    this.#confirmedAt = performance.now();
    this.background.start();
  }

  decide(allocation: Allocation, request: Request): Decision {
    const { status, subject_seconds, sticky_seconds } = allocation.published;
    const { subject, exclude } = request;
    if (status === "paused") throw new Paused();
    const unknown = allocation.unknownArm(exclude);
    if (unknown !== undefined) {
      throw InvalidRequest.at("#/exclude", `the experiment has no arm ${JSON.stringify(unknown)}`);
    }
    if (subject === undefined || subject === null) {
      if (!subject_seconds) return this.#assign(allocation, exclude, undefined, request);
      throw InvalidRequest.at("#/subject", "this experiment counts subjects, so give one");
    }
    const name = String(subject); // As on the service, 7 means "7".
    if (!SUBJECT.test(name)) {
      throw InvalidRequest.at(
        "#/subject",
        "must be 1 to 200 characters, without control characters",
      );
    }
    if (subject_seconds || sticky_seconds) return this.#visit(allocation, name, request);
    return this.#assign(allocation, exclude, name, request);
  }

  /** Returns how many found room. */
  report(route: Route, items: Reported[]): number {
    this.background.start();
    let queued = 0;
    for (const item of items) {
      if (String(item.decision_id).startsWith(UNLOGGED)) {
        this.#outbox.turnAway(1, "its decision was dropped");
      } else if (this.#outbox.put(route, item)) queued++;
    }
    return queued;
  }

  status(): LocalStatus {
    const { queued, sent, dropped } = this.#outbox;
    const ageMs = this.allocation ? performance.now() - this.#confirmedAt : null;
    return { version: this.allocation?.published.version ?? null, ageMs, queued, sent, dropped };
  }

  async close(): Promise<void> {
    await this.background.close();
    this.#isClosed = true;
    this.allocation = undefined;
  }

  /** Within a subject's window it gets the same decision, and under a promise the same draw. */
  #visit(allocation: Allocation, subject: string, request: Request): Decision {
    const [now, last, { exclude }] = [performance.now(), this.#visits.get(subject), request];
    if (last && now < last.windowEnd) return last.decision;
    let promise = last && now < last.promise.end ? last.promise : undefined;
    const decision = promise?.arms.every(
      (arm) => allocation.active.has(arm) && !exclude?.includes(arm),
    )
      ? this.#assign(promise.allocation, promise.exclude, subject, request)
      : this.#assign(allocation, exclude, subject, request);
    const { subject_seconds, sticky_seconds } = allocation.published;
    const end = now + 1000 * (sticky_seconds ?? 0);
    promise ??= { arms: decision.arms, allocation, exclude: exclude?.slice(), end };
    const windowEnd = decision.id?.startsWith(UNLOGGED) ? 0 : now + 1000 * (subject_seconds ?? 0);
    this.#visits.delete(subject);
    this.#visits.set(subject, { decision, windowEnd, promise });
    if (this.#visits.size > this.settings.subjects) this.#forgetOldest();
    return decision;
  }

  /** A tenth at a time, since finding a Map's oldest entry walks past all that were deleted. */
  #forgetOldest(): void {
    for (const subject of this.#visits.keys()) {
      if (this.#visits.size <= Math.ceil(0.9 * this.settings.subjects)) return;
      this.#visits.delete(subject);
    }
  }

  #assign(
    allocation: Allocation,
    exclude: readonly string[] | undefined,
    subject: string | undefined,
    { context, idempotencyKey }: Request,
  ): Decision {
    const id = idempotencyKey ?? this.#idPrefix + this.#made++;
    const { arms, holdout, propensities } = allocation.draw(subject ?? idempotencyKey, exclude);
    const { version } = allocation.published;
    const at = new Date();
    // Copies, which the caller's later changes cannot reach.
    const isLogged = this.#outbox.put("assignments", {
      id,
      version,
      arms: arms.slice(),
      at,
      holdout,
      subject,
      exclude: exclude?.slice(),
      context: context && JSON.parse(toJson(context)),
    });
    return {
      id: isLogged ? id : UNLOGGED + id,
      round: null,
      arms,
      arm: arms[0],
      explored: null,
      holdout,
      fallback: false,
      createdAt: at,
      propensities,
      version,
    };
  }

  async #poll(): Promise<void> {
    if (!this.allocation) return; // Nobody has decided yet, or the next decision will ask.
    const path = `${this.#path}/allocation`;
    const headers = { "If-None-Match": `"${this.allocation.published.version}"` };
    try {
      const call = { method: "GET", path, headers, once: true, expects: "weights" };
      const published = await this.transport.send<Published | undefined>(call);
      if (published && !this.#isClosed) this.adopt(published);
      this.#confirmedAt = performance.now();
    } catch (error) {
      // Deleted, say. The next decision hears it too.
      if (error instanceof Refused && error.isFromService) this.allocation = undefined;
      throw error;
    }
  }
}
