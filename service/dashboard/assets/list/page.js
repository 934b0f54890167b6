// The first page: the experiments, searched, sorted and paged by the server.

import { bindControls, pageNumber, setPageNumber } from "../address.js";
import { ROOT, get } from "../api.js";
import { wireCreateForm } from "../create/form.js";
import { byId, element, fill, fromTemplate, setText, showEach, showStatus } from "../dom.js";
import { ago, count, day, plural } from "../format.js";
import { keepLive, refreshNow } from "../live.js";
import { lastPage, showPager } from "../pager.js";
import { modelName, policyName } from "../wording.js";

const PAGE_SIZE = 50;
// In each of these orders, a cursor is the number of experiments to skip.
const ORDERS = {
  "": { sort: "created", order: "desc" },
  key: { sort: "key", order: "asc" },
  rounds: { sort: "round", order: "desc" },
  active: { sort: "last_traffic", order: "desc" },
  idle: { sort: "last_traffic", order: "asc" },
};

const controls = byId("filters").elements;
const rows = byId("experiments");
let shownAddress;

async function refresh() {
  const [address, page] = [location.search, pageNumber()];
  const filters = ["search", "status", "verdict"]
    .map((name) => [name, controls[name].value.trim()])
    .filter(([, value]) => value);
  const { items, total } = await get("/experiments", {
    ...Object.fromEntries(filters),
    ...ORDERS[controls.sort.value],
    ...(page > 0 && { cursor: page * PAGE_SIZE }),
    limit: PAGE_SIZE,
  });
  if (address !== location.search) return; // The change has asked for another refresh.
  if (page > lastPage(total, PAGE_SIZE)) {
    setPageNumber(lastPage(total, PAGE_SIZE));
    return refresh();
  }
  const isEmpty = total === 0 && filters.length === 0;
  byId("empty").hidden = !isEmpty;
  byId("listing").hidden = isEmpty;
  byId("no-match").hidden = total > 0;
  setText(byId("total"), `${plural(total, "experiment")}${filters.length ? " found" : ""}`);
  showExperiments(address === shownAddress && rows.matches(":hover") ? inPlace(items) : items);
  shownAddress = address;
  showPager(byId("pager"), { page, size: PAGE_SIZE, total, turned: refreshNow });
}

/** Rows keep their order under the pointer, or a click could open the wrong experiment. */
function inPlace(items) {
  const places = new Map([...rows.children].map((row, place) => [row.dataset.key, place]));
  const place = (item) => places.get(item.key) ?? places.size;
  return items.toSorted((a, b) => place(a) - place(b));
}

function showExperiments(items) {
  showEach(rows, items, {
    key: (experiment) => experiment.key,
    create: () => fromTemplate("experiment-row"),
    update: showExperiment,
  });
}

function showExperiment(row, experiment) {
  const { key, verdict, checks, model, policy } = experiment;
  const link = row.querySelector("a");
  link.href = `${ROOT}/ui/${key}`;
  setText(link, key);
  showStatus(row.querySelector(".status"), experiment.status);
  showStatus(row.querySelector(".verdict"), verdict?.state ?? "");
  showEach(row.querySelector(".checks"), [...new Map(checks.map((c) => [c.name, c])).values()], {
    key: (check) => check.name,
    create: (check) => element("li", { class: "badge", "data-status": "check" }, check.name),
    update: (item, check) => (item.title = check.text),
  });
  const arms = plural(experiment.arms.length - experiment.retired_arms.length, "arm");
  fill(row, {
    description: experiment.description ?? "",
    setup: `${arms} · ${modelName(model)} · ${policyName(policy)}`,
    verdict: verdict?.text ?? "No verdict yet",
    round: count(experiment.round),
    traffic: ago(experiment.last_decision_at),
    created: day(experiment.created_at),
  });
}

bindControls(controls, refreshNow);
wireCreateForm(byId("create"), document.querySelectorAll("[data-create]"));
keepLive(refresh);
