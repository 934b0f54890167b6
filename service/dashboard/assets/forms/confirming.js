// The one dialog that says whom a change affects, before it is made.

import { byId, element, setText, showBuilt } from "../dom.js";
import { buildFields, readFields, refuse, showRelevantFields } from "./fields.js";
import { clearErrors, isBusy, wireDialog } from "./submitting.js";

const dialog = byId("confirm");
let asked;

const form = wireDialog(dialog, () => {
  const { request, mistakes } = readFields(form);
  refuse(mistakes);
  return asked.act(request);
});

/** `effects` and `act` are given what the `fields` hold. `effects` gives sentences, or nothing. */
export function confirm(question) {
  if (isBusy(form)) return dialog.showModal();
  const { title, verb, fields = {}, isDangerous = false } = (asked = question);
  const [cancel, submit] = form.querySelectorAll(".buttons button");
  setText(byId("confirm-title"), title);
  setText(submit, verb);
  submit.classList.toggle("danger", isDangerous);
  byId("confirm-fields").replaceChildren(...buildFields(fields));
  clearErrors(form);
  showEffects();
  dialog.showModal();
  (form.querySelector("[name]") ?? cancel).focus();
}

function showEffects() {
  showRelevantFields(form);
  const sentences = asked.effects(readFields(form).request).filter(Boolean);
  showBuilt(byId("confirm-effects"), sentences, () =>
    sentences.map((text) => element("p", {}, text)),
  );
}

form.oninput = showEffects;
