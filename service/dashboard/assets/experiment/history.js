// The difference from the control over time, and the share of traffic, with the changes marked.

import { Chart } from "../charts/chart.js";
import { extent } from "../charts/scale.js";
import { byId, setText } from "../dom.js";
import { exact, exactPercent, percent, signed } from "../format.js";
import { capitalised, quoted, roundNoun, valueNoun } from "../wording.js";
import { OTHERS_COLOUR } from "./palette.js";
import { armsMove, contextMatters, hasLearned } from "./resource.js";
import { describeMetric, differenceScale, meanFormat } from "./scores.js";

const SHARE_STEPS = 32; // Shorter stretches show more noise than trend.
// The first figures swing wildly, and would squash the rest of a chart.
const SETTLING_SHARE = 0.2;
const MOST_RANGES = 3; // More would hide each other.

const shareChart = new Chart(byId("share-chart"));
const trendChart = new Chart(byId("trend-chart"));

const settled = (values) =>
  values
    .slice(values.length * SETTLING_SHARE)
    .flat()
    .filter(Number.isFinite);
const axis = ({ experiment, changes }, rounds) => ({
  start: rounds[0],
  marks: changes,
  noun: capitalised(roundNoun(experiment)),
});

export function showHistory(view) {
  const { experiment, report, timeline, palette } = view;
  const hasHistory = timeline.points.length >= 2;
  byId("share-figure").hidden = !hasHistory;
  byId("over-time").hidden = !hasHistory || !hasLearned(report) || contextMatters(report);
  if (!hasHistory) return;
  const arms = timeline.arms.map((arm) => ({ ...arm, colour: palette.colour(arm.name) }));
  const rounds = timeline.points.map((point) => point.round);
  shareChart.show({ ...axis(view, rounds), ...sharePlot(rounds, arms, experiment) });
  const differences = differencePlot(view);
  const title = differences
    ? `Difference from ${quoted(timeline.comparison.control)}`
    : `Mean ${valueNoun(experiment)}`;
  setText(byId("trend-title"), `${title} over time`);
  trendChart.show(differences ?? meanPlot(view, timeline));
}

function differencePlot(view) {
  const { experiment, report, timeline, palette } = view;
  const { rounds } = timeline.comparison;
  const compared = timeline.comparison.arms.filter((arm) => arm.versus_control.at(-1));
  const served = compared.filter(({ name }) => !experiment.retired_arms.includes(name));
  const arms = served.length ? served : compared;
  if (rounds.length < 2 || arms.length === 0 || armsMove(report)) return null;
  const { isRate } = describeMetric(experiment, report.metrics[0]);
  const { isRelative, read, format } = differenceScale(
    arms.map((arm) => arm.versus_control.at(-1)),
    isRate,
  );
  const series = arms.map(({ name, versus_control }) => {
    const gaps = versus_control.map((versus) => versus && read(versus));
    const hasRange = arms.length <= MOST_RANGES || name === report.leaders[0];
    return {
      name,
      colour: palette.colour(name),
      values: gaps.map((gap) => gap?.estimate ?? null),
      intervals: hasRange ? gaps.map((gap) => gap?.interval ?? null) : null,
    };
  });
  const shown = series.flatMap(({ values, intervals }) => [
    ...settled(values),
    ...(intervals?.at(-1) ?? []),
  ]);
  const tick = isRelative
    ? exactPercent
    : isRate
      ? (gap) => exact(Number((100 * gap).toPrecision(12)))
      : exact;
  const formatTick = (gap) => signed(gap, tick);
  return {
    ...axis(view, rounds),
    kind: "lines",
    rounds,
    series,
    range: extent([0, ...shown]),
    format,
    formatTick,
  };
}

export function meanPlot(view, { points, arms }) {
  const rounds = points.map((point) => point.round);
  const isRate = view.experiment.model.family === "bernoulli";
  return {
    ...axis(view, rounds),
    kind: "lines",
    rounds,
    series: arms.map(({ name, means }) => ({
      name,
      colour: view.palette.colour(name),
      values: means,
    })),
    range: extent(arms.flatMap(({ means }) => settled(means))),
    format: meanFormat(
      isRate,
      arms.map(({ means }) => means.at(-1)),
    ),
    formatTick: isRate ? exactPercent : exact,
  };
}

/** Each arm's share of the plays within each stretch of rounds. */
function sharePlot(rounds, arms, experiment) {
  const stride = Math.ceil(rounds.length / SHARE_STEPS);
  const last = rounds.length - 1;
  const cuts = [...rounds.keys()].filter(
    (i) => i === 0 || i === last || (i % stride === 0 && i + stride <= last),
  );
  const growth = (totals) => cuts.slice(1).map((cut, i) => totals[cut] - totals[cuts[i]]);
  const bands = arms.map((arm) => ({ ...arm, plays: growth(arm.plays) }));
  const sum = (i) => bands.reduce((total, band) => total + band.plays[i], 0);
  if (arms.length < experiment.arms.length) {
    const plays = growth(rounds).map((passed, i) =>
      Math.max(passed * experiment.plays - sum(i), 0),
    );
    bands.push({ name: "All other arms", colour: OTHERS_COLOUR, plays });
  }
  return {
    kind: "bands",
    rounds: cuts.slice(1).map((cut) => rounds[cut]),
    series: bands.map((band) => ({ ...band, values: band.plays.map((n, i) => n / (sum(i) || 1)) })),
    range: [0, 1],
    format: percent,
    formatTick: exactPercent,
  };
}
