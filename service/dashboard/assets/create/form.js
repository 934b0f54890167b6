// The dialog that creates an experiment, starting from the user's job.

import { ROOT, get, send } from "../api.js";
import { byId, fill, fromTemplate, setText } from "../dom.js";
import { Reader } from "../forms/reader.js";
import { badField, clearErrors, setFields, showRelevantFields } from "../forms/submitting.js";
import { wireDialog } from "../forms/submitting.js";
import { readDefinition } from "./definition.js";
import { JOBS, UNSET } from "./jobs.js";

const KEY_TAKEN = "Another experiment has this key.";

// Each field that a job has moved out of the fold, with the marker of its place there.
const homes = new Map();

export function wireCreateForm(dialog, openers) {
  const form = wireDialog(dialog, create);
  for (const opener of openers) opener.onclick = () => dialog.showModal();
  byId("jobs").append(...Object.entries(JOBS).map(jobChoice));
  form.addEventListener("input", ({ target }) => {
    if (target.name === "job") chooseJob(form, target.value);
    showRelevantFields(form);
    showChoices(form);
  });
  startAfresh(form);
}

function jobChoice([name, { title, example }]) {
  const choice = fromTemplate("job");
  choice.querySelector("input").value = name;
  fill(choice, { title, example });
  return choice;
}

function startAfresh(form) {
  form.reset();
  chooseJob(form, Object.keys(JOBS)[0]);
  showChoices(form);
}

function chooseJob(form, name) {
  const job = JOBS[name];
  clearErrors(form);
  setFields(form, { job: name, ...UNSET, ...job.fields });
  form.elements.arms.placeholder = job.arms;
  setText(byId("plan"), job.plan);
  for (const [field, home] of homes) home.replaceWith(field);
  homes.clear();
  for (const asked of job.asks) {
    const field = form.elements[asked].closest(".field");
    homes.set(field, new Comment());
    field.replaceWith(homes.get(field));
    byId("asked").append(field);
  }
}

function showChoices({ elements }) {
  const chosen = (name) => elements[name].selectedOptions[0].text.split(":")[0];
  const window = elements.windowSeconds.value.trim();
  const choices = [
    chosen("family"),
    chosen("policy"),
    window ? `Window of ${window}` : "No window",
  ];
  setText(byId("choices"), choices.join(" · "));
}

async function create(form) {
  const reader = new Reader(form);
  const definition = readDefinition(reader);
  if (reader.hasMistakes && definition.key && (await exists(definition.key)))
    reader.complain("key", KEY_TAKEN);
  reader.refuseMistakes();
  const response = await send("POST", "/experiments", { body: definition }).catch((error) => {
    throw error.kind === "experiment-exists" ? badField("#/key", KEY_TAKEN) : error;
  });
  // The API takes a repeated definition for a retry, but a person meant to make something new.
  if (response.status !== 201) throw badField("#/key", `${KEY_TAKEN} Its settings are the same.`);
  startAfresh(form);
  location.assign(`${ROOT}/ui/${definition.key}`);
}

const exists = (key) => get(`/experiments/${key}`).then(Boolean, () => false);
