// The bounded queue of what the service has yet to be told, and its upload: in order and once.
// A batch is kept until the service has answered for it. The service knows a repeat by its id.

import { Conflict, InvalidRequest, NotFound, type Refused } from "../errors.js";
import type { Transport } from "../transport.js";
import type { AssignmentReceipt } from "./subjects.js";

const ROUTES = ["assignments", "rewards", "events"] as const; // A reward needs its assignment.
export type Route = (typeof ROUTES)[number];

export type Reported = Record<string, unknown>;

/** What the upload needs from the decider. */
export interface Source {
  worthSending(events: Reported[]): Promise<Reported[]>;
  /** Without a receipt, the service refused them. */
  assignmentsSettled(assignments: Reported[], receipt?: AssignmentReceipt): void;
}

/** One request's items, and how many waits they have had. */
interface Part {
  route: Route;
  items: Reported[];
  waits: number;
}

const BATCH = 4_000;
const MOST_CHARACTERS = 1_000_000; // A proxy may hang up on a larger body, rather than answer 413.
const REASONS_SHOWN = 5;
// Another process may not have uploaded a reward's assignment yet. These are the waits for it.
const PATIENCE_MS = [250, 500, 1_000, 2_000, 4_000, 8_000, 16_000, 32_000];

/** An item takes up room from when it is put in until it is sent, dropped or ignored. */
export class Outbox {
  queued = 0;
  sent = 0;
  dropped = 0;
  ignored = 0;
  /** How many were ever put in, and how many of those have been put to the service. */
  added = 0;
  handled = 0;
  #taken = 0;
  #routes: Route[] = [];
  #waiting: Reported[] = [];
  #parts: Part[] = [];
  #early: { due: number; part: Part }[] = [];
  #sending: Promise<void> | undefined;
  #isClosed = false;
  readonly #unreported = new Map<string, number>();

  /** `ownPrefix` begins the id of each decision that was made here. */
  constructor(
    private readonly transport: Transport,
    private readonly path: string,
    private readonly room: number,
    private readonly ownPrefix: string,
    private readonly source: Source,
  ) {}

  get hasBacklog(): boolean {
    return this.#waiting.length >= BATCH;
  }

  /** Drops the newest when full, so that what was kept has no holes. */
  put(route: Route, item: Reported): boolean {
    if (this.queued >= this.room || this.#isClosed) {
      this.turnAway(1, this.#isClosed ? "the client is closed" : "the queue is full");
      return false;
    }
    this.queued++;
    this.added++;
    this.#routes.push(route);
    this.#waiting.push(item);
    return true;
  }

  turnAway(count: number, reason: string): void {
    this.dropped += count;
    this.#unreported.set(reason, (this.#unreported.get(reason) ?? 0) + count);
  }

  /** Joins the upload under way, if any. After an error, the next call takes up the same batch. */
  sendBatch(): Promise<void> {
    return (this.#sending ??= this.#sendParts().finally(() => (this.#sending = undefined)));
  }

  close(): void {
    if (this.queued) this.turnAway(this.queued, "the client closed before the service took them");
    this.queued = 0;
    [this.#routes, this.#waiting, this.#parts, this.#early] = [[], [], [], []];
    this.handled = this.#taken = this.added;
    this.#isClosed = true;
  }

  reportDrops(): void {
    if (!this.#unreported.size) return;
    const reasons = [...this.#unreported].map(([reason, count]) => `${count} as ${reason}`);
    const total = [...this.#unreported.values()].reduce((sum, count) => sum + count);
    this.#unreported.clear();
    const shown = reasons.slice(0, REASONS_SHOWN).join("; ");
    this.transport.warn(`Dropped ${total} items for ${this.path}: ${shown}`);
  }

  async #sendParts(): Promise<void> {
    if (!this.#parts.length) this.#takeBatch();
    while (this.#parts.length) {
      const remaining = await this.#send(this.#parts[0]);
      if (!this.#isClosed) this.#parts.splice(0, 1, ...remaining);
    }
    this.handled = this.#taken;
  }

  #takeBatch(): void {
    const now = performance.now();
    this.#parts = this.#early.filter(({ due }) => due <= now).map(({ part }) => part);
    this.#early = this.#early.filter(({ due }) => due > now);
    const [routes, taken] = [this.#routes.splice(0, BATCH), this.#waiting.splice(0, BATCH)];
    this.#taken += taken.length;
    for (const route of ROUTES) {
      const items = taken.filter((_, index) => routes[index] === route);
      if (items.length) this.#parts.push({ route, items, waits: 0 });
    }
  }

  /** Returns what has to be sent in its place. */
  async #send(part: Part): Promise<Part[]> {
    if (part.route === "events") {
      const items = await this.source.worthSending(part.items);
      if (items.length < part.items.length) {
        this.#settle(part.items.length - items.length, "ignored");
        return items.length ? [{ ...part, items }] : [];
      }
    }
    const path = `${this.path}/${part.route}`;
    let body: string;
    try {
      body = JSON.stringify({ [part.route]: part.items });
    } catch (error) {
      return this.#halve(part, `it cannot be sent as JSON: ${error}`);
    }
    if (body.length > MOST_CHARACTERS) return this.#halve(part, "it is too large to send");
    try {
      const call = { method: "POST", path, body, once: true, expects: "accepted" };
      const receipt = await this.transport.send<AssignmentReceipt>(call);
      if (part.route === "assignments") this.source.assignmentsSettled(part.items, receipt);
    } catch (error) {
      const isFinal =
        error instanceof InvalidRequest || error instanceof Conflict || error instanceof NotFound;
      if (isFinal && (error.isFromService || error.problem.status === 413)) {
        return this.#sift(part, error);
      }
      throw error;
    }
    this.#settle(part.items.length, "sent");
    return [];
  }

  /** A request is all or nothing, so the items that were not at fault go again. */
  #sift(part: Part, refusal: Refused): Part[] {
    const { route, items, waits } = part;
    const atFault = new Set<Reported>();
    const early = [];
    for (const { pointer, detail } of refusal.problem.errors) {
      const item = items[Number(/^#\/\w+\/(\d+)/.exec(pointer)?.[1])];
      if (!item || atFault.has(item)) continue;
      atFault.add(item);
      const mayBeEarly =
        pointer.endsWith("/decision_id") && !String(item.decision_id).startsWith(this.ownPrefix);
      if (mayBeEarly && waits < PATIENCE_MS.length) early.push(item);
      else this.#drop(route, [item], `the service refused it: ${detail}`);
    }
    if (!atFault.size) {
      const reason = `the service refused it: ${refusal.problem.detail}`;
      if (refusal instanceof InvalidRequest) return this.#halve(part, reason);
      this.#drop(route, items, reason);
      return [];
    }
    if (early.length) {
      const due = performance.now() + PATIENCE_MS[waits];
      this.#early.push({ due, part: { route, items: early, waits: waits + 1 } });
    }
    const others = items.filter((item) => !atFault.has(item));
    return others.length ? [{ route, items: others, waits }] : [];
  }

  #halve(part: Part, reason: string): Part[] {
    const middle = part.items.length >> 1;
    if (!middle) {
      this.#drop(part.route, part.items, reason);
      return [];
    }
    const halves = [part.items.slice(0, middle), part.items.slice(middle)];
    return halves.map((items) => ({ ...part, items }));
  }

  #drop(route: Route, items: Reported[], reason: string): void {
    if (this.#isClosed) return;
    if (route === "assignments") this.source.assignmentsSettled(items);
    this.queued -= items.length;
    this.turnAway(items.length, reason);
  }

  #settle(count: number, fate: "sent" | "ignored"): void {
    if (this.#isClosed) return; // They were already given up.
    this.queued -= count;
    this[fate] += count;
  }
}
