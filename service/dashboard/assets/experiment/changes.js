// The record of changes, numbered as the charts mark them.

import { get } from "../api.js";
import { byId, element, showBuilt } from "../dom.js";
import { count, duration, moment } from "../format.js";
import { listed } from "../wording.js";
import { PATH } from "./resource.js";
import { describePending, describePolicy, describeShares } from "./settings.js";

const PAGE_SIZE = 100;
const STATUS_VERBS = { running: "Resumed", paused: "Paused", frozen: "Frozen" };

const setting = (name, describe) => (change) =>
  `${name}: ${describe(change.before)} → ${describe(change.after)}`;

const WORDING = {
  status: ({ after }) => STATUS_VERBS[after],
  policy: setting("Policy", describePolicy),
  shares: setting("Shares", describeShares),
  max_pending: setting("Most pending", describePending),
  reward_window: setting("Reward window", ({ seconds }) => duration(seconds)),
  arms_added: ({ arms }) => `Added ${listed(arms)}`,
  arms_retired: ({ arms }) => `Retired ${listed(arms)}`,
  arms_restored: ({ arms }) => `Restored ${listed(arms)}`,
};

/** The record only grows, so a refresh asks for its last page alone. */
export class ChangeRecord {
  #createdAt;
  #earlier = [];
  #cursor = {};

  async fetch(experiment) {
    // A key that was deleted and used again has another record.
    if (experiment.created_at !== this.#createdAt) [this.#earlier, this.#cursor] = [[], {}];
    this.#createdAt = experiment.created_at;
    for (;;) {
      const page = await get(`${PATH}/changes`, { limit: PAGE_SIZE, ...this.#cursor });
      const latest = page.items.map((change, index) => ({
        number: this.#earlier.length + index + 1,
        round: change.round,
        at: change.at,
        text: WORDING[change.kind](change),
      }));
      if (!page.next_cursor) return [...this.#earlier, ...latest];
      this.#earlier.push(...latest);
      this.#cursor = { cursor: page.next_cursor };
    }
  }
}

export function showChanges(changes) {
  byId("no-changes").hidden = changes.length > 0;
  byId("changes").hidden = changes.length === 0;
  showBuilt(byId("changes"), changes, () => changes.toReversed().map(changeItem));
}

function changeItem({ number, round, at, text }) {
  return element(
    "li",
    {},
    element("span", { class: "mark-number" }, String(number)),
    element("p", {}, text),
    element("small", {}, `${moment(at)}, after round ${count(round)}`),
  );
}
