// The experiment that this page is about.

import { call } from "../api.js";
import { refreshNow } from "../live.js";

export const KEY = location.pathname.split("/").at(-1);
export const PATH = `/experiments/${KEY}`;

/** Refreshes after a failure too, since a change whose answer was lost may have been made. */
export const change = (method, suffix, body) =>
  call(method, PATH + suffix, body).finally(refreshNow);

export const hasLearned = (report) => report.arms.some((arm) => arm.observations > 0);

export const armsMove = (report) => report.arms.some((arm) => arm.current_mean !== null);

/** The check comes first, while the gain is still too small to show. */
export const contextMatters = (report) =>
  report.context?.matters || report.checks.some((check) => check.name === "context-matters");

/** Where context decides, to name one winner would mislead. */
export const hasLeaders = (report) => hasLearned(report) && !contextMatters(report);
