// The report, as the service sends it. A newer one may add fields.

import type { Status } from "./messages.js";

export type Interval = [low: number, high: number];

export interface ArmReport {
  name: string;
  status: "active" | "retired";
  plays: number;
  observations: number;
  effective_observations: number;
  skipped: number;
  pending: number;
  reward_so_far: number;
  late_reward: number;
  mean: number | null;
  lifetime_mean: number | null;
  upper_bound: number | null;
  interval: Interval | null;
  adjusted_mean: number | null;
  adjusted_interval: Interval | null;
  probability_best: number | null;
  current_mean?: number | null;
  state_counts?: number[] | null;
  transition_counts?: number[][] | null;
}

export interface ContextReport {
  model_version: number;
  trained_at_round: number;
  rows: number;
  matters: boolean;
  text: string;
  gain: {
    estimate: number;
    interval: Interval;
    best_single_arm: string;
    best_fixed_arms: string[];
    best_single_mean: number;
    policy_mean: number;
  } | null;
  segments: {
    text: string;
    share: number;
    arm: string;
    arm_share: number;
    mean: number;
    best_single_mean: number;
  }[];
  features: { name: string; importance: number }[];
}

export interface MetricReport {
  name: string;
  goal: "maximize" | "minimize" | null;
  arms: {
    name: string;
    mean: number | null;
    observations: number;
    guardrail: "holds" | "breached" | "unknown" | null;
    versus_control: {
      difference: number;
      interval: Interval;
      relative: number | null;
      relative_interval: Interval | null;
    } | null;
  }[];
}

export interface SegmentReport {
  feature: string;
  value: boolean | number | string | null;
  rest: boolean;
  share: number;
  metrics: MetricReport[];
  differs: boolean;
}

export interface Lift {
  estimate: number | null;
  interval: Interval | null;
  relative: number | null;
}

export interface TradeOff {
  metric: string;
  price: number;
  mean: number | null;
  budget: number | null;
  costs: Record<string, number>;
  alternatives: { budget: number; mean: number; reward: number; shares: Record<string, number> }[];
  text: string;
}

export interface Report {
  key: string;
  status: Status;
  round: number;
  verdict: {
    state: "clear" | "close" | "open";
    text: string;
    remaining: { decisions: number; seconds: number | null } | null;
  };
  leaders: string[];
  expected_loss: number | null;
  total_reward: number;
  reward_so_far: number;
  live_reward: number | null;
  over_even_split: Lift | null;
  pending: number;
  late: number;
  ignored: number;
  defaulted: number;
  unmatched_events: number;
  lift: Lift | null;
  checks: { name: string; text: string; undermines: boolean }[];
  last_decision_at: string | null;
  last_reward_at: string | null;
  next_result_at: string | null;
  advised_policy: string | null;
  warnings: string[];
  slot_weights?: number[] | null;
  context: ContextReport | null;
  metrics: MetricReport[];
  trade_off: TradeOff | null;
  arms: ArmReport[];
}
