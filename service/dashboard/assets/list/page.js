// The first page: the experiments, searched, sorted and paged by the server.

import { bindControls, firstRow, setFirstRow } from "../address.js";
import { ROOT, get } from "../api.js";
import { wireCreateForm } from "../create/form.js";
import { byId, fill, fromTemplate, setText, showEach, showNotice, showStatus } from "../dom.js";
import { ago, count, day, plural } from "../format.js";
import { learnPolicies } from "../forms/definition.js";
import { keepLive, refreshNow } from "../live.js";
import { lastStart, showPager } from "../pager.js";
import { checkTitle, given, isAlarm, isOrAre, listed, modelName, policyName } from "../wording.js";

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
  const [address, start] = [location.search, firstRow()];
  const filters = ["search", "status", "verdict"]
    .map((name) => [name, controls[name].value.trim()])
    .filter(([, value]) => value)
    .map(([name, value]) =>
      name === "verdict" && value === "attention" ? [value, true] : [name, value],
    );
  const query = {
    ...Object.fromEntries(filters),
    ...ORDERS[controls.sort.value],
    ...(start > 0 && { cursor: start }),
  };
  const [{ items, total, unreadable }, urgent] = await Promise.all([
    get("/experiments", { ...query, limit: PAGE_SIZE }),
    get("/experiments", { attention: true, limit: 1 }),
    learnPolicies(),
  ]);
  if (address !== location.search) return; // The change has asked for another refresh.
  if (start > 0 && start >= total) {
    setFirstRow(lastStart(total, PAGE_SIZE));
    return refresh();
  }
  const isEmpty = total === 0 && filters.length === 0;
  byId("empty").hidden = !isEmpty;
  byId("listing").hidden = isEmpty;
  byId("no-match").hidden = total > 0;
  setText(byId("total"), `${plural(total, "experiment")}${filters.length ? " found" : ""}`);
  byId("attention").hidden = urgent.total === 0 || query.attention;
  setText(
    byId("attention").firstChild,
    `${plural(urgent.total, "experiment")} ${urgent.total === 1 ? "needs" : "need"} attention`,
  );
  showNotice(
    byId("unreadable"),
    unreadable.length && `${isOrAre(unreadable)} damaged. The server’s log has the cause.`,
  );
  showExperiments(address === shownAddress && rows.matches(":hover") ? inPlace(items) : items);
  shownAddress = address;
  showPager(byId("pager"), {
    start,
    shown: items.length + unreadable.length,
    size: PAGE_SIZE,
    total,
    turned: refreshNow,
  });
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
  const { key, model, policy } = experiment;
  const link = row.querySelector("a");
  link.href = `${ROOT}/ui/${key}`;
  setText(link, key);
  showStatus(row.querySelector(".status"), experiment.status);
  const [label, tone, summary] = standing(experiment);
  setText(row.querySelector(".verdict"), label);
  row.querySelector(".verdict").dataset.status = tone;
  const arms = plural(experiment.arms.length - experiment.retired_arms.length, "arm");
  fill(row, {
    description: experiment.description ?? "",
    setup: `${arms} · ${modelName(model)} · ${policyName(policy)}`,
    verdict: summary,
    round: count(experiment.round),
    traffic: ago(experiment.last_decision_at),
    created: day(experiment.created_at),
  });
}

/** A badge, its tone, and a sentence that names the arm in front. */
function standing({ status, winners, verdict, leaders, checks }) {
  if (status === "shipped") return ["", "", `Everyone gets ${listed(winners)}.`];
  const alarms = checks.filter((check) => isAlarm(check) || check.name === "guardrail-breached");
  const trouble = [...new Set(alarms.map((check) => `${checkTitle(check)}.`))];
  const reason = checks.find((check) => check.undermines);
  const said = (sentence) => given(sentence, ...trouble).join(" ");
  if (alarms.some(isAlarm)) return ["look into it", "check", said()];
  if (verdict?.state === "clear") return ["winner", "clear", said(`${isOrAre(leaders)} the best.`)];
  if (verdict?.state === "close")
    return ["close enough", "close", said(`${isOrAre(leaders)} the best or nearly so.`)];
  const soFar = reason
    ? `${checkTitle(reason)}.`
    : leaders.length
      ? `${isOrAre(leaders)} ahead so far.`
      : "No results yet.";
  return [trouble.length ? "look into it" : "", "check", said(soFar)];
}

bindControls(controls, refreshNow);
wireCreateForm(document.querySelectorAll("[data-create]"));
keepLive(refresh);
