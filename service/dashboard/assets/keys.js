// The page of named keys.

import { call, get } from "./api.js";
import { byId, element, setText, showEach, showNotice } from "./dom.js";
import { count, day } from "./format.js";
import { confirm } from "./forms/confirming.js";
import { NAMES, NUMBER } from "./forms/definition.js";
import { is } from "./forms/fields.js";
import { keepLive, refreshNow } from "./live.js";
import { given, quoted } from "./wording.js";

const ROLES = {
  client: "Client: your servers decide and report",
  public: "Public: for a web page or an app",
  reader: "Reader: sees results, and changes nothing",
  admin: "Admin: does everything",
};

// prettier-ignore
const NEW_KEY = {
  name: { at: "name", label: "Name", hint: "The record of changes shows it.", required: "Give it a name." },
  role: { at: "role", label: "Role", options: Object.entries(ROLES) },
  experiments: { at: "experiments", ...NAMES, label: "Experiments", hint: "Patterns such as shop-*, between commas. Left empty, it reaches all." },
  rateLimit: { at: "rate_limit", ...NUMBER, when: is("role", "public"), label: "Requests a second", hint: "Optional. The most that all visitors together may send." },
};

const scope = (experiments) => experiments?.join(", ") ?? "every experiment";

async function refresh() {
  const keys = await get("/keys").then(
    ({ items }) => items,
    (error) => (error.kind === "forbidden" ? null : Promise.reject(error)),
  );
  byId("new-key").hidden = !keys;
  if (!keys) forgetSecret();
  const none = keys
    ? "There are no named keys. Those in the server’s environment are not listed."
    : "Only an admin of every experiment can manage keys.";
  showNotice(byId("no-keys"), !keys?.length && none);
  showEach(byId("keys"), keys ?? [], { key: (key) => key.name + key.created_at, create: keyItem });
}

function keyItem(key) {
  const { name, role, experiments, rate_limit: rate, created_at } = key;
  const revoke = element(
    "button",
    { class: "small danger", "aria-label": `Revoke ${name}` },
    "Revoke",
  );
  revoke.onclick = () => askToRevoke(key);
  const facts = given(
    scope(experiments),
    rate && `${count(rate)} requests a second`,
    `made ${day(created_at)}`,
  );
  const title = element(
    "p",
    {},
    element("b", {}, name),
    " ",
    element("span", { class: "badge" }, role),
  );
  return element(
    "li",
    {},
    element("div", {}, title, element("small", {}, facts.join(" · "))),
    revoke,
  );
}

function askToRevoke({ name, experiments }) {
  confirm({
    title: `Revoke ${quoted(name)}?`,
    verb: "Revoke",
    isDangerous: true,
    effects: () => [
      `Within 5 seconds, whatever uses it is locked out of ${scope(experiments)}. This cannot be undone.`,
    ],
    act: () => call("DELETE", `/keys/${name}`).then(forgetSecret).finally(refreshNow),
  });
}

function forgetSecret() {
  byId("created").hidden = true;
  setText(byId("secret"), "");
}

byId("new-key").onclick = () =>
  confirm({
    title: "New key",
    verb: "Make the key",
    fields: NEW_KEY,
    effects: ({ role }) => [
      role === "public"
        ? "Anyone can read a key in a page, so this one only gets decisions and reports results, in the experiments that you name."
        : "Keep it secret. Never put it in a web page or an app.",
    ],
    async act(request) {
      const { name, secret } = await call("POST", "/keys", request).finally(refreshNow);
      setText(
        byId("created-title"),
        `Copy the secret of ${quoted(name)} now. It is not shown again.`,
      );
      setText(byId("secret"), secret);
      byId("created").hidden = false;
    },
  });

document.addEventListener("keychange", forgetSecret);
addEventListener("pagehide", forgetSecret);
keepLive(refresh);
