// The first page: every experiment, a page at a time.

import { get, ROOT } from "./api.js";
import { wireCreateForm } from "./create-form.js";
import { byId, fill, fromTemplate, setText, showEach, showStatus } from "./dom.js";
import { count, day, modelName, policyName } from "./format.js";
import { keepLive } from "./live.js";
import { showPager } from "./pager.js";

const PAGE_SIZE = 50;
const cursors = []; // One for each page turned.

async function refresh() {
  const cursor = cursors.length ? { cursor: cursors.at(-1) } : {};
  const page = await get("/experiments", { limit: PAGE_SIZE, ...cursor });
  const isEmpty = page.items.length === 0 && cursors.length === 0;
  byId("empty").hidden = !isEmpty;
  byId("listing").hidden = isEmpty;
  showEach(byId("experiments"), page.items, {
    key: (experiment) => experiment.key,
    create: () => fromTemplate("experiment-row"),
    update: showExperiment,
  });
  const turned = cursors.length;
  const turnTo =
    (...trail) =>
    () => {
      cursors.splice(0, Infinity, ...trail);
      refreshNow();
    };
  showPager(byId("pager"), {
    label: `Page ${turned + 1}`,
    previous: turned > 0 && turnTo(...cursors.slice(0, -1)),
    next: page.next_cursor && turnTo(...cursors, page.next_cursor),
  });
}

function showExperiment(row, experiment) {
  const link = row.querySelector("a");
  link.href = `${ROOT}/ui/${experiment.key}`;
  setText(link, experiment.key);
  showStatus(row.querySelector(".badge"), experiment.status);
  fill(row, {
    description: experiment.description ?? "",
    arms: `${count(experiment.plays)} of ${count(experiment.arms.length - experiment.retired_arms.length)}`,
    model: modelName(experiment.model),
    policy: policyName(experiment.policy),
    round: count(experiment.round),
    created: day(experiment.created_at),
  });
}

wireCreateForm(byId("create"), document.querySelectorAll("[data-create]"));
const refreshNow = keepLive(refresh);
