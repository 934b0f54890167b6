// The API's names, settings and changes in the user's words.

import { count, duration, exact, exactPercent, plural } from "./format.js";

const MOST_LISTED = 6;
const LONGEST_JSON = 300;
const ROUNDING = 1e-9;

export const POLICIES = {
  thompson: { name: "Thompson sampling", use: "the most reward" },
  fixed: { name: "Fixed split", use: "a plain A/B test" },
  top_two: { name: "Top two", use: "the soonest verdict" },
  contextual: { name: "Contextual", use: "an arm for each context" },
  load_aware: { name: "Load-aware", use: "arms slow down when chosen" },
  restless: { name: "Restless", use: "arms move, played or not" },
  round_robin_klucb: { name: "Round-robin KL-UCB", use: "proved in the limit" },
  klucb: { name: "KL-UCB", use: "the paper’s comparator" },
};
const FAMILIES = {
  bernoulli: "Yes or no",
  amount: "Amounts",
  gaussian: "Measurements",
  poisson: "Counts",
  exponential: "Times between events",
};
const CHECKS = {
  "missing-rewards": "Results are not arriving",
  "only-successes": "Failures are not being reported",
  "uneven-reporting": "Some arms’ results go missing more than others’",
  "sample-mismatch": "Some decisions are being lost",
  "shared-subject": "Many visitors seem to share one name",
  "late-rewards": "Results are arriving too late to count",
  "arm-down": "An arm seems to be down",
  "context-matters": "The best arm depends on the context",
  "cost-matters": "Quality is being traded against cost",
  "over-budget": "The budget cannot be kept",
  "guardrail-breached": "An arm has broken a guardrail",
  "guardrail-unproved": "A guardrail is not yet proved to hold",
  "leader-beaten": "The frozen arm is no longer the best",
  "leader-changed": "The leading arm has changed its behaviour",
  outlier: "One value is far from all the others",
  "heavy-subject": "One visitor weighs heavily on the result",
  "uneven-returns": "Visitors return more to some arms",
  "model-mismatch": "The data contradict the model",
  "model-limits": "The model is outside what the theory covers",
  overdispersed: "Results vary more than the model allows",
  streaks: "Results come in streaks",
  "base-rate-moves": "All arms have moved together",
  "slow-policy": "The policy is slow to settle",
};

export const given = (...parts) => parts.filter(Boolean);
export const isSet = (value) => value !== null && value !== undefined;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const quoted = (name) => `“${name}”`;

export const joined = (phrases) => new Intl.ListFormat("en-GB").format(phrases);

export function listed(names) {
  const shown = names.slice(0, MOST_LISTED).map(quoted);
  const rest = names.length - shown.length;
  return joined(given(...shown, rest && `${count(rest)} more`));
}

export const isOrAre = (names) => `${listed(names)} ${names.length === 1 ? "is" : "are"}`;

export const policyName = ({ name }) => POLICIES[name]?.name ?? name;
export const checkTitle = ({ name }) => CHECKS[name] ?? capitalised(name.replaceAll("-", " "));

/** These keep the verdict open, though nothing is wrong. */
const HARMLESS = ["context-matters", "cost-matters", "guardrail-unproved"];
export const isAlarm = (check) => check.undermines && !HARMLESS.includes(check.name);

/** The server's sentence, with a policy that it advises named as the forms name it. */
export const plainly = (text) =>
  text.replace(/(?<=policy to “)\w+(?=”)/g, (name) => policyName({ name }));

export const modelName = (model) =>
  FAMILIES[model.family] ?? `${model.states.length} states in streaks`;

/** What the experiment's values are called, and what each is the value of. */
export const valueNoun = ({ goal }) => (goal === "minimize" ? "cost" : "reward");
export const unitNoun = ({ unit, plays }) =>
  unit === "subject" ? "visitor" : plays > 1 ? "play" : "decision";
export const roundNoun = ({ unit }) => (unit === "subject" ? "visitor" : "decision");

const byArm = (value, spell) =>
  value instanceof Object
    ? Object.entries(value)
        .map(([arm, each]) => `${spell(each)} for ${quoted(arm)}`)
        .join(", ")
    : `${spell(value)} for each arm`;

function json(value) {
  const text = JSON.stringify(value);
  return text.length > LONGEST_JSON ? `${text.slice(0, LONGEST_JSON)}…` : text;
}

function describePolicy({ name, weights, ...options }) {
  const set = Object.entries(options).filter(([, value]) => isSet(value));
  // A seed may have more digits than a JavaScript number holds, and a default may be a fraction.
  const spell = (value) =>
    value > Number.MAX_SAFE_INTEGER
      ? `about ${value}`
      : Number.isInteger(value)
        ? value
        : Number(value.toPrecision(6));
  const words = set.map(([option, value]) => `${option.replace("_", " ")} ${spell(value)}`);
  return given(policyName({ name }), weights && byArm(weights, exact), ...words).join(", ");
}

const describeShares = ({ min_share: least, max_share: most }) =>
  given(
    isSet(least) && `at least ${byArm(least, exactPercent)}`,
    isSet(most) && `at most ${byArm(most, exactPercent)}`,
  ).join("; ");

/** The shares as they stand with those arms, since arms that come or go can put them out of reach. */
export function describeBounds(experiment, arms) {
  const { min_share: least, max_share: most, plays } = experiment;
  const sum = (share, otherwise) => {
    const own = new Map(Object.entries(share ?? {}));
    const usual = Number.isFinite(share) ? share : otherwise;
    return arms.reduce((total, arm) => total + (own.get(arm) ?? usual), 0);
  };
  const isMet = sum(least, 0) <= plays + ROUNDING && sum(most, 1) >= plays - ROUNDING;
  const text = describeShares(experiment);
  const unmet = `as near as ${plural(arms.length, "arm")} allow to ${text}, which cannot be met`;
  return { text: isMet ? text : unmet, isMet };
}

function describeMetric([name, { guardrail, on_breach, budget, price, cap }]) {
  const terms = given(
    isSet(guardrail) && `guardrail ${exactPercent(guardrail)}`,
    isSet(guardrail) && on_breach === "warn" && "only warns",
    isSet(budget) && `budget ${exact(budget)}`,
    isSet(price) && `price ${exact(price)}`,
    isSet(cap) && `capped at ${exact(cap)}`,
  );
  return quoted(name) + (terms.length ? ` (${terms.join(", ")})` : "");
}

/** By the kind of change that sets it: each setting's name, and its value unrounded. */
export const SETTINGS = {
  description: ["Description", quoted],
  policy: ["Policy", describePolicy],
  control: ["Control", quoted],
  traffic: ["Traffic", exactPercent],
  tolerance: ["Tolerance", exactPercent],
  metrics: ["Metrics", (metrics) => Object.entries(metrics).map(describeMetric).join(", ")],
  reward_window: ["Wait for a result", ({ seconds }) => duration(seconds)],
  holdout: ["Holdout", ({ share }) => exactPercent(share)],
  model: ["Transitions", ({ transitions }) => (transitions ? json(transitions) : "learned")],
  shares: ["Shares", describeShares],
  max_pending: ["Most pending", (limit) => byArm(limit, count)],
  sticky_seconds: ["Sticky for", duration],
  audience: ["Audience", json],
  overrides: ["Overrides", json],
  payloads: ["Payloads", json],
};

function describeStatus({ before, after, arms }) {
  const served = arms ? listed(arms) : "its leaders";
  if (after === "paused") return "Paused";
  if (after === "running") return { shipped: "Reopened", frozen: "Unfrozen" }[before] ?? "Resumed";
  if (after === "shipped") return `Shipped ${served}`;
  return before === "frozen" ? `The freeze now serves ${served}` : `Frozen on ${served}`;
}

const EVENTS = {
  status: describeStatus,
  arms_added: ({ arms }) => `Added ${listed(arms)}`,
  arms_retired: ({ arms, reason }) => given(`Retired ${listed(arms)}`, reason).join(". "),
  arms_restored: ({ arms }) => `Restored ${listed(arms)}`,
  created: () => "Created",
  deleted: () => "Deleted",
  key_created: ({ after }) => `Made the ${after.role} key ${quoted(after.name)}`,
  key_revoked: ({ before }) => `Revoked the key ${quoted(before.name)}`,
};

export function describeChange(change) {
  if (change.kind in EVENTS) return EVENTS[change.kind](change);
  const [name, describe] = SETTINGS[change.kind] ?? [change.kind, json];
  const spell = (value) => (isSet(value) && describe(value)) || "none";
  return `${name}: ${spell(change.before)} → ${spell(change.after)}`;
}

/** The service acts by itself only for a guardrail. */
export const author = ({ by }) => by && (by === "markov-bandit" ? "by a guardrail" : `by ${by}`);
