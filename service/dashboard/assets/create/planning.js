// How long the experiment in the form will take.

import { Problem, call } from "../api.js";
import { byId } from "../dom.js";
import { roughCount, roughly } from "../format.js";
import { NUMBER, SHARE } from "../forms/definition.js";
import { buildFields, is, readFields } from "../forms/fields.js";
import { capitalised, roundNoun } from "../wording.js";

const DAY = 86_400;
const NUMERIC = is("family", "amount", "gaussian", "poisson", "exponential");

// prettier-ignore
byId("plan-fields").append(...buildFields({
  planRate: { at: "plan/rate", ...SHARE, when: is("family", "bernoulli"), label: "Rate today", initial: "5%" },
  planMean: { at: "plan/mean", ...NUMBER, when: NUMERIC, label: "Mean today", initial: "3" },
  planSd: { at: "plan/sd", ...NUMBER, when: NUMERIC, label: "Its standard deviation", initial: "15" },
  planLift: { at: "plan/lift", ...SHARE, label: "Gain to detect", initial: "10%" },
  planPerDay: { at: "plan/per_day", ...NUMBER, label: "Visitors a day", initial: "10000" },
}));

export async function describePlan(definition) {
  const { request, mistakes } = readFields(byId("planning"));
  if (mistakes.length) return mistakes[0].detail;
  const { arms = [], traffic = 1, goal } = definition;
  const { lift, per_day: perDay, ...today } = request.plan ?? {};
  if (!lift || !(today.rate || (today.mean && today.sd))) return "Fill these in for an estimate.";
  try {
    const { decisions, days } = await call("POST", "/plan", {
      ...today,
      lift: goal === "minimize" ? -lift : lift,
      arms: Math.max(arms.length, 2),
      per_day: perDay * traffic || undefined,
    });
    const size = `${roughCount(decisions)} ${roundNoun(definition)}s`;
    return (
      `About ${days ? `${roughly(days * DAY)}, or ${size},` : size} to prove such a gain, ` +
      "4 times in 5, if traffic is split evenly."
    );
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return `No estimate. ${capitalised(error.errors[0]?.detail ?? error.message)}`;
  }
}
