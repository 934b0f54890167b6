import { Experiment, type Fallback } from "./experiment.js";
import { Decider } from "./local/decider.js";
import { LocalExperiment } from "./local/experiment.js";
import { type LocalOptions, settingsOf } from "./local/settings.js";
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

  constructor(url = "http://127.0.0.1:8000", options: ClientOptions = {}) {
    this.#transport = new Transport(url, options);
  }

  /** A handle on an experiment, which need not exist yet. Sends nothing. */
  experiment(key: string, options: Options & { local: true | LocalOptions }): LocalExperiment;
  experiment(key: string, options?: Options): Experiment;
  experiment(key: string, { fallback, local }: Options = {}): Experiment {
    if (!local) return new Experiment(this.#transport, key, fallback);
    const settings = settingsOf(local === true ? {} : local);
    const decider = this.#deciders.get(key) ?? new Decider(this.#transport, key, settings);
    if (local !== true && JSON.stringify(decider.settings) !== JSON.stringify(settings)) {
      throw new TypeError(`this client already decides ${key} with other settings`);
    }
    this.#deciders.set(key, decider);
    return new LocalExperiment(this.#transport, key, decider, fallback);
  }

  /** Sends what local experiments have queued, and stops their timers. */
  async close(): Promise<void> {
    await Promise.all([...this.#deciders.values()].map((decider) => decider.close()));
  }
}
