// One metric by arm, within each value of a feature.

import { byId, element, showBuilt } from "../dom.js";
import { percent } from "../format.js";
import { given } from "../wording.js";
import { controlOf } from "./resource.js";
import { describeMetric, scoreCells, scoreHeading, scoreParts, stackWhenNarrow } from "./scores.js";

const MOST_RIVALS = 3;

const [featureMenu, metricMenu, table] = ["segment-feature", "segment-metric", "segment-table"].map(
  byId,
);
const fit = stackWhenNarrow(table);

export function showSegments(view) {
  const { experiment, report, segments } = view;
  byId("segments").hidden = segments.length === 0;
  if (segments.length === 0) return;
  const metrics = report.metrics.map((metric) => describeMetric(experiment, metric));
  const features = [...new Set(segments.map(({ feature }) => feature))];
  offer(
    featureMenu,
    features.map((feature) => `By ${feature}`),
  );
  offer(
    metricMenu,
    metrics.map(({ title }) => title),
  );
  featureMenu.oninput = metricMenu.oninput = () => showSegments(view);

  const rows = segments.filter(({ feature }) => feature === features[featureMenu.selectedIndex]);
  const [metric, arms] = [metrics[metricMenu.selectedIndex], armsShown(view)];
  const figures = rows.flatMap((row) =>
    arms.map(({ position }) => row.metrics[metricMenu.selectedIndex].arms[position]),
  );
  const cells = scoreCells(metric, figures).map((cell, at) => ({
    ...cell,
    title: figures[at].name,
  }));
  const headings = arms.map(({ name }, at) => ({
    title: name,
    note: at ? metric.note : `control, ${metric.note}`,
  }));
  const labels = rows.map(({ value, rest, share, differs }) => ({
    name: rest ? "All others" : value === null ? "Not given" : String(value),
    share: `${percent(share)} of traffic`,
    differs,
  }));
  showBuilt(table, [headings, labels, cells], () => [
    element(
      "thead",
      {},
      element("tr", {}, element("th", { scope: "col" }, "Segment"), ...headings.map(scoreHeading)),
    ),
    element(
      "tbody",
      {},
      ...labels.map((label, at) =>
        segmentRow(label, cells.slice(at * arms.length, (at + 1) * arms.length)),
      ),
    ),
  ]);
  fit();
}

function offer(menu, texts) {
  const chosen = menu.value;
  showBuilt(menu, texts, () => texts.map((text) => new Option(text, text, false, text === chosen)));
}

/** The control, and then of the arms in service the leaders and the most played. */
function armsShown({ experiment, report }) {
  const priority = ({ name }) =>
    name === controlOf(experiment) ? 2 : Number(report.leaders.includes(name));
  return report.arms
    .map((arm, position) => ({ ...arm, position }))
    .filter((arm) => arm.status === "active" || arm.name === controlOf(experiment))
    .sort((a, b) => priority(b) - priority(a) || b.plays - a.plays)
    .slice(0, 1 + MOST_RIVALS)
    .sort((a, b) => priority(b) - priority(a) || a.position - b.position);
}

function segmentRow({ name, share, differs }, cells) {
  const badge = differs && element("span", { class: "badge", "data-status": "close" }, "differs");
  const heading = given(element("bdi", {}, name), " ", badge, element("small", {}, share));
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, ...heading),
    ...cells.map((cell) => element("td", { class: "score" }, ...scoreParts(cell))),
  );
}
