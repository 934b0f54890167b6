// Share of plays and means over time, drawn by Plotly.

import { ROOT } from "./api.js";
import { byId, element, showEach } from "./dom.js";
import { OTHERS_COLOUR } from "./palette.js";

const SHARE_STEPS = 32; // Shorter stretches show more noise than trend.
const SETTLING_SHARE = 0.1;
const HOVER_NAME_LENGTH = 30;
const CONFIG = { displayModeBar: false, responsive: true };

export class Charts {
  #palette;
  #plotly = null;

  constructor(palette) {
    this.#palette = palette;
  }

  async show(timeline, experiment) {
    const hasHistory = timeline.points.length >= 2;
    byId("charts").hidden = !hasHistory;
    byId("no-history").hidden = hasHistory;
    if (!hasHistory) return;
    const arms = timeline.arms.map((arm) => ({ ...arm, colour: this.#palette.colour(arm.name) }));
    const rounds = timeline.points.map((point) => point.round);
    const shares = shareTraces(rounds, arms, experiment);
    showLegend(arms, shares.length > arms.length);
    const plotly = await this.#load();
    plotly.react(
      "share-chart",
      shares,
      layout(rounds, { tickformat: ".0%", range: [0, 1.001] }),
      CONFIG,
    );
    const meanAxis = { hoverformat: ".3r", range: settledRange(arms) };
    plotly.react("mean-chart", meanTraces(rounds, arms), layout(rounds, meanAxis), CONFIG);
  }

  /** Plotly is large, so the figures do not wait for it. */
  #load() {
    this.#plotly ??= new Promise((resolve) => {
      const script = element("script", { src: `${ROOT}/assets/plotly/plotly.min.js` });
      script.onload = () => resolve(window.Plotly);
      script.onerror = () => (this.#plotly = null); // The next refresh tries again.
      document.head.append(script);
    });
    return this.#plotly;
  }
}

function showLegend(arms, hasOthers) {
  const others = hasOthers ? [{ name: "", colour: OTHERS_COLOUR }] : [];
  showEach(byId("legend"), [...arms, ...others], {
    key: (arm) => arm.name,
    create: (arm) =>
      element("li", { class: "swatched" }, element("bdi", {}, arm.name || "All other arms")),
    update: (item, arm) => item.style.setProperty("--arm", arm.colour),
  });
}

/** Each arm's share of the plays within each stretch of rounds. */
function shareTraces(rounds, arms, experiment) {
  const stride = Math.ceil(rounds.length / SHARE_STEPS);
  const last = rounds.length - 1;
  const cuts = [...rounds.keys()].filter(
    (i) => i === 0 || i === last || (i % stride === 0 && i + stride <= last),
  );
  const growth = (totals) => cuts.slice(1).map((cut, i) => totals[cut] - totals[cuts[i]]);
  const bands = arms.map((arm) => ({ ...arm, plays: growth(arm.plays) }));
  if (arms.length < experiment.arms.length) {
    const shown = (i) => bands.reduce((sum, band) => sum + band.plays[i], 0);
    const plays = growth(rounds).map((passed, i) =>
      Math.max(passed * experiment.plays - shown(i), 0),
    );
    bands.push({ name: "All other arms", colour: OTHERS_COLOUR, plays });
  }
  return bands.map(({ name, colour, plays }) => ({
    x: cuts.map((cut) => rounds[cut]),
    y: [plays[0], ...plays],
    name: literal(name),
    mode: "lines",
    stackgroup: "plays",
    groupnorm: "fraction",
    fillcolor: colour + (colour === OTHERS_COLOUR ? "55" : "d9"),
    line: { width: 0, color: colour, shape: "vh" },
  }));
}

function meanTraces(rounds, arms) {
  return arms.map(({ name, colour, means }) => ({
    x: rounds,
    y: means,
    name: literal(name),
    mode: "lines",
    line: { width: 2, color: colour },
  }));
}

/** The first few means swing wildly, and would squash the rest of the chart. */
function settledRange(arms) {
  const settled = arms.flatMap(({ means }) =>
    means.slice(Math.floor(means.length * SETTLING_SHARE)),
  );
  const known = settled.filter((mean) => mean !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const margin = 0.1 * (high - low);
  return margin > 0 ? [low - margin, high + margin] : undefined;
}

function layout(rounds, yaxis) {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name);
  const axis = {
    fixedrange: true,
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 6,
    gridcolor: colour("--line"),
  };
  return {
    margin: { t: 12, r: 8, b: 8, l: 8 },
    font: { family: style.fontFamily, size: 12, color: colour("--muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    dragmode: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), namelength: -1 },
    xaxis: {
      ...axis,
      title: { text: "Round" },
      range: [rounds[0], rounds.at(-1)],
      hoverformat: ",d",
      separatethousands: true,
      showgrid: false,
      spikethickness: 1,
    },
    yaxis: { ...axis, ...yaxis },
  };
}

/** Plotly reads tags and entities in its labels. */
function literal(name) {
  const letters = [...name];
  const short =
    letters.length > HOVER_NAME_LENGTH ? `${letters.slice(0, HOVER_NAME_LENGTH).join("")}…` : name;
  return short.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
