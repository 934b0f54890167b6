// The calls of an experiment that decides locally.

import { Unavailable } from "../errors.js";
import { Experiment, type Fallback, requestsOf, type Shared } from "../experiment.js";
import type { Decision, DecisionRequest, Repeatable } from "../messages.js";
import type { Published } from "./allocation.js";
import type { Decider } from "./decider.js";
import type { Reported } from "./outbox.js";

export class LocalExperiment extends Experiment {
  readonly #decider: Decider;
  #recovering: Promise<void> | undefined;

  constructor(shared: Shared & { decider: Decider }, key: string, fallback?: Fallback) {
    super(shared, key, fallback);
    this.#decider = shared.decider;
  }

  /** Waits for an allocation, after which `decideNow` can be used. A fallback may stand in. */
  async ready(): Promise<void> {
    if (!this.#decider.allocation)
      await this.orFallBack<unknown>(() => this.#fetch(), this.fallback);
  }

  /** Decides without a promise. Before `ready`, it gives the fallback or throws `Unavailable`. */
  decideNow(request: DecisionRequest & Repeatable = {}): Decision {
    const { allocation } = this.#decider;
    if (!allocation) {
      this.#recovering ??= this.ready()
        .catch((error) => this.transport.warn(`Cannot get the allocation of ${this.key}: ${error}`))
        .finally(() => (this.#recovering = undefined));
    }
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

  protected override async deliver(route: "rewards" | "events", items: Reported[]) {
    return this.#decider.report(route, items);
  }

  /** An excluded arm that the allocation lacks may have just been added. */
  #canDecide({ exclude }: DecisionRequest): boolean {
    const { allocation } = this.#decider;
    return allocation !== undefined && allocation.unknownArm(exclude) === undefined;
  }

  #fetchAndDecide(requests: DecisionRequest[]): Promise<Decision[]> {
    const decide = async () => {
      await this.#fetch();
      return requests.map((request) => this.decideNow(request));
    };
    return this.orFallBack(decide, this.spares(requests));
  }

  async #fetch(): Promise<void> {
    const call = { method: "GET", expects: "weights" };
    this.#decider.adopt(await this.ask<Published>("/allocation", call));
  }
}
