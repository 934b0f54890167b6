// Creating, changing and reading an experiment. These need an admin or a read-only key.

import type {
  Applied,
  Change,
  Changes,
  Context,
  Definition,
  Observation,
  Repeatable,
  StoredExperiment,
  Total,
} from "./messages.js";
import type { Report, SegmentReport } from "./report.js";
import { randomId, type Transport } from "./transport.js";

export const EXPERIMENTS = "/v1/experiments";
const KEY = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;

export function pathOf(key: string): string {
  if (!KEY.test(key)) throw new TypeError(`the experiment key ${key} must match ${KEY.source}`);
  return `${EXPERIMENTS}/${key}`;
}

/** The header that all the tries of one call share. */
export function once({ idempotencyKey }: Repeatable): Record<string, string> {
  return { "Idempotency-Key": idempotencyKey ?? randomId() };
}

export type Filters = Record<string, string | number | boolean>;

export async function everyPage<T>(transport: Transport, path: string, filters: Filters = {}) {
  const query = new URLSearchParams(
    Object.entries(filters).map(([name, value]) => [name, `${value}`]),
  );
  const items: T[] = [];
  for (;;) {
    const call = { method: "GET", path: `${path}?${query}`, expects: "items" };
    const page = await transport.send<{ items: T[]; next_cursor?: string | null }>(call);
    items.push(...page.items);
    if (!page.next_cursor) return items;
    query.set("cursor", page.next_cursor);
  }
}

export class Management {
  protected readonly path: string;

  constructor(
    protected readonly transport: Transport,
    readonly key: string,
  ) {
    this.path = pathOf(key);
  }

  /** Creates the experiment, or makes the live one match. The answer lists the `changes`. */
  apply(definition: Definition, { dryRun = false } = {}): Promise<Applied> {
    return this.#send("PUT", dryRun ? "?dry_run=true" : "", definition);
  }

  /** The live definition, in the form that `apply` takes. */
  definition(): Promise<Definition> {
    return this.#send("GET", "/definition");
  }

  changes(): Promise<Change[]> {
    return everyPage(this.transport, `${this.path}/changes`);
  }

  read(): Promise<StoredExperiment> {
    return this.#send("GET", "");
  }

  /** Sets any field that PATCH takes. What was learned stays. */
  update(changes: Changes): Promise<StoredExperiment> {
    return this.#send("PATCH", "", changes);
  }

  /** Serves these arms, by default the leaders, to everyone, and stops logging. */
  ship(winners?: string[]): Promise<StoredExperiment> {
    return this.update({ status: "shipped", winners });
  }

  /** Runs a shipped experiment again, with all that it had learned. */
  reopen(): Promise<StoredExperiment> {
    return this.update({ status: "running" });
  }

  delete(): Promise<void> {
    return this.#send("DELETE", "");
  }

  report(): Promise<Report> {
    return this.#send("GET", "/report");
  }

  /** The report's metrics for each value of the experiment's `segments`. */
  async segments(): Promise<SegmentReport[]> {
    return (await this.#send<{ segments: SegmentReport[] }>("GET", "/segments")).segments;
  }

  /** By subject, the hash that stands for it in the export, for a join. */
  async subjectHashes(subjects: string[]): Promise<Record<string, string>> {
    const { hashes } = await this.#send<{ hashes: string[] }>("POST", "/subjects/hashes", {
      subjects,
    });
    return Object.fromEntries(subjects.map((subject, index) => [subject, hashes[index]]));
  }

  addArms(names: string[], armFeatures?: Record<string, Context>): Promise<StoredExperiment> {
    return this.#send("POST", "/arms", { names, arm_features: armFeatures });
  }

  /** Their pending rewards are still taken. */
  retireArms(names: string[]): Promise<StoredExperiment> {
    return this.#send("PATCH", "/arms", { names, status: "retired" });
  }

  restoreArms(names: string[]): Promise<StoredExperiment> {
    return this.#send("PATCH", "/arms", { names, status: "active" });
  }

  /** Starts warm from past observations, in time order, or from each arm's `totals`. */
  async addHistory(
    past: Observation[] | { totals: Total[] },
    options: Repeatable = {},
  ): Promise<void> {
    const body = Array.isArray(past) ? { observations: past } : past;
    await this.#send("POST", "/history", body, once(options));
  }

  /** Erases these subjects' records and stored context. What was learned stays. */
  async forget(subjects: string[]): Promise<void> {
    await this.#send("POST", "/forget", { subjects });
  }

  /** The log, as a response to read or pipe. Reading fails if it is cut short. */
  export(format: "csv" | "jsonl" | "parquet" = "csv", afterRound?: number): Promise<Response> {
    const query = new URLSearchParams({ format });
    if (afterRound !== undefined) query.set("after_round", String(afterRound));
    const path = `${this.path}/export?${query}`;
    return this.transport.send({ method: "GET", path, stream: true });
  }

  #send<T>(method: string, route: string, body?: unknown, headers?: Record<string, string>) {
    return this.transport.send<T>({ method, path: this.path + route, body, headers });
  }
}
