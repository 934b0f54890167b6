// Numbers and times as people read them. The text is English, so the numbers are too.

export const NOTHING = "–";

const USUAL_DIGITS = 3;
const MOST_DIGITS = 13; // Beyond this, sums differ by their rounding errors.
const UNITS = { day: 86_400, hour: 3600, minute: 60, second: 1 };

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const tenths = formatter({ style: "percent", minimumFractionDigits: 1 });
const smallPercent = formatter({ style: "percent", maximumSignificantDigits: 2 });

export const count = formatter({ maximumFractionDigits: 0 });
export const roughCount = formatter({ maximumSignificantDigits: 2 });
export const plural = (many, noun) => `${exact(many)} ${noun}${many === 1 ? "" : "s"}`;

export const wholePercent = formatter({ style: "percent" });

/** For settings, which are never rounded. */
export const exact = formatter({ maximumSignificantDigits: 15 });
export const exactPercent = formatter({ style: "percent", maximumSignificantDigits: 13 });

/** Never rounds to none or all. */
export function percent(share) {
  if (share > 0 && share < 1e-5) return "< 0.001%";
  if (share > 0.999 && share < 1) return "> 99.9%";
  return share !== 0 && Math.abs(share) < 0.001 ? smallPercent(share) : tenths(share);
}

function withDigits(digits) {
  const plain = formatter({ minimumSignificantDigits: digits, maximumSignificantDigits: digits });
  const scientific = formatter({ notation: "scientific", maximumSignificantDigits: digits });
  return (value) => {
    if (value === null) return NOTHING;
    const size = Math.abs(value);
    if (size === 0) return "0";
    if (size < 1e-5 || size >= 1e12) return scientific(value).toLowerCase();
    return size >= 10 ** digits ? count(value) : plain(value);
  };
}

export const amount = withDigits(USUAL_DIGITS);

/** A format with enough digits that, within each group, numbers that differ read differently. */
export function tellingApart(...groups) {
  const kinds = (format) => groups.reduce((sum, group) => sum + new Set(group.map(format)).size, 0);
  const wanted = kinds(withDigits(MOST_DIGITS));
  if (kinds(amount) >= wanted) return amount;
  let digits = USUAL_DIGITS + 1;
  while (kinds(withDigits(digits)) < wanted) digits += 1;
  // One more, or a gap that only straddles a rounding would look as large as a whole step.
  return withDigits(digits + 1);
}

export const signed = (value, format = amount) =>
  (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));

/** A relative difference, which may well be over 100%. */
export const change = (share) =>
  (Math.abs(share) < 0.001 ? smallPercent : tenths)(Math.abs(share) < 1e-9 ? 0 : share);

export const range = (interval, format = tellingApart(interval ?? [])) =>
  interval ? `${format(interval[0])} to ${format(interval[1])}` : NOTHING;

export const day = (time) => new Date(time).toLocaleDateString("en", { dateStyle: "medium" });

export const moment = (time) =>
  new Date(time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

/** In the largest unit that divides it. */
export function duration(seconds) {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds % size === 0) ?? [
    "second",
    1,
  ];
  return plural(seconds / size, unit);
}

/** An estimate, in the largest unit of which it has two. */
export function roughly(seconds) {
  const units = { year: 365 * UNITS.day, month: 30 * UNITS.day, week: 7 * UNITS.day, ...UNITS };
  const [unit, size] = Object.entries(units).find(([, size]) => seconds >= 2 * size) ?? [
    "second",
    1,
  ];
  return plural(Math.max(Math.round(seconds / size), 1), unit);
}

export function ago(time) {
  if (!time) return "never";
  const seconds = (Date.now() - new Date(time)) / 1000;
  if (seconds < 10) return "just now";
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= size);
  return `${plural(Math.floor(seconds / size), unit)} ago`;
}
