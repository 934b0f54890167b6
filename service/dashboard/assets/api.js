// Calls /v1. The key goes in a header, and never in a URL.

import { accessKey } from "./access-key.js";

/** The prefix that a proxy serves us under, such as "/bandit", or "". */
export const ROOT = new URL("..", import.meta.url).pathname.slice(0, -1);

const TIMEOUT_MS = 20_000;
const OUR_TYPES = "urn:markov-bandit:problem:";

/** A refusal. `kind` is the service's name for it, or "unreachable" if the service gave none. */
export class Problem extends Error {
  constructor(kind, detail, errors = []) {
    super(detail);
    this.kind = kind;
    this.errors = errors;
  }
}

export const unreachable = (detail) => new Problem("unreachable", detail);

/** Resolves to a successful response, whose body is still to be read. */
export async function send(method, path, { body, signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  if (accessKey.get()) headers.Authorization = `Bearer ${accessKey.get()}`;
  const request = { method, headers, signal, body: JSON.stringify(body), cache: "no-store" };
  const response = await fetch(`${ROOT}/v1${path}`, request).catch(() => {
    throw unreachable("The server does not answer.");
  });
  if (response.ok) return response;
  // A proxy's error may be JSON too, and its 404 says nothing about an experiment.
  const answer = await response.json().catch(() => null);
  if (!String(answer?.type).startsWith(OUR_TYPES))
    throw unreachable(`The server, or a proxy in front of it, answered ${response.status}.`);
  throw new Problem(answer.type.slice(OUR_TYPES.length), answer.detail, answer.errors);
}

export async function call(method, path, body) {
  const response = await send(method, path, { body });
  if (response.status === 204) return null;
  return response.json().catch(() => {
    throw unreachable("The server’s answer cannot be read.");
  });
}

export function get(path, parameters = []) {
  const query = new URLSearchParams(parameters).toString();
  return call("GET", query ? `${path}?${query}` : path);
}
