// The page's heading, and every setting of the experiment, unrounded.

import { byId, element, fill, showBuilt, showNotice, showStatus, tableParts } from "../dom.js";
import { ago, amount, count, duration, exact, exactPercent, moment, plural } from "../format.js";
import { listed, modelName, policyName } from "../wording.js";

const given = (...parts) => parts.filter(Boolean);
const isSet = (value) => value !== null && value !== undefined;
const traffic = (noun, time) => (time ? `Last ${noun} ${ago(time)}` : `No ${noun} yet`);

export function showHeading(experiment, report) {
  const { plays, arms, retired_arms } = experiment;
  showStatus(byId("status"), report.status);
  showNotice(byId("description"), experiment.description);
  fill(byId("facts"), {
    arms: `Plays ${count(plays)} of ${plural(arms.length - retired_arms.length, "arm")}`,
    model: modelName(experiment.model),
    policy: policyName(experiment.policy),
    lastDecision: traffic("decision", report.last_decision_at),
    lastReward: traffic("reward", report.last_reward_at),
  });
}

export function showSettings(experiment, report) {
  showBuilt(byId("settings"), settings(experiment, report), (rows) =>
    rows.map(([term, text]) =>
      element("div", {}, element("dt", {}, term), element("dd", {}, text)),
    ),
  );
  showTable("states", stateRows(experiment.model));
  showTable("arm-features", featureRows(experiment.arm_features));
}

function showTable(id, rows) {
  byId(id).hidden = !rows;
  if (rows) showBuilt(byId(id).querySelector("table"), rows, tableParts);
}

function settings(experiment, report) {
  const { half_life_rounds: halfLife, sticky_seconds: sticky, policy } = experiment;
  return Object.entries({
    Model: describeModel(experiment.model),
    Goal: experiment.goal === "minimize" ? "Minimize: values are costs" : "Maximize",
    Policy: describePolicy(policy),
    "Reward window": describeWindow(experiment.reward_window),
    Counts: experiment.unit === "subject" ? "Visitors, by their events" : "Decisions",
    Plays: count(experiment.plays),
    Slots: describeSlots(experiment.slots, report.slot_weights),
    Holdout: describeHoldout(experiment.holdout),
    Shares: describeShares(experiment),
    "Most pending": describePending(experiment.max_pending),
    "Half-life": halfLife ? plural(halfLife, "round") : "None",
    "Sticky for": sticky ? duration(sticky) : "No time",
    Propensities:
      experiment.propensities || policy.name === "contextual" ? "Logged" : "Not asked for",
    "Bulk evaluation": experiment.bulk_evaluation ? "On" : "Off",
    Created: moment(experiment.created_at),
  });
}

function describeModel(model) {
  const { family, sigma, cap } = model;
  return given(
    modelName(model),
    family === "gaussian" && (sigma ? `sigma ${exact(sigma)}` : "spread learned"),
    cap && `capped at ${exact(cap)}`,
  ).join(", ");
}

export function describePolicy({ name, ...options }) {
  const set = Object.entries(options).filter(([, value]) => isSet(value));
  // A seed may have more digits than a JavaScript number holds.
  const spell = (value) => (value > Number.MAX_SAFE_INTEGER ? `about ${value}` : value);
  const words = set.map(([option, value]) => `${option.replace("_", " ")} ${spell(value)}`);
  return [policyName({ name }), ...words].join(", ");
}

function describeWindow(window) {
  if (!window) return "None";
  const outcome = isSet(window.state) ? `“${window.state}”` : exact(Number(window.value));
  const early = window.learn_early && "rewards are learned on arrival";
  return given(`${duration(window.seconds)}, then ${outcome}`, early).join("; ");
}

function describeSlots(slots, weights) {
  if (!slots) return "All alike";
  if (slots !== "learn") return `Weights ${slots.map(exact).join(", ")}`;
  return `Learned: ${weights.map(amount).join(", ")}`;
}

function describeHoldout(holdout) {
  if (!holdout) return "None";
  return `${exactPercent(holdout.share)}, to ${holdout.arms ? listed(holdout.arms) : "random arms"}`;
}

export function describeShares({ min_share: least, max_share: most }) {
  const bounds = given(
    isSet(least) && `at least ${exactPercent(least)}`,
    isSet(most) && `at most ${exactPercent(most)}`,
  );
  return bounds.length ? `Each arm ${bounds.join(" and ")}` : "No bounds";
}

export function describePending(limit) {
  if (!(limit instanceof Object)) return limit ? `${count(limit)} for each arm` : "No limit";
  const limits = Object.entries(limit).map(([arm, most]) => `${count(most)} for “${arm}”`);
  return limits.join(", ") || "No limit";
}

function stateRows({ states, transitions }) {
  if (!states) return null;
  const hasLimits = states.some((state) => isSet(state.up_to));
  const targets = transitions ? states.map((state) => `→ ${state.name}`) : [];
  const limit = ({ up_to }) => (isSet(up_to) ? exact(up_to) : "the rest");
  return [
    given("State", "Reward", hasLimits && "Values up to", ...targets),
    ...states.map((state, from) =>
      given(
        state.name,
        exact(state.reward),
        hasLimits && limit(state),
        ...(transitions?.[from] ?? []).map(exact),
      ),
    ),
  ];
}

function featureRows(features) {
  const rows = Object.entries(features ?? {}).map(([arm, own]) => [arm, JSON.stringify(own)]);
  return rows.length ? [["Arm", "Features"], ...rows] : null;
}
