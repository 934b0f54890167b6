// One arm's own chart and figures, in a dialog over its row. The URL names the arm that is open.

import { parameter, setParameters } from "../address.js";
import { get } from "../api.js";
import { Chart } from "../charts/chart.js";
import { byId, setText, showTerms } from "../dom.js";
import { amount, count, percent, range } from "../format.js";
import { refreshNow } from "../live.js";
import { capitalised, unitNoun, valueNoun } from "../wording.js";
import { meanPlot } from "./history.js";
import { PATH, armOf, hasLeaders } from "./resource.js";
import { meanFormat } from "./scores.js";
import { showTransitions, stateNames } from "./transitions.js";

const dialog = byId("arm");
const chart = new Chart(byId("arm-chart"));

export function openArm(view, name) {
  setParameters({ arm: name });
  showArm(view);
  refreshNow();
}

/** What the dialog needs beyond the report, if it is open. */
export async function fetchArm(experiment, report) {
  const name = parameter("arm");
  if (!armOf(report, name)) return null;
  const [timeline, transitions] = await Promise.all([
    get(`${PATH}/timeline`, { arm: name }),
    stateNames(experiment.model) && get(`${PATH}/arm`, { name }),
  ]);
  return { name, timeline, transitions };
}

export function showArm(view) {
  const { experiment, report } = view;
  const arm = armOf(report, parameter("arm"));
  if (!arm) return dialog.close();
  const { timeline, transitions } = view.arm?.name === arm.name ? view.arm : {};
  setText(byId("arm-title"), arm.name);
  showTerms(byId("arm-figures"), figures(view, arm));
  showTransitions(stateNames(experiment.model), transitions);
  byId("arm-figure").hidden = !(timeline?.points.length >= 2);
  if (!dialog.open) dialog.showModal();
  if (byId("arm-figure").hidden) return;
  setText(byId("arm-chart-title"), `Its mean ${valueNoun(experiment)} so far`);
  chart.show(meanPlot(view, timeline));
}

function figures({ experiment, report }, arm) {
  const { adjusted_mean: mean, adjusted_interval: interval, observations } = arm;
  const format = meanFormat(experiment.model.family === "bernoulli", interval ?? []);
  const chance = arm.probability_best;
  return {
    Mean: format(mean),
    "95% range": range(interval, format),
    "Mean before allowing for when it was played":
      format(arm.mean) !== format(mean) && format(arm.mean),
    "Expected now": arm.current_mean !== null && format(arm.current_mean),
    "Chance of being best":
      hasLeaders(report) && (chance < 0.001 ? "< 0.1%" : percent(Math.min(chance, 0.9999))),
    [`${capitalised(unitNoun(experiment))}s`]: count(arm.plays),
    "Results counted": count(observations),
    "Their weight, after forgetting":
      Math.round(arm.effective_observations) < observations && count(arm.effective_observations),
    "Results awaited": count(arm.pending),
    Skipped: arm.skipped && count(arm.skipped),
    "Came too late to count": arm.late_reward && amount(arm.late_reward),
    "Retired by a guardrail":
      Object.hasOwn(experiment.retired_for, arm.name) && experiment.retired_for[arm.name],
  };
}

// The `close` event comes later, by when a refresh might have opened the dialog again.
function close() {
  setParameters({ arm: "" });
  dialog.close();
}

byId("close-arm").onclick = dialog.oncancel = close;
