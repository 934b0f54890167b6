// The server's verdict and checks, and what to do about them. The page judges nothing itself.

import { byId, element, setText, showBuilt, showNotice, showStatus } from "../dom.js";
import { count } from "../format.js";
import { armsMove, contextMatters, hasLeaders, hasLearned } from "./resource.js";

const LEADERS_NAMED = 12;

export function showVerdict(experiment, report) {
  const { verdict, checks } = report;
  byId("verdict").dataset.status = verdict.state;
  showStatus(byId("certainty"), verdict.state);
  setText(byId("verdict-text"), verdict.text);
  setText(byId("next-step"), nextStep(experiment, report));
  showLeaders(experiment, report);
  // A check that keeps the verdict open may be the verdict's whole text.
  const others = checks.filter((check) => check.text !== verdict.text);
  byId("warnings").hidden = others.length === 0;
  showBuilt(byId("warnings"), others, () => others.map(checkItem));
}

function checkItem({ name, text, undermines }) {
  const title = element("strong", {}, undermines ? `${name} keeps the verdict open` : name);
  return element("li", { class: undermines ? "notice warning" : "notice" }, title, text);
}

function showLeaders({ goal, slots }, report) {
  const { leaders } = report;
  byId("standing").hidden = !hasLeaders(report);
  const title = [
    leaders.length === 1 ? "Leader" : "Leaders",
    armsMove(report) && " at present",
    slots && ", in the order of the slots",
    goal === "minimize" && ", by lowest cost",
  ];
  setText(byId("leaders-title"), title.filter(Boolean).join(""));
  showBuilt(byId("leaders"), leaders.slice(0, LEADERS_NAMED), (names) =>
    names.map((name) => element("li", { dir: "auto" }, name)),
  );
  const unnamed = leaders.length - LEADERS_NAMED;
  showNotice(byId("more-leaders"), unnamed > 0 && `and ${count(unnamed)} more`);
}

function nextStep(experiment, report) {
  const { status, verdict, checks } = report;
  const leaders = report.leaders.length === 1 ? "the leader" : "the leaders";
  if (status === "paused")
    return "Resume it when you are ready. Decisions are refused until then, and rewards still taken.";
  if (status === "frozen")
    return verdict.state === "open"
      ? `Resume it to learn more. While it is frozen it serves ${leaders}, and explores nothing.`
      : `It is frozen on ${leaders}. Leave it so, or put ${leaders} in your code and delete it.`;
  if (!hasLearned(report)) {
    if (report.round === 0) return "Ask for a first decision, with the code below.";
    return experiment.reward_window
      ? "Keep sending traffic. Plays are learned from as their windows close."
      : "Report what the decisions gave.";
  }
  if (contextMatters(report)) return "Keep it running, so that each context gets its own best arm.";
  if (checks.some((check) => check.undermines))
    return "Look into what the checks say before you act on these figures.";
  if (armsMove(report)) return "Keep it running, so that decisions follow the arms as they move.";
  return {
    clear: `Freeze it to serve only ${leaders}, or put ${leaders} in your code.`,
    close: "Freeze it if a near-best choice will do. Proof may take much longer.",
    open: "Keep it running. You may look as often as you like.",
  }[verdict.state];
}
