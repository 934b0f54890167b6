// The top of an experiment's page: who leads, how sure that is, and the headline figures.

import { ROOT } from "./api.js";
import { byId, element, fill, setText, showEach, showNotice, showStatus } from "./dom.js";
import {
  NOTHING,
  amount,
  count,
  modelName,
  percent,
  plural,
  policyName,
  range,
  signed,
} from "./format.js";

const LEADERS_NAMED = 12;
const NEGLIGIBLE_SHARE = 0.0005; // Rounds to 0.0%.

export function showSummary(experiment, report) {
  showStatus(byId("status"), report.status);
  showNotice(byId("description"), experiment.description);
  showTexts(byId("facts"), facts(experiment), {});
  showTexts(byId("warnings"), report.warnings, { class: "notice warning" });
  const hasLearned = report.arms.some((arm) => arm.observations > 0);
  byId("waiting").hidden = hasLearned;
  byId("verdict").hidden = !hasLearned;
  if (hasLearned) showVerdict(report);
  else showFirstSteps(experiment);
  fill(byId("figures"), {
    round: count(report.round),
    totalReward: `Total reward ${amount(report.total_reward)}`,
    ...lift(report.lift),
    ...loss(report, hasLearned),
    pending: count(report.pending),
    late: count(report.late),
    defaulted: count(report.defaulted),
  });
}

function showTexts(list, texts, attributes) {
  list.hidden = texts.length === 0;
  showEach(list, [...new Set(texts)], {
    key: (text) => text,
    create: (text) => element("li", attributes, text),
  });
}

function facts(experiment) {
  const { plays, arms, retired_arms, holdout, reward_window, half_life_rounds, sticky_seconds } =
    experiment;
  return [
    `Plays ${count(plays)} of ${plural(arms.length - retired_arms.length, "arm")}`,
    modelName(experiment.model),
    policyName(experiment.policy),
    holdout && `${percent(holdout.share)} holdout`,
    reward_window && `${reward_window.seconds} s reward window`,
    half_life_rounds && `Half-life of ${plural(half_life_rounds, "round")}`,
    sticky_seconds && `Sticky for ${sticky_seconds} s`,
  ].filter(Boolean);
}

function showVerdict(report) {
  const { leaders } = report;
  setText(byId("leaders-title"), leaders.length === 1 ? "Leader" : "Leaders");
  showTexts(byId("leaders"), leaders.slice(0, LEADERS_NAMED), { dir: "auto" });
  const unnamed = leaders.length - LEADERS_NAMED;
  showNotice(byId("more-leaders"), unnamed > 0 && `and ${count(unnamed)} more`);
  const [certainty, reason] = judge(report);
  showStatus(byId("certainty"), certainty);
  setText(byId("certainty-reason"), reason);
}

/** A lead is clear when no other arm's interval reaches into a leader's. */
function judge(report) {
  const leads = leadersOf(report);
  const others = report.arms.filter((arm) => arm.status === "active" && !leads.includes(arm));
  if (others.length === 0) return ["uncontested", "Every active arm is played in every round."];
  const floor = Math.min(...leads.map((arm) => arm.interval?.[0] ?? -Infinity));
  const rivals = others.filter((arm) => (arm.interval?.[1] ?? Infinity) >= floor);
  if (rivals.length === 0) return ["clear", "By the 95% intervals, no other arm can be better."];
  const who = rivals.length === 1 ? `“${rivals[0].name}”` : `${count(rivals.length)} other arms`;
  return ["still open", `By the 95% intervals, ${who} could still be better.`];
}

function leadersOf(report) {
  const names = new Set(report.leaders);
  return report.arms.filter((arm) => names.has(arm.name));
}

function lift(measured) {
  if (!measured) return { lift: NOTHING, liftNote: "This experiment has no holdout" };
  const { estimate, interval, relative } = measured;
  if (estimate === null)
    return { lift: NOTHING, liftNote: "Needs rewards in and out of the holdout" };
  const certainty = interval ? `95%: ${range(interval, signed)}` : "Too early for an interval";
  if (relative === null) return { lift: signed(estimate), liftNote: `per decision\n${certainty}` };
  return {
    lift: signed(relative, percent),
    liftNote: `${signed(estimate)} per decision\n${certainty}`,
  };
}

function loss(report, hasLearned) {
  const expected = report.expected_loss;
  if (!hasLearned || expected === null) return { loss: NOTHING, lossNote: "Needs more rewards" };
  const earned = leadersOf(report).reduce((sum, arm) => sum + (arm.mean ?? 0), 0);
  if (earned <= 0) return { loss: amount(expected), lossNote: "per round, expected" };
  const share = expected / earned;
  const shown = share < NEGLIGIBLE_SHARE ? "< 0.1%" : percent(share);
  return { loss: shown, lossNote: `of the leaders’ reward\n${amount(expected)} per round` };
}

function showFirstSteps({ key, model }) {
  const url = `${location.origin}${ROOT}/v1/experiments/${key}`;
  const authorise = byId("sign-out").hidden ? "" : ' -H "Authorization: Bearer $KEY"';
  const outcome = model.family === "markov" ? { state: "STATE" } : { value: 1 };
  const body = JSON.stringify({ rewards: [{ decision_id: "ID", arm: "ARM", ...outcome }] });
  fill(byId("waiting"), {
    decide: `curl -X POST${authorise} ${url}/decisions`,
    reward: `curl${authorise} ${url}/rewards \\\n  -H 'Content-Type: application/json' \\\n  -d '${body}'`,
  });
}
