// What goes back and forth. Definitions and reports keep the service's own field names.

export type Status = "running" | "paused" | "frozen";
export type Context = Record<string, number | string | boolean | null | readonly number[]>;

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
  /** Null for a local decision too. */
  readonly round: number | null;
  /** Best first. */
  readonly arms: readonly string[];
  /** The first of `arms`. */
  readonly arm: string;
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
}

export interface Reward extends Outcome {
  /** A decision, or its id. */
  decision: Decision | string | null;
}

/** Something that a subject did. An `id` counts once; without one, each call counts. */
export interface SubjectEvent {
  subject: string;
  value?: number;
  id?: string;
  at?: Date | string;
}

export interface Observation {
  arm: string;
  state?: string;
  value?: number | boolean;
  previous_state?: string | null;
}

/** What became of rewards or events. A local experiment has `queued` them. */
export interface Receipt {
  accepted: number;
  duplicates: number;
  late: number;
  dropped: number;
  queued: number;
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

/** Null removes a setting. */
export interface Changes {
  status?: Status;
  description?: string | null;
  policy?: Definition["policy"];
  min_share?: number | null;
  max_share?: number | null;
  max_pending?: number | Record<string, number> | null;
  reward_window?: { seconds: number };
}
