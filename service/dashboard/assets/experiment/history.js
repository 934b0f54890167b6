// Share of plays and means over time, with the changes marked.

import { Chart } from "../charts/chart.js";
import { extent } from "../charts/scale.js";
import { byId, element, setText, showEach } from "../dom.js";
import { exact, exactPercent, percent, tellingApart } from "../format.js";
import { valueNoun } from "../wording.js";
import { OTHERS_COLOUR } from "./palette.js";

const SHARE_STEPS = 32; // Shorter stretches show more noise than trend.
const SETTLING_SHARE = 0.1;

const shareChart = new Chart(byId("share-chart"));
const meanChart = new Chart(byId("mean-chart"));

export function showHistory(experiment, timeline, marks, palette) {
  const hasHistory = timeline.points.length >= 2;
  byId("charts").hidden = !hasHistory;
  byId("no-history").hidden = hasHistory;
  if (!hasHistory) return;
  const arms = timeline.arms.map((arm) => ({ ...arm, colour: palette.colour(arm.name) }));
  const rounds = timeline.points.map((point) => point.round);
  const shares = sharePlot(rounds, arms, experiment);
  showLegend(shares.series);
  setText(byId("mean-title"), `Mean ${valueNoun(experiment)} so far`);
  shareChart.show({ ...shares, start: rounds[0], marks });
  meanChart.show({ ...meanPlot(rounds, arms), start: rounds[0], marks });
}

function showLegend(series) {
  showEach(byId("legend"), series, {
    key: ({ name, colour }) => colour + name,
    create: ({ name }) => element("li", { class: "swatched" }, element("bdi", {}, name)),
    update: (item, { colour }) => item.style.setProperty("--arm", colour),
  });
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

function meanPlot(rounds, arms) {
  // The first few means swing wildly, and would squash the rest of the chart.
  const settled = arms.flatMap(({ means }) => means.slice(means.length * SETTLING_SHARE));
  return {
    kind: "lines",
    rounds,
    series: arms.map((arm) => ({ ...arm, values: arm.means })),
    range: extent(settled.filter((mean) => mean !== null)),
    format: tellingApart(arms.map(({ means }) => means.at(-1))),
    formatTick: exact,
  };
}
