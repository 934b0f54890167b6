// One experiment's page: fetches what it shows, and hands it to each part.

import { parameter, setParameters } from "../address.js";
import { get } from "../api.js";
import { byId, closeDialogs, setText } from "../dom.js";
import { keepLive, refreshNow } from "../live.js";
import { ArmsTable } from "./arms-table.js";
import { ChangeRecord, showChanges } from "./changes.js";
import { showContext } from "./context.js";
import { setArmStatus, showControls } from "./controls.js";
import { wireDialogs } from "./dialogs.js";
import { showFigures } from "./figures.js";
import { showFirstSteps } from "./first-steps.js";
import { showHistory } from "./history.js";
import { Palette } from "./palette.js";
import { KEY, PATH } from "./resource.js";
import { showHeading, showSettings } from "./settings.js";
import { showTransitions, stateNames } from "./transitions.js";
import { showVerdict } from "./verdict.js";

const palette = new Palette();
const record = new ChangeRecord();
const table = new ArmsTable(palette, {
  select(name) {
    setParameters({ arm: name });
    refreshNow();
  },
  setStatus: setArmStatus,
});
let latest;

async function refresh() {
  try {
    await show(...(await Promise.all([get(PATH), get(`${PATH}/report`)])));
    byId("missing").hidden = true;
  } catch (error) {
    if (error.kind !== "experiment-not-found") throw error;
    closeDialogs();
    byId("missing").hidden = false;
  }
  byId("experiment").hidden = !byId("missing").hidden;
}

async function show(experiment, report) {
  const selected = parameter("arm");
  const inspected = report.arms.some((arm) => arm.name === selected) ? selected : report.leaders[0];
  const charted = palette.choose(report, inspected).map((name) => ["arm", name]);
  const states = stateNames(experiment.model);
  const [timeline, changes, transitions] = await Promise.all([
    get(`${PATH}/timeline`, charted),
    record.fetch(experiment),
    states && get(`${PATH}/arm`, { name: inspected }),
  ]);
  latest = experiment;
  showHeading(experiment, report);
  showControls(report);
  showVerdict(experiment, report);
  showFirstSteps(experiment, report);
  showFigures(experiment, report);
  showContext(experiment, report.context);
  table.show(experiment, report, inspected);
  showHistory(experiment, timeline, changes, palette);
  showChanges(changes);
  showTransitions(states, transitions);
  showSettings(experiment, report);
}

document.title = `${KEY} · markov-bandit`;
for (const node of document.querySelectorAll("[data-experiment-key]")) setText(node, KEY);
wireDialogs(() => latest);
keepLive(refresh);
