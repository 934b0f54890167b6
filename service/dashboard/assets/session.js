// Finds out what the visitor may do, and asks for a key if the server wants one.

import { accessKey } from "./access-key.js";
import { ROOT, get } from "./api.js";
import { byId, closeDialogs, setText, showNotice } from "./dom.js";
import { badField, onSubmit } from "./forms/submitting.js";

export const KEY_REFUSALS = {
  unauthorized: "This server does not know that key.",
  forbidden: "That key can only decide and report.",
};

const form = byId("sign-in");

export function wireSession() {
  const announce = () => {
    accessKey.share();
    document.dispatchEvent(new Event("keychange"));
  };
  byId("sign-out").onclick = () => {
    accessKey.signOut();
    hidePage();
    announce();
  };
  onSubmit(form, async () => {
    await tryKey(form.elements.accessKey.value.trim());
    form.reset();
    announce();
  });
  // The browser may keep this page and show it again, by when the key may be another.
  addEventListener("pagehide", () => delete document.body.dataset.role);
}

/** Called at every refresh, as a key's role can change while the page is open. */
export async function checkAccess() {
  byId("sign-out").hidden = !accessKey.get();
  const { role, experiments } = await get("/access");
  if (role !== "admin") closeDialogs(".admin");
  document.body.dataset.role = role;
  byId("read-only").hidden = role !== "reader";
  byId("keys-link").hidden = role !== "admin" || experiments !== null;
  form.hidden = true;
}

/** It is left out if the server does not answer, which the page tells of by itself. */
export async function showVersion() {
  const health = await fetch(`${ROOT}/healthz`)
    .then((answer) => answer.json())
    .catch(() => null);
  setText(byId("version"), health?.version ?? "");
}

export function askForKey() {
  const hadKey = Boolean(accessKey.get());
  accessKey.set(null);
  hidePage();
  if (!form.hidden) return;
  showNotice(byId("key-lapsed"), hadKey && "Your key no longer opens the dashboard.");
  accessKey.askOtherTabs();
  form.hidden = false;
  form.elements.accessKey.focus();
}

function hidePage() {
  closeDialogs();
  for (const id of ["page", "sign-out", "read-only", "keys-link", "connection", "trouble"])
    byId(id).hidden = true;
}

async function tryKey(key) {
  if (!/^[ -~]+$/.test(key)) throw badField("#/access_key", KEY_REFUSALS.unauthorized);
  accessKey.set(key);
  try {
    await get("/access");
  } catch (error) {
    accessKey.set(null);
    throw error.kind in KEY_REFUSALS ? badField("#/access_key", KEY_REFUSALS[error.kind]) : error;
  }
}
