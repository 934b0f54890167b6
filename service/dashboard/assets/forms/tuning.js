// The fields of parts/tuning.html, which both creating and editing show.

import { listed } from "../wording.js";
import { insist, number, object, pairs, positive, share } from "./parsing.js";

const ROUNDING = 1e-9;

export function readPolicy(reader) {
  const seedLimits = { whole: true, least: 0, most: Number.MAX_SAFE_INTEGER };
  return reader.optional("policy", (name) => ({
    name,
    seed: reader.optional("seed", (text) => number(text, seedLimits)),
    delta: reader.optional("delta", (text) => number(text, { above: 0, most: 0.5 })),
    loglog_weight: reader.optional("loglogWeight", (text) =>
      number(text, { least: 0, most: 1000 }),
    ),
    failure_cost: reader.optional("failureCost", positive),
  }));
}

/** `even` is an arm's share in an even split, or NaN while that is unknown. */
export function readShares(reader, even) {
  const bound = (name, side, isPast) =>
    reader.optional(name, (text) => {
      const value = share(text);
      insist(!isPast(value), `Give at ${side} ${+even.toPrecision(4)}, which is an even split.`);
      return value;
    });
  return {
    min_share: bound("minShare", "most", (value) => value > even + ROUNDING),
    max_share: bound("maxShare", "least", (value) => value < even - ROUNDING),
  };
}

export function readMaxPending(reader, arms) {
  const limit = (text) => number(text, { whole: true, least: 1, most: 1e9 });
  return reader.optional("maxPending", (text) => {
    if (!text.includes("=")) return limit(text);
    const limits = pairs(text, "east = 20").map(([arm, most]) => [arm, limit(most)]);
    insistOnArms(
      limits.map(([arm]) => arm),
      arms,
    );
    return Object.fromEntries(limits);
  });
}

export function readArmFeatures(reader, arms) {
  return reader.optional("armFeatures", (text) => {
    const features = object(text, 'Give features by arm, as in {"small": {"price": 1}}.');
    insistOnArms(Object.keys(features), arms);
    return features;
  });
}

/** `arms` is undefined while that field is mistaken itself. */
export function insistOnArms(names, arms = names) {
  const known = new Set(arms);
  const unknown = names.filter((name) => !known.has(name));
  insist(unknown.length === 0, `Not among the arms: ${listed(unknown)}.`);
}

export function tuningFields({ policy, min_share, max_share, max_pending }) {
  const byArm = max_pending instanceof Object && Object.entries(max_pending);
  return {
    policy: policy.name,
    seed: policy.seed,
    delta: policy.delta,
    loglogWeight: policy.loglog_weight,
    failureCost: policy.failure_cost,
    minShare: min_share,
    maxShare: max_share,
    maxPending: byArm ? byArm.map((pair) => pair.join(" = ")).join("\n") : max_pending,
  };
}
