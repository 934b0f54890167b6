// A plot that can be read by pointer, by arrow keys or as a table. drawing.js says what a plot is.

import { element, showBuilt, tableParts } from "../dom.js";
import { count, range } from "../format.js";
import { draw } from "./drawing.js";

const MARKS_READ_OUT = 3;
const KEY_STEPS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -10,
  PageUp: 10,
  Home: -Infinity,
  End: Infinity,
};

function swatched(tag, { name, colour }, ...rest) {
  const entry = element(tag, { class: "swatched" }, element("bdi", {}, name), ...rest);
  entry.style.setProperty("--arm", colour);
  return entry;
}

export class Chart {
  #frame;
  #details;
  #legend;
  #readout = element("div", { class: "readout" });
  #plot;
  #drawn;
  #round = Infinity; // The one that is read out. Infinity follows the latest.

  /** To assistive technology the frame is a slider over the rounds, whose value is the readout. */
  constructor(frame) {
    this.#frame = frame;
    this.#details = frame.closest("figure").querySelector("details");
    this.#legend = frame.closest("figure").querySelector(".legend");
    this.#details?.addEventListener("toggle", () => this.#showTable());
    frame.onpointermove = frame.onpointerdown = (event) => this.#pointAt(event);
    frame.onkeydown = (event) => {
      if (!(event.key in KEY_STEPS) || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.#moveTo(this.#index() + KEY_STEPS[event.key]);
    };
    new ResizeObserver(() => this.#draw()).observe(frame);
  }

  show(plot) {
    this.#plot = plot;
    this.#draw();
    this.#showTable();
    const names = plot.series.map(({ name, colour }) => ({ name, colour }));
    if (this.#legend)
      showBuilt(this.#legend, names, () => names.map((each) => swatched("li", each)));
  }

  #draw() {
    if (!this.#plot || this.#frame.clientWidth === 0) return;
    this.#drawn = draw(this.#plot, this.#frame.clientWidth);
    this.#frame.replaceChildren(this.#drawn.picture, this.#readout);
    this.#showReadout();
  }

  #index() {
    const index = this.#plot.rounds.findIndex((round) => round >= this.#round);
    return index < 0 ? this.#plot.rounds.length - 1 : index;
  }

  #pointAt({ clientX }) {
    const pointed = clientX - this.#frame.getBoundingClientRect().left;
    const gaps = this.#plot.rounds.map((_, index) => Math.abs(this.#place(index) - pointed));
    this.#moveTo(gaps.indexOf(Math.min(...gaps)));
  }

  #moveTo(index) {
    const { rounds } = this.#plot;
    this.#round = rounds[Math.min(Math.max(index, 0), rounds.length - 1)];
    this.#showReadout();
  }

  #place(index) {
    const { kind, rounds, start } = this.#plot;
    const from = kind === "bands" ? (rounds[index - 1] ?? start) : rounds[index];
    return this.#drawn.x((from + rounds[index]) / 2);
  }

  #label(index) {
    const { kind, rounds, start } = this.#plot;
    const from = kind === "bands" ? `${count((rounds[index - 1] ?? start) + 1)}–` : "";
    return from + count(rounds[index]);
  }

  #marks(index) {
    const { marks, rounds } = this.#plot;
    const end = index === rounds.length - 1 ? Infinity : rounds[index];
    return marks
      .filter(({ round }) => round >= (rounds[index - 1] ?? 0) && round < end)
      .slice(-MARKS_READ_OUT)
      .map(({ number, text }) => `${number}. ${text}`);
  }

  #spell({ values, intervals }, index) {
    const { format } = this.#plot;
    return (
      format(values[index]) + (intervals?.[index] ? ` (${range(intervals[index], format)})` : "")
    );
  }

  #showReadout() {
    const { kind, series, rounds, noun } = this.#plot;
    const index = this.#index();
    const title = `${noun}${kind === "bands" ? "s" : ""} ${this.#label(index)}`;
    const [place, marks] = [this.#place(index), this.#marks(index)];
    const entries = series.map((each) =>
      swatched("p", each, " ", element("b", {}, this.#spell(each, index))),
    );
    const notes = marks.map((text) => element("small", {}, text));
    this.#readout.replaceChildren(element("strong", {}, title), ...entries, ...notes);
    this.#readout.dataset.side = place > this.#frame.clientWidth / 2 ? "left" : "right";
    for (const end of ["x1", "x2"]) this.#drawn.cursor.setAttribute(end, place);
    Object.assign(this.#frame, {
      ariaValueMin: rounds[0],
      ariaValueMax: rounds.at(-1),
      ariaValueNow: rounds[index],
      ariaValueText: [title, ...entries.map((entry) => entry.textContent), ...marks].join("; "),
    });
  }

  #showTable() {
    if (!this.#details?.open) return;
    const { series, rounds, noun } = this.#plot;
    const rows = rounds.map((_, index) => [
      this.#label(index),
      ...series.map((each) => this.#spell(each, index)),
    ]);
    const headings = [noun, ...series.map(({ name }) => name)];
    showBuilt(this.#details.querySelector("table"), [headings, ...rows], tableParts);
  }
}
