// Finds out what the visitor may do, and asks for a key if the server wants one.

import { accessKey, get } from "./api.js";
import { byId, element } from "./dom.js";
import { badField, onSubmit } from "./forms.js";

export async function checkAccess() {
  const { role } = await get("/access");
  document.body.dataset.role = role;
  byId("read-only").hidden = role !== "reader";
  byId("sign-out").hidden = !accessKey.get();
  byId("sign-out").onclick = () => {
    accessKey.forget();
    location.reload();
  };
}

/** Resolves once the visitor has given a key that may read. */
export function askForKey() {
  accessKey.forget();
  const form = keyForm();
  byId("page").hidden = true;
  byId("page").before(form);
  document.querySelector("dialog[open]")?.close();
  form.elements.key.focus();
  return new Promise((resolve) => {
    onSubmit(form, async ({ key }) => {
      await tryKey(key.trim());
      form.remove();
      resolve();
    });
  });
}

async function tryKey(key) {
  const unknown = badField("#/key", "This server does not know that key.");
  if (!/^[ -~]+$/.test(key)) throw unknown;
  accessKey.set(key);
  try {
    await get("/experiments", { limit: 1 });
  } catch (error) {
    accessKey.forget();
    if (error.status === 401) throw unknown;
    throw error.status === 403
      ? badField("#/key", "A client key can only decide and reward.")
      : error;
  }
}

function keyForm() {
  const input = element("input", {
    id: "access-key",
    name: "key",
    type: "password",
    autocomplete: "current-password",
    "data-pointer": "#/key",
  });
  return element(
    "form",
    { class: "card sign-in" },
    element("h1", {}, "Sign in"),
    element(
      "p",
      { class: "muted" },
      "Give an admin or read-only key. It is kept until this tab closes.",
    ),
    element("div", { class: "field" }, element("label", { for: input.id }, "Access key"), input),
    element("p", { class: "form-error notice danger", role: "alert", hidden: "" }),
    element("button", { class: "primary" }, "Sign in"),
  );
}
