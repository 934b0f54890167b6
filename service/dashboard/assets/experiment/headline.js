// The one sentence and the one action that open the page. The server judges, and this words it.

import { byId, element, setText, showBuilt, showNotice } from "../dom.js";
import {
  amount,
  change,
  exact,
  exactPercent,
  moment,
  plural,
  roughCount,
  roughly,
} from "../format.js";
import { checkTitle, given, isAlarm, isOrAre, listed, plainly } from "../wording.js";
import { policyName, quoted, roundNoun, unitNoun, valueNoun } from "../wording.js";
import { showCode } from "./first-steps.js";
import {
  armOf,
  armsMove,
  contextMatters,
  controlOf,
  guardrails,
  hasCheck,
  hasLearned,
} from "./resource.js";
import { ACTIONS, adoptPolicy, leftOutOfFreeze } from "./steering.js";

/** The first that gives anything is shown: a `sentence`, `advice`, an `action` and a `tone`. */
const SITUATIONS = [
  shipped,
  paused,
  alarmed,
  waiting,
  frozen,
  budgeted,
  byContext,
  moving,
  decided,
  undecided,
];

export function showHeadline(view) {
  const found = SITUATIONS.reduce((earlier, situation) => earlier || situation(view), null);
  const { sentence, advice, action, tone = "", check } = found;
  const { experiment, report } = view;
  byId("headline").dataset.tone = tone;
  setText(byId("sentence"), sentence);
  const freeze = report.status === "frozen" && leftOutOfFreeze(experiment);
  showNotice(byId("advice"), given(advice, freeze).join(" "));
  showNotice(byId("act"), action?.label);
  byId("act").classList.toggle("primary", tone !== "");
  byId("open-budget").hidden = action === ACTIONS.budget;
  byId("act").onclick = () => action.ask(view);

  const isUrgent = (each) =>
    report.status !== "shipped" && (isAlarm(each) || each.name === "guardrail-breached");
  const others = report.checks.filter((each) => each !== check);
  showChecks("alarms", others.filter(isUrgent), "notice warning");
  const notes = others.filter((each) => !isUrgent(each));
  showChecks("note-list", notes, "notice");
  byId("notes").hidden = notes.length === 0;
  setText(byId("notes-title"), `${plural(notes.length, "note")} on the data`);
}

function showChecks(id, checks, kind) {
  byId(id).hidden = checks.length === 0;
  const item = (check) =>
    element("li", { class: kind }, element("strong", {}, checkTitle(check)), plainly(check.text));
  showBuilt(byId(id), checks, () => checks.map(item));
}

function shipped(view) {
  const { status, winners } = view.experiment;
  if (status !== "shipped") return null;
  const gain = winners.length === 1 && standing(view, winners[0]);
  return {
    sentence: `${isOrAre(winners)} shipped to everyone.`,
    advice: given(gain && `${gain}.`, "Nothing more is logged or learned.").join(" "),
    action: ACTIONS.reopen,
  };
}

function paused({ report }) {
  if (report.status !== "paused") return null;
  return {
    sentence: "It is paused, and refuses every request for a decision.",
    advice: "Results of earlier decisions are still taken.",
    action: ACTIONS.resume,
    tone: "warning",
  };
}

function alarmed({ report }) {
  const check = report.checks.find(isAlarm);
  if (!check) return null;
  const seeCode = { label: "See the code", ask: showCode };
  const remedies = {
    "missing-rewards": seeCode,
    "only-successes": seeCode,
    "over-budget": ACTIONS.budget,
    "leader-beaten": ACTIONS.unfreeze,
    "leader-changed": report.status === "frozen" && ACTIONS.unfreeze,
  };
  const [sentence, advice] = [`${checkTitle(check)}.`, plainly(check.text)];
  return { sentence, advice, action: remedies[check.name] || null, tone: "warning", check };
}

function waiting({ experiment, report }) {
  if (hasLearned(report))
    return report.leaders.length === 0 && { sentence: "No arm in service has a result yet." };
  if (report.round === 0)
    return {
      sentence: "Nothing has asked for a decision yet.",
      advice: "The code below makes the first.",
    };
  const [noun, due] = [valueNoun(experiment), report.next_result_at];
  const soFar = `${plural(report.round, roundNoun(experiment))} so far`;
  if (!due)
    return {
      sentence: "No result has been reported yet.",
      advice: `${soFar}. Report what each gave.`,
    };
  const seconds = (new Date(due) - Date.now()) / 1000;
  return {
    sentence: `The first results are due ${seconds > 1 ? `in about ${roughly(seconds)}` : "now"}.`,
    advice:
      `${soFar}, with a total ${noun} of ${amount(report.reward_so_far)}. ` +
      `Each counts once its wait is over, the first on ${moment(due)}.`,
  };
}

function frozen({ report }) {
  if (report.status !== "frozen" || report.verdict.state !== "open") return null;
  const doubt = contextMatters(report)
    ? "though the best arm depends on the context"
    : armsMove(report)
      ? "though the arms move"
      : "without proof that nothing is better";
  return {
    sentence: `It is frozen on ${listed(report.leaders)}, ${doubt}.`,
    advice: "It tries no other arm until it is unfrozen.",
    action: ACTIONS.unfreeze,
  };
}

function budgeted({ report }) {
  const { trade_off: terms, verdict } = report;
  if (!terms?.budget || terms.mean === null || verdict.state !== "open") return null;
  const [present, double] = [1, 2].map((times) =>
    terms.alternatives.find(({ budget }) => budget === times * terms.budget),
  );
  const more = present?.reward > 0 && double.reward / present.reward - 1;
  return {
    sentence: `It spends ${amount(terms.mean)} a decision, against a budget of ${exact(terms.budget)}.`,
    advice: given(
      more && `Twice the budget would make results ${change(Math.abs(more))} better.`,
      hasCheck(report, "cost-matters") &&
        "The budget is best spent on a mix of arms, so keep it running.",
    ).join(" "),
    action: ACTIONS.budget,
  };
}

function byContext({ experiment, report }) {
  if (!contextMatters(report)) return null;
  const { matters, gain } = report.context;
  const advice = "Keep it running, so that each context gets its own best arm.";
  if (!matters) return { sentence: "The best arm seems to depend on the context.", advice };
  const verb = experiment.goal === "minimize" ? "saves" : "earns";
  const size =
    gain.best_single_mean > 0
      ? change(gain.estimate / gain.best_single_mean)
      : amount(gain.estimate);
  return {
    sentence: `Choosing by context ${verb} ${size} over always serving ${listed(gain.best_fixed_arms)}.`,
    advice,
  };
}

function moving({ report }) {
  if (!armsMove(report)) return null;
  return {
    sentence: `${isOrAre(report.leaders)} best at present${report.verdict.state === "clear" ? ", and on average" : ""}.`,
    advice: "Keep it running, so that decisions follow the arms as they move.",
  };
}

function decided(view) {
  const { experiment, report } = view;
  const { leaders, verdict } = report;
  if (verdict.state === "open") return null;
  const isOne = leaders.length === 1;
  const gain = isOne && standing(view, leaders[0]);
  const isGuarded = guardrails(report, leaders, "holds").length > 0;
  const safety = isGuarded ? `, and ${isOne ? "its" : "their"} guardrails hold` : "";
  const ship = `Ship ${isOne ? "it" : "them"}.`;
  const action = { ...ACTIONS.ship, label: isOne ? `Ship ${listed(leaders)}` : "Ship them" };
  if (verdict.state === "clear") {
    const sentence = `${gain || `${isOrAre(leaders)} proved best`}${safety}. ${ship}`;
    return { sentence, advice: verdict.text, action, tone: "good" };
  }
  const loss = `Stopping now costs under ${exactPercent(experiment.tolerance)} on average, and proof may take far longer.`;
  return {
    sentence: `${isOrAre(leaders)} the best or nearly so${safety}. ${ship}`,
    advice: given(gain && `${gain}.`, loss).join(" "),
    action,
    tone: "good",
  };
}

function undecided(view) {
  const { experiment, report } = view;
  const { leaders, verdict, advised_policy: advised } = report;
  const gain = leaders.length === 1 && standing(view, leaders[0]);
  const unproved = report.checks.find((check) => check.name === "guardrail-unproved");
  const action = experiment.traffic < 1 ? ACTIONS.ramp : null;
  if (unproved) {
    const metrics = listed(guardrails(report, leaders, "unknown"));
    return {
      sentence: `${gain || `${isOrAre(leaders)} ahead`}, but the guardrail on ${metrics} is not yet proved to hold.`,
      advice: "Keep it running, or loosen the guardrail.",
      action,
      check: unproved,
    };
  }
  const mix = report.checks.find((check) => check.name === "cost-matters");
  if (mix)
    return {
      sentence: `${checkTitle(mix)}.`,
      advice: mix.text,
      action: ACTIONS.budget,
      check: mix,
    };
  const { seconds, decisions } = verdict.remaining ?? {};
  const wait = seconds
    ? roughly(seconds)
    : decisions && `${roughCount(decisions)} ${roundNoun(experiment)}s`;
  const soFar = gain ? `So far ${gain}.` : `So far ${isOrAre(leaders)} ahead.`;
  const adopt = advised && {
    label: `Switch to ${policyName({ name: advised })}`,
    ask: adoptPolicy,
  };
  return {
    sentence: `It is too early to say${wait ? `: about ${wait} to go` : ""}.`,
    advice: `${soFar} ${plainly(verdict.text)}`,
    action: adopt || action,
  };
}

/** By how much the arm beats the control, or if it is the control, how its best rival does. */
function standing({ experiment, report }, name) {
  const [reward] = report.metrics;
  const control = controlOf(experiment);
  if (contextMatters(report)) return null;
  if (name !== control) {
    const versus = armOf(reward, name).versus_control;
    return versus && `${quoted(name)} ${compared(experiment, versus, quoted(control))}`;
  }
  const sign = experiment.goal === "minimize" ? -1 : 1;
  const [rival] = reward.arms
    .filter((arm, at) => arm.versus_control && report.arms[at].status === "active")
    .sort((a, b) => sign * (b.versus_control.difference - a.versus_control.difference));
  return (
    rival &&
    `${quoted(name)} ${compared(experiment, reversed(rival.versus_control), quoted(rival.name))}`
  );
}

/** The control against an arm, from that arm against the control. */
function reversed({ difference, interval: [low, high], relative_interval: ratios, relative }) {
  const inverse = (share) => 1 / (1 + share) - 1;
  const hasInverse = ratios && ratios[0] > -1;
  return {
    difference: -difference,
    interval: [-high, -low],
    relative: hasInverse ? inverse(relative) : null,
    relative_interval: hasInverse ? ratios.map(inverse).reverse() : null,
  };
}

/** Such as “earns 6.1% more a visitor than X (2.0% to 10.4%)”. */
function compared(experiment, versus, other) {
  const { goal, model, unit } = experiment;
  const isRate = model.family === "bernoulli" && goal !== "minimize";
  const [estimate, ends, format] = versus.relative_interval
    ? [versus.relative, versus.relative_interval, change]
    : [
        versus.difference,
        versus.interval,
        isRate ? (share) => `${amount(100 * share)} points` : amount,
      ];
  const way = (value) => `${format(Math.abs(value))} ${value < 0 ? "less" : "more"}`;
  const sizes = ends.map(Math.abs).sort((a, b) => a - b);
  const range = ends[0] * ends[1] > 0 ? sizes.map(format) : ends.map(way);
  const claim = isRate
    ? `${unit === "subject" ? "converts" : "succeeds"} ${way(estimate)} often`
    : `${goal === "minimize" ? "costs" : "earns"} ${way(estimate)} a ${unitNoun(experiment)}`;
  return `${claim} than ${other} (${range.join(" to ")})`;
}
