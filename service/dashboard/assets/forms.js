// Submits a form, and shows each of the server's complaints beside the field it points at.
// A field names the part of the request that it fills in with `data-pointer`.

import { Problem } from "./api.js";
import { byId, element, showNotice } from "./dom.js";

const ERRORS_PER_FIELD = 3;

export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

export const badField = (pointer, detail) => new Problem({ detail, errors: [{ pointer, detail }] });

export function onSubmit(form, submit) {
  let busy = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    clearErrors(form);
    try {
      await submit(Object.fromEntries(new FormData(form)));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      showErrors(form, error);
    } finally {
      busy = false;
    }
  });
}

export function wireDialog(dialog, ...openers) {
  for (const opener of openers) opener.addEventListener("click", () => dialog.showModal());
  dialog.querySelector("[data-cancel]").addEventListener("click", () => dialog.close());
}

function clearErrors(form) {
  for (const message of form.querySelectorAll(".field-error")) message.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) {
    field.removeAttribute("aria-invalid");
    field.removeAttribute("aria-errormessage");
  }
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
  if (!explained) showNotice(form.querySelector(".form-error"), problem.message);
  form.querySelector("[aria-invalid]")?.focus();
}

function describe(field, { pointer, detail }) {
  const within = pointer.slice(field.dataset.pointer.length + 1);
  const [index] = within.split("/");
  if (/^\d+$/.test(index)) return `Entry ${Number(index) + 1}: ${detail}`;
  if (within && field.tagName === "TEXTAREA") return `${within}: ${detail}`;
  return detail[0].toUpperCase() + detail.slice(1);
}

function addError(field, text) {
  const id = `${field.id}-error`;
  if (!byId(id)) field.after(element("div", { id, class: "field-error", role: "alert" }));
  if (byId(id).children.length < ERRORS_PER_FIELD) byId(id).append(element("p", {}, text));
  field.setAttribute("aria-invalid", "true");
  field.setAttribute("aria-errormessage", id);
  field.closest("details")?.setAttribute("open", "");
}
