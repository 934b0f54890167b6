// Submits a form, and shows each complaint beside the field that it points at.
// A field names the part of the request that it fills in with `data-pointer`.

import { holdingActions } from "../actions.js";
import { Problem } from "../api.js";
import { byId, element, showNotice } from "../dom.js";
import { capitalised } from "../wording.js";

const ERRORS_PER_FIELD = 3;

export const badField = (pointer, detail) => new Problem("invalid", detail, [{ pointer, detail }]);

export function onSubmit(form, submit) {
  const button = form.querySelector("button:not([type])");
  const label = button.textContent;
  const showBusy = (isBusy) => {
    button.ariaBusy = button.ariaDisabled = isBusy ? "true" : null;
    button.textContent = isBusy ? button.dataset.busy : label;
  };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaBusy) return;
    showBusy(true);
    clearErrors(form);
    try {
      await holdingActions(submit);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      showErrors(form, error);
    } finally {
      showBusy(false);
    }
  });
  form.addEventListener("reset", () => clearErrors(form));
  document.addEventListener("recovered", () => showNotice(form.querySelector(".form-error"), null));
  for (const hint of form.querySelectorAll(".field > small")) {
    const field = hint.parentElement.querySelector("[name]");
    hint.id = `${field.id}-hint`;
    field.setAttribute("aria-describedby", `${field.id}-error ${hint.id}`);
  }
}

/** Gives the dialog's form. The dialog closes once `submit` has succeeded. */
export function wireDialog(dialog, submit) {
  const form = dialog.querySelector("form");
  dialog.querySelector("[data-cancel]").onclick = () => dialog.close();
  onSubmit(form, async () => {
    await submit(form);
    dialog.close();
  });
  return form;
}

/** Keeps a group marked `data-when="family gaussian amount"` to those values of that field. */
export function showRelevantFields(form) {
  for (const group of form.querySelectorAll("[data-when]")) {
    const [name, ...values] = group.dataset.when.split(" ");
    group.hidden = group.disabled = !values.includes(form.elements[name].value);
  }
}

export function setFields(form, values) {
  for (const [name, value] of Object.entries(values)) {
    const field = form.elements[name];
    if (field.type === "checkbox") field.checked = value;
    else field.value = value ?? "";
  }
  showRelevantFields(form);
}

export function clearErrors(form) {
  for (const message of form.querySelectorAll(".field-error")) message.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  showNotice(form.querySelector(".form-error"), null);
}

function showErrors(form, problem) {
  const fields = [...form.querySelectorAll("[data-pointer]:enabled")].sort(
    (a, b) => b.dataset.pointer.length - a.dataset.pointer.length,
  );
  let explained = problem.errors.length > 0;
  for (const error of problem.errors) {
    const field = fields.find(({ dataset }) =>
      `${error.pointer}/`.startsWith(`${dataset.pointer}/`),
    );
    if (field) addError(field, describe(field, error));
    else explained = false;
  }
  if (!explained) {
    showNotice(form.querySelector(".form-error"), problem.message);
    form.querySelector(".form-error").scrollIntoView({ block: "nearest" });
  }
  form.querySelector("[aria-invalid]")?.focus();
}

function describe(field, { pointer, detail }) {
  const within = decodeURIComponent(pointer.slice(field.dataset.pointer.length + 1));
  const plain = detail.replace(/^(Input|String|List|Value) should/, "must").replaceAll("`", "");
  if (/^\d+(\/|$)/.test(within)) return `Entry ${parseInt(within) + 1}: ${plain}`;
  return within && field.tagName === "TEXTAREA" ? `${within}: ${plain}` : capitalised(plain);
}

function addError(field, text) {
  const id = `${field.id}-error`;
  if (!byId(id))
    field.parentElement.append(element("div", { id, class: "field-error", role: "alert" }));
  if (byId(id).children.length < ERRORS_PER_FIELD) byId(id).append(element("p", {}, text));
  field.ariaInvalid = "true";
  field.closest("details")?.setAttribute("open", "");
}
