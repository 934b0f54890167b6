// The cells of a table of scores: a mean, and its difference from the control drawn against zero.

import { linear } from "../charts/scale.js";
import { element } from "../dom.js";
import { NOTHING, change, exact, exactPercent, range, signed, tellingApart } from "../format.js";
import { capitalised, given, isSet, unitNoun, valueNoun } from "../wording.js";

const NAME_WIDTH = 260;
const COLUMN_WIDTH = 200;
const GUARDRAILS = { holds: "holds", breached: "breached", unknown: "unproved" };

/** A metric's heading, in the user's words. The reward is the one with no spec. */
export function describeMetric(experiment, { name, goal }) {
  const spec = name === "reward" ? null : experiment.metrics[name];
  const { family, cap, per, guardrail } = spec ?? experiment.model;
  const isRate = family === "bernoulli";
  const success = experiment.unit === "subject" ? "Conversion" : "Success";
  const own = isRate && goal !== "minimize" ? success : capitalised(valueNoun(experiment));
  const note = given(
    isRate
      ? `share of ${unitNoun(experiment)}s`
      : per === "report"
        ? "on average"
        : `per ${unitNoun(experiment)}`,
    isSet(cap) && `capped at ${exact(cap)}`,
    isSet(guardrail) && `guardrail ${exactPercent(guardrail)}`,
  );
  const sign = { maximize: 1, minimize: -1 }[goal] ?? 0;
  return {
    title: spec ? name : own,
    note: note.join(", "),
    isRate,
    sign,
    limit: isSet(guardrail) ? -sign * guardrail : null,
  };
}

/** A format that tells those means apart, in percent for a rate. */
export function meanFormat(isRate, ...groups) {
  if (!isRate) return tellingApart(...groups);
  const format = tellingApart(...groups.map((group) => group.map((mean) => mean && 100 * mean)));
  return (mean) => (mean === null ? NOTHING : `${format(100 * mean)}%`);
}

/** Differences are shares of the control's mean, if all of them can be. */
export function differenceScale(comparisons, isRate) {
  const known = comparisons.filter(Boolean);
  const isRelative = known.every(({ relative }) => relative !== null);
  const size = isRelative
    ? change
    : isRate
      ? (gap) => `${tellingApart()(100 * gap)} points`
      : tellingApart();
  const read = (versus) =>
    isRelative
      ? { estimate: versus.relative, interval: versus.relative_interval }
      : { estimate: versus.difference, interval: versus.interval };
  return { isRelative, read, format: (gap) => (gap === null ? NOTHING : signed(gap, size)) };
}

/** One column's cells, on one scale. Each of `arms` is an arm of a metric in the report. */
export function scoreCells(metric, arms) {
  const { isRelative, read, format } = differenceScale(
    arms.map((arm) => arm.versus_control),
    metric.isRate,
  );
  const gaps = arms.map((arm) => arm.versus_control && read(arm.versus_control));
  const limit = isRelative ? metric.limit : null;
  // A retired arm's range stays wide, and would squash the others. It may run off the scale.
  const served = gaps.filter((gap, at) => gap && !arms[at].isRetired);
  const ends = (served.length ? served : gaps).flatMap((gap) =>
    gap ? [gap.estimate, ...(gap.interval ?? [])] : [],
  );
  const reach = Math.max(...[limit, ...ends].map(Math.abs)) || 1;
  const scale = linear(
    [Math.min(-reach / 4, limit, ...ends), Math.max(reach / 4, limit, ...ends)],
    [4, 88],
  );
  const place = (gap) => Math.min(Math.max(scale(gap), 0), 100);
  const mean = meanFormat(
    metric.isRate,
    arms.map((arm) => arm.mean),
  );
  return arms.map((arm, at) => {
    const gap = gaps[at];
    const [low, high] = arm.versus_control?.interval ?? [0, 0];
    const side = metric.sign * Math.sign(low) * (low * high > 0);
    const [from, to] = gap?.interval?.map(place) ?? [0, 100];
    return {
      title: metric.title,
      mean: mean(arm.mean),
      note: arm.note,
      guardrail: arm.guardrail,
      gap: gap && format(gap.estimate),
      range: gap && (gap.interval ? range(gap.interval, format) : "too early for a range"),
      tone: side > 0 ? "good" : side < 0 ? "danger" : "",
      places: gap && {
        zero: place(0),
        at: place(gap.estimate),
        from,
        to,
        ...(limit !== null && { limit: place(limit) }),
      },
    };
  });
}

export function scoreParts({ title, mean, note, guardrail, gap, range, tone, places }) {
  const bar = element("div", { class: "gap-bar", "aria-hidden": "true", "data-tone": tone });
  for (const [name, percent] of Object.entries(places ?? {}))
    bar.style.setProperty(`--${name}`, `${percent}%`);
  bar.append(
    ...["span", "zero", "at", ...(places?.limit ? ["limit"] : [])].map((part) =>
      element("i", { class: part }),
    ),
  );
  const figures = given(
    element("b", { class: "mean" }, mean),
    gap && element("span", { class: "gap", "data-tone": tone }, gap),
    guardrail &&
      element("span", { class: "badge", "data-status": guardrail }, GUARDRAILS[guardrail]),
  );
  return given(
    element("small", { class: "metric-name", dir: "auto" }, title),
    element("p", {}, ...figures.flatMap((figure) => [figure, " "])),
    places && bar,
    range && element("small", { class: "range" }, range),
    note && element("small", {}, note),
  );
}

/** Where the columns do not fit side by side, each row's cells wrap and carry their own names. */
export function stackWhenNarrow(table) {
  const fit = () => {
    const columns = table.querySelectorAll("thead .score").length;
    table.classList.toggle(
      "stacked",
      table.parentElement.clientWidth < NAME_WIDTH + columns * COLUMN_WIDTH,
    );
  };
  addEventListener("resize", fit);
  return fit;
}

export const scoreHeading = ({ title, note }) =>
  element(
    "th",
    { scope: "col", class: "score" },
    element("bdi", {}, title),
    element("small", {}, note),
  );
