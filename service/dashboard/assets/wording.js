// Settings and names in words.

import { count } from "./format.js";

const MOST_LISTED = 12;
const POLICIES = {
  round_robin_klucb: "Round-robin KL-UCB",
  klucb: "KL-UCB",
  thompson: "Thompson sampling",
  restless: "Restless",
  load_aware: "Load-aware",
  contextual: "Contextual",
};

export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export const policyName = (policy) => POLICIES[policy.name] ?? policy.name;

export function modelName(model) {
  if (model.family !== "markov") return capitalised(model.family);
  return `Markov, ${model.states.length} states${model.transitions ? "" : ", learned"}`;
}

/** What the experiment's values are called. */
export const valueNoun = ({ goal }) => (goal === "minimize" ? "cost" : "reward");

export function listed(names) {
  const shown = names.slice(0, MOST_LISTED).map((name) => `“${name}”`);
  const rest = names.length - shown.length;
  return shown.join(", ") + (rest ? ` and ${count(rest)} more` : "");
}
