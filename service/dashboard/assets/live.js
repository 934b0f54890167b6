// Keeps a page current: one refresh at a time, none while the tab is hidden.

import { accessKey } from "./access-key.js";
import { Problem } from "./api.js";
import { byId, showNotice, showStatus } from "./dom.js";
import { KEY_REFUSALS, askForKey, checkAccess, showVersion, wireSession } from "./session.js";

const PAUSE_MS = 2000;
// A slow answer means a large experiment or a busy server, so the page asks less often.
const PAUSE_PER_BUSY_MS = 3;
const LONGEST_PAUSE_MS = 6000;
const PATIENCE_MS = 3000;

let wake = () => {};
let wasOffline = false;

export const refreshNow = () => wake();

/** Calls `refresh` again and again. */
export async function keepLive(refresh) {
  wireSession();
  showVersion();
  document.addEventListener("recovered", showVersion);
  document.addEventListener("visibilitychange", () => document.hidden || wake());
  document.addEventListener("keychange", refreshNow);
  addEventListener("pageshow", (event) => event.persisted && wake());
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const start = performance.now();
    const goesOn = (await attempt(refresh)) && !document.hidden;
    const pause = PAUSE_MS + PAUSE_PER_BUSY_MS * (performance.now() - start);
    const timer = goesOn ? setTimeout(wake, Math.min(pause, LONGEST_PAUSE_MS)) : null;
    await woken;
    clearTimeout(timer);
  }
}

/** Resolves to false if there is no use in trying again without another key. */
async function attempt(refresh) {
  const key = accessKey.get();
  const overdue = setTimeout(() => {
    if (!wasOffline) showConnection("waiting", "The server is slow to answer.");
  }, PATIENCE_MS);
  try {
    await checkAccess();
    await refresh();
    byId("page").hidden = false;
    showConnection("live");
    if (wasOffline) document.dispatchEvent(new Event("recovered"));
    wasOffline = false;
  } catch (error) {
    if (error.kind in KEY_REFUSALS) {
      // A key that came meanwhile was not the one refused, and has asked for its own refresh.
      if (key === accessKey.get()) askForKey();
      return false;
    }
    if (!(error instanceof Problem)) reportError(error);
    const cause = error instanceof Problem ? error.message : "The answer cannot be shown.";
    showConnection("offline", cause);
    wasOffline = true;
  } finally {
    clearTimeout(overdue);
  }
  return true;
}

function showConnection(state, cause) {
  byId("connection").hidden = false;
  showStatus(byId("connection"), state);
  const stale = byId("page").hidden ? "" : " What you see may be out of date.";
  showNotice(byId("trouble"), cause && `${cause}${stale} Still trying…`);
}
