// The page's heading, and every setting of the experiment, unrounded.

import { byId, setText, showBuilt, showNotice, showStatus, showTerms, tableParts } from "../dom.js";
import { ago, amount, count, duration, exact, exactPercent, moment, plural } from "../format.js";
import {
  SETTINGS,
  capitalised,
  describeBounds,
  given,
  isSet,
  listed,
  modelName,
  policyName,
  quoted,
  roundNoun,
} from "../wording.js";
import { activeArms, controlOf } from "./resource.js";

const SHOWN_AS_IN_THE_RECORD = [
  "policy",
  "metrics",
  "traffic",
  "tolerance",
  "max_pending",
  "sticky_seconds",
  "audience",
  "overrides",
  "payloads",
];

export function showHeading({ experiment, report }) {
  showStatus(byId("status"), report.status);
  showNotice(byId("description"), experiment.description);
  const facts = given(
    plural(report.round, roundNoun(experiment)),
    experiment.traffic < 1 && `${exactPercent(experiment.traffic)} of traffic`,
    policyName(experiment.policy),
    report.last_decision_at && `last decision ${ago(report.last_decision_at)}`,
    report.last_reward_at && `last result ${ago(report.last_reward_at)}`,
  );
  setText(byId("facts"), facts.join(" · "));
}

export function showSettings({ experiment, report }) {
  showTerms(byId("settings"), settings(experiment, report));
  const rows = stateRows(experiment.model);
  byId("states").hidden = !rows;
  if (rows) showBuilt(byId("states").querySelector("table"), rows, tableParts);
}

function settings(experiment, report) {
  const {
    half_life_rounds: halfLife,
    holdout,
    segments,
    covariate,
    arm_features: features,
  } = experiment;
  const bounds = describeBounds(experiment, activeArms(report)).text;
  const adjustable = SHOWN_AS_IN_THE_RECORD.filter((name) => isSet(experiment[name])).map(
    (name) => {
      const [label, describe] = SETTINGS[name];
      return [label, describe(experiment[name])];
    },
  );
  return {
    "Kind of result": describeModel(experiment.model),
    Goal: experiment.goal === "minimize" ? "Less is better" : "More is better",
    Counts: experiment.unit === "subject" ? "Each visitor once" : "Each decision",
    Control: quoted(controlOf(experiment)),
    ...Object.fromEntries(adjustable),
    "Wait for a result": describeWindow(experiment.reward_window),
    "Arms in each decision": experiment.plays > 1 && count(experiment.plays),
    Slots: describeSlots(experiment.slots, report.slot_weights),
    Holdout:
      holdout &&
      `${exactPercent(holdout.share)}, to ${holdout.arms ? listed(holdout.arms) : "random arms"}`,
    Shares: bounds && capitalised(bounds),
    Segments: segments && listed(segments),
    Covariate: covariate && quoted(covariate),
    "Half-life": halfLife && plural(halfLife, "decision"),
    "Arm features": features && SETTINGS.payloads[1](features),
    Propensities: experiment.propensities && "Logged",
    "Bulk evaluation": experiment.bulk_evaluation && "On",
    Created: moment(experiment.created_at),
  };
}

function describeModel(model) {
  const { family, sigma, cap } = model;
  return given(
    modelName(model),
    family === "gaussian" && (sigma ? `standard deviation ${exact(sigma)}` : "spread learned"),
    cap && `capped at ${exact(cap)}`,
  ).join(", ");
}

function describeWindow(window) {
  if (!window) return null;
  const outcome = isSet(window.state) ? quoted(window.state) : exact(Number(window.value));
  const early = window.learn_early && "results count on arrival";
  return given(`${duration(window.seconds)}, then ${outcome}`, early).join("; ");
}

function describeSlots(slots, weights) {
  if (!slots) return null;
  if (slots !== "learn") return `Weights ${slots.map(exact).join(", ")}`;
  return `Learned: ${weights.map(amount).join(", ")}`;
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
