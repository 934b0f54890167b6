// Every arm's mean and interval, a page at a time, with search and sorting.

import { byId, fill, fromTemplate, setText, showEach } from "./dom.js";
import { amount, count, percent, range } from "./format.js";
import { showPager } from "./pager.js";

const PAGE_SIZE = 20;
const collator = new Intl.Collator(undefined, { numeric: true });
const rank = (arm) => (arm.leads ? 0 : arm.status === "active" ? 1 : 2);
const ORDERS = {
  standing: (a, b) =>
    rank(a) - rank(b) || (b.mean ?? -Number.MAX_VALUE) - (a.mean ?? -Number.MAX_VALUE),
  plays: (a, b) => b.plays - a.plays,
  pending: (a, b) => b.pending - a.pending,
  name: (a, b) => collator.compare(a.name, b.name),
};

export class ArmsTable {
  #body = byId("arms");
  #palette;
  #actions;
  #arms = [];
  #inspected;
  #page = 0;
  #aimedAt = false;

  constructor(palette, actions) {
    this.#palette = palette;
    this.#actions = actions;
    byId("arm-search").oninput = byId("arm-order").onchange = () => this.#turnTo(0);
    this.#body.onpointerenter = () => (this.#aimedAt = true);
    this.#body.onpointerleave = () => (this.#aimedAt = false);
  }

  show(report, inspected) {
    const leaders = new Set(report.leaders);
    const plays = report.arms.reduce((sum, arm) => sum + arm.plays, 0);
    this.#inspected = inspected;
    this.#arms = report.arms.map((arm) => ({
      ...arm,
      leads: leaders.has(arm.name) && arm.observations > 0,
      share: plays ? arm.plays / plays : 0,
    }));
    // Rows stay put under the pointer, or a click could retire the wrong arm.
    if (this.#aimedAt) this.#showRows(this.#armsOnShow());
    else this.#turnTo(this.#page);
  }

  #armsOnShow() {
    const byName = new Map(this.#arms.map((arm) => [arm.name, arm]));
    return [...this.#body.children].flatMap((row) => byName.get(row.dataset.key) ?? []);
  }

  #turnTo(page) {
    const sought = byId("arm-search").value.trim().toLowerCase();
    const found = this.#arms.filter((arm) => arm.name.toLowerCase().includes(sought));
    found.sort(ORDERS[byId("arm-order").value]);
    const lastPage = Math.max(Math.ceil(found.length / PAGE_SIZE) - 1, 0);
    this.#page = Math.min(page, lastPage);
    const first = this.#page * PAGE_SIZE;
    const arms = found.slice(first, first + PAGE_SIZE);
    this.#showRows(arms);
    byId("no-match").hidden = found.length > 0;
    showPager(byId("pager"), {
      label: `${count(first + 1)}–${count(first + arms.length)} of ${count(found.length)}`,
      previous: this.#page > 0 && (() => this.#turnTo(this.#page - 1)),
      next: this.#page < lastPage && (() => this.#turnTo(this.#page + 1)),
    });
  }

  #showRows(arms) {
    const ends = arms
      .flatMap((arm) => [arm.mean, ...(arm.interval ?? [])])
      .filter((end) => end !== null);
    const [low, high] = [Math.min(...ends), Math.max(...ends)];
    const place = (value) => `${high > low ? (100 * (value - low)) / (high - low) : 50}%`;
    fill(byId("scale"), {
      low: ends.length ? amount(low) : "",
      high: ends.length ? amount(high) : "",
    });
    showEach(this.#body, arms, {
      key: (arm) => arm.name,
      create: () => fromTemplate("arm-row"),
      update: (row, arm) => {
        this.#showArm(row, arm);
        showInterval(row.querySelector(".interval"), arm, place);
      },
    });
  }

  #showArm(row, arm) {
    const isRetired = arm.status === "retired";
    const faded = Math.round(arm.effective_observations) < arm.observations;
    row.style.setProperty("--arm", this.#palette.colour(arm.name));
    row.dataset.standing = isRetired ? "retired" : arm.leads ? "leader" : "";
    fill(row, {
      name: arm.name,
      standing: row.dataset.standing,
      mean: amount(arm.mean),
      interval: range(arm.interval),
      plays: count(arm.plays),
      share: percent(arm.share),
      observations: count(arm.observations),
      effective: faded ? `${count(arm.effective_observations)} effective` : "",
      pending: count(arm.pending),
    });
    const [inspect, toggle] = row.querySelectorAll("button");
    inspect.setAttribute("aria-pressed", arm.name === this.#inspected);
    inspect.onclick = () => this.#actions.select(arm.name);
    setText(toggle, isRetired ? "Restore" : "Retire");
    toggle.setAttribute("aria-label", `${toggle.textContent} ${arm.name}`);
    toggle.onclick = () => this.#actions.setStatus(arm.name, isRetired ? "active" : "retired");
  }
}

function showInterval(bar, { mean, interval }, place) {
  bar.hidden = mean === null;
  if (bar.hidden) return;
  bar.style.setProperty("--mean", place(mean));
  bar.style.setProperty("--low", interval ? place(interval[0]) : "0%");
  bar.style.setProperty("--high", interval ? place(interval[1]) : "100%");
}
