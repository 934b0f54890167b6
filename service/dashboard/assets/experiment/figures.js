// The totals of the whole experiment.

import { byId, showTerms } from "../dom.js";
import { amount, change, count, exact, percent, range, signed, tellingApart } from "../format.js";
import { capitalised, isSet, roundNoun, valueNoun } from "../wording.js";
import { armsMove, hasLeaders } from "./resource.js";

const NEGLIGIBLE_SHARE = 0.001;

export function showFigures({ experiment, report }) {
  const [noun, { cap }] = [valueNoun(experiment), experiment.model];
  const unlessZero = (many) => many && count(many);
  const open = report.reward_so_far - report.total_reward;
  const isOpen = Math.abs(open) > 1e-9 * Math.abs(report.reward_so_far);
  const isImported =
    isSet(report.live_reward) && amount(report.live_reward) !== amount(report.total_reward);
  showTerms(byId("figures"), {
    [`${capitalised(roundNoun(experiment))}s`]: count(report.round),
    [`Total ${noun}${cap ? `, each capped at ${exact(cap)}` : ""}`]:
      amount(report.reward_so_far) +
      (isOpen ? `, of which ${amount(open)} is not counted yet` : ""),
    "Without imported history": isImported && amount(report.live_reward),
    "The whole experiment against the holdout":
      report.lift && lift(report.lift, `${noun} a ${roundNoun(experiment)}`),
    "Against an even split":
      report.over_even_split && lift(report.over_even_split, `${noun} in all`),
    "Expected loss from stopping now": loss(report),
    "Results awaited": count(report.pending),
    "Results that came too late": unlessZero(report.late),
    "Results that never came": unlessZero(report.defaulted),
    "Results from outside the experiment": unlessZero(report.ignored),
    "Events of unknown visitors": unlessZero(report.unmatched_events),
  });
}

function lift({ estimate, interval, relative }, unit) {
  if (estimate === null) return "Too early to say";
  const digits = tellingApart(interval ?? []);
  const format = (value) => signed(value, digits);
  const size = `${format(estimate)} ${unit}${interval ? ` (${range(interval, format)})` : ""}`;
  return relative === null ? size : `${signed(relative, change)}: ${size}`;
}

function loss(report) {
  const expected = report.expected_loss;
  if (!hasLeaders(report) || armsMove(report) || expected === null) return null;
  const means = new Map(report.arms.map((arm) => [arm.name, arm.adjusted_mean ?? 0]));
  const weight = (slot) => report.slot_weights?.[slot] ?? 1;
  const earned = report.leaders.reduce(
    (sum, name, slot) => sum + weight(slot) * means.get(name),
    0,
  );
  if (earned <= 0) return `${amount(expected)} a decision`;
  return expected / earned < NEGLIGIBLE_SHARE ? "< 0.1%" : percent(expected / earned);
}
