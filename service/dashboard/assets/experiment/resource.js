// The experiment that this page is about, and what its parts all ask of the report.

import { call } from "../api.js";
import { refreshNow } from "../live.js";

export const KEY = location.pathname.split("/").at(-1);
export const PATH = `/experiments/${KEY}`;

/** Refreshes after a failure too, since a change whose answer was lost may have been made. */
export const change = (method, suffix, body) =>
  call(method, PATH + suffix, body).finally(refreshNow);

export const hasCheck = (report, name) => report.checks.some((check) => check.name === name);

export const hasLearned = (report) => report.arms.some((arm) => arm.observations > 0);

export const armsMove = (report) => report.arms.some((arm) => arm.current_mean !== null);

/** The check comes first, while the gain is still too small to show. */
export const contextMatters = (report) =>
  Boolean(report.context?.matters) || hasCheck(report, "context-matters");

/** Where context or cost decides, to name one winner would mislead. */
export const hasLeaders = (report) =>
  hasLearned(report) && !contextMatters(report) && !hasCheck(report, "cost-matters");

export const controlOf = ({ control, holdout, arms }) => control ?? holdout?.arms?.[0] ?? arms[0];

export const activeArms = (report) =>
  report.arms.filter((arm) => arm.status === "active").map((arm) => arm.name);

export const armOf = ({ arms }, name) => arms.find((arm) => arm.name === name);

/** The names of the metrics whose guardrail is in that state for any of those arms. */
export const guardrails = (report, names, state) =>
  report.metrics
    .filter((metric) => names.some((name) => armOf(metric, name).guardrail === state))
    .map((metric) => metric.name);
