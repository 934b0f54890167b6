// Code that makes one decision and reports on it, written for an experiment's own settings.

const EXAMPLE_VALUES = { bernoulli: 1, poisson: 3, gaussian: 1.5, exponential: 1.5, amount: 49.9 };
const EXAMPLE_SECONDS = 0.25;
const SUBJECT = "visitor-17";

// JSON's strings and numbers are also Python's and TypeScript's.
const literal = (value) =>
  value instanceof Object
    ? `{${members(value, (name) => `${JSON.stringify(name)}: `)}}`
    : JSON.stringify(value);
const members = (fields, label, spell = literal) =>
  Object.entries(fields)
    .map(([name, value]) => label(name) + spell(value))
    .join(", ");
const inPython = (value) => {
  if (value instanceof Object)
    return `{${members(value, (name) => `${literal(name)}: `, inPython)}}`;
  return value === true ? "True" : value === false ? "False" : literal(value);
};
const keywords = (fields) => members(fields, (name) => `${name}=`, inPython);
const properties = (value) =>
  value instanceof Object
    ? `{ ${members(value, (name) => `${/^\w+$/.test(name) ? name : literal(name)}: `, properties)} }`
    : literal(value);
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The code by language. With `needsKey`, it reads a client key from BANDIT_KEY. */
export function snippets(experiment, report, url, needsKey) {
  const { key, unit, sticky_seconds, traffic, segments } = experiment;
  const context = {
    ...(report.context && { device: "mobile", visits: 3 }),
    ...Object.fromEntries((segments ?? []).map((feature) => [feature, "example"])),
    // Outside the audience, the example would not be counted.
    ...Object.fromEntries(Object.entries(experiment.audience ?? {}).flatMap(exampleMember)),
  };
  const byEvent = unit === "subject";
  const request = {
    ...((byEvent || sticky_seconds || traffic < 1) && { subject: SUBJECT }),
    ...(Object.keys(context).length && { context }),
  };
  const outcome = exampleOutcome(experiment);
  const plan = { key, url, needsKey, byEvent, request, outcome, advice: advice(experiment) };
  const measured = { ...plan, metrics: exampleMetrics(experiment) };
  const inPage = { ...plan, metrics: {}, keyText: '"YOUR_PUBLIC_KEY"' };
  return {
    curl: curl(measured),
    python: python(measured),
    typescript: typescript({ ...measured, keyText: "process.env.BANDIT_KEY" }),
    page: typescript(inPage),
  };
}

function exampleMember([feature, values]) {
  const value = values.find((each) => each !== null);
  return values.includes(null) ? [] : [[feature, value]];
}

/** A value for each name that a metric reads, other than the reward. */
function exampleMetrics({ metrics }) {
  const read = Object.entries(metrics ?? {}).map(([name, spec]) => [
    spec.from ?? name,
    spec.budget ?? 1,
  ]);
  return Object.fromEntries(read.filter(([name]) => name !== "reward"));
}

const withMetrics = (outcome, metrics) => ({
  ...outcome,
  ...(Object.keys(metrics).length && { metrics }),
});

const exampleEvents = (outcome, metrics) => [
  { id: "order-1", subject: SUBJECT, ...outcome },
  ...Object.entries(metrics).map(([name, value], at) => ({
    id: `event-${at + 1}`,
    subject: SUBJECT,
    name,
    value,
  })),
];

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

function curl({ key, url, needsKey, byEvent, request, outcome, metrics, advice }) {
  const authorise = needsKey ? ' -H "Authorization: Bearer $BANDIT_KEY"' : "";
  const events = exampleEvents(outcome, metrics).map(literal).join(",\n  ");
  const filter = `{rewards: [{decision_id: .id, arm: .arms[], ${members(withMetrics(outcome, metrics), (n) => `${n}: `)}}]}`;
  const report = byEvent
    ? `post events ${quoted(`{"events": [${events}]}`)}`
    : `post rewards "$(printf %s "$decision" |\n  jq ${quoted(filter)})"`;
  return `api=${quoted(`${url}/v1/experiments/${key}`)}
post() { curl -sS "$api/$1"${authorise} -H 'Content-Type: application/json' -d "$2"; }

decision=$(post decisions ${quoted(literal(request))})
printf '%s\\n' "$decision"

# ${advice}
${report}`;
}

function python({ key, url, needsKey, byEvent, request, outcome, metrics, advice }) {
  const event = ({ subject, value, ...rest }) =>
    `experiment.event("${subject}", ${value}, ${keywords(rest)})`;
  const report = byEvent
    ? exampleEvents(outcome, metrics).map(event).join("\n")
    : `for arm in decision.arms:\n    experiment.reward(decision, arm, ${keywords(withMetrics(outcome, metrics))})`;
  return `${needsKey ? "import os\n\n" : ""}from markov_bandit_client import Client

client = Client(${literal(url)}${needsKey ? ', key=os.environ["BANDIT_KEY"]' : ""})
experiment = client.experiment(${literal(key)})

decision = experiment.decide(${keywords(request)})
print(decision.arms)

# ${advice}
${report}`;
}

function typescript({ key, url, needsKey, keyText, byEvent, request, outcome, metrics, advice }) {
  const reward = `{ arm, ${properties(withMetrics(outcome, metrics)).slice(2)}`;
  const report = byEvent
    ? exampleEvents(outcome, metrics)
        .map((event) => `await experiment.event(${properties(event)});`)
        .join("\n")
    : `for (const arm of decision.arms) {\n  await experiment.reward(decision, ${reward});\n}`;
  return `import { Client } from "markov-bandit-client";

const client = new Client(${literal(url)}${needsKey ? `, { key: ${keyText} }` : ""});
const experiment = client.experiment(${literal(key)});

const decision = await experiment.decide(${Object.keys(request).length ? properties(request) : ""});
console.log(decision.arms);

// ${advice}
${report}`;
}
