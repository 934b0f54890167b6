// One arm's observed transition matrix, beside what the model expects of an arm with its mean.

import { byId, element, setText } from "./dom.js";
import { NOTHING, count, plural } from "./format.js";

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** Null for the families whose rewards are not states. */
export function stateNames(model) {
  if (model.family === "markov") return model.states.map((state) => state.name);
  return model.family === "bernoulli" ? ["0", "1"] : null;
}

export function showTransitions(states, arm) {
  byId("transitions").hidden = !arm?.adjacent_transition_counts;
  if (byId("transitions").hidden) return;
  const counts = arm.adjacent_transition_counts;
  const totals = counts.map(sum);
  const observed = counts.map((row, from) => row.map((seen) => (totals[from] ? seen / totals[from] : null)));
  setText(byId("inspected"), arm.name);
  setText(byId("observed-title"), `Observed, in ${plural(sum(totals), "step")}`);
  showMatrix(byId("observed"), states, observed, (from, to) => `${count(counts[from][to])} of ${count(totals[from])}`);
  byId("no-model").hidden = Boolean(arm.model_transitions);
  byId("modelled").hidden = !arm.model_transitions;
  if (arm.model_transitions) showMatrix(byId("modelled"), states, arm.model_transitions, () => "");
}

function showMatrix(frame, states, rows, describe) {
  const heading = (scope, name) => element("th", { scope, title: name, dir: "auto" }, name);
  const top = element("tr", {}, heading("col", "from ↓ to →"), ...states.map((name) => heading("col", name)));
  const body = rows.map((row, from) =>
    element("tr", {}, heading("row", states[from]), ...row.map((chance, to) => cell(chance, describe(from, to)))),
  );
  frame.replaceChildren(element("table", { class: "matrix" }, element("thead", {}, top), element("tbody", {}, ...body)));
}

function cell(chance, title) {
  const node = element("td", { title }, chance === null ? NOTHING : chance.toFixed(3));
  node.style.setProperty("--chance", chance ?? 0);
  return node;
}
