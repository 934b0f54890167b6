// Reads the model, and the reward window, whose default must be one that the model can give.

import { distinctNames, insist, json, matrix, number, object } from "../forms/parsing.js";
import { pairs, positive, seconds } from "../forms/parsing.js";
import { listed } from "../wording.js";

const MOST_STATES = 64;
const ROW_TOLERANCE = 0.01; // The server judges rows that are nearer to 1.
const TRUTHS = new Map(Object.entries({ false: "0", no: "0", true: "1", yes: "1" }));
const VALUE_LIMITS = {
  bernoulli: { whole: true, least: 0, most: 1 },
  amount: { least: 0 },
  poisson: { whole: true, least: 0 },
  exponential: { above: 0 },
};

export function readModel(reader) {
  const family = reader.text("family");
  if (family === "fitted") {
    const advice = "Paste all that the command printed, from { to }.";
    return reader.required("fitted", advice, (text) => object(text, advice)) ?? {};
  }
  if (family !== "markov")
    return {
      family,
      sigma: reader.optional("sigma", positive),
      cap: reader.optional("cap", positive),
    };
  const states = reader.required("states", "Name at least two states.", parseStates);
  const transitions = reader.optional("transitions", (text) => parseTransitions(text, states));
  return { family, states, transitions };
}

function parseStates(text) {
  if (/^\[\s*\{/.test(text)) return json(text, "Or give one state to a line, as in good = 1.");
  const states = pairs(text, "good = 1").map(([name, rest]) => {
    const [reward, limit] = rest.split(/,?\s*up[ _]to\s*/);
    return { name, reward: number(reward), up_to: limit === undefined ? limit : number(limit) };
  });
  distinctNames(states.map((state) => state.name));
  insist(states.length >= 2 && states.length <= MOST_STATES, `Name 2 to ${MOST_STATES} states.`);
  insist(new Set(states.map((state) => state.reward)).size > 1, "Give two rewards that differ.");
  const unlimited = states.filter((state) => state.up_to === undefined).length;
  insist([1, states.length].includes(unlimited), "Give “up to” for every state but one.");
  return states;
}

function parseTransitions(text, states) {
  const rows = matrix(text);
  const size = (states ?? rows).length;
  insist(rows.length === size, `Give ${size} rows, one for each state, and not ${rows.length}.`);
  rows.forEach((row, index) => {
    const sum = row.reduce((total, chance) => total + chance, 0);
    insist(row.length === size, `Row ${index + 1} needs ${size} numbers, one for each state.`);
    insist(
      Math.abs(sum - 1) < ROW_TOLERANCE,
      `Row ${index + 1} sums to ${+sum.toFixed(6)}, not 1.`,
    );
  });
  return rows;
}

export function readWindow(reader, model) {
  if (!["windowSeconds", "windowDefault", "learnEarly"].some((name) => reader.text(name))) return;
  const advice = "Say what a play counts as when no reward comes, or empty the window.";
  return {
    seconds: reader.required("windowSeconds", "Say how long a play waits for its reward.", seconds),
    ...reader.required("windowDefault", advice, (text) => parseOutcome(text, model)),
    learn_early: reader.ticked("learnEarly"),
  };
}

function parseOutcome(text, { family, states }) {
  if (family !== "markov" && family)
    return { value: number(TRUTHS.get(text.toLowerCase()) ?? text, VALUE_LIMITS[family]) };
  if (!Array.isArray(states)) return {};
  const names = states.map((state) => String(state?.name));
  if (names.includes(text)) return { state: text };
  const takesValues = states.some((state) => Number.isFinite(state?.up_to));
  insist(takesValues, `Name one of the states: ${listed(names)}.`);
  return { value: number(text) };
}
