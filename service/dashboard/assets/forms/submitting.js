// Submits a form, and shows each complaint beside the field that it points at.
// A field names the part of the request that it fills in with `data-pointer`.

import { hideFailure, showFailure } from "../actions.js";
import { Problem } from "../api.js";
import { byId, element, showNotice } from "../dom.js";
import { POLICIES, capitalised } from "../wording.js";

const ERRORS_PER_FIELD = 3;
const MAY_HAVE_ACTED = "The change may still take effect, so look before you try again.";

export const badField = (pointer, detail) => new Problem("invalid", detail, [{ pointer, detail }]);

const submitButton = (form) => form.querySelector("button:not([type])");
export const isBusy = (form) => Boolean(submitButton(form).ariaBusy);

export function onSubmit(form, submit) {
  const button = submitButton(form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isBusy(form)) return;
    const label = button.textContent;
    showBusy(form, true, button.dataset.busy);
    clearErrors(form);
    hideFailure();
    try {
      await submit();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      if (error.kind === "unreachable" && form.closest("dialog"))
        error.message += ` ${MAY_HAVE_ACTED}`;
      showErrors(form, error);
      // Browsers let a second Escape close a dialog, whatever the page says.
      if (form.closest("dialog:not([open])"))
        showFailure(
          `${label}${error.kind === "unreachable" ? ":" : " failed."} ${complaints(form)}`,
        );
    } finally {
      showBusy(form, false, label);
    }
  });
  form.addEventListener("reset", () => clearErrors(form));
}

const complaints = (form) =>
  [...form.querySelectorAll(".form-error, .field-error p")]
    .map((node) => node.textContent)
    .join(" ")
    .trim();

// A truly disabled button would drop the keyboard's focus.
function showBusy(form, busy, label) {
  submitButton(form).textContent = label;
  submitButton(form).ariaBusy = busy ? "true" : null;
  for (const button of form.querySelectorAll("[data-busy], [data-cancel]"))
    button.ariaDisabled = busy ? "true" : null;
}

/** Gives the dialog's form. A request cannot be taken back, so nor can it be cancelled once sent. */
export function wireDialog(dialog, submit) {
  const form = dialog.querySelector("form");
  dialog.querySelector("[data-cancel]").onclick = () => isBusy(form) || dialog.close();
  dialog.addEventListener("cancel", (event) => isBusy(form) && event.preventDefault());
  onSubmit(form, async () => {
    await submit(form);
    dialog.close();
  });
  return form;
}

export function clearErrors(form) {
  for (const message of form.querySelectorAll(".field-error")) message.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  showNotice(form.querySelector(".form-error"), null);
}

function showErrors(form, problem) {
  const fields = [...form.querySelectorAll("[data-pointer]:enabled")];
  const unplaced = problem.errors.length ? [] : [problem.message];
  for (const { pointer, detail } of problem.errors) {
    const [path, text] = [decoded(pointer), inFormsWords(detail, fields)];
    const field = fieldAt(path, fields);
    if (field) addError(field, describe(field, path, text));
    else unplaced.push(capitalised(text));
  }
  showNotice(form.querySelector(".form-error"), unplaced.join(" "));
  if (unplaced.length) form.querySelector(".form-error").scrollIntoView({ block: "nearest" });
  form.querySelector("[aria-invalid]")?.focus();
}

/** The server escapes some pointers for a URL, and a metric's name may hold a bare "%". */
const decoded = (pointer) =>
  new URLSearchParams(`p=${pointer.replace(/[+&]/g, encodeURIComponent)}`).get("p");

/** The narrowest field that holds that place, or else the first field within it. */
function fieldAt(path, fields) {
  const holds = (outer, inner) => `${inner}/`.startsWith(`${outer}/`);
  const holders = fields.filter(({ dataset }) => holds(dataset.pointer, path));
  const narrowest = holders.sort((a, b) => b.dataset.pointer.length - a.dataset.pointer.length)[0];
  return narrowest ?? (path !== "#" && fields.find(({ dataset }) => holds(path, dataset.pointer)));
}

/** Names fields by their labels, and policies as the form lists them. */
function inFormsWords(detail, fields) {
  const label = (name) => {
    const field = fieldAt(`#/${name.replaceAll(".", "/")}`, fields);
    return field ? `“${field.labels[0].textContent}”` : name.replace(/[._]/g, " ");
  };
  return detail
    .replace(/^(Input|String|List|Value) should/, "must")
    .replace(/'[^']*'|`([\w.]+)`|\b[a-z]+(?:[._][a-z]+)*\b/g, (word, quoted) => {
      if (Object.hasOwn(POLICIES, word)) return `“${POLICIES[word].name}”`;
      return quoted || /^[a-z]+[._]/.test(word) ? label(quoted ?? word) : word;
    });
}

function describe(field, path, text) {
  const within = path.slice(field.dataset.pointer.length + 1);
  if (/^\d+(\/|$)/.test(within)) return `Entry ${parseInt(within) + 1}: ${text}`;
  return within && field.tagName === "TEXTAREA" ? `${within}: ${text}` : capitalised(text);
}

function addError(field, text) {
  const id = `${field.id}-error`;
  if (!byId(id))
    field.parentElement.append(element("div", { id, class: "field-error", role: "alert" }));
  if (byId(id).children.length < ERRORS_PER_FIELD) byId(id).append(element("p", {}, text));
  field.ariaInvalid = "true";
  field.closest("details")?.setAttribute("open", "");
}
