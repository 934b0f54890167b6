// Keeps a double click from acting twice, and tells of a failure that has no form to show it.

import { byId, setText } from "./dom.js";

let firstClicked = null;

export function showFailure(text) {
  setText(byId("failure-text"), text);
  byId("failure").hidden = false;
}

export function hideFailure() {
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
byId("dismiss").onclick = hideFailure;
