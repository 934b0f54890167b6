// What goes back and forth. Definitions and reports keep the service's own field names.

export type Status = "running" | "paused" | "frozen" | "shipped";
/** Why a decision is not enrolled. */
export type Reason = "shipped" | "override" | "audience" | "traffic";
export type Feature = number | string | boolean | null | readonly Feature[] | Context;
/** Features by name. The service gives nested ones dotted names. */
export interface Context {
  readonly [name: string]: Feature;
}
export type Metrics = Record<string, number | boolean>;

export interface DecisionRequest {
  subject?: string;
  context?: Context;
  exclude?: readonly string[];
}

/** Keeps a call from counting twice across your own restarts. Retries need none. */
export interface Repeatable {
  idempotencyKey?: string;
}

export interface Decision {
  /** Null for a fallback decision, whose rewards are dropped. */
  readonly id: string | null;
  /** Null for a local or unenrolled decision too. */
  readonly round: number | null;
  /** Best first. */
  readonly arms: readonly string[];
  /** The first of `arms`. */
  readonly arm: string;
  /** One for each arm, or null if the experiment has none. Local decisions share them. */
  readonly payloads: readonly unknown[] | null;
  /** The first of `payloads`. */
  readonly payload: unknown;
  /** If not, its rewards are ignored. */
  readonly enrolled: boolean;
  readonly reason: Reason | null;
  readonly explored: string | null;
  readonly holdout: boolean;
  readonly fallback: boolean;
  readonly createdAt: Date;
  /** Each arm's probability of being put in its slot, where that is known. */
  readonly propensities: readonly number[] | null;
  /** Of the allocation that a local decision was drawn from. */
  readonly version: number | null;
}

/** A `state`, a `value`, or `skipped`. Only a decision with a single arm implies `arm`. */
export interface Outcome {
  arm?: string;
  state?: string;
  value?: number | boolean;
  skipped?: boolean;
  /** Further named numbers, such as a cost. They may also come alone. */
  metrics?: Metrics;
}

export interface Reward extends Outcome {
  /** A decision, or its id. */
  decision: Decision | string | null;
}

/** Something that a subject did. An `id` counts once; without one, each call counts. */
export interface SubjectEvent {
  subject: string;
  value?: number;
  /** The metric that it adds to. Without one it adds to the reward. */
  name?: string;
  id?: string;
  at?: Date | string;
}

export interface Observation {
  arm: string;
  state?: string;
  value?: number | boolean;
  previous_state?: string | null;
  context?: Context;
  metrics?: Metrics;
}

/** One arm's past plays, and how many of them succeeded. */
export interface Total {
  arm: string;
  plays: number;
  total: number;
}

/** What became of rewards or events. A local experiment, or a fallback, may have `queued` them. */
export interface Receipt {
  accepted: number;
  duplicates: number;
  late: number;
  dropped: number;
  queued: number;
  /** Those of someone who is not enrolled. */
  ignored: number;
}

/** The counts are of decisions, rewards and events together. */
export interface LocalStatus {
  version: number | null;
  /** Since the service last confirmed that version. */
  ageMs: number | null;
  queued: number;
  sent: number;
  dropped: number;
  /** Events that were not uploaded because their subjects are not enrolled. */
  ignored: number;
}

export interface Definition {
  arms: readonly string[];
  model: { family: string; [setting: string]: unknown };
  plays?: number;
  policy?: { name: string; [setting: string]: unknown };
  [field: string]: unknown;
}

export interface StoredExperiment extends Definition {
  key: string;
  status: Status;
  round: number;
}

/** Any field that PATCH takes. Null removes a setting. */
export interface Changes {
  status?: Status;
  description?: string | null;
  policy?: Definition["policy"];
  traffic?: number;
  min_share?: number | Record<string, number> | null;
  max_share?: number | Record<string, number> | null;
  max_pending?: number | Record<string, number> | null;
  reward_window?: { seconds: number };
  [field: string]: unknown;
}

export interface Applied {
  created: boolean;
  changes: { field: string; before: unknown; after: unknown }[];
  experiment: StoredExperiment;
}

/** An entry of the record. `by` is the name of the key that made the change. */
export interface Change {
  kind: string;
  at: string;
  by: string | null;
  [field: string]: unknown;
}

export interface KeyRequest {
  name: string;
  role: "admin" | "reader" | "client" | "public";
  /** Patterns of experiment keys, such as `shop-*`. */
  experiments?: readonly string[];
  rate_limit?: number;
}

export interface NamedKey extends KeyRequest {
  created_at: string;
}

/** Give a `rate`, or a `mean` and an `sd`. */
export interface Assumptions {
  lift: number;
  rate?: number;
  mean?: number;
  sd?: number;
  arms?: number;
  per_day?: number;
}
