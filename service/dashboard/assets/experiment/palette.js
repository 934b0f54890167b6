// Which arms the charts follow, and their colours. An arm keeps its colour while it is followed.

const COLOURS = [
  "#2f6fde",
  "#e8833a",
  "#14a08b",
  "#9b59c7",
  "#45b5e6",
  "#d1493f",
  "#a39a2b",
  "#e0679f",
];
export const OTHERS_COLOUR = "#a3abb8";

export class Palette {
  #colours = new Map();

  /** The control, then the leaders, then the most played; returned in creation order. */
  choose(report, control) {
    const byPlays = report.arms.toSorted((a, b) => b.plays - a.plays).map((arm) => arm.name);
    const chosen = new Set(
      [...new Set([control, ...report.leaders, ...byPlays])].slice(0, COLOURS.length),
    );
    const names = report.arms.map((arm) => arm.name).filter((name) => chosen.has(name));
    this.#colours = new Map([...this.#colours].filter(([name]) => chosen.has(name)));
    const taken = new Set(this.#colours.values());
    const free = COLOURS.filter((colour) => !taken.has(colour));
    for (const name of names) this.#colours.set(name, this.#colours.get(name) ?? free.shift());
    return names;
  }

  colour(name) {
    return this.#colours.get(name) ?? OTHERS_COLOUR;
  }
}
