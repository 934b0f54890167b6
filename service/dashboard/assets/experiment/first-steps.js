// Code to connect with, and the first decision and reward as they arrive.

import { accessKey } from "../access-key.js";
import { ROOT } from "../api.js";
import { byId, setText } from "../dom.js";
import { duration } from "../format.js";
import { hasLearned } from "./resource.js";
import { snippets } from "./snippets.js";

const NEEDS = {
  curl: "Needs curl and jq.",
  python: "Install the client from a clone, with pip install ./clients/python.",
  typescript:
    "Build the client in clients/typescript with npm ci && npm pack, and install that file.",
};

const section = byId("connect");
const languages = byId("languages");
let code = null;

export function showFirstSteps(experiment, report) {
  // Settled once, so that the section does not vanish just as the first reward arrives.
  if (!code) {
    section.open = !hasLearned(report);
    if (section.open) byId("verdict").after(section);
  }
  code = snippets(experiment, location.origin + ROOT, Boolean(accessKey.get()));
  showCode();
  const { reward_window: window, unit } = experiment;
  const reward = unit === "subject" ? "event" : "reward";
  const waits = window && !window.learn_early;
  showStep("decided", report.round > 0, "A decision was made", "Waiting for the first decision");
  const arrived = report.last_reward_at !== null;
  showStep(
    "rewarded",
    arrived,
    `The first ${reward} has arrived`,
    `Waiting for the first ${reward}`,
  );
  const when = waits ? `as each window closes, after ${duration(window.seconds)}` : "with it";
  showStep("learned", hasLearned(report), "Learning has begun", `Learning begins ${when}`);
}

function showStep(id, isDone, done, awaited) {
  byId(id).classList.toggle("done", isDone);
  setText(byId(id), isDone ? done : awaited);
}

function showCode() {
  const language = languages.querySelector(":checked").value;
  const key = accessKey.get() ? " Set BANDIT_KEY to a client key." : "";
  setText(byId("code"), code[language]);
  setText(byId("code-needs"), `${NEEDS[language]}${key} The example counts as real traffic.`);
}

languages.oninput = () => {
  setText(byId("copy"), "Copy");
  showCode();
};

byId("copy").onclick = async () => {
  getSelection().selectAllChildren(byId("code"));
  // Only a page on HTTPS or localhost has a clipboard. Elsewhere the selection must do.
  const copied = await navigator.clipboard?.writeText(byId("code").textContent).then(
    () => true,
    () => false,
  );
  setText(byId("copy"), copied ? "Copied" : "Selected");
};
