// The headline figures.

import { byId, fill } from "../dom.js";
import { NOTHING, amount, count, percent, range, signed, tellingApart } from "../format.js";
import { valueNoun } from "../wording.js";
import { armsMove, contextMatters, hasLearned } from "./resource.js";

const NEGLIGIBLE_SHARE = 0.001;

export function showFigures(experiment, report) {
  const noun = valueNoun(experiment);
  for (const node of byId("figures").querySelectorAll(".events"))
    node.hidden = experiment.unit !== "subject";
  fill(byId("figures"), {
    round: count(report.round),
    totalReward: `Total ${noun} ${amount(report.total_reward)}`,
    liftTitle: noun === "cost" ? "Cost against the holdout" : "Lift over the holdout",
    ...lift(report.lift, noun),
    ...loss(report, noun),
    pending: count(report.pending),
    late: count(report.late),
    defaulted: count(report.defaulted),
    unmatched: count(report.unmatched_events),
  });
}

function lift(measured, noun) {
  if (!measured) return { lift: NOTHING, liftNote: "This experiment has no holdout" };
  const { estimate, interval, relative } = measured;
  if (estimate === null)
    return { lift: NOTHING, liftNote: "Needs rewards in and out of the holdout" };
  const digits = tellingApart(interval ?? []);
  const format = (value) => signed(value, digits);
  const certainty = interval ? `95%: ${range(interval, format)}` : "Too early for an interval";
  const unit = noun === "cost" && estimate < 0 ? "per decision, a saving" : "per decision";
  if (relative === null) return { lift: format(estimate), liftNote: `${unit}\n${certainty}` };
  return { lift: signed(relative, percent), liftNote: `${format(estimate)} ${unit}\n${certainty}` };
}

function loss(report, noun) {
  const expected = report.expected_loss;
  const none = (lossNote) => ({ loss: NOTHING, lossNote });
  if (contextMatters(report)) return none("Stopping gives up what context earns");
  if (armsMove(report)) return none("Unknown, as the arms move");
  if (!hasLearned(report) || expected === null) return none("Needs more rewards");
  const means = new Map(report.arms.map((arm) => [arm.name, arm.adjusted_mean ?? 0]));
  const weight = (slot) => report.slot_weights?.[slot] ?? 1;
  const earned = report.leaders.reduce(
    (sum, name, slot) => sum + weight(slot) * means.get(name),
    0,
  );
  if (earned <= 0) return { loss: amount(expected), lossNote: "per round, expected" };
  const share = expected / earned;
  const shown = share < NEGLIGIBLE_SHARE ? "< 0.1%" : percent(share);
  return { loss: shown, lossNote: `of the leaders’ ${noun}\n${amount(expected)} per round` };
}
