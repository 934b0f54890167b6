// The changes that need a form: new arms, other settings, and deletion.

import { ROOT, call, get } from "../api.js";
import { byId } from "../dom.js";
import { duration } from "../format.js";
import { insist, names, seconds } from "../forms/parsing.js";
import { Reader } from "../forms/reader.js";
import { setFields, showRelevantFields, wireDialog } from "../forms/submitting.js";
import { readArmFeatures, readMaxPending, readPolicy } from "../forms/tuning.js";
import { readShares, tuningFields } from "../forms/tuning.js";
import { listed } from "../wording.js";
import { KEY, PATH, change } from "./resource.js";

/** `latest` gives the experiment as the page shows it. */
export function wireDialogs(latest) {
  let opened; // The edit form as it was filled in.
  wire("add-arms", addArms, () => {
    const features = byId("new-arm-features");
    features.hidden = features.disabled = latest().policy.name !== "contextual";
  });
  wire("delete", remove);
  wire(
    "edit",
    (form) => edit(new Reader(form), opened, latest()),
    (form) => {
      fillSettings(form, latest());
      opened = new Reader(form);
    },
  );
}

function wire(id, submit, prepare = () => {}) {
  const form = wireDialog(byId(id), submit);
  form.oninput = () => showRelevantFields(form);
  byId(`open-${id}`).onclick = () => {
    form.reset();
    prepare(form);
    byId(id).showModal();
  };
}

async function addArms(form) {
  const { arms, retired_arms } = await get(PATH);
  const reader = new Reader(form);
  const added = reader.required("names", "Name at least one arm.", (text) => {
    // The API passes over names that it has, which would look like success here.
    const among = (known) => names(text).filter(Set.prototype.has, new Set(known));
    const [retired, active] = [among(retired_arms), among(arms)];
    insist(!retired.length, `Retired: ${listed(retired)}. Use Restore in the table of arms.`);
    insist(!active.length, `Already among the arms: ${listed(active)}.`);
    return names(text);
  });
  const features = readArmFeatures(reader, added);
  reader.refuseMistakes();
  await change("POST", "/arms", { names: added, arm_features: features });
}

function fillSettings(form, experiment) {
  const { description, reward_window: window } = experiment;
  byId("window-field").hidden = byId("window-field").disabled = !window;
  const windowSeconds = window && duration(window.seconds).replaceAll(",", "");
  setFields(form, { description, windowSeconds, ...tuningFields(experiment) });
}

/** Sends only what was edited, so as not to undo what a colleague has changed meanwhile. */
async function edit(reader, opened, { arms, retired_arms, plays }) {
  const ifEdited = (fields, read) =>
    fields.some((name) => reader.text(name) !== opened.text(name)) ? (read() ?? null) : undefined;
  const shares = () => readShares(reader, plays / (arms.length - retired_arms.length));
  const policyFields = ["policy", "seed", "delta", "loglogWeight", "failureCost"];
  const changes = {
    description: ifEdited(["description"], () => reader.optional("description")),
    policy: ifEdited(policyFields, () => readPolicy(reader)),
    min_share: ifEdited(["minShare"], () => shares().min_share),
    max_share: ifEdited(["maxShare"], () => shares().max_share),
    max_pending: ifEdited(["maxPending"], () => readMaxPending(reader, arms)),
    reward_window: ifEdited(["windowSeconds"], () => ({
      seconds: reader.required("windowSeconds", "A window can change, but not go.", seconds),
    })),
  };
  reader.refuseMistakes();
  await change("PATCH", "", changes);
}

async function remove(form) {
  const reader = new Reader(form);
  if (reader.text("confirmation") !== KEY) reader.complain("confirmation", `Type ${KEY} exactly.`);
  reader.refuseMistakes();
  await call("DELETE", PATH);
  location.replace(`${ROOT}/`);
}
