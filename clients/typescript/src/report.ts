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
  goal: "maximize" | "minimize";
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
  value: string | null;
  share: number;
  metrics: MetricReport[];
  differs: boolean;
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
  pending: number;
  late: number;
  defaulted: number;
  unmatched_events: number;
  lift: { estimate: number | null; interval: Interval | null; relative: number | null } | null;
  checks: { name: string; text: string; undermines: boolean }[];
  last_decision_at: string | null;
  last_reward_at: string | null;
  warnings: string[];
  slot_weights?: number[] | null;
  context: ContextReport | null;
  metrics: MetricReport[];
  trade_off?: { metric: string; price: number; mean: number | null; budget: number | null } | null;
  arms: ArmReport[];
}
