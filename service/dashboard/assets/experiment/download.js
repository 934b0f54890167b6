// Saves the log. A link could not carry the key, so the page fetches the file and hands it over.

import { hideFailure, showFailure } from "../actions.js";
import { Problem, send, unreachable } from "../api.js";
import { byId, element } from "../dom.js";
import { KEY, PATH } from "./resource.js";

const KEPT_MS = 60_000;
const SECOND_CLICK = 2;

export async function download({ currentTarget: button, detail }) {
  if (button.ariaBusy || detail >= SECOND_CLICK) return;
  button.ariaBusy = "true";
  hideFailure();
  try {
    const format = byId("log-format").value;
    const response = await send("GET", `${PATH}/export?format=${format}`, { signal: null });
    const file = await response.blob().catch(() => {
      throw unreachable("The log was cut short, so nothing was saved.");
    });
    const href = URL.createObjectURL(file);
    element("a", { href, download: `${KEY}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    showFailure(`The download failed. ${error.message}`);
  } finally {
    button.ariaBusy = null;
  }
}
