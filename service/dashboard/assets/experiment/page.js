// One experiment's page: fetches what it shows, and hands that view to each part.

import { get } from "../api.js";
import { byId, closeDialogs, setText } from "../dom.js";
import { learnPolicies } from "../forms/definition.js";
import { keepLive } from "../live.js";
import { fetchArm, showArm } from "./arm.js";
import { showBudget } from "./budget.js";
import { ChangeRecord, showChanges } from "./changes.js";
import { showContext } from "./context.js";
import { download } from "./download.js";
import { openEditor } from "./edit.js";
import { showFigures } from "./figures.js";
import { showFirstSteps } from "./first-steps.js";
import { showHeadline } from "./headline.js";
import { showHistory } from "./history.js";
import { Palette } from "./palette.js";
import { KEY, PATH, controlOf } from "./resource.js";
import { showScorecard } from "./scorecard.js";
import { showSegments } from "./segments.js";
import { showHeading, showSettings } from "./settings.js";
import { showControls } from "./steering.js";

// prettier-ignore
const PARTS = [
  showHeading, showControls, showHeadline, showFirstSteps, showBudget, showScorecard, showContext,
  showSegments, showHistory, showFigures, showChanges, showSettings, showArm,
];

const palette = new Palette();
const record = new ChangeRecord();

async function refresh() {
  try {
    const view = await fetchView();
    // The parts measure their room, so they must be laid out.
    byId("page").hidden = byId("experiment").hidden = false;
    byId("missing").hidden = true;
    for (const show of PARTS) show(view);
    byId("open-edit").onclick = () => openEditor(view);
  } catch (error) {
    if (error.kind !== "experiment-not-found") throw error;
    closeDialogs();
    byId("experiment").hidden = true;
    byId("missing").hidden = false;
  }
}

async function fetchView() {
  // In this order, the settings know every arm and metric that the report has.
  const [report] = await Promise.all([get(`${PATH}/report`), learnPolicies()]);
  const experiment = await get(PATH);
  const charted = palette.choose(report, controlOf(experiment)).map((name) => ["arm", name]);
  const [timeline, changes, bySegment, arm] = await Promise.all([
    get(`${PATH}/timeline`, charted),
    record.fetch(experiment),
    experiment.segments?.length ? get(`${PATH}/segments`) : { segments: [] },
    fetchArm(experiment, report),
  ]);
  return { experiment, report, timeline, changes, segments: bySegment.segments, arm, palette };
}

document.title = `${KEY} · markov-bandit`;
for (const node of document.querySelectorAll("[data-experiment-key]")) setText(node, KEY);
byId("download").onclick = download;
keepLive(refresh);
