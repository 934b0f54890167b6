// Code that makes one decision and reports on it, written for an experiment's own settings.

const EXAMPLE_VALUES = { bernoulli: 1, poisson: 3, gaussian: 1.5, exponential: 1.5, amount: 49.9 };
const EXAMPLE_SECONDS = 0.25;
const SUBJECT = "visitor-17";

// JSON's strings and numbers are also Python's and TypeScript's.
const literal = (value) =>
  value instanceof Object ? `{${members(value, (name) => `"${name}": `)}}` : JSON.stringify(value);
const members = (fields, label, spell = literal) =>
  Object.entries(fields)
    .map(([name, value]) => label(name) + spell(value))
    .join(", ");
const keywords = (fields) => members(fields, (name) => `${name}=`);
const properties = (value) =>
  value instanceof Object
    ? `{ ${members(value, (name) => `${name}: `, properties)} }`
    : literal(value);
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The code by language. With `needsKey`, it reads a client key from BANDIT_KEY. */
export function snippets(experiment, url, needsKey) {
  const { key, unit, sticky_seconds, policy } = experiment;
  const byEvent = unit === "subject";
  const request = {
    ...((byEvent || sticky_seconds) && { subject: SUBJECT }),
    ...(policy.name === "contextual" && { context: { device: "mobile", visits: 3 } }),
  };
  const outcome = exampleOutcome(experiment);
  const plan = { key, url, needsKey, byEvent, request, outcome, advice: advice(experiment) };
  return { curl: curl(plan), python: python(plan), typescript: typescript(plan) };
}

function exampleOutcome({ model, goal }) {
  if (model.family === "amount" && goal === "minimize") return { value: EXAMPLE_SECONDS };
  if (model.family !== "markov") return { value: EXAMPLE_VALUES[model.family] };
  const limited = model.states.find((state) => Number.isFinite(state.up_to));
  return limited ? { value: limited.up_to } : { state: model.states.at(-1).name };
}

function advice({ unit, policy, reward_window: window }) {
  if (unit === "subject")
    return "Later, report each thing that the visitor does. An id counts once.";
  if (policy.failure_cost) return `Report each cost, and a failure as ${policy.failure_cost}.`;
  if (window && !window.learn_early) return "Report what happened. A silent play gets the default.";
  return "Report what each arm gave.";
}

function curl({ key, url, needsKey, byEvent, request, outcome, advice }) {
  const authorise = needsKey ? ' -H "Authorization: Bearer $BANDIT_KEY"' : "";
  const events = { id: "order-1", subject: SUBJECT, ...outcome };
  const filter = `{rewards: [{decision_id: .id, arm: .arms[], ${members(outcome, (n) => `${n}: `)}}]}`;
  const report = byEvent
    ? `post events ${quoted(`{"events": [${literal(events)}]}`)}`
    : `post rewards "$(printf %s "$decision" |\n  jq ${quoted(filter)})"`;
  return `api=${quoted(`${url}/v1/experiments/${key}`)}
post() { curl -sS "$api/$1"${authorise} -H 'Content-Type: application/json' -d "$2"; }

decision=$(post decisions ${quoted(literal(request))})
printf '%s\\n' "$decision"

# ${advice}
${report}`;
}

function python({ key, url, needsKey, byEvent, request, outcome, advice }) {
  const report = byEvent
    ? `experiment.event("${SUBJECT}", ${outcome.value}, id="order-1")`
    : `for arm in decision.arms:\n    experiment.reward(decision, arm, ${keywords(outcome)})`;
  return `${needsKey ? "import os\n\n" : ""}from markov_bandit_client import Client

client = Client(${literal(url)}${needsKey ? ', key=os.environ["BANDIT_KEY"]' : ""})
experiment = client.experiment(${literal(key)})

decision = experiment.decide(${keywords(request)})
print(decision.arms)

# ${advice}
${report}`;
}

function typescript({ key, url, needsKey, byEvent, request, outcome, advice }) {
  const reward = `{ arm, ${properties(outcome).slice(2)}`;
  const report = byEvent
    ? `await experiment.event(${properties({ id: "order-1", subject: SUBJECT, ...outcome })});`
    : `for (const arm of decision.arms) {\n  await experiment.reward(decision, ${reward});\n}`;
  return `import { Client } from "markov-bandit-client";

const client = new Client(${literal(url)}${needsKey ? ", { key: process.env.BANDIT_KEY }" : ""});
const experiment = client.experiment(${literal(key)});

const decision = await experiment.decide(${Object.keys(request).length ? properties(request) : ""});
console.log(decision.arms);

// ${advice}
${report}`;
}
