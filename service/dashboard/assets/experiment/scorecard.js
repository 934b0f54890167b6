// Every metric by arm, a page at a time, with search and sorting.

import { bindControls, firstRow } from "../address.js";
import { byId, element, fill, fromTemplate, setText, showBuilt, showEach } from "../dom.js";
import { percent, plural } from "../format.js";
import { lastStart, showPager } from "../pager.js";
import { given, quoted, unitNoun } from "../wording.js";
import { openArm } from "./arm.js";
import { armsMove, contextMatters, controlOf, hasLeaders } from "./resource.js";
import {
  describeMetric,
  meanFormat,
  scoreCells,
  scoreHeading,
  scoreParts,
  stackWhenNarrow,
} from "./scores.js";
import { restore, retire } from "./steering.js";

const PAGE_SIZE = 20;
const FEW_ARMS = 8; // So few need no search.
const LAST = Number.MAX_VALUE;
const collator = new Intl.Collator(undefined, { numeric: true });
const ORDERS = {
  "": (a, b) => a.rank - b.rank || (b.score ?? -LAST) - (a.score ?? -LAST),
  plays: (a, b) => b.plays - a.plays,
  pending: (a, b) => b.pending - a.pending,
  name: (a, b) => collator.compare(a.name, b.name),
};

const [body, search, order] = ["arms", "arm-search", "arm-order"].map(byId);
const fit = stackWhenNarrow(byId("scorecard"));
let view;

bindControls([search, order], () => view && showPage());

export function showScorecard(latest) {
  view = latest;
  search.hidden = order.hidden = view.report.arms.length <= FEW_ARMS && !search.value;
  setText(byId("arms-note"), note(view));
  showPage({ inPlace: body.matches(":hover") });
}

function note({ experiment, report }) {
  if (contextMatters(report))
    return "Each arm is played for the contexts that suit it, so these means do not rank the arms.";
  return given(
    `Differences are from ${quoted(controlOf(experiment))} over the same periods, with ranges that hold the truth 95% of the time, however often you look.`,
    report.metrics.some(({ arms }) => arms.some((arm) => arm.guardrail)) &&
      "A dashed mark is a guardrail.",
    armsMove(report) && "“Now” is what an arm should give if played now.",
  ).join(" ");
}

/** Rows keep their order under the pointer, or a click could land on the wrong arm. */
function showPage({ inPlace = false } = {}) {
  const found = findArms(standings(view), search.value.trim());
  const start = firstRow() < found.length ? firstRow() : lastStart(found.length, PAGE_SIZE);
  let arms = found.slice(start, start + PAGE_SIZE);
  if (inPlace) {
    const byName = new Map(found.map((arm) => [arm.name, arm]));
    const shown = [...body.children].flatMap((row) => byName.get(row.dataset.key) ?? []);
    arms = [...new Set([...shown, ...arms])].slice(0, arms.length);
  }
  showRows(arms);
  byId("no-match").hidden = found.length > 0;
  showPager(byId("pager"), {
    start,
    shown: arms.length,
    size: PAGE_SIZE,
    total: found.length,
    turned: showPage,
  });
}

function standings({ experiment, report }) {
  const leaders = new Map(hasLeaders(report) ? report.leaders.map((name, at) => [name, at]) : []);
  const plays = report.arms.reduce((sum, arm) => sum + arm.plays, 0);
  return report.arms.map((arm, position) => {
    const value = arm.current_mean ?? arm.adjusted_mean;
    const leads = leaders.has(arm.name) && arm.observations > 0;
    const standing = given(
      experiment.winners?.includes(arm.name) && "shipped",
      arm.status === "retired" && "retired",
      leads && "leader",
    );
    return {
      ...arm,
      position,
      score: value !== null && experiment.goal === "minimize" ? -value : value,
      standing: standing[0] ?? "",
      rank: leads ? leaders.get(arm.name) : leaders.size + (arm.status === "retired"),
      share: plays ? arm.plays / plays : 0,
    };
  });
}

/** An exact match comes first, then one in another case, then names that start with the text. */
function findArms(arms, text) {
  const sought = text.toLowerCase();
  const distance = ({ name }) => {
    const lower = name.toLowerCase();
    return [name === text, lower === sought, lower.startsWith(sought), true].indexOf(true);
  };
  return arms
    .filter((arm) => arm.name.toLowerCase().includes(sought))
    .sort((a, b) => distance(a) - distance(b) || ORDERS[order.value](a, b));
}

function showRows(arms) {
  const { experiment, report } = view;
  const metrics = report.metrics.map((metric) => describeMetric(experiment, metric));
  showBuilt(byId("metric-names"), metrics, () => [
    element("th", { scope: "col" }, "Arm"),
    ...metrics.map(scoreHeading),
    element("td", { class: "act admin" }),
  ]);
  const now = meanFormat(
    metrics[0].isRate,
    arms.map((arm) => arm.current_mean),
  );
  // The reward's mean is the adjusted one, which the leaders and the differences follow.
  const ofReward = (arm) => ({
    mean: arm.adjusted_mean,
    note: arm.current_mean !== null && `now ${now(arm.current_mean)}`,
  });
  const columns = report.metrics.map((metric, column) =>
    scoreCells(
      metrics[column],
      arms.map((arm) => ({
        ...metric.arms[arm.position],
        isRetired: arm.status === "retired",
        ...(contextMatters(report) ? { versus_control: null } : column === 0 && ofReward(arm)),
      })),
    ),
  );
  showEach(body, arms, {
    key: (arm) => arm.name,
    create: () => fromTemplate("arm-row"),
    update: (row, arm) =>
      showRow(
        row,
        arm,
        columns.map((cells) => cells[arms.indexOf(arm)]),
      ),
  });
  fit();
}

function showRow(row, { name, status, standing, plays, share }, scores) {
  const { experiment, palette } = view;
  row.dataset.standing = standing;
  row.style.setProperty("--arm", palette.colour(name));
  fill(row, {
    name,
    standing,
    control: name === controlOf(experiment) ? "control" : "",
    traffic: `${plural(plays, unitNoun(experiment))} · ${percent(share)}`,
  });
  const cells = row.getElementsByClassName("score");
  while (cells.length > scores.length) cells[0].remove();
  while (cells.length < scores.length)
    row.lastElementChild.before(element("td", { class: "score" }));
  scores.forEach((score, column) => showBuilt(cells[column], score, scoreParts));

  const [open, toggle] = row.querySelectorAll("button");
  open.onclick = () => openArm(view, name);
  setText(toggle, status === "retired" ? "Restore" : "Retire");
  toggle.ariaLabel = `${toggle.textContent} ${name}`;
  toggle.hidden = experiment.status === "shipped";
  toggle.onclick = () => (status === "retired" ? restore : retire)(view, name);
}
