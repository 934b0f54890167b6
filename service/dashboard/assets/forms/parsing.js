// What people type or paste, as values. Each parser throws a Mistake that says what to write.

import { exact } from "../format.js";

const LONGEST_NAME = 200;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const SECONDS_IN = [
  [/^(s|secs?|seconds?)?$/, 1],
  [/^(m|mins?|minutes?)$/, 60],
  [/^(h|hours?)$/, 3600],
  [/^(d|days?)$/, 86_400],
];
const TEN_YEARS = 3650 * 86_400;

export class Mistake extends Error {}

export function insist(condition, advice) {
  if (!condition) throw new Mistake(advice);
}

export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

export function number(text, { least = -1e12, above = -Infinity, most = 1e12, whole } = {}) {
  insist(!/^[+-]?[\d.]+,[\d,.]+$/.test(text), `Write “${text}” with no comma, as in 1500 or 0.5.`);
  insist(DECIMAL.test(text), `“${text}” is not a number.`);
  const value = Number(text);
  insist(!whole || Number.isInteger(value), "Give a whole number.");
  insist(value > above, `Give a number above ${exact(above)}.`);
  insist(value >= least, `Give at least ${exact(least)}.`);
  insist(value <= most, `Give at most ${exact(most)}.`);
  return value;
}

export const positive = (text) => number(text, { above: 0 });

export function share(text) {
  const [, digits, sign] = text.match(/^(.*?)\s*(%?)$/);
  const value = Number((number(digits) / (sign ? 100 : 1)).toPrecision(15));
  insist(value >= 0 && value <= 1, "Give a share from 0 to 1, or a percentage such as 5%.");
  return value;
}

export function seconds(text) {
  const [, digits, unit] = text.toLowerCase().match(/^(.*?)\s*([a-z]*)$/);
  const size = SECONDS_IN.find(([spelling]) => spelling.test(unit))?.[1];
  insist(digits && size, "Give seconds, or a time such as 10 minutes, 2 hours or 7 days.");
  const value = positive(digits) * size;
  insist(value <= TEN_YEARS, "Give at most ten years.");
  return value;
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

/** One to a line, or a JSON list, or one line with commas, where quotes protect a name's own. */
export function names(text) {
  let found = lines(text);
  if (/^\[\s*".*"\s*\]$/s.test(text)) found = json(text, "Or give one name to a line.").map(String);
  else if (found.length === 1) {
    const parts = text.match(/\s*"[^"]*"\s*(?=,|$)|[^,]+/g) ?? [];
    found = parts.map((part) => part.trim().replace(/^"(.*)"$/, "$1")).filter(Boolean);
  }
  return distinctNames(found);
}

export function distinctNames(found) {
  const seen = new Set();
  for (const name of found) {
    const fits = name && [...name].length <= LONGEST_NAME;
    insist(fits, `A name has 1 to ${LONGEST_NAME} characters, unlike “${name.slice(0, 20)}…”.`);
    insist(!/\p{Cc}/u.test(name), `“${name}” holds a tab or another control character.`);
    insist(!seen.has(name), `“${name}” is listed twice.`);
    seen.add(name);
  }
  return found;
}

/** Lines such as "good = 1", as pairs of texts. A name may hold "=" itself. */
export function pairs(text, example) {
  return lines(text).map((line) => {
    const parts = line.match(/^(.+?)\s*=\s*([^=]+)$/);
    insist(parts, `Write “${line}” as in ${example}.`);
    return parts.slice(1);
  });
}

export const numbers = (text, limits) =>
  text
    .split(/[\s,;[\]]+/)
    .filter(Boolean)
    .map((each) => number(each, limits));

/** Rows in brackets, as JSON and numpy print them, or else between line ends or semicolons. */
export function matrix(text) {
  const bracketed = text.match(/\[[^[\];]*\]/g);
  return (bracketed ?? lines(text.replaceAll(";", "\n"))).map((row) => numbers(row, { least: 0 }));
}
