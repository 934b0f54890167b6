// Turns the form into a definition. Undefined fields take the server's defaults.

import { insist, names, number, numbers, seconds, share } from "../forms/parsing.js";
import { insistOnArms, readArmFeatures, readMaxPending } from "../forms/tuning.js";
import { readPolicy, readShares } from "../forms/tuning.js";
import { plural } from "../format.js";
import { findConflicts } from "./conflicts.js";
import { readModel, readWindow } from "./model.js";

const LONGEST_KEY = 64;

export function readDefinition(reader) {
  const arms = reader.required("arms", "Name at least two arms.", parseArms);
  const plays = reader.required("plays", "Give 1 or more.", (text) => parsePlays(text, arms));
  const model = readModel(reader);
  const definition = {
    key: reader.required("key", "Give it a key.", parseKey),
    description: reader.optional("description"),
    arms,
    plays,
    model,
    goal: reader.text("goal"),
    policy: readPolicy(reader),
    reward_window: readWindow(reader, model),
    unit: reader.text("unit"),
    slots: reader.optional("slots", (text) => parseSlots(text, plays)),
    holdout: readHoldout(reader, arms, plays),
    half_life_rounds: reader.optional("halfLife", (text) => number(text, { least: 1, most: 1e15 })),
    sticky_seconds: reader.optional("stickySeconds", seconds),
    ...readShares(reader, plays / arms?.length),
    max_pending: readMaxPending(reader, arms),
    propensities: reader.ticked("propensities"),
    arm_features: readArmFeatures(reader, arms),
    bulk_evaluation: reader.ticked("bulkEvaluation"),
  };
  for (const [field, advice] of findConflicts(definition, reader)) reader.complain(field, advice);
  return definition;
}

function parseKey(key) {
  const [stray] = key.match(/[^A-Za-z0-9._-]/u) ?? [];
  const what = stray === " " ? "a space" : `“${stray}”`;
  insist(!stray, `A key cannot hold ${what}. Use a to z, digits, dots, dashes and underscores.`);
  insist(/^[A-Za-z0-9]/.test(key), "Start with a letter or a digit.");
  insist(key.length <= LONGEST_KEY, `Use at most ${LONGEST_KEY} characters, not ${key.length}.`);
  return key;
}

function parseArms(text) {
  const arms = names(text);
  insist(arms.length >= 2, "Name at least two arms, one to a line or between commas.");
  return arms;
}

function parsePlays(text, arms) {
  const plays = number(text, { whole: true, least: 1 });
  if (arms) insist(plays <= arms.length, `There are only ${arms.length} arms to pick from.`);
  return plays;
}

function parseSlots(text, plays) {
  insist(plays !== 1, "Slots need 2 or more plays. Raise those, or leave this empty.");
  if (text.toLowerCase() === "learn") return "learn";
  const weights = numbers(text, { above: 0 });
  if (plays) insist(weights.length === plays, `Give ${plays} weights, one for each play.`);
  return weights;
}

function readHoldout(reader, arms, plays) {
  if (!reader.text("holdoutShare") && !reader.text("holdoutArms")) return;
  return {
    share: reader.required("holdoutShare", "Say what share gets the holdout’s arms.", (text) => {
      insist(share(text) > 0 && share(text) < 1, "Give a share between 0 and 1, such as 5%.");
      return share(text);
    }),
    arms: reader.optional("holdoutArms", (text) => {
      const held = arms?.includes(text) ? [text] : names(text);
      insistOnArms(held, arms);
      if (plays) insist(held.length === plays, `Name ${plural(plays, "arm")}, one for each play.`);
      return held;
    }),
  };
}
