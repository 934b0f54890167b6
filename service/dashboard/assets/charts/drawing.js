// Draws a plot as SVG. A plot has:
//   kind     "lines", or "bands", which are stacked and hold from one round up to the next
//   start    the round at the left edge
//   rounds   where there are values
//   series   each a name, a colour and one value, or null, for each of the rounds
//            A line may have `intervals` too, which are shaded.
//   noun     what a round is called
//   range    of the vertical axis
//   format   spells a value, and `formatTick` a label of that axis
//   marks    each a round, a number and a text

import { shape } from "../dom.js";
import { count } from "../format.js";
import { linear, ticks } from "./scale.js";

const HEIGHT = 260;
const MARGIN = { top: 24, right: 12, bottom: 26 };
const LETTER_WIDTH = 7;
const MARK_RADIUS = 9;

/** Gives the picture, and `x`, which places a round in it. */
export function draw(plot, width) {
  const levels = ticks(plot.range, 5);
  const labels = levels.map(plot.formatTick);
  const left = 16 + LETTER_WIDTH * Math.max(...labels.map((label) => label.length));
  const [right, top, bottom] = [width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const span = [plot.start, plot.rounds.at(-1)];
  const [x, y] = [linear(span, [left, right]), linear(plot.range, [bottom, top])];
  const grid = levels.flatMap((level, index) => [
    shape("line", {
      class: level === 0 ? "grid zero" : "grid",
      x1: left,
      x2: right,
      y1: y(level),
      y2: y(level),
    }),
    shape("text", { class: "level", x: left - 8, y: y(level) }, labels[index]),
  ]);
  const labelWidth = LETTER_WIDTH * count(span[1]).length;
  const rounds = ticks(span, (right - left) / (labelWidth + 36), 1)
    .filter((round) => x(round) + labelWidth / 2 <= width)
    .map((round) => shape("text", { x: x(round), y: HEIGHT - 10 }, count(round)));
  // An inner <svg> clips the values that the range leaves out.
  const area = { x: left, y: top, width: right - left, height: bottom - top };
  const viewBox = Object.values(area).join(" ");
  const data = shape("svg", { ...area, viewBox }, ...KINDS[plot.kind](plot, x, y));
  const cursor = shape("line", { class: "cursor", y1: top, y2: bottom });
  const frame = { width, height: HEIGHT, "aria-hidden": "true" };
  const parts = [...grid, ...rounds, data, ...marks(plot, x, bottom), cursor];
  return { picture: shape("svg", frame, ...parts), cursor, x };
}

const point = (x, y) => `${x.toFixed(1)},${y.toFixed(1)}`;

const KINDS = {
  lines: ({ series, rounds }, x, y) =>
    series.flatMap(({ colour, values, intervals }) => {
      const edge = (end) =>
        (intervals ?? []).flatMap((ends, at) => (ends ? point(x(rounds[at]), y(ends[end])) : []));
      const points = [...edge(0), ...edge(1).reverse()].join(" ");
      const steps = values.map((value, at) => {
        if (value === null) return "";
        const place = point(x(rounds[at]), y(value));
        // "h0" draws a lone value as a dot.
        return (values[at - 1] ?? null) === null ? `M${place}h0` : `L${place}`;
      });
      const line = shape("path", { class: "line", stroke: colour, d: steps.join("") });
      return points ? [shape("polygon", { class: "doubt", fill: colour, points }), line] : line;
    }),

  bands({ series, rounds, start }, x, y) {
    const edge = (heights) =>
      heights.flatMap((height, at) =>
        [rounds[at - 1] ?? start, rounds[at]].map((round) => point(x(round), y(height))),
      );
    let floor = rounds.map(() => 0);
    return series.map(({ colour, values }) => {
      const below = edge(floor).reverse();
      floor = floor.map((height, at) => height + values[at]);
      return shape("polygon", {
        class: "band",
        fill: colour,
        points: [...edge(floor), ...below].join(" "),
      });
    });
  },
};

/** Where marks crowd, the latest stands for those just before it. */
function marks(plot, x, bottom) {
  let taken = Infinity;
  return plot.marks.toReversed().flatMap(({ round, number }) => {
    const at = x(Math.min(Math.max(round, plot.start), plot.rounds.at(-1)));
    if (taken - at < 2 * MARK_RADIUS) return [];
    taken = at;
    return shape(
      "g",
      { class: "mark" },
      shape("line", { x1: at, x2: at, y1: 2 * MARK_RADIUS, y2: bottom }),
      shape("circle", { cx: at, cy: MARK_RADIUS + 1, r: MARK_RADIUS }),
      shape("text", { x: at, y: MARK_RADIUS + 1 }, String(number)),
    );
  });
}
