// From data to pixels, and round numbers to label an axis with.

export const linear =
  ([low, high], [start, end]) =>
  (value) =>
    start + ((value - low) / (high - low)) * (end - start);

/** At most about `wanted` multiples of 1, 2 or 5 times a power of ten. */
export function ticks([low, high], wanted, leastStep = 0) {
  const rough = Math.max((high - low) / wanted, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(15)) + 0);
}

/** The range of the values, with some room, which is never empty. */
export function extent(values) {
  if (values.length === 0) return [0, 1];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const isFlat = high - low <= 1e-12 * Math.abs(high);
  const room = 0.1 * (isFlat ? Math.abs(high) || 1 : high - low);
  return [low - room, high + room];
}
