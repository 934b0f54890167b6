// Every arm's mean and interval, a page at a time, with search and sorting.

import { onAction } from "../actions.js";
import { bindControls, pageNumber } from "../address.js";
import { byId, fill, fromTemplate, setText, showEach, showNotice } from "../dom.js";
import { count, percent, range, tellingApart } from "../format.js";
import { lastPage, showPager } from "../pager.js";
import { valueNoun } from "../wording.js";
import { findArms } from "./arm-order.js";
import { armsMove, contextMatters, hasLeaders } from "./resource.js";

const PAGE_SIZE = 20;
const STILL_AFTER_TOUCH_MS = 5000;

export class ArmsTable {
  #body = byId("arms");
  #palette;
  #actions;
  #arms = [];
  #inspected;
  #aimedAt = false;
  #touchedAt = -Infinity;

  constructor(palette, actions) {
    this.#palette = palette;
    this.#actions = actions;
    bindControls([byId("arm-search"), byId("arm-order")], () => this.#showPage());
    this.#body.onpointerenter = () => (this.#aimedAt = true);
    this.#body.onpointerleave = ({ pointerType }) => {
      this.#aimedAt = false;
      if (pointerType !== "mouse") this.#touchedAt = performance.now();
    };
  }

  show(experiment, report, inspected) {
    this.#inspected = inspected;
    this.#arms = standings(experiment, report);
    showColumns(experiment, report, this.#arms);
    // Rows stay put under a pointer or a finger, or a click could retire the wrong arm.
    const isTouched = performance.now() - this.#touchedAt < STILL_AFTER_TOUCH_MS;
    if (this.#aimedAt || isTouched) this.#showRows(this.#armsOnShow());
    else this.#showPage();
  }

  /** Those in their places, and then any new ones that the page has room for. */
  #armsOnShow() {
    const byName = new Map(this.#arms.map((arm) => [arm.name, arm]));
    const shown = [...this.#body.children].flatMap((row) => byName.get(row.dataset.key) ?? []);
    const found = this.#found();
    return found.length > PAGE_SIZE ? shown : [...new Set([...shown, ...found])];
  }

  #found() {
    return findArms(this.#arms, byId("arm-search").value.trim(), byId("arm-order").value);
  }

  #showPage() {
    const found = this.#found();
    const page = Math.min(pageNumber(), lastPage(found.length, PAGE_SIZE));
    this.#showRows(found.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE));
    byId("no-match").hidden = found.length > 0;
    const turned = () => this.#showPage();
    showPager(byId("pager"), { page, size: PAGE_SIZE, total: found.length, turned });
  }

  #showRows(arms) {
    const format = tellingApart(
      arms.map((arm) => arm.mean),
      arms.map((arm) => arm.current_mean),
      ...arms.map((arm) => arm.interval ?? []),
    );
    const ends = arms.flatMap((arm) => [arm.mean, ...(arm.interval ?? [])]).filter(Number.isFinite);
    const [low, high] = [Math.min(...ends), Math.max(...ends)];
    const place = (value) => `${high > low ? (100 * (value - low)) / (high - low) : 50}%`;
    fill(byId("scale"), {
      low: ends.length ? format(low) : "",
      high: ends.length ? format(high) : "",
    });
    showEach(this.#body, arms, {
      key: (arm) => arm.name,
      create: () => fromTemplate("arm-row"),
      update: (row, arm) => {
        showFigures(row, arm, format);
        showInterval(row.querySelector(".interval"), arm, place);
        this.#showButtons(row, arm);
      },
    });
  }

  #showButtons(row, { name, status }) {
    const [inspect, toggle] = row.querySelectorAll("button");
    const isRetired = status === "retired";
    row.style.setProperty("--arm", this.#palette.colour(name));
    inspect.ariaPressed = String(name === this.#inspected);
    inspect.onclick = () => this.#actions.select(name);
    setText(toggle, isRetired ? "Restore" : "Retire");
    toggle.ariaLabel = `${toggle.textContent} ${name}`;
    onAction(toggle, () => this.#actions.setStatus(name, isRetired ? "active" : "retired"));
  }
}

/** The arms with the mean that the leaders follow, and their places. */
function standings({ goal }, report) {
  const leaders = new Map(hasLeaders(report) ? report.leaders.map((name, at) => [name, at]) : []);
  const plays = report.arms.reduce((sum, arm) => sum + arm.plays, 0);
  return report.arms.map((arm) => {
    const mean = arm.adjusted_mean ?? arm.mean;
    const value = arm.current_mean ?? mean;
    const leads = leaders.has(arm.name) && arm.observations > 0;
    return {
      ...arm,
      mean,
      plainMean: arm.mean,
      interval: arm.adjusted_interval ?? arm.interval,
      score: value !== null && goal === "minimize" ? -value : value,
      standing: arm.status === "retired" ? "retired" : leads ? "leader" : "",
      rank: leads ? leaders.get(arm.name) : leaders.size + (arm.status === "retired"),
      share: plays ? arm.plays / plays : 0,
    };
  });
}

function showColumns(experiment, report, arms) {
  const table = byId("arms").parentElement;
  table.classList.toggle("moving", armsMove(report));
  table.classList.toggle("ranked", hasLeaders(report));
  setText(byId("mean-heading"), valueNoun(experiment) === "cost" ? "Mean cost" : "Mean");
  const adjustment = armsMove(report)
    ? "“Now” is what an arm is expected to give if played now, and the mean is over the long run."
    : `Means are as if all arms were played in the same periods${experiment.slots ? " and in the first slot" : ""}.`;
  const note = contextMatters(report)
    ? "Each arm is played for the contexts that suit it, so these means do not rank the arms."
    : arms.some((arm) => arm.mean !== arm.plainMean) && adjustment;
  showNotice(byId("arms-note"), note);
}

function showFigures(row, arm, format) {
  const faded = Math.round(arm.effective_observations) < arm.observations;
  const [mean, plain] = [format(arm.mean), format(arm.plainMean)];
  row.dataset.standing = arm.standing;
  fill(row, {
    name: arm.name,
    standing: arm.standing,
    now: format(arm.current_mean),
    mean,
    plainMean: plain === mean ? "" : `plain ${plain}`,
    interval: range(arm.interval, format),
    best: arm.probability_best < 0.001 ? "< 0.1%" : percent(Math.min(arm.probability_best, 0.9999)),
    plays: count(arm.plays),
    share: percent(arm.share),
    observations: count(arm.observations),
    effective: faded ? `${count(arm.effective_observations)} effective` : "",
    pending: count(arm.pending),
  });
}

function showInterval(bar, { mean, interval }, place) {
  bar.hidden = mean === null;
  if (bar.hidden) return;
  bar.style.setProperty("--mean", place(mean));
  bar.style.setProperty("--low", interval ? place(interval[0]) : "0%");
  bar.style.setProperty("--high", interval ? place(interval[1]) : "100%");
}
