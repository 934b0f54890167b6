// The changes that move traffic. Each says whom it affects before it is made.
// An action has a `label`, and `ask`, which takes what the page shows and opens the dialog.

import { ROOT, call, get } from "../api.js";
import { byId, element, setText, showEach } from "../dom.js";
import { amount, count, duration, exact, exactPercent, plural } from "../format.js";
import { confirm } from "../forms/confirming.js";
import { FIELDS, NAMES, NUMBER, SHARE } from "../forms/definition.js";
import { insist } from "../forms/parsing.js";
import { badField } from "../forms/submitting.js";
import {
  describeBounds,
  given,
  isOrAre,
  isSet,
  joined,
  listed,
  policyName,
  quoted,
  roundNoun,
} from "../wording.js";
import {
  KEY,
  PATH,
  activeArms,
  armsMove,
  change,
  contextMatters,
  controlOf,
  guardrails,
} from "./resource.js";

const patch = (body) => change("PATCH", "", body);
const keepsArms = ({ unit, sticky_seconds }) => unit === "subject" || Boolean(sticky_seconds);
const holdoutOf = ({ holdout }) => holdout && `the holdout (${exactPercent(holdout.share)})`;
const outsiders = ({ traffic, audience }) =>
  given(
    traffic < 1 && `the ${exactPercent(1 - traffic)} outside the experiment’s traffic`,
    audience && "those outside the audience",
  );

const statusAction = (label, status, effects) => ({
  label,
  ask: (view) =>
    confirm({
      title: `${label} ${KEY}?`,
      verb: label,
      effects: () => effects(view),
      act: () => patch({ status }),
    }),
});

export const ACTIONS = {
  ramp: { label: "Ramp", ask: ramp },
  pause: statusAction("Pause", "paused", () => [
    "Every request for a decision is refused, for new and returning visitors alike. Your code gets an error, or its fallback arms.",
    "Results of earlier decisions are still taken.",
  ]),
  resume: statusAction("Resume", "running", ({ changes }) => {
    const { before } = changes.findLast(({ kind }) => kind === "status") ?? {};
    const isKept = before === "frozen" || before === "shipped";
    return [
      `Requests are answered again${isKept ? `, and it is ${before} as before the pause` : ""}.`,
    ];
  }),
  freeze: statusAction("Freeze", "frozen", ({ experiment, report }) => [
    `New ${roundNoun(experiment)}s get ${report.leaders.length ? listed(report.leaders) : "the first arms"}, and no other arm is tried. Results are still counted.`,
    leftOutOfFreeze(experiment),
    whatStoppingGivesUp(report),
  ]),
  unfreeze: statusAction("Unfreeze", "running", ({ experiment }) => [
    `New ${roundNoun(experiment)}s are shared among the arms again. What was learned stays.`,
  ]),
  ship: { label: "Ship", ask: ship },
  reopen: statusAction("Reopen", "running", ({ experiment }) => [
    `New ${roundNoun(experiment)}s are shared among the arms again, and counted.`,
    keepsArms(experiment) &&
      "Visitors who were in the experiment go back to the arms that they had.",
    outsiders(experiment).length > 0 &&
      `${quoted(controlOf(experiment))} goes to ${joined(outsiders(experiment))}.`,
  ]),
  budget: { label: "Change the budget", ask: changeBudget },
};

const OFFERED = {
  running: ["ramp", "pause", "freeze", "ship"],
  frozen: ["ramp", "pause", "unfreeze", "ship"],
  paused: ["ramp", "resume", "ship"],
  shipped: ["pause", "reopen"],
};

export function showControls(view) {
  // Keyed by place, so that Pause keeps the focus as it turns into Resume.
  showEach(byId("controls"), [...OFFERED[view.report.status].entries()], {
    key: ([place]) => String(place),
    create: () => element("button"),
    update(button, [, name]) {
      setText(button, ACTIONS[name].label);
      button.onclick = () => ACTIONS[name].ask(view);
    },
  });
  byId("open-budget").onclick = () => changeBudget(view);
  byId("open-add-arms").onclick = () => addArms(view);
  byId("open-delete").onclick = () => remove(view);
}

export function leftOutOfFreeze(experiment) {
  const { sticky_seconds: sticky, overrides } = experiment;
  const groups = given(
    keepsArms(experiment) &&
      `returning visitors (who keep their arms${sticky ? ` for ${duration(sticky)}` : ""})`,
    holdoutOf(experiment),
    ...outsiders(experiment),
    overrides && "visitors with an override",
  );
  return groups.length > 0 && `A freeze leaves out ${joined(groups)}. Shipping reaches everyone.`;
}

function whatStoppingGivesUp(report) {
  if (contextMatters(report))
    return "Different contexts are best served by different arms, and all would get the same.";
  if (armsMove(report)) return "These arms move, and decisions would no longer follow them.";
  return isSet(report.trade_off?.budget) && "The budget would no longer be kept.";
}

function ship({ experiment, report }) {
  const { plays } = experiment;
  const arms = [...new Set([...report.leaders, ...activeArms(report)])];
  const choice =
    plays === 1
      ? { label: "Winner", options: arms.map((name, at) => [at, name]), parse: (at) => [arms[at]] }
      : {
          ...NAMES,
          rows: 3,
          label: "Winners",
          hint: `${count(plays)} arms, one to a line.`,
          initial: arms.slice(0, plays).join("\n"),
        };
  const groups = given(
    keepsArms(experiment) && "returning visitors",
    holdoutOf(experiment),
    ...outsiders(experiment),
  );
  const doubt = (winners) => {
    const breached = guardrails(
      report,
      winners.filter((name) => arms.includes(name)),
      "breached",
    );
    if (breached.length) return `This breaks the guardrail on ${listed(breached)}.`;
    const isProved =
      report.verdict.state !== "open" && winners.every((name) => report.leaders.includes(name));
    return whatStoppingGivesUp(report) || (!isProved && `${isOrAre(winners)} not proved best.`);
  };
  confirm({
    title: "Ship to everyone?",
    verb: "Ship",
    fields: { winners: { at: "winners", required: "Name the winners.", ...choice } },
    effects: ({ winners }) =>
      !winners?.length
        ? []
        : [
            `Everyone gets ${listed(winners)} at once${groups.length ? `, including ${joined(groups)}` : ""}.`,
            `Nothing more is logged${experiment.reward_window && report.pending ? `, and the ${plural(report.pending, "result")} still awaited will not count` : ""}. You can reopen it.`,
            doubt(winners),
          ],
    act: ({ winners }) => patch({ status: "shipped", winners }),
  });
}

function ramp({ experiment }) {
  const { traffic: now } = experiment;
  const field = {
    at: "traffic",
    ...SHARE,
    label: "Share of traffic",
    initial: SHARE.spell(now),
    required: "Give a share, such as 50%.",
  };
  const effects = ({ traffic }) => {
    if (!(traffic >= 0 && traffic <= 1)) return [];
    const rest = `, and the other ${exactPercent(1 - traffic)} gets ${quoted(controlOf(experiment))} and is not counted`;
    return [
      `${exactPercent(traffic)} of traffic takes part${traffic < 1 ? rest : ""}.`,
      traffic > now && "Nobody who is in the experiment is moved.",
      traffic < now &&
        keepsArms(experiment) &&
        "Visitors who have an arm keep it. To take an arm from everyone, retire it.",
    ];
  };
  confirm({
    title: "Ramp up or down",
    verb: "Set traffic",
    fields: { traffic: field },
    effects,
    act: patch,
  });
}

function changeBudget({ report }) {
  const { metric, budget, price, mean } = report.trade_off;
  const [name, label, now] =
    budget === null ? ["price", "Price", price] : ["budget", "Budget", budget];
  const hint =
    budget === null
      ? `What one unit of ${quoted(metric)} is worth in reward.`
      : `The most that ${quoted(metric)} may average in a decision.`;
  const at = `metrics/${metric.replaceAll("~", "~0").replaceAll("/", "~1")}/${name}`;
  confirm({
    title: `Change the ${name}`,
    verb: `Set the ${name}`,
    fields: {
      [name]: { at, ...NUMBER, label, hint, initial: String(now), required: "Give a number." },
    },
    effects: () => [
      "The next decisions follow it at once. What was learned stays.",
      mean !== null &&
        `A decision now costs ${amount(mean)} on average, at a ${name} of ${exact(now)}.`,
    ],
    act: patch,
  });
}

export function adoptPolicy({ experiment, report }) {
  const policy = { name: report.advised_policy };
  confirm({
    title: `Switch to ${policyName(policy)}?`,
    verb: "Switch",
    effects: () => [
      `More new ${roundNoun(experiment)}s get the leader’s closest rivals. That brings the verdict sooner, and does less well meanwhile.`,
      `What was learned stays${keepsArms(experiment) ? ", and returning visitors keep their arms" : ""}.`,
    ],
    act: () => patch({ policy }),
  });
}

export function retire({ experiment, report }, name) {
  const others = activeArms(report).filter((arm) => arm !== name);
  const isServed = report.status === "frozen" && report.leaders.includes(name);
  confirm({
    title: `Retire ${quoted(name)}?`,
    verb: "Retire",
    isDangerous: true,
    effects: () => [
      `Nobody gets it from now on${keepsArms(experiment) ? ": its returning visitors are moved to another arm" : ""}. Its results stay, and you can restore it.`,
      isServed && "The freeze is on this arm, and will serve the runner-up in its place.",
      name === controlOf(experiment) &&
        "It is the control, so other arms can no longer be compared with it.",
      unmetBounds(experiment, others),
    ],
    act: () => change("PATCH", "/arms", { names: [name], status: "retired" }),
  });
}

export function restore({ experiment, report }, name) {
  const reason = Object.hasOwn(experiment.retired_for, name) && experiment.retired_for[name];
  confirm({
    title: `Restore ${quoted(name)}?`,
    verb: "Restore",
    effects: () => [
      `It can be served again${keepsArms(experiment) ? ", and its visitors go back to it" : ""}.`,
      reason && `A guardrail retired it, and will not do so again. ${reason}`,
      unmetBounds(experiment, [...activeArms(report), name]),
    ],
    act: () => change("PATCH", "/arms", { names: [name], status: "active" }),
  });
}

function unmetBounds(experiment, arms) {
  const { text, isMet } = describeBounds(experiment, arms);
  return !isMet && `The shares will be: ${text}.`;
}

function addArms({ experiment, report }) {
  const names = {
    at: "names",
    ...NAMES,
    rows: 4,
    label: "Names",
    hint: "One to a line, or between commas.",
    required: "Name at least one arm.",
  };
  const { when, ...features } = FIELDS.armFeatures;
  confirm({
    title: "Add arms",
    verb: "Add",
    fields: { names, ...(report.context && { features }) },
    effects: ({ names = [] }) =>
      !names.length
        ? []
        : [
            `${listed(names)} will be tried on new ${roundNoun(experiment)}s${report.status === "running" ? " at once" : ", once it is running again"}.`,
            unmetBounds(experiment, [...activeArms(report), ...names]),
          ],
    async act(request) {
      // The API passes over names that it has, which would look like success here.
      const { arms, retired_arms } = await get(PATH);
      const among = (known) => (request.names ?? []).filter(Set.prototype.has, new Set(known));
      const [retired, active] = [among(retired_arms), among(arms)];
      if (retired.length)
        throw badField("#/names", `Retired: ${listed(retired)}. Use Restore in the scorecard.`);
      if (active.length) throw badField("#/names", `Already among the arms: ${listed(active)}.`);
      await change("POST", "/arms", request);
    },
  });
}

function remove({ report }) {
  const advice = `Type ${KEY} exactly.`;
  const parse = (text) => insist(text === KEY, advice);
  confirm({
    title: `Delete ${KEY}?`,
    verb: "Delete for good",
    isDangerous: true,
    fields: {
      confirmation: {
        at: "confirmation",
        label: "Type its key to confirm",
        required: advice,
        parse,
      },
    },
    effects: () => [
      `Its settings, its results and its log of ${plural(report.round, "decision")} are removed, and cannot be brought back.`,
      "Code that still asks it for decisions gets an error, or its fallback arms.",
    ],
    async act() {
      await call("DELETE", PATH);
      location.replace(`${ROOT}/`);
    },
  });
}
