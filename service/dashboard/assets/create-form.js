// Turns the form into a definition. The server does the judging, so its rules exist once.

import { call, ROOT } from "./api.js";
import { badField, lines, onSubmit, wireDialog } from "./forms.js";

// The server's answer here is a regular expression.
const PLAINER = {
  "#/key": "Give 1 to 64 characters with no spaces, starting with a letter or digit.",
};

export function wireCreateForm(dialog, openers) {
  const form = dialog.querySelector("form");
  wireDialog(dialog, ...openers);
  form.elements.family.addEventListener("change", () => showFieldsOfFamily(form));
  showFieldsOfFamily(form);
  onSubmit(form, async (fields) => {
    try {
      const { key } = await call("POST", "/experiments", definition(fields));
      location.assign(`${ROOT}/ui/${key}`);
    } catch (error) {
      if (error.status === 409) throw badField("#/key", "Another experiment has this key.");
      for (const fault of error.errors ?? []) fault.detail = PLAINER[fault.pointer] ?? fault.detail;
      throw error;
    }
  });
}

function showFieldsOfFamily(form) {
  for (const group of form.querySelectorAll("[data-family]")) {
    group.hidden = group.disabled = group.dataset.family !== form.elements.family.value;
  }
}

// Undefined fields are left out of the JSON, and so take the server's defaults.
function definition(fields) {
  const model = readModel(fields);
  return {
    key: fields.key.trim(),
    description: fields.description.trim() || undefined,
    arms: lines(fields.arms),
    plays: number(fields.plays),
    model,
    policy: fields.policy ? { name: fields.policy } : undefined,
    reward_window: readWindow(fields, model),
    half_life_rounds: number(fields.halfLife),
    holdout: readHoldout(fields),
    sticky_seconds: number(fields.stickySeconds),
  };
}

function readModel({ family, states, transitions, sigma, fitted }) {
  if (family === "gaussian") return { family, sigma: number(sigma) };
  if (family === "markov") {
    const rows = lines(transitions).map((row) =>
      row
        .split(/[\s,;]+/)
        .filter(Boolean)
        .map(number),
    );
    return {
      family,
      states: lines(states).map(readState),
      transitions: rows.length ? rows : undefined,
    };
  }
  if (family !== "fitted") return { family };
  try {
    return JSON.parse(fitted);
  } catch {
    throw badField("#/model", "This is not JSON. Paste all that the command printed, from { to }.");
  }
}

function readState(line, index) {
  const parts = line.match(/^(.*?)\s*=\s*([^=]+)$/);
  if (!parts)
    throw badField(`#/model/states/${index}`, "write a name and its reward, as in good = 1");
  return { name: parts[1], reward: number(parts[2]) };
}

function readWindow({ windowSeconds, windowDefault }, model) {
  const given = windowDefault.trim() || undefined;
  if (!windowSeconds.trim() && !given) return undefined;
  const outcome = model?.family === "markov" ? { state: given } : { value: number(windowDefault) };
  return { seconds: number(windowSeconds), ...outcome };
}

function readHoldout({ holdoutShare, holdoutArms }) {
  const arms = lines(holdoutArms);
  if (!holdoutShare.trim() && !arms.length) return undefined;
  return { share: number(holdoutShare), arms: arms.length ? arms : undefined };
}

/** What is not a number stays text, for the server to point at. */
function number(text) {
  if (!text.trim()) return undefined;
  return Number.isFinite(Number(text)) ? Number(text) : text;
}
