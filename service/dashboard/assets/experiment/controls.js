// The buttons that act at once: pause, freeze, resume, retire, restore and download.

import { onAction, setNeedless } from "../actions.js";
import { send, unreachable } from "../api.js";
import { byId, element, setText } from "../dom.js";
import { wireDialog } from "../forms/submitting.js";
import { KEY, PATH, armsMove, change, contextMatters } from "./resource.js";

const DOWNLOAD_KEPT_MS = 60_000;

// All three are always there, so that none moves under the pointer.
const statusButtons = document.querySelectorAll("[data-set-status]");
const setStatus = (status) => change("PATCH", "", { status });

export const setArmStatus = (name, status) => change("PATCH", "/arms", { names: [name], status });

export function showControls(report) {
  const warning = freezeWarning(report);
  setText(byId("freeze-warning"), warning);
  for (const button of statusButtons) {
    const status = button.dataset.setStatus;
    const asksFirst = status === "frozen" && warning;
    onAction(button, () => (asksFirst ? byId("freeze").showModal() : setStatus(status)));
    setNeedless(button, status === report.status);
  }
}

function freezeWarning(report) {
  if (contextMatters(report))
    return "Different contexts are best served by different arms. Frozen, all get the same ones.";
  if (armsMove(report))
    return "These arms move. Frozen, decisions stay with the present leaders, however they fare.";
  return "";
}

/** A link could not carry the key, so the page fetches the file and hands it to the browser. */
async function download() {
  const format = byId("log-format").value;
  const response = await send("GET", `${PATH}/export?format=${format}`, { signal: null });
  const file = await response.blob().catch(() => {
    throw unreachable("The log was cut short, so nothing was saved.");
  });
  const href = URL.createObjectURL(file);
  element("a", { href, download: `${KEY}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_KEPT_MS);
}

wireDialog(byId("freeze"), () => setStatus("frozen"));
// A long download must not keep anyone from pausing.
onAction(byId("download"), download, { holdsOthers: false });
