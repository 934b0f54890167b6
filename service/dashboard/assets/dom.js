// Users' text reaches the page only through these, and only ever as text nodes.

const built = new WeakMap();

export const byId = (id) => document.getElementById(id);

export const element = (tag, ...content) => filled(document.createElement(tag), ...content);

export const shape = (tag, ...content) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...content);

function filled(node, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

/** Leaves unchanged text alone, so a live update keeps the reader's selection. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Sets the text of each descendant whose `data-text` names one of `texts`. */
export function fill(root, texts) {
  for (const [name, text] of Object.entries(texts)) {
    setText(root.querySelector(`[data-text="${name}"]`), text);
  }
}

/** Shows one child for each item, and reuses children by key, so that they keep the focus. */
export function showEach(parent, items, { key, create, update = () => {} }) {
  const wanted = new Set(items.map(key));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.key)) kept.set(child.dataset.key, child);
    else child.remove();
  }
  const focused = document.activeElement;
  items.forEach((item, index) => {
    const child = kept.get(key(item)) ?? create(item);
    child.dataset.key = key(item);
    update(child, item);
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index]);
  });
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

export function showNotice(node, text) {
  setText(node, text || "");
  node.hidden = !text;
}

export function showStatus(badge, status) {
  setText(badge, status);
  badge.dataset.status = status;
}

export function closeDialogs(selector = "") {
  for (const dialog of document.querySelectorAll(`dialog[open]${selector}`)) dialog.close();
}

/** Rebuilds `parent` only if `data` differs from last time, which keeps selection and scroll. */
export function showBuilt(parent, data, build) {
  const json = JSON.stringify(data);
  if (built.get(parent) !== json) parent.replaceChildren(...build(data));
  built.set(parent, json);
}

/** Fills a <dl>, and leaves out the terms that have no text. */
export function showTerms(list, terms) {
  showBuilt(
    list,
    Object.entries(terms).filter(([, text]) => text),
    (rows) =>
      rows.map(([term, text]) =>
        element("div", {}, element("dt", {}, term), element("dd", {}, text)),
      ),
  );
}

/** A table's head and body. The first cell of each row is its heading. */
export function tableParts([headings, ...rows]) {
  const cell = (tag, attributes, text) => element(tag, attributes, element("bdi", {}, text));
  const row = ([first, ...rest]) =>
    element(
      "tr",
      {},
      cell("th", { scope: "row" }, first),
      ...rest.map((text) => cell("td", {}, text)),
    );
  const top = element("tr", {}, ...headings.map((text) => cell("th", { scope: "col" }, text)));
  return [element("thead", {}, top), element("tbody", {}, ...rows.map(row))];
}
