// The dialog for the settings that can change.

import { get } from "../api.js";
import { byId } from "../dom.js";
import { FIELDS, fieldsNamed, offerPolicies, review } from "../forms/definition.js";
import {
  buildFields,
  fillFields,
  readFields,
  refuse,
  showRelevantFields,
} from "../forms/fields.js";
import { metricMistakes, showMetrics } from "../forms/metrics.js";
import { clearErrors, isBusy, wireDialog } from "../forms/submitting.js";
import { given } from "../wording.js";
import { PATH, change } from "./resource.js";

const dialog = byId("edit");
const form = wireDialog(dialog, save);
let opened; // The request that the form made as it was filled in.

form.oninput = () => showRelevantFields(form);

export async function openEditor({ experiment, changes }) {
  if (isBusy(form)) return dialog.showModal();
  // Without a review every policy is offered, and saving tells of the outage.
  const reviewed = await get(`${PATH}/definition`)
    .then(review)
    .catch(() => null);
  const { when, ...transitions } = FIELDS.transitions;
  const fields = fieldsNamed(
    ...[
      "description",
      "control",
      "policy",
      "weights",
      "failureCost",
      "seed",
      "delta",
      "loglogWeight",
    ],
    ...given(
      "tolerance",
      experiment.reward_window && "windowSeconds",
      experiment.holdout && "holdoutShare",
    ),
    ...["minShare", "maxShare", "maxPending", "stickySeconds", "audience", "overrides", "payloads"],
  );
  byId("edit-fields").replaceChildren(
    ...buildFields({ ...fields, ...(experiment.model.states && { transitions }) }),
  );
  // The options of earlier policies wait in their fields, for a switch back.
  const earlier = changes.filter(({ kind }) => kind === "policy").map(({ before }) => before);
  fillFields(form, { ...experiment, policy: Object.assign({}, ...earlier, experiment.policy) });
  showMetrics(experiment.metrics ?? {});
  offerPolicies(form.elements.policy, reviewed?.policies);
  showRelevantFields(form);
  clearErrors(form);
  opened = readFields(form).request;
  dialog.showModal();
}

/** Sends only what was edited, so as not to undo what a colleague has changed meanwhile. */
async function save() {
  const { request, mistakes } = readFields(form);
  const kept = {
    reward_window: "#/reward_window/seconds",
    holdout: "#/holdout/share",
    tolerance: "#/tolerance",
  };
  for (const [name, pointer] of Object.entries(kept))
    if (opened[name] && !(name in request) && !mistakes.some((each) => each.pointer === pointer))
      mistakes.push({ pointer, detail: "This can change, but not go." });
  refuse([...mistakes, ...metricMistakes()]);
  const changes = edited(opened, request);
  if ("model" in changes) changes.model ??= { transitions: null };
  if ("metrics" in changes) {
    const [before, after] = [opened.metrics, request.metrics].map(
      (metrics) => new Map(Object.entries(metrics ?? {})),
    );
    const names = Object.keys(edited(opened.metrics, request.metrics));
    changes.metrics = Object.fromEntries(
      names.map((name) => [name, edited(before.get(name), after.get(name))]),
    );
  }
  await change("PATCH", "", changes);
}

/** The fields that differ, with null for those that are gone. */
function edited(before = {}, after = {}) {
  const names = Object.keys({ ...before, ...after });
  const differing = names.filter(
    (name) => JSON.stringify(before[name]) !== JSON.stringify(after[name]),
  );
  return Object.fromEntries(differing.map((name) => [name, after[name] ?? null]));
}
