// The calls of an experiment that decides locally.

import { Unavailable } from "../errors.js";
import { Experiment, type Fallback, NOTHING, type Reported, requestsOf } from "../experiment.js";
import type { Decision, DecisionRequest, Receipt, Repeatable } from "../messages.js";
import type { Transport } from "../transport.js";
import type { Published } from "./allocation.js";
import type { Decider } from "./decider.js";
import type { LocalStatus } from "./settings.js";

export class LocalExperiment extends Experiment {
  readonly #decider: Decider;

  constructor(transport: Transport, key: string, decider: Decider, fallback?: Fallback) {
    super(transport, key, fallback);
    this.#decider = decider;
  }

  /** Waits for an allocation, after which `decideNow` can be used. */
  async ready(): Promise<void> {
    if (!this.#decider.allocation) await this.#fetch();
  }

  /** Decides without a promise. Before `ready`, it gives the fallback or throws `Unavailable`. */
  decideNow(request: DecisionRequest & Repeatable = {}): Decision {
    const { allocation } = this.#decider;
    if (!allocation || allocation.published.status === "paused") {
      const spares = this.spares([request]);
      if (spares) return spares[0];
    }
    if (!allocation) throw new Unavailable(`${this.key} has no allocation: await ready()`);
    return this.#decider.decide(allocation, request);
  }

  override async decide(request: DecisionRequest & Repeatable = {}): Promise<Decision> {
    if (this.#canDecide(request)) return this.decideNow(request);
    return (await this.#fetchAndDecide([request]))[0];
  }

  override async decideBatch(
    batch: number | DecisionRequest[],
    { idempotencyKey }: Repeatable = {},
  ): Promise<Decision[]> {
    const requests = requestsOf(batch).map((request, index) => {
      return { ...request, idempotencyKey: idempotencyKey && `${idempotencyKey} ${index}` };
    });
    if (!requests.every((request) => this.#canDecide(request))) {
      return this.#fetchAndDecide(requests);
    }
    return requests.map((request) => this.decideNow(request));
  }

  /** Sends all that is queued. Throws `Unavailable` if nothing moves for a deadline. */
  flush(): Promise<void> {
    return this.#decider.background.flush();
  }

  /** The allocation in use, and what has been queued, sent and dropped. */
  localStatus(): LocalStatus {
    return this.#decider.status();
  }

  protected override async deliver(route: "rewards" | "events", items: Reported[]) {
    // The upload may be much later.
    if (route === "events") for (const event of items) event.at ??= new Date();
    const queued = this.#decider.report(route, items);
    return { ...NOTHING, queued, dropped: items.length - queued } satisfies Receipt;
  }

  /** An excluded arm that the allocation lacks may have just been added. */
  #canDecide({ exclude }: DecisionRequest): boolean {
    const { allocation } = this.#decider;
    return allocation !== undefined && allocation.unknownArm(exclude) === undefined;
  }

  #fetchAndDecide(requests: DecisionRequest[]): Promise<Decision[]> {
    return this.orFallBack(requests, async () => {
      await this.#fetch();
      return requests.map((request) => this.decideNow(request));
    });
  }

  async #fetch(): Promise<void> {
    const call = { method: "GET", expects: "weights" };
    this.#decider.adopt(await this.ask<Published>("/allocation", call));
  }
}
