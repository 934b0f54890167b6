// Creating, changing and reading an experiment. These need an admin or a read-only key.

import type {
  Changes,
  Context,
  Definition,
  Observation,
  Repeatable,
  StoredExperiment,
} from "./messages.js";
import type { Report } from "./report.js";
import { randomId, type Transport } from "./transport.js";

const EXPERIMENTS = "/v1/experiments";
const KEY = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;

export function pathOf(key: string): string {
  if (!KEY.test(key)) throw new TypeError(`the experiment key ${key} must match ${KEY.source}`);
  return `${EXPERIMENTS}/${key}`;
}

/** The header that all the tries of one call share. */
export function once({ idempotencyKey }: Repeatable): Record<string, string> {
  return { "Idempotency-Key": idempotencyKey ?? randomId() };
}

export class Management {
  protected readonly path: string;

  constructor(
    protected readonly transport: Transport,
    readonly key: string,
  ) {
    this.path = pathOf(key);
  }

  /** The same definition again is harmless. */
  create(definition: Definition): Promise<StoredExperiment> {
    const body = { ...definition, key: this.key };
    return this.transport.send({ method: "POST", path: EXPERIMENTS, body });
  }

  read(): Promise<StoredExperiment> {
    return this.#send("GET", "");
  }

  /** Pauses, freezes or resumes, or changes the policy or limits. What was learned stays. */
  update(changes: Changes): Promise<StoredExperiment> {
    return this.#send("PATCH", "", changes);
  }

  delete(): Promise<void> {
    return this.#send("DELETE", "");
  }

  report(): Promise<Report> {
    return this.#send("GET", "/report");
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

  /** Starts warm from past observations, given in time order. */
  async addHistory(observations: Observation[], options: Repeatable = {}): Promise<void> {
    await this.#send("POST", "/history", { observations }, once(options));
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
