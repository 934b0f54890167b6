// The record of changes, numbered as the charts mark them.

import { get } from "../api.js";
import { byId, element, showBuilt } from "../dom.js";
import { moment, plural } from "../format.js";
import { author, describeChange, given, roundNoun } from "../wording.js";
import { PATH } from "./resource.js";

const PAGE_SIZE = 100;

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
        ...change,
        number: this.#earlier.length + index + 1,
        text: describeChange(change),
      }));
      if (!page.next_cursor) return [...this.#earlier, ...latest];
      this.#earlier.push(...latest);
      this.#cursor = { cursor: page.next_cursor };
    }
  }
}

export function showChanges({ experiment, changes }) {
  byId("no-changes").hidden = changes.length > 0;
  byId("changes").hidden = changes.length === 0;
  const item = (change) => changeItem(change, roundNoun(experiment));
  showBuilt(byId("changes"), changes, () => changes.toReversed().map(item));
}

function changeItem({ number, round, at, by, text }, noun) {
  const circumstances = given(moment(at), `after ${plural(round, noun)}`, author({ by }));
  return element(
    "li",
    {},
    element("span", { class: "mark-number" }, String(number)),
    element("p", {}, text),
    element("small", {}, circumstances.join(", ")),
  );
}
