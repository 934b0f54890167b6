// Code to connect with, and the first decision and reward as they arrive.

import { accessKey } from "../access-key.js";
import { ROOT } from "../api.js";
import { byId, setText } from "../dom.js";
import { hasLearned } from "./resource.js";
import { snippets } from "./snippets.js";

const NEEDS = {
  curl: "Needs curl and jq.",
  python: "Install the client from a clone, with pip install ./clients/python.",
  typescript:
    "Build the client in clients/typescript with npm ci && npm pack, and install that file.",
  page: "Anyone can read a page, so give it only a public key, and list its origin in BANDIT_CORS_ORIGINS. Send orders and refunds from your servers.",
};

const section = byId("connect");
const languages = byId("languages");
let code = null;

export function showFirstSteps({ experiment, report }) {
  // Settled once, so that the section does not vanish just as the first reward arrives.
  if (!code) {
    section.open = report.last_reward_at === null && !hasLearned(report);
    section.classList.toggle("card", section.open);
    if (section.open) byId("headline").after(section);
  }
  code = snippets(experiment, report, location.origin + ROOT, Boolean(accessKey.get()));
  showLanguage();
  const reward = experiment.unit === "subject" ? "event" : "result";
  showStep("decided", report.round > 0, "A decision was made", "Waiting for the first decision");
  const arrived = report.last_reward_at !== null;
  showStep(
    "rewarded",
    arrived,
    `The first ${reward} has arrived`,
    `Waiting for the first ${reward}`,
  );
  const when =
    experiment.reward_window && !experiment.reward_window.learn_early
      ? "once its wait is over"
      : "with it";
  showStep("learned", hasLearned(report), "Learning has begun", `Learning begins ${when}`);
}

function showStep(id, isDone, done, awaited) {
  byId(id).classList.toggle("done", isDone);
  setText(byId(id), isDone ? done : awaited);
}

export function showCode() {
  section.open = true;
  section.querySelector("summary").focus();
  section.scrollIntoView();
}

function showLanguage() {
  const language = languages.querySelector(":checked").value;
  const key = accessKey.get() && language !== "page" ? " Set BANDIT_KEY to a client key." : "";
  setText(byId("code"), code[language]);
  setText(byId("code-needs"), `${NEEDS[language]}${key} The example counts as real traffic.`);
}

languages.oninput = () => {
  setText(byId("copy"), "Copy");
  showLanguage();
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
