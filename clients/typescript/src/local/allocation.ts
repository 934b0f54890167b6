// One version of what the service publishes, and the slates that it gives.

import { InvalidRequest } from "../errors.js";
import type { Status } from "../messages.js";
import { ARMS, boundedChances, HOLDOUT, ROTATION, Salt, Sampler, uniform } from "./draws.js";

export interface Published {
  version: number;
  status: Status;
  plays: number;
  arms: string[];
  raw_weights: number[];
  order: number[];
  retired_arms: string[];
  floor: number;
  min_share: number;
  max_share: number;
  mixing: number;
  slot_ranks: number[] | null;
  holdout_share: number;
  holdout_arms: string[];
  sticky_seconds: number | null;
  subject_seconds: number | null;
  salt: string;
}

interface Sides {
  policy: Sampler;
  control: Sampler | undefined;
}

const CACHED_ARMS = 20_000;

export class Allocation {
  readonly active: ReadonlySet<string>;
  readonly #salt: Salt;
  readonly #whole: Sides;
  readonly #partial = new Map<string, Sides>();

  constructor(readonly published: Published) {
    this.active = new Set(published.arms);
    this.#salt = new Salt(published.salt);
    this.#whole = this.#build(new Set());
  }

  unknownArm(names: readonly string[] | undefined): string | undefined {
    return names?.find(
      (arm) => !this.active.has(arm) && !this.published.retired_arms.includes(arm),
    );
  }

  /** A subject's draw follows from its name. Others are random. */
  draw(subject: string | undefined, exclude: readonly string[] | undefined) {
    const { policy, control } = exclude?.length ? this.#without(exclude) : this.#whole;
    const share = this.published.holdout_share;
    const seed = subject === undefined ? (Math.random() * 2 ** 32) | 0 : this.#salt.seed(subject);
    const holdout = control !== undefined && uniform(seed, HOLDOUT) < share;
    const arms = (holdout ? control : policy).draw(uniform(seed, ARMS), uniform(seed, ROTATION));
    const propensities = arms.map(
      (arm, slot) =>
        (1 - share) * policy.propensity(arm, slot) + share * (control?.propensity(arm, slot) ?? 0),
    );
    return { arms, holdout, propensities };
  }

  #without(exclude: readonly string[]): Sides {
    const key = exclude.join("\n"); // No name has a control character.
    let sides = this.#partial.get(key);
    if (!sides) {
      if (this.#partial.size * this.active.size > CACHED_ARMS) this.#partial.clear();
      this.#partial.set(key, (sides = this.#build(new Set(exclude))));
    }
    return sides;
  }

  #build(excluded: Set<string>): Sides {
    const { arms, plays, holdout_share } = this.published;
    const order = this.published.order.filter((index) => !excluded.has(arms[index]));
    if (order.length < plays) {
      const detail = `a decision needs ${plays} of the arms and this leaves ${order.length}`;
      throw InvalidRequest.at("#/exclude", `${detail}; exclude fewer`, "too-many-excluded");
    }
    return {
      policy: this.#policy(order),
      control: holdout_share ? this.#control(excluded) : undefined,
    };
  }

  #policy(order: number[]): Sampler {
    const { arms, raw_weights, plays, status, floor, min_share, max_share, mixing } =
      this.published;
    const names = order.map((index) => arms[index]);
    if (status === "frozen") return new Sampler(plays, names.slice(0, plays), [], [], 0);
    const available = order.map((index) => raw_weights[index]);
    const chances = boundedChances(available, plays, Math.max(min_share, floor), max_share);
    return new Sampler(plays, [], names, chances, mixing, this.published.slot_ranks);
  }

  /** The holdout's arms, and for slots that they leave, any others alike. */
  #control(excluded: Set<string>): Sampler {
    const { arms, plays, holdout_arms } = this.published;
    const fixed = holdout_arms.filter((arm) => !excluded.has(arm)).slice(0, plays);
    const others = arms.filter((arm) => !excluded.has(arm) && !fixed.includes(arm));
    const chances = boundedChances(
      others.map(() => 1),
      plays - fixed.length,
      0,
      1,
    );
    return new Sampler(plays, fixed, others, chances, 1);
  }
}
