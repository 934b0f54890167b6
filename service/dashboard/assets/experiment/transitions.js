// One arm's observed transition matrix, beside what the model expects of an arm with its mean.

import { byId, element, setText } from "../dom.js";
import { NOTHING, count, plural } from "../format.js";

// Beyond this the numbers do not fit, and a matrix becomes a heat map with them in its tooltips.
const MOST_STATES_WITH_NUMBERS = 6;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** Null for the families that are not Markov chains. */
export function stateNames(model) {
  return model.states?.map((state) => state.name) ?? null;
}

export function showTransitions(states, arm) {
  byId("transitions").hidden = !arm?.adjacent_transition_counts?.flat().some(Boolean);
  if (byId("transitions").hidden) return;
  const { adjacent_transition_counts: counts, model_transitions: modelled } = arm;
  const totals = counts.map(sum);
  const observed = counts.map((row, from) =>
    row.map((seen) => (totals[from] ? seen / totals[from] : null)),
  );
  const darkest = Math.max(...observed.flat(), ...(modelled ?? []).flat()) || 1;
  const evidence = (from, to) => ` (${count(counts[from][to])} of ${count(totals[from])})`;
  setText(byId("observed-title"), `Observed changes of state, in ${plural(sum(totals), "step")}`);
  showMatrix(byId("observed"), states, observed, darkest, evidence);
  byId("no-model").hidden = Boolean(modelled);
  byId("modelled").hidden = !modelled;
  if (modelled) showMatrix(byId("modelled"), states, modelled, darkest, () => "");
}

function showMatrix(table, states, rows, darkest, evidence) {
  const heading = (scope, name) => element("th", { scope, title: name }, element("bdi", {}, name));
  const cell = (from, to) => {
    const text = rows[from][to]?.toFixed(3) ?? NOTHING;
    const node = element(
      "td",
      { title: `${states[from]} → ${states[to]}: ${text}${evidence(from, to)}` },
      text,
    );
    node.style.setProperty("--shade", rows[from][to] / darkest);
    return node;
  };
  const top = element(
    "tr",
    {},
    heading("col", "from ↓ to →"),
    ...states.map((name) => heading("col", name)),
  );
  const body = states.map((name, from) =>
    element("tr", {}, heading("row", name), ...states.map((_, to) => cell(from, to))),
  );
  table.classList.toggle("dense", states.length > MOST_STATES_WITH_NUMBERS);
  table.style.setProperty("--states", states.length);
  table.replaceChildren(element("thead", {}, top), element("tbody", {}, ...body));
}
