// Keeps a page current: one refresh at a time, none while the tab is hidden.

import { Problem } from "./api.js";
import { byId, showNotice, showStatus } from "./dom.js";
import { askForKey, checkAccess } from "./session.js";

const PAUSE_MS = 2000;
// A slow answer means a large experiment or a busy server, so the page asks less often.
const PAUSE_PER_BUSY_MS = 5;
const LONGEST_PAUSE_MS = 15_000;

/** Calls `refresh` again and again. Returns a function that asks for a refresh right away. */
export function keepLive(refresh) {
  let wake = () => {};
  let checked = false;

  async function attempt() {
    try {
      if (!checked) await checkAccess();
      checked = true;
      await refresh();
      byId("page").hidden = false;
      showConnection(null);
    } catch (error) {
      if (!(error instanceof Problem)) return reportError(error);
      if (error.status !== 401) return showConnection(error);
      checked = false;
      byId("connection").hidden = byId("trouble").hidden = true;
      await askForKey();
      wake();
    }
  }

  async function loop() {
    for (;;) {
      const woken = new Promise((resolve) => (wake = resolve));
      const start = performance.now();
      await attempt();
      const pause = PAUSE_MS + PAUSE_PER_BUSY_MS * (performance.now() - start);
      const timer = document.hidden ? null : setTimeout(wake, Math.min(pause, LONGEST_PAUSE_MS));
      await woken;
      clearTimeout(timer);
    }
  }

  document.addEventListener("visibilitychange", () => document.hidden || wake());
  loop();
  return () => wake();
}

function showConnection(problem) {
  byId("connection").hidden = false;
  showStatus(byId("connection"), problem ? "offline" : "live");
  const stale = byId("page").hidden ? "" : " What you see may be out of date.";
  showNotice(byId("trouble"), problem && `${problem.message}${stale} Trying again…`);
}
