// Sending a request, and sending it again.

import { Busy, type Problem, Refused, Unavailable } from "./errors.js";

export interface ClientOptions {
  /** An access key, if the service has keys. In a web page, use a public one. */
  key?: string;
  /** For one try. 5,000 by default. */
  timeoutMs?: number;
  /** For one call with its retries. 15,000 by default. */
  deadlineMs?: number;
  /** Hears of fallbacks, failed uploads and drops. `console.warn` by default. */
  warn?: (message: string) => void;
}

/** A request that is safe to repeat. */
export interface Call {
  method: string;
  path: string;
  /** A string is JSON already. */
  body?: unknown;
  headers?: Record<string, string>;
  deadlineMs?: number;
  /** Gives up after one try, for a caller that will come back by itself. */
  once?: boolean;
  /** A field of the answer, which tells it from some other server's 200. */
  expects?: string;
  /** Returns the `Response` unread. */
  stream?: boolean;
}

interface Failure {
  cause: string;
  status?: number;
  retryAfterMs?: number;
}

const FIRST_BACKOFF_MS = 50;
const LONGEST_BACKOFF_MS = 2_000;
// Browsers let this much outlive the page, in characters of up to three bytes.
const KEEPALIVE_CHARACTERS = 20_000;

export class Transport {
  readonly deadlineMs: number;
  readonly warn: (message: string) => void;
  readonly #url: string;
  readonly timeoutMs: number;
  readonly #authorization: Record<string, string>;

  constructor(url: string, options: ClientOptions) {
    const { key, timeoutMs = 5_000, deadlineMs = 15_000 } = options;
    if (!/^https?:\/\/[^/]/.test(url)) {
      throw new TypeError(`the URL must look like http://127.0.0.1:8000, not ${url}`);
    }
    if (!(timeoutMs > 0 && deadlineMs > 0)) {
      throw new RangeError("timeoutMs and deadlineMs must be positive");
    }
    if (key && !/^[ -~]*$/.test(key.trim())) {
      throw new TypeError("the key holds characters that an HTTP header cannot carry");
    }
    this.#url = url.replace(/\/+$/, "");
    this.timeoutMs = timeoutMs;
    this.#authorization = key ? { Authorization: `Bearer ${key.trim()}` } : {};
    this.deadlineMs = deadlineMs;
    this.warn = (message) => {
      try {
        (options.warn ?? warnOnConsole)(message);
      } catch (error) {
        // A logger that throws must not end the timers, or fail a fallback.
        warnOnConsole(`${message} (and the warn option threw ${error})`);
      }
    };
  }

  /** The answer's JSON, or undefined if it has no content. */
  async send<T>(call: Call): Promise<T> {
    const request = this.#request(call);
    const end = performance.now() + (call.deadlineMs ?? this.deadlineMs);
    for (let tries = 1; ; tries++) {
      const timeoutMs = Math.min(this.timeoutMs, end - performance.now());
      const outcome = await this.#try(call, request, timeoutMs, tries);
      if ("answer" in outcome) return outcome.answer as T;
      const { cause, status, retryAfterMs = 0 } = outcome;
      const wait = retryAfterMs + backoffMs(tries);
      if (call.once || performance.now() + wait >= end) {
        const message = `gave up on ${call.method} ${call.path} after try ${tries}: ${cause}`;
        throw status === 429 ? new Busy(message, retryAfterMs) : new Unavailable(message);
      }
      await sleep(wait);
    }
  }

  #request(call: Call): RequestInit {
    const headers = new Headers({ ...this.#authorization, ...call.headers });
    const body =
      call.body === undefined || typeof call.body === "string" ? call.body : toJson(call.body);
    if (body) headers.set("Content-Type", "application/json");
    const keepalive = body !== undefined && body.length < KEEPALIVE_CHARACTERS;
    return { method: call.method, headers, body, keepalive, redirect: "manual" };
  }

  async #try(call: Call, request: RequestInit, timeoutMs: number, tries: number) {
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(new Error("timed out")), Math.max(timeoutMs, 1));
    try {
      const response = await fetch(this.#url + call.path, { ...request, signal: abort.signal });
      return await read(call, response, tries);
    } catch (error) {
      if (error instanceof Refused) throw error;
      return { cause: String((error as Error).cause ?? error) } as Failure;
    } finally {
      clearTimeout(timer);
    }
  }
}

function warnOnConsole(message: string): void {
  console.warn(`markov-bandit: ${message}`);
}

async function read(
  call: Call,
  response: Response,
  tries: number,
): Promise<{ answer: unknown } | Failure> {
  const { status } = response;
  if (status === 204 || status === 304) return { answer: undefined };
  if (response.ok) {
    if (call.stream) return { answer: response };
    const answer = await response.json();
    return !call.expects || call.expects in answer ? { answer } : { cause: foreign(response) };
  }
  const problem = await problemOf(response);
  if (status >= 500 || status === 408 || status === 429) {
    return { cause: `${status} ${problem.detail}`, status, retryAfterMs: retryAfter(response) };
  }
  if (call.method === "DELETE" && status === 404 && tries > 1) return { answer: undefined };
  throw Refused.from(problem);
}

async function problemOf(response: Response): Promise<Problem> {
  const { status, statusText: title, headers } = response;
  const text = await response.text();
  const isProblem = headers.get("Content-Type")?.startsWith("application/problem+json");
  const plain = { type: "about:blank", title, detail: foreign(response), errors: [] };
  return { ...plain, ...(isProblem ? JSON.parse(text) : {}), status };
}

function foreign(response: Response): string {
  return `the answer from ${response.url} did not come from markov-bandit`;
}

/** The header holds either seconds or a date. */
function retryAfter(response: Response): number {
  const header = response.headers.get("Retry-After") ?? "0";
  const wait = /^\d+$/.test(header) ? 1000 * Number(header) : Date.parse(header) - Date.now();
  return wait > 0 ? wait : 0;
}

export function backoffMs(failures: number): number {
  const longest = Math.min(FIRST_BACKOFF_MS * 2 ** (failures - 1), LONGEST_BACKOFF_MS);
  return (longest * (1 + Math.random())) / 2;
}

/** Refuses NaN and infinities, which `JSON.stringify` would quietly turn into null. */
export function toJson(body: unknown): string {
  return JSON.stringify(body, (name, value) => finite(name, value));
}

export function finite<T>(name: string, value: T): T {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new RangeError(`${name} must be finite, since JSON has no ${value}`);
  }
  return value;
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** `crypto.randomUUID` is missing from pages that are served without TLS. */
export function randomId(): string {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}
