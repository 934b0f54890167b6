// The page of who changed what, across experiments and keys, newest first.

import { bindControls, parameter, setParameters } from "./address.js";
import { ROOT, get } from "./api.js";
import { byId, element, showBuilt } from "./dom.js";
import { moment } from "./format.js";
import { keepLive, refreshNow } from "./live.js";
import { author, describeChange, given } from "./wording.js";

const PAGE_SIZE = 50;

async function refresh() {
  const address = location.search;
  const asked = {
    experiment: parameter("experiment").trim(),
    cursor: parameter("from"),
    order: "desc",
    limit: PAGE_SIZE,
  };
  // Text that cannot be a key, or a mangled link, matches nothing.
  const page = await get(
    "/changes",
    Object.entries(asked).filter(([, value]) => value),
  ).catch((error) => (error.errors?.length ? { items: [] } : Promise.reject(error)));
  if (address !== location.search) return; // The change has asked for another refresh.
  showBuilt(byId("record"), page.items, (items) => items.map(entry));
  byId("no-changes").hidden = page.items.length > 0;
  showTurn(byId("newest"), asked.cursor, "");
  showTurn(byId("older"), page.next_cursor, page.next_cursor);
}

function entry(change) {
  const { experiment, at } = change;
  const link = experiment && element("a", { href: `${ROOT}/ui/${experiment}` }, experiment);
  const text = element("p", {}, ...given(link, link && " ", describeChange(change)));
  return element(
    "li",
    {},
    text,
    element("small", {}, given(moment(at), author(change)).join(", ")),
  );
}

function showTurn(button, isPossible, cursor) {
  button.hidden = !isPossible;
  button.onclick = () => {
    setParameters({ from: cursor }, { push: true });
    refreshNow();
    scrollTo(0, 0);
  };
}

bindControls([byId("of")], refreshNow);
keepLive(refresh);
