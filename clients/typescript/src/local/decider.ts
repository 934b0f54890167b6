// Making one experiment's decisions. All of a client's local handles on it share this.

import { InvalidRequest, Paused, Refused } from "../errors.js";
import { pathOf } from "../management.js";
import type {
  Context,
  Decision,
  DecisionRequest,
  LocalStatus,
  Reason,
  Repeatable,
} from "../messages.js";
import { randomId, toJson, type Transport } from "../transport.js";
import { Allocation, type Published } from "./allocation.js";
import { Background } from "./background.js";
import { blake2b } from "./blake2b.js";
import { Outbox, type Reported, type Route, type Source } from "./outbox.js";
import { type AssignmentReceipt, type Drawn, type Subject, Subjects } from "./subjects.js";

export interface LocalOptions {
  /** Between requests for the allocation. 1,000 by default. */
  pollMs?: number;
  /** Between uploads. A backlog is sent without pause. 200 by default. */
  uploadMs?: number;
  /** How many decisions, rewards and events may wait. 100,000 by default. */
  queue?: number;
  /** How many subjects to remember, for `sticky_seconds` and `unit: subject`. 100,000 by default. */
  subjects?: number;
}

export type Settings = Required<LocalOptions>;

export function settingsOf(options: LocalOptions): Settings {
  const { pollMs = 1_000, uploadMs = 200, queue = 100_000, subjects = 100_000 } = options;
  const settings = { pollMs, uploadMs, queue, subjects };
  for (const [name, value] of Object.entries(settings)) {
    if (!(value > 0)) throw new RangeError(`${name} must be positive, not ${value}`);
  }
  return settings;
}

/** A request that has been checked, and copied so that the caller's changes cannot reach it. */
interface Visit {
  allocation: Allocation;
  subject: string | undefined;
  exclude: readonly string[] | undefined;
  context: Context | undefined;
  key: string | undefined;
}

/** The id of every decision that is not enrolled. */
export const UNENROLLED = "unenrolled";
const SUBJECT = /^[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}$/u;
// Marks a decision that found no room in the queue, so that any process drops its rewards.
const UNLOGGED = "unlogged-";

/** One that never adopts an allocation is only a queue, which is how a fallback uses it. */
export class Decider implements Source {
  allocation: Allocation | undefined;
  readonly background: Background;
  readonly #outbox: Outbox;
  readonly #path: string;
  readonly #idPrefix = `${randomId()}-`;
  readonly #subjects: Subjects;
  #made = 0;
  #confirmedAt = 0;
  #isClosed = false;

  constructor(
    private readonly transport: Transport,
    key: string,
    readonly settings: Settings,
  ) {
    this.#path = pathOf(key);
    this.#subjects = new Subjects(settings.subjects);
    this.#outbox = new Outbox(transport, this.#path, settings.queue, this.#idPrefix, this);
    this.background = new Background(transport, settings, this.#outbox, () => this.#poll());
  }

  adopt(published: Published): void {
    if (this.#isClosed) throw new TypeError("the client is closed");
    this.allocation = new Allocation(published);
    this.#confirmedAt = performance.now();
    this.background.start();
  }

  /** Follows the service's order of precedence, from a pause down to the draw. */
  decide(allocation: Allocation, request: DecisionRequest & Repeatable): Decision {
    if (allocation.published.status === "paused") throw new Paused();
    const visit = checked(allocation, request);
    const { subject } = visit;
    const reason = allocation.imposed(subject);
    if (reason) return unenrolled(visit, reason);
    if (subject === undefined || !allocation.keepMs) return this.#draw(visit);
    const known = this.#subjects.recall(subject, allocation.published.salt);
    if (!known || performance.now() - known.since >= allocation.keepMs) {
      return this.#enrol(visit, subject, known);
    }
    const drawn = kept(visit, subject, known);
    if (!allocation.countsSubjects)
      return this.#queue(visit, this.#newId(visit), drawn, undefined, true);
    return decisionOf(allocation, known.id, drawn, null, known.createdAt, known.version);
  }

  report(route: Route, items: Reported[]): { queued: number; dropped: number } {
    this.background.start();
    let queued = 0;
    for (const item of items) {
      if (route === "events") item.at ??= new Date(); // The upload may be much later.
      if (String(item.decision_id).startsWith(UNLOGGED)) {
        this.#outbox.turnAway(1, "its decision was dropped");
      } else if (this.#outbox.put(route, item)) queued++;
    }
    return { queued, dropped: items.length - queued };
  }

  status(): LocalStatus {
    const { queued, sent, dropped, ignored } = this.#outbox;
    const ageMs = this.allocation ? performance.now() - this.#confirmedAt : null;
    const version = this.allocation?.published.version ?? null;
    return { version, ageMs, queued, sent, dropped, ignored };
  }

  async close(): Promise<void> {
    await this.background.close();
    this.#isClosed = true;
    this.allocation = undefined;
  }

  /** Leaves out the events of subjects who cannot be enrolled. */
  async worthSending(events: Reported[]): Promise<Reported[]> {
    const isWanted = ({ subject }: Reported) => !this.allocation?.ignoresEventsOf(String(subject));
    if (events.every(isWanted)) return events;
    await this.#poll(); // Another process may have enrolled them under a newer version.
    return events.filter(isWanted);
  }

  assignmentsSettled(assignments: Reported[], receipt?: AssignmentReceipt): void {
    this.#subjects.settle(assignments, receipt, this.allocation?.keepMs ?? 0);
  }

  /** Draws for a subject that has no arms to keep, and remembers them. */
  #enrol(visit: Visit, subject: string, earlier: Subject | undefined): Decision {
    const { countsSubjects, published } = visit.allocation;
    const enrolment = earlier && countsSubjects ? earlier.enrolment + 1 : 0;
    const decision = this.#draw(visit, countsSubjects ? enrolment : undefined);
    const { id, arms, holdout, propensities, createdAt } = decision;
    // An enrolment that found no room in the queue is tried again at the subject's next visit.
    if (id && decision.enrolled && !(countsSubjects && id.startsWith(UNLOGGED))) {
      const drawn = { arms: arms.slice(), holdout, propensities };
      const since = countsSubjects ? Infinity : performance.now();
      this.#subjects.remember(subject, {
        id,
        createdAt,
        version: published.version,
        drawn,
        enrolment,
        since,
      });
    }
    return decision;
  }

  #draw(visit: Visit, enrolment?: number): Decision {
    const { allocation, subject, key } = visit;
    const id = this.#newId(visit);
    const name = subject ?? (key === undefined ? undefined : id);
    const seed = name === undefined ? (Math.random() * 2 ** 32) | 0 : allocation.seed(name);
    const reason = allocation.leftOut(seed, visit.context);
    if (reason) return unenrolled(visit, reason);
    return this.#queue(visit, id, allocation.draw(seed, visit.exclude, enrolment), enrolment);
  }

  #newId({ key }: Visit): string {
    return key === undefined ? this.#idPrefix + this.#made++ : blake2b(key); // It may be personal.
  }

  #queue(visit: Visit, id: string, drawn: Drawn, enrolment?: number, promised?: true): Decision {
    const { allocation, subject, exclude, context } = visit;
    const [{ version }, { holdout }, at] = [allocation.published, drawn, new Date()];
    const arms = drawn.arms.slice();
    const assignment = {
      id,
      version,
      arms,
      at,
      holdout,
      subject,
      exclude,
      context,
      enrolment,
      promised,
    };
    const isLogged = this.#outbox.put("assignments", assignment);
    return decisionOf(allocation, isLogged ? id : UNLOGGED + id, drawn, null, at);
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

function checked(allocation: Allocation, request: DecisionRequest & Repeatable): Visit {
  const { exclude, context, idempotencyKey: key } = request;
  const unknown = allocation.unknownArm(exclude);
  if (unknown !== undefined) {
    throw InvalidRequest.at("#/exclude", `the experiment has no arm ${JSON.stringify(unknown)}`);
  }
  const subject = request.subject?.toString(); // As on the service, 7 means "7".
  if (subject === undefined && allocation.countsSubjects) {
    throw InvalidRequest.at("#/subject", "this experiment counts subjects, so give one");
  }
  if (subject !== undefined && !SUBJECT.test(subject)) {
    throw InvalidRequest.at("#/subject", "must be 1 to 200 characters, none a control character");
  }
  const features = context ? JSON.parse(toJson(context)) : undefined;
  return { allocation, subject, exclude: exclude?.slice(), context: features, key };
}

/** The subject's own arms, with a stand-in for each that is retired or excluded. */
function kept({ allocation, exclude }: Visit, name: string, subject: Subject): Drawn {
  const { arms: own, holdout } = subject.drawn;
  const isAvailable = (arm: string) => allocation.active.has(arm) && !exclude?.includes(arm);
  if (own.every(isAvailable)) return { ...subject.drawn, arms: own.slice() };
  const drawn = allocation.draw(allocation.seed(name), exclude, subject.enrolment);
  // Earlier stand-ins come first, so that a change of weights does not move them.
  const earlier = subject.standIns ?? [];
  const candidates = [...new Set([...earlier, ...drawn.arms])];
  const spares = candidates.filter((arm) => isAvailable(arm) && !own.includes(arm));
  const arms = own.map((arm) => (isAvailable(arm) ? arm : spares.shift()!));
  subject.standIns = [...new Set([...earlier, ...arms.filter((arm) => !own.includes(arm))])];
  return { arms, holdout, propensities: null };
}

function unenrolled({ allocation, subject, exclude }: Visit, reason: Reason): Decision {
  const arms = allocation.unenrolledArms(subject, exclude);
  return decisionOf(
    allocation,
    UNENROLLED,
    { arms, holdout: false, propensities: null },
    reason,
    new Date(),
  );
}

function decisionOf(
  allocation: Allocation,
  id: string,
  { arms, holdout, propensities }: Drawn,
  reason: Reason | null,
  createdAt: Date,
  version = allocation.published.version,
): Decision {
  const payloads = allocation.payloadsOf(arms);
  return {
    id,
    round: null,
    arms,
    arm: arms[0],
    payloads,
    payload: payloads && payloads[0],
    enrolled: reason === null,
    reason,
    explored: null,
    holdout,
    fallback: false,
    createdAt,
    propensities,
    version,
  };
}
