// The fields of an experiment's definition, as fields.js describes them, and the server's review.

import { Problem, call } from "../api.js";
import { duration, exactPercent } from "../format.js";
import { POLICIES } from "../wording.js";
import { is } from "./fields.js";
import { byArm, matrix, names, number, numbers, object, outcome, pairs } from "./parsing.js";
import { seconds, share, states } from "./parsing.js";

const withoutCommas = (format) => (value) => format(value).replaceAll(",", "");
const spellByArm = (spell) => (value) =>
  value instanceof Object
    ? Object.entries(value)
        .map(([name, each]) => `${name} = ${spell(each)}`)
        .join("\n")
    : spell(value);

export const NUMBER = { parse: number };
export const SHARE = { parse: share, spell: withoutCommas(exactPercent) };
export const NAMES = { parse: names, rows: 1 };
const TIME = { parse: seconds, spell: withoutCommas(duration) };
const SHARES = { parse: byArm(share, "large = 20%"), spell: spellByArm(SHARE.spell), rows: 1 };
const jsonObject = (example) => ({
  parse: (text) => object(text, `Write it as in ${example}.`),
  spell: JSON.stringify,
  rows: 2,
});

let policyFields = null;
const isRead = ({ policy }, pointer) => policyFields[policy.value].includes(pointer);

// prettier-ignore
export const FIELDS = {
  key: { at: "key", label: "Key", hint: "Its name in URLs, such as spring-banners.", required: "Give it a key." },
  description: { at: "description", label: "Description", hint: "Optional.", rows: 1 },
  arms: { at: "arms", ...NAMES, rows: 5, label: "Arms", required: "Name at least two arms.",
    hint: "The options: one to a line, or between commas." },

  control: { at: "control", label: "Control", hint: "The arm that others are compared with. By default, the first." },
  traffic: { at: "traffic", ...SHARE, label: "Share of traffic", hint: "Such as 10%, for a careful start. The rest get the control." },
  segments: { at: "segments", ...NAMES, label: "Segments", hint: "Parts of the context to split results by, such as country." },
  budget: { at: "metrics/cost", label: "Budget", hint: "The most that a decision may cost on average. Report it as the metric “cost”.",
    parse: (text) => ({ goal: "minimize", budget: number(text) }) },

  family: { at: "model/family", label: "Kind of result", options: [
    ["bernoulli", "Yes or no"], ["amount", "Amounts: money, seconds or counts"],
    ["gaussian", "Measurements of any sign"], ["poisson", "Counts (Poisson)"],
    ["exponential", "Times between events (exponential)"], ["markov", "States in streaks (Markov)"],
    ["fitted", "A model fitted to my log"]] },
  goal: { at: "goal", label: "Goal", options: [["maximize", "More is better"], ["minimize", "Less is better: results are costs"]] },
  cap: { at: "model/cap", ...NUMBER, when: is("family", "amount"), label: "Cap", hint: "Optional. Larger values count as this one." },
  sigma: { at: "model/sigma", ...NUMBER, when: is("family", "gaussian"), label: "Standard deviation", hint: "Left empty, each arm’s is learned." },
  states: { at: "model/states", parse: states, rows: 3, when: is("family", "markov"), initial: "bad = 0\ngood = 1", label: "States",
    hint: "One to a line, with its reward. To report raw numbers, end all but one as in “fast = 1 up to 50”." },
  transitions: { at: "model/transitions", parse: matrix, spell: (rows) => rows.map((row) => row.join(" ")).join("\n"), rows: 3, when: is("family", "markov"), label: "Transitions",
    hint: "A row for each state, or JSON. Left empty, they are learned." },
  fitted: { at: "model", ...jsonObject("the command’s output, from { to }"), rows: 5, when: is("family", "fitted"), label: "Model",
    hint: "Paste what “markov-bandit fit LOG.csv” prints.", required: "Paste all that the command printed." },
  halfLife: { at: "half_life_rounds", ...NUMBER, label: "Half-life, in decisions", hint: "Evidence this old counts for half." },
  covariate: { at: "covariate", label: "Covariate", hint: "A number in the context that predicts the result, for a sooner verdict." },
  tolerance: { at: "tolerance", ...SHARE, label: "Tolerance", hint: "What stopping without proof may cost: 1% by default." },

  windowSeconds: { at: "reward_window/seconds", ...TIME, label: "Wait for a result", hint: "As in 10 minutes, 2 hours or 1 week." },
  windowDefault: { at: "reward_window", parse: (text, { model }) => outcome(text, model), label: "Result if none comes", hint: "A value such as 0, or a state’s name." },
  learnEarly: { at: "reward_window/learn_early", tick: true, label: "Learn on arrival", hint: "Only if you report every play. The wait is then a timeout." },

  plays: { at: "plays", ...NUMBER, initial: "1", label: "Arms in each decision" },
  slots: { at: "slots", parse: (text) => (text.toLowerCase() === "learn" ? "learn" : numbers(text)), label: "Slots",
    hint: "If later ones are seen less: learn, or weights such as 1, 0.5, 0.3." },
  policy: { at: "policy/name", label: "Policy", options: Object.entries(POLICIES).map(([value, { name, use }]) => [value, `${name}: ${use}`]) },
  weights: { at: "policy/weights", parse: byArm(number, "old = 9"), spell: spellByArm(String), rows: 2, when: isRead, label: "Split",
    hint: "Lines such as old = 9. Left empty, it is even." },
  failureCost: { at: "policy/failure_cost", ...NUMBER, when: isRead, label: "Cost of a failure",
    hint: "A value this high is a failure. Give your timeout, in seconds." },
  seed: { at: "policy/seed", ...NUMBER, when: isRead, label: "Seed", hint: "Makes the policy’s draws repeatable." },
  delta: { at: "policy/delta", ...NUMBER, when: isRead, label: "Delta", hint: "The share of rounds that an arm needs to lead." },
  loglogWeight: { at: "policy/loglog_weight", ...NUMBER, when: isRead, label: "Log-log weight",
    hint: "The c of ln t + c·ln ln t. Lower explores less." },
  minShare: { at: "min_share", ...SHARES, label: "Least share of an arm", hint: "A share, or lines such as large = 20%." },
  maxShare: { at: "max_share", ...SHARES, label: "Greatest share of an arm", hint: "A share, or lines such as large = 20%." },
  maxPending: { at: "max_pending", parse: byArm(number, "east = 20"), spell: spellByArm(String), rows: 1, label: "Most pending plays",
    hint: "An arm with this many unanswered is passed over. A number, or lines such as east = 20." },
  armFeatures: { at: "arm_features", ...jsonObject('{"small": {"price": 1}}'), when: isRead, label: "Arm features",
    hint: "JSON, by arm. A new arm starts from those that it resembles." },
  propensities: { at: "propensities", tick: true, when: isRead, label: "Log propensities", hint: "For working out what other policies would have earned." },

  unit: { at: "unit", label: "What is counted", options: [["decision", "Each decision, by its reward"], ["subject", "Each visitor once, by their events"]] },
  stickySeconds: { at: "sticky_seconds", ...TIME, label: "Sticky for", hint: "For this long a visitor keeps their arm. One who is counted once keeps it for good, if this is empty." },
  holdoutShare: { at: "holdout/share", ...SHARE, label: "Holdout share", hint: "5% keeps that share out, to show what the experiment earned." },
  holdoutArms: { at: "holdout/arms", ...NAMES, label: "Holdout arms", hint: "One for each play. Left empty, they are random." },
  audience: { at: "audience", ...jsonObject('{"country": ["NO", "SE"]}'), label: "Audience", hint: "JSON: the values that a context must have to be enrolled." },
  overrides: { at: "overrides", parse: (text) => Object.fromEntries(pairs(text, "qa-1 = new")), spell: spellByArm(String), rows: 2, label: "Overrides",
    hint: "Lines such as qa-1 = new. These visitors are not counted." },
  payloads: { at: "payloads", ...jsonObject('{"new": {"label": "Buy now"}}'), label: "Payloads", hint: "JSON, by arm, to send with each decision." },
  bulkEvaluation: { at: "bulk_evaluation", tick: true, when: is("unit", "subject"), label: "Bulk evaluation", hint: "OpenFeature’s bulk route may enrol visitors." },
};

export const fieldsNamed = (...wanted) =>
  Object.fromEntries(wanted.map((name) => [name, FIELDS[name]]));

/** What creating it would be refused for, and by policy why it cannot apply, if that is known. */
export const review = (definition) =>
  call("POST", "/review", definition).catch((error) => {
    if (!(error instanceof Problem && error.errors.length)) throw error;
    return { errors: error.errors, policies: null };
  });

/** Asks the server, once, which fields each policy reads. No form can open before that. */
export async function learnPolicies() {
  const any = { key: "any", arms: ["a", "b"], model: { family: "bernoulli" } };
  policyFields ??= (await review(any)).policy_fields;
}

/** The chosen one stays, so that a submit can say what is wrong with it. */
export function offerPolicies(menu, obstacles) {
  for (const option of menu.options)
    option.hidden = option.disabled = Boolean(obstacles?.[option.value]) && !option.selected;
}
