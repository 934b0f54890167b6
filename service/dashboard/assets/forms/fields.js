// Builds a form's fields from their descriptions, and reads them into a request. A description has:
//   label, hint
//   at        the place in the request that it fills, such as "model/cap"
//   parse     from its text, and the request so far, to a value. By default the text itself
//   spell     the reverse
//   rows, options or tick   for a text area, a menu or a checkbox
//   when      from the form's controls and this one's pointer, whether it applies
//   required  what to say if it is left empty
//   initial   its text at first

import { Problem } from "../api.js";
import { element } from "../dom.js";
import { Mistake } from "./parsing.js";

const descriptions = new WeakMap();
let built = 0;

function buildField(name, description) {
  const { label, hint, at, rows, options, tick, initial = "" } = description;
  const id = `field-${(built += 1)}`;
  const control = element(options ? "select" : rows ? "textarea" : "input", {
    id,
    name,
    "aria-describedby": `${id}-error ${id}-hint`,
  });
  if (options) control.append(...options.map(([value, text]) => new Option(text, value)));
  else if (tick) control.type = "checkbox";
  else Object.assign(control, { defaultValue: initial }, rows && { rows });
  if (at) control.dataset.pointer = `#/${at}`;
  descriptions.set(control, description);
  const parts = [element("label", { for: id }, label), control];
  const small = element("small", { id: `${id}-hint` }, hint ?? "");
  const kind = tick ? "field tick" : "field";
  return element("div", { class: kind }, ...(tick ? parts.reverse() : parts), small);
}

export const buildFields = (described) =>
  Object.entries(described).map(([name, description]) => buildField(name, description));

const controlsOf = (root) =>
  [...root.querySelectorAll("[name]")].filter((control) => descriptions.has(control));

export const textOf = (control) =>
  control.type === "checkbox" ? (control.checked ? "on" : "") : control.value.trim();

export function setField(control, text) {
  if (control.type === "checkbox") control.checked = Boolean(text);
  else control.value = text;
}

export const is =
  (name, ...values) =>
  (controls) =>
    values.includes(controls[name].value);

export function showRelevantFields(form) {
  for (const control of controlsOf(form)) {
    const { when } = descriptions.get(control);
    if (when)
      control.parentElement.hidden = control.disabled = !when(
        form.elements,
        control.dataset.pointer,
      );
  }
}

const steps = (control) =>
  control.dataset.pointer
    .split("/")
    .slice(1)
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));

/** Shows a stored object in the fields that `readFields` would make it from. */
export function fillFields(root, stored) {
  for (const control of controlsOf(root).filter(({ dataset }) => dataset.pointer)) {
    const value = steps(control).reduce((part, step) => part?.[step], stored) ?? null;
    const { spell = String } = descriptions.get(control);
    setField(control, value === null || value === false ? "" : spell(value));
  }
}

/** Gives the `request`, without the fields that are empty or mistaken, and the `mistakes`. */
export function readFields(root) {
  const [request, mistakes] = [{}, []];
  const controls = controlsOf(root).filter((control) => control.matches("[data-pointer]:enabled"));
  // A parser that reads the request so far comes after the others.
  const isLate = (control) => Number(descriptions.get(control).parse?.length > 1);
  for (const control of controls.sort((a, b) => isLate(a) - isLate(b))) {
    const { parse = (text) => text, tick, required } = descriptions.get(control);
    try {
      if (textOf(control)) place(request, steps(control), tick || parse(textOf(control), request));
      else if (required) throw new Mistake(required);
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      mistakes.push({ pointer: control.dataset.pointer, detail: error.message });
    }
  }
  return { request, mistakes };
}

/** Two fields may each give a part of one object. */
function place(parent, [step, ...rest], value) {
  if (!Object.hasOwn(parent, step))
    Object.defineProperty(parent, step, {
      value: rest.length ? {} : value,
      enumerable: true,
      writable: true,
      configurable: true,
    });
  if (rest.length) place(parent[step], rest, value);
  else if (value?.constructor === Object) Object.assign(parent[step], value);
}

export function refuse(mistakes) {
  if (mistakes.length) throw new Problem("invalid", "The form has mistakes.", mistakes);
}
