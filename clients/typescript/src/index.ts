export { Client } from "./client.js";
export * from "./errors.js";
export { Experiment, type Fallback } from "./experiment.js";
export { LocalExperiment } from "./local/experiment.js";
export type { LocalOptions } from "./local/decider.js";
export type * from "./messages.js";
export type * from "./report.js";
export type { ClientOptions } from "./transport.js";
