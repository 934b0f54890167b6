// What people type or paste, as values. Each parser throws a Mistake that says what to write.
// Whether a value is allowed is for the server to say.

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const SECONDS_IN = [
  [/^(s|secs?|seconds?)?$/, 1],
  [/^(m|mins?|minutes?)$/, 60],
  [/^(h|hours?)$/, 3600],
  [/^(d|days?)$/, 86_400],
  [/^(w|weeks?)$/, 7 * 86_400],
];

export class Mistake extends Error {}

export function insist(condition, advice) {
  if (!condition) throw new Mistake(advice);
}

export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

const isNumber = (text) => DECIMAL.test(text) && Number.isFinite(Number(text));

export function number(text) {
  insist(!/^[+-]?[\d.]+,[\d,.]+$/.test(text), `Write “${text}” with no comma, as in 1500 or 0.5.`);
  insist(isNumber(text), `“${text}” is not a number.`);
  return Number(text);
}

/** Beyond 1 a bare number is far more likely a percentage that lacks its sign. */
export function share(text) {
  const [, digits, sign] = text.match(/^(.*?)\s*(%?)$/s);
  insist(sign || number(digits) <= 1, `Write ${digits}% if that is what you mean.`);
  return Number((number(digits) / (sign ? 100 : 1)).toPrecision(15));
}

export function seconds(text) {
  const [, digits, unit] = text.toLowerCase().match(/^(.*?)\s*([a-z]*)$/s);
  const size = SECONDS_IN.find(([spelling]) => spelling.test(unit))?.[1];
  insist(digits && size, "Give seconds, or a time such as 10 minutes, 2 hours or 1 week.");
  return number(digits) * size;
}

export function json(text, advice) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Mistake(`This is not JSON. ${advice}`);
  }
}

export function object(text, advice) {
  const value = json(text, advice);
  insist(value?.constructor === Object, advice);
  return value;
}

/** A JSON list, or one to a line, or one line with commas. Quotes protect a name's own commas. */
export function names(text) {
  if (/^\[\s*".*"\s*\]$/s.test(text)) return json(text, "Or give one name to a line.").map(String);
  const parts = text.includes("\n")
    ? lines(text).map((line) => line.replace(/,$/, ""))
    : (text.match(/\s*"[^"]*"\s*(?=,|$)|[^,]+/g) ?? []);
  return parts.map((part) => part.trim().replace(/^"(.*)"$/, "$1")).filter(Boolean);
}

/** Lines such as "good = 1", as pairs of texts. A name may hold "=" itself. */
export function pairs(text, example) {
  return lines(text).map((line) => {
    const parts = line.match(/^(.+?)\s*=\s*([^=]+)$/);
    insist(parts, `Write “${line}” as in ${example}.`);
    return parts.slice(1);
  });
}

/** One value for all arms, or lines such as "east = 20". */
export const byArm = (parse, example) => (text) =>
  text.includes("=")
    ? Object.fromEntries(pairs(text, example).map(([arm, value]) => [arm, parse(value)]))
    : parse(text);

export const numbers = (text) =>
  text
    .split(/[\s,;[\]]+/)
    .filter(Boolean)
    .map(number);

/** Rows in brackets, as JSON and numpy print them, or else between line ends or semicolons. */
export function matrix(text) {
  const bracketed = text.match(/\[[^[\];]*\]/g);
  return (bracketed ?? lines(text.replaceAll(";", "\n"))).map(numbers);
}

export function states(text) {
  if (/^\[\s*\{/.test(text)) return json(text, "Or give one state to a line, as in good = 1.");
  return pairs(text, "good = 1").map(([name, rest]) => {
    const [reward, limit] = rest.split(/,?\s*up[ _]to\s*/);
    return { name, reward: number(reward), up_to: limit === undefined ? limit : number(limit) };
  });
}

/** A state's name or a value. A state may be named by a number. */
export function outcome(text, model) {
  const truth = { false: 0, no: 0, true: 1, yes: 1 }[text.toLowerCase()];
  if (!Array.isArray(model?.states))
    return { value: Number.isInteger(truth) ? truth : number(text) };
  const isState = model.states.some((state) => String(state?.name) === text);
  return isState || !isNumber(text) ? { state: text } : { value: number(text) };
}
