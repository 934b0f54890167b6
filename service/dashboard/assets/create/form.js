// The dialog that creates an experiment, starting from the user's job.

import { ROOT, get, send } from "../api.js";
import { byId, element, fill, fromTemplate, setText } from "../dom.js";
import { plural } from "../format.js";
import { fieldsNamed, offerPolicies, review } from "../forms/definition.js";
import {
  buildFields,
  readFields,
  refuse,
  setField,
  showRelevantFields,
  textOf,
} from "../forms/fields.js";
import { metricMistakes, showMetrics } from "../forms/metrics.js";
import { badField, clearErrors, wireDialog } from "../forms/submitting.js";
import { listed } from "../wording.js";
import { JOBS } from "./jobs.js";
import { describePlan } from "./planning.js";

const KEY_TAKEN = "Another experiment has this key.";
const TYPING_PAUSE_MS = 250;
const COMPARING = ["control", "traffic", "segments", "budget"];
// prettier-ignore
const EXPERT = {
  Results: ["family", "goal", "cap", "sigma", "states", "transitions", "fitted", "halfLife", "covariate", "tolerance"],
  "Waiting for results": ["windowSeconds", "windowDefault", "learnEarly"],
  Choosing: ["plays", "slots", "policy", "weights", "failureCost", "seed", "delta", "loglogWeight", "minShare", "maxShare", "maxPending", "armFeatures", "propensities"],
  Visitors: ["unit", "stickySeconds", "holdoutShare", "holdoutArms", "audience", "overrides", "payloads", "bulkEvaluation"],
};
const SETTABLE = [...COMPARING, ...Object.values(EXPERT).flat()];

const dialog = byId("create");
const form = wireDialog(dialog, create);
const { elements } = form;
const preview = element("output", { id: "arms-preview" });
// Each field that a job has moved out of the fold, with the marker of its place there.
const homes = new Map();
// By field, its `text` as the user left it, and whether a job had asked for it.
const typed = new Map();
let [edits, pause] = [0];

export function wireCreateForm(openers) {
  const built = (...names) => buildFields(fieldsNamed(...names));
  byId("jobs").append(...Object.entries(JOBS).map(jobChoice));
  byId("basics").append(
    element("div", { class: "stack" }, ...built("key", "description")),
    ...built("arms"),
  );
  byId("comparing").append(...built(...COMPARING));
  for (const [title, names] of Object.entries(EXPERT))
    byId("expert").append(
      element("fieldset", { class: "group" }, element("legend", {}, title), ...built(...names)),
    );
  elements.arms.after(preview);
  form.addEventListener("input", ({ target }) => {
    if (target.name === "job") chooseJob(target.value);
    else if (SETTABLE.includes(target.name))
      typed.set(target.name, { text: textOf(target), wasAsked: byId("asked").contains(target) });
    showConsequences();
  });
  for (const opener of openers)
    opener.onclick = () => {
      dialog.showModal();
      showConsequences();
    };
  startAfresh();
}

function jobChoice([name, { title, example }]) {
  const choice = fromTemplate("job");
  choice.querySelector("input").value = name;
  fill(choice, { title, example });
  return choice;
}

function startAfresh() {
  form.reset();
  typed.clear();
  showMetrics();
  chooseJob(Object.keys(JOBS)[0]);
}

/** What was typed stays. An answer to a question that this job does not ask is only put aside. */
function chooseJob(name) {
  const job = JOBS[(elements.job.value = name)];
  clearErrors(form);
  for (const field of SETTABLE) {
    const initial = elements[field].options?.[0].value ?? elements[field].defaultValue;
    setField(elements[field], typedText(field) ?? job.fields[field] ?? initial);
  }
  elements.arms.placeholder = job.arms;
  setText(byId("job-advice"), job.advice);
  for (const [field, home] of homes) home.replaceWith(field);
  homes.clear();
  for (const asked of job.asks) {
    const field = elements[asked].parentElement;
    homes.set(field, new Comment());
    field.replaceWith(homes.get(field));
    byId("asked").append(field);
  }
}

function typedText(field) {
  const { text, wasAsked } = typed.get(field) ?? {};
  return !wasAsked || JOBS[elements.job.value].asks.includes(field) ? text : undefined;
}

function showConsequences() {
  const { copies = {}, plans } = JOBS[elements.job.value];
  for (const [field, source] of Object.entries(copies))
    setField(elements[field], typedText(field) ?? textOf(elements[source]));
  showRelevantFields(form);
  byId("planning").hidden = !plans || (elements.planRate.disabled && elements.planMean.disabled);
  const { definition } = readDefinition();
  const arms = definition.arms ?? [];
  setText(preview, arms.length ? `${plural(arms.length, "arm")}: ${listed(arms)}` : "");
  clearTimeout(pause);
  pause = setTimeout(askServer, TYPING_PAUSE_MS, definition, (edits += 1));
}

async function askServer(definition, edit) {
  // Which policies apply depends on the model and its options, and not on the names.
  const nameless = { ...definition, key: "new", arms: ["a", "b"] };
  const [plan, reviewed] = await Promise.all([
    byId("planning").hidden ? "" : describePlan(definition),
    review(nameless).catch(() => null), // A submit tells of an outage.
  ]);
  if (edit !== edits) return;
  setText(byId("plan"), plan);
  offerPolicies(elements.policy, reviewed?.policies);
}

function readDefinition() {
  const { request, mistakes } = readFields(form);
  const { plan, ...definition } = request;
  const own = mistakes.filter(({ pointer }) => !pointer.startsWith("#/plan/"));
  const needed = elements[JOBS[elements.job.value].needs];
  if (needed && !textOf(needed))
    own.push({ pointer: needed.dataset.pointer, detail: "This job needs one." });
  return { definition, mistakes: [...own, ...metricMistakes()] };
}

async function create() {
  const { definition, mistakes } = readDefinition();
  const { errors } = await review(definition);
  // A field that could not be read is missing from the request, which is no news.
  const root = ({ pointer }) => pointer.split("/")[1];
  const faults = [
    ...mistakes,
    ...errors.filter((error) => !mistakes.some((each) => root(each) === root(error))),
  ];
  if (
    faults.length &&
    !faults.some((fault) => root(fault) === "key") &&
    (await exists(definition.key))
  )
    faults.push({ pointer: "#/key", detail: KEY_TAKEN });
  refuse(faults);
  const response = await send("POST", "/experiments", { body: definition }).catch((error) => {
    throw error.kind === "experiment-exists" ? badField("#/key", KEY_TAKEN) : error;
  });
  // The API takes a repeated definition for a retry, but a person meant to make something new.
  if (response.status !== 201) throw badField("#/key", `${KEY_TAKEN} Its settings are the same.`);
  startAfresh();
  location.assign(`${ROOT}/ui/${definition.key}`);
}

const exists = (key) => get(`/experiments/${key}`).then(Boolean, () => false);
