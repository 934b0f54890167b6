// One experiment's page: fetches what it shows, and hands it to each part.

import { call, get } from "./api.js";
import { ArmsTable } from "./arms-table.js";
import { Charts } from "./charts.js";
import { Controls } from "./controls.js";
import { byId, setText } from "./dom.js";
import { keepLive } from "./live.js";
import { Palette } from "./palette.js";
import { showSummary } from "./summary.js";
import { showTransitions, stateNames } from "./transitions.js";

const key = location.pathname.split("/").at(-1);
const path = `/experiments/${key}`;
let selected = null;

const palette = new Palette();
const charts = new Charts(palette);
const controls = new Controls(async (method, suffix, body) => {
  await call(method, path + suffix, body);
  refreshNow();
});
const table = new ArmsTable(palette, {
  select(name) {
    selected = name;
    refreshNow();
  },
  setStatus: (name, status) => controls.setArmStatus(name, status),
});

async function refresh() {
  try {
    await show(...(await Promise.all([get(path), get(`${path}/report`)])));
    byId("missing").hidden = true;
  } catch (error) {
    if (error.status !== 404) throw error;
    byId("missing").hidden = false;
  }
  byId("experiment").hidden = !byId("missing").hidden;
}

async function show(experiment, report) {
  const isKnown = report.arms.some((arm) => arm.name === selected);
  const inspected = isKnown ? selected : report.leaders[0];
  const charted = palette.choose(report, inspected);
  const states = stateNames(experiment.model);
  const [timeline, transitions] = await Promise.all([
    get(
      `${path}/timeline`,
      charted.map((name) => ["arm", name]),
    ),
    states && get(`${path}/arm`, { name: inspected }),
  ]);
  showSummary(experiment, report);
  controls.show(report.status);
  table.show(report, inspected);
  showTransitions(states, transitions);
  charts.show(timeline, experiment);
}

document.title = `${key} · markov-bandit`;
for (const node of document.querySelectorAll("[data-experiment-key]")) setText(node, key);
const refreshNow = keepLive(refresh);
