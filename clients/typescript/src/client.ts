import { Experiment, type Fallback } from "./experiment.js";
import { Decider, type LocalOptions, settingsOf } from "./local/decider.js";
import { LocalExperiment } from "./local/experiment.js";
import { everyPage, EXPERIMENTS, type Filters } from "./management.js";
import type {
  Assumptions,
  Change,
  Definition,
  KeyRequest,
  NamedKey,
  StoredExperiment,
} from "./messages.js";
import { type ClientOptions, Transport } from "./transport.js";

interface Options {
  fallback?: Fallback;
  /** Decides in this process or page, and uploads in the background. */
  local?: boolean | LocalOptions;
}

/** A connection to a markov-bandit service. Make one, and share it. */
export class Client {
  readonly #transport: Transport;
  readonly #deciders = new Map<string, Decider>();
  readonly #uncreated = new Map<string, Definition>();

  constructor(url = "http://127.0.0.1:8000", options: ClientOptions = {}) {
    this.#transport = new Transport(url, options);
  }

  /** A handle on an experiment, which need not exist yet. Sends nothing. */
  experiment(key: string, options: Options & { local: true | LocalOptions }): LocalExperiment;
  experiment(key: string, options?: Options): Experiment;
  experiment(key: string, { fallback, local }: Options = {}): Experiment {
    const shared = { transport: this.#transport, uncreated: this.#uncreated };
    if (!local) {
      const decider = fallback && this.#decider(key, "fallback", {});
      return new Experiment({ ...shared, decider }, key, fallback);
    }
    const decider = this.#decider(key, "local", local === true ? {} : local);
    if (local !== true && JSON.stringify(decider.settings) !== JSON.stringify(settingsOf(local))) {
      throw new TypeError(`this client already decides ${key} with other settings`);
    }
    return new LocalExperiment({ ...shared, decider }, key, fallback);
  }

  /** Lists the experiments that match filters such as `status` or `attention`. */
  experiments(filters?: Filters): Promise<StoredExperiment[]> {
    return everyPage(this.#transport, EXPERIMENTS, filters);
  }

  /** How many decisions and days a verdict takes. */
  plan(assumptions: Assumptions): Promise<{ decisions: number; days: number | null }> {
    return this.#transport.send({ method: "POST", path: "/v1/plan", body: assumptions });
  }

  /** The record of who created, changed and deleted what. */
  changes(filters?: Filters): Promise<Change[]> {
    return everyPage(this.#transport, "/v1/changes", filters);
  }

  /** Only this answer has the key's `secret`. */
  createKey(request: KeyRequest): Promise<NamedKey & { secret: string }> {
    return this.#transport.send({ method: "POST", path: "/v1/keys", body: request });
  }

  keys(): Promise<NamedKey[]> {
    return everyPage(this.#transport, "/v1/keys");
  }

  /** Every replica refuses the key within 5 seconds. */
  revokeKey(name: string): Promise<void> {
    return this.#transport.send({ method: "DELETE", path: `/v1/keys/${encodeURIComponent(name)}` });
  }

  /** Sends what is queued, and stops the timers. */
  async close(): Promise<void> {
    await Promise.all([...this.#deciders.values()].map((decider) => decider.close()));
  }

  #decider(key: string, use: "local" | "fallback", options: LocalOptions): Decider {
    const name = `${use} ${key}`;
    const decider =
      this.#deciders.get(name) ?? new Decider(this.#transport, key, settingsOf(options));
    this.#deciders.set(name, decider);
    return decider;
  }
}
