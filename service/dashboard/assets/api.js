// Calls /v1 with the key, which is kept for this tab only and never put in a URL.

/** The prefix that a proxy serves us under, such as "/bandit", or "". */
export const ROOT = new URL("..", import.meta.url).pathname.slice(0, -1);

const KEY_ITEM = "markov-bandit-key";
const TIMEOUT_MS = 30_000;

export const accessKey = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (key) => sessionStorage.setItem(KEY_ITEM, key),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

/** A refusal, as problem details. `status` is 0 when no answer came. */
export class Problem extends Error {
  constructor({ status = 0, detail, errors = [] }) {
    super(detail);
    this.status = status;
    this.errors = errors;
  }
}

export async function call(method, path, body) {
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  if (accessKey.get()) headers.Authorization = `Bearer ${accessKey.get()}`;
  let response, answer;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const url = `${ROOT}/v1${path}`;
    response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) });
    answer = await response.json();
  } catch {
    const detail = response
      ? `The server answered ${response.status}.`
      : "The server does not answer.";
    throw new Problem({ detail });
  }
  if (!response.ok) throw new Problem(answer);
  return answer;
}

export function get(path, parameters = []) {
  const query = new URLSearchParams(parameters).toString();
  return call("GET", query ? `${path}?${query}` : path);
}
