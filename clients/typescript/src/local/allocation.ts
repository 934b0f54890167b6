// One version of what the service publishes: who is enrolled, and which arms they get.

import { InvalidRequest } from "../errors.js";
import type { Context, Feature, Reason, Status } from "../messages.js";
import {
  ARMS,
  boundedChances,
  HOLDOUT,
  ROTATION,
  Salt,
  Sampler,
  STREAMS,
  TRAFFIC,
  uniform,
  withFloors,
} from "./draws.js";

type ByArm = number | number[];
type Names = readonly string[];

export interface Published {
  version: number;
  status: Status;
  plays: number;
  arms: string[];
  raw_weights: number[];
  order: number[];
  retired_arms: string[];
  default_arms: string[];
  floor: ByArm;
  min_share: ByArm;
  max_share: ByArm;
  mixing: number;
  slot_ranks: number[] | null;
  holdout_share: number;
  holdout_arms: string[];
  sticky_seconds: number | null;
  subject_seconds: number | null;
  traffic: number;
  highest_traffic: number;
  audience: Record<string, Feature[]> | null;
  overrides: Record<string, string> | null;
  payloads: Record<string, unknown> | null;
  salt: string;
}

/** What can be drawn under one set of exclusions, by the policy and by the holdout. */
interface Sides {
  policy: Sampler;
  control: Sampler | undefined;
}

const CACHED_ARMS = 20_000;

/** A `seed` is a subject's, from `seed(name)`, or any random 32 bits. */
export class Allocation {
  readonly active: ReadonlySet<string>;
  readonly countsSubjects: boolean;
  /** How long a subject keeps its arms. An enrolment with no `sticky_seconds` is for good. */
  readonly keepMs: number;
  readonly #salt: Salt;
  readonly #audience: [string, Feature[]][];
  readonly #overrides: Map<string | undefined, string>;
  readonly #payloads: Map<string, unknown>;
  readonly #whole: Sides;
  readonly #partial = new Map<string, Sides>();

  constructor(readonly published: Published) {
    const { sticky_seconds: sticky, subject_seconds: window } = published;
    this.active = new Set(published.arms);
    this.countsSubjects = window !== null;
    this.keepMs = 1000 * (window === null ? (sticky ?? 0) : Math.max(sticky ?? Infinity, window));
    this.#salt = new Salt(published.salt);
    this.#audience = Object.entries(published.audience ?? {});
    this.#overrides = new Map(Object.entries(published.overrides ?? {}));
    this.#payloads = new Map(Object.entries(published.payloads ?? {}));
    this.#whole = this.#build(new Set());
  }

  seed(subject: string): number {
    return this.#salt.seed(subject);
  }

  unknownArm(names: Names | undefined): string | undefined {
    return names?.find(
      (arm) => !this.active.has(arm) && !this.published.retired_arms.includes(arm),
    );
  }

  /** Why even an enrolled subject gets other arms than its own, if it does. */
  imposed(subject: string | undefined): Reason | null {
    if (this.published.status === "shipped") return "shipped";
    return this.#overrides.has(subject) ? "override" : null;
  }

  /** Why a newcomer is not enrolled, if it is not. */
  leftOut(seed: number, context: Context = {}): Reason | null {
    if (this.#audience.length) {
      const features = flatten(context);
      const matches = ([name, values]: [string, Feature[]]) =>
        values.includes(features.get(name) ?? null);
      if (!this.#audience.every(matches)) return "audience";
    }
    return uniform(seed, TRAFFIC) < this.published.traffic ? null : "traffic";
  }

  /** True if the subject cannot be enrolled, by this or any other process. */
  ignoresEventsOf(subject: string): boolean {
    const neverIn = uniform(this.seed(subject), TRAFFIC) >= this.published.highest_traffic;
    return neverIn || this.imposed(subject) !== null;
  }

  /** The subject's override, or else the winners, or else the control. */
  unenrolledArms(subject: string | undefined, exclude: Names | undefined): string[] {
    if (exclude?.length) this.#without(exclude); // Throws if too few arms are left.
    const { status, default_arms, plays } = this.published;
    const override = status === "shipped" ? undefined : this.#overrides.get(subject);
    const arms =
      override && this.active.has(override) && !exclude?.includes(override) ? [override] : [];
    for (const arm of default_arms) {
      if (arms.length === plays) break;
      if (arm !== override && !exclude?.includes(arm)) arms.push(arm);
    }
    return arms;
  }

  /** Each enrolment of a subject has an independent draw, on the same side of the holdout. */
  draw(seed: number, exclude: Names | undefined, enrolment = 0) {
    const { policy, control } = exclude?.length ? this.#without(exclude) : this.#whole;
    const [share, offset] = [this.published.holdout_share, STREAMS * enrolment];
    const holdout = control !== undefined && uniform(seed, HOLDOUT) < share;
    const side = holdout ? control : policy;
    const arms = side.draw(uniform(seed, ARMS + offset), uniform(seed, ROTATION + offset));
    const propensities = arms.map(
      (arm, slot) =>
        (1 - share) * policy.propensity(arm, slot) + share * (control?.propensity(arm, slot) ?? 0),
    );
    return { arms, holdout, propensities };
  }

  payloadsOf(arms: Names): unknown[] | null {
    return this.#payloads.size ? arms.map((arm) => this.#payloads.get(arm) ?? null) : null;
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
    const byArm = (value: ByArm) =>
      order.map((index) => (Array.isArray(value) ? value[index] : value));
    const most = byArm(max_share);
    const least = withFloors(byArm(min_share), most, byArm(floor), plays);
    const chances = boundedChances(byArm(raw_weights), plays, least, most);
    return new Sampler(plays, [], names, chances, mixing, this.published.slot_ranks);
  }

  /** The holdout's arms, and for slots that they leave, any others alike. */
  #control(excluded: Set<string>): Sampler {
    const { arms, plays, holdout_arms } = this.published;
    const fixed = holdout_arms.filter((arm) => !excluded.has(arm)).slice(0, plays);
    const others = arms.filter((arm) => !excluded.has(arm) && !fixed.includes(arm));
    const [ones, zeros] = [others.map(() => 1), others.map(() => 0)];
    const chances = boundedChances(ones, plays - fixed.length, zeros, ones);
    return new Sampler(plays, fixed, others, chances, 1);
  }
}

/** Nested features under the dotted names that the service gives them. */
function flatten(features: object, prefix = "", flat = new Map<string, Feature>()) {
  for (const [part, value] of Object.entries(features)) {
    const name = prefix + part;
    const isListOf = (type: string) =>
      Array.isArray(value) && value.every((each) => typeof each === type);
    if (typeof value !== "object" || value === null || isListOf("number")) flat.set(name, value);
    else if (isListOf("string")) for (const member of value) flat.set(`${name}.${member}`, true);
    else flatten(value, `${name}.`, flat);
  }
  return flat;
}
