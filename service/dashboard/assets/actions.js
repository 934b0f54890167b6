// Buttons that change something. One acts at a time, and a double click or tap acts once.

import { Problem } from "./api.js";
import { byId, setText } from "./dom.js";

// Longer than the gap within a double click, which systems put at up to half a second.
const SETTLING_MS = 700;
const FAILURE_SHOWN_MS = 15_000;

let holds = 0;
let firstClicked = null;
let failureTimer;

/** Runs `work` when the button is pressed, and tells of its failure. */
export function onAction(button, work, { holdsOthers = true } = {}) {
  button.dataset.action = "";
  showAvailability(button);
  button.onclick = async () => {
    if (button.ariaDisabled === "true" || button.ariaBusy) return;
    hideFailure();
    button.ariaBusy = "true";
    try {
      const done = work();
      await Promise.all([done, holdingActions(() => holdsOthers && done)]);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      showFailure(`${button.ariaLabel ?? button.textContent} failed. ${error.message}`);
    } finally {
      button.ariaBusy = null;
    }
  };
}

/** No action starts during `work`, nor so soon after it that it could be a second tap. */
export async function holdingActions(work) {
  const hold = (change) => {
    holds += change;
    document.querySelectorAll("[data-action]").forEach(showAvailability);
  };
  hold(1);
  try {
    return await work();
  } finally {
    setTimeout(hold, SETTLING_MS, -1);
  }
}

export function setNeedless(button, isNeedless) {
  button.toggleAttribute("data-needless", isNeedless);
  showAvailability(button);
}

// A truly disabled button would drop the keyboard's focus.
function showAvailability(button) {
  button.ariaDisabled = String(holds > 0 || button.hasAttribute("data-needless"));
}

function showFailure(text) {
  setText(byId("failure-text"), text);
  byId("failure").hidden = false;
  failureTimer = setTimeout(hideFailure, FAILURE_SHOWN_MS);
}

function hideFailure() {
  clearTimeout(failureTimer);
  byId("failure").hidden = true;
}

/** A dialog that opens or closes puts another control under the second half of a double click. */
function ignoreStrayClick(event) {
  const control = event.target.closest("a, button, label, summary");
  if (event.detail === 1) firstClicked = control;
  if (event.detail > 1 && control && control !== firstClicked) {
    event.preventDefault();
    event.stopPropagation();
  }
}

document.addEventListener("click", ignoreStrayClick, { capture: true });
document.addEventListener("recovered", hideFailure);
byId("dismiss").onclick = hideFailure;
