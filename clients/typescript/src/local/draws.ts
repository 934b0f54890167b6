// The arithmetic of a draw. The service and the Python client do the same, operation for
// operation, and clients/draws.json holds all three to the same results.

/** A subject's independent streams. Each later enrolment takes the next four. */
export const [ARMS, HOLDOUT, ROTATION, TRAFFIC, STREAMS] = [0, 1, 2, 3, 4];

const STREAM_STEP = 0x9e3779b9;
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, bits) => {
  for (let step = 0; step < 8; step++) bits = bits & 1 ? 0xedb88320 ^ (bits >>> 1) : bits >>> 1;
  return bits;
});
const encoder = new TextEncoder();

/** Turns subjects into uniform numbers: a CRC-32, scrambled by MurmurHash3's finalizer. */
export class Salt {
  readonly #inner: number;
  readonly #outer: number;

  constructor(digits: string) {
    this.#inner = parseInt(digits.slice(0, 8), 16) | 0;
    this.#outer = parseInt(digits.slice(8, 16), 16) | 0;
  }

  seed(subject: string): number {
    return (scramble(crc32(subject) ^ this.#inner) + this.#outer) | 0;
  }
}

export function uniform(seed: number, stream: number): number {
  return (scramble((seed + Math.imul(stream, STREAM_STEP)) | 0) >>> 0) / 2 ** 32;
}

function scramble(bits: number): number {
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

/** Of the text in UTF-8. Encoding costs more than a decision, and ASCII needs none. */
function crc32(text: string): number {
  let crc = -1;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code > 127) return ~encoder.encode(text.slice(index)).reduce(crcStep, crc);
    crc = crcStep(crc, code);
  }
  return ~crc;
}

function crcStep(crc: number, byte: number): number {
  return CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8);
}

/** Raises each least share to the arm's floor, as far as the shares leave room. */
export function withFloors(least: number[], most: number[], floors: number[], plays: number) {
  const room = Math.max(0, plays - total(least)) / least.length;
  return least.map((low, arm) => Math.min(Math.max(low, Math.min(floors[arm], room)), most[arm]));
}

/**
 * Chances that sum to `plays`, in proportion to the weights wherever no bound holds them. Bounds
 * that cannot be met are scaled until they can.
 */
export function boundedChances(
  weights: number[],
  plays: number,
  least: number[],
  most: number[],
): number[] {
  const all = (value: number) => weights.map(() => value);
  const chances = all(plays / weights.length);
  if (weights.length === plays) return chances;
  if (total(least) >= plays || total(most) <= plays) {
    const bounds = total(least) >= plays ? least : most;
    const areEqual = bounds.every((bound) => bound === bounds[0]);
    return areEqual ? chances : boundedChances(bounds, plays, all(0), all(1));
  }
  let free = weights.map((_, arm) => arm);
  let left = plays;
  while (free.length) {
    const weight = total(free.map((arm) => weights[arm]));
    let [excess, shortfall] = [0, 0];
    for (const arm of free) {
      chances[arm] = weight ? (weights[arm] / weight) * left : left / free.length;
      excess += Math.max(chances[arm] - most[arm], 0);
      shortfall += Math.max(least[arm] - chances[arm], 0);
    }
    if (!excess && !shortfall) break;
    const tooHigh = excess >= shortfall;
    const stillFree = [];
    for (const arm of free) {
      if (tooHigh ? chances[arm] > most[arm] : chances[arm] < least[arm]) {
        chances[arm] = tooHigh ? most[arm] : least[arm];
        left -= chances[arm];
      } else stillFree.push(arm);
    }
    free = stillFree;
  }
  return chances;
}

function total(numbers: number[]): number {
  return numbers.reduce((sum, number) => sum + number, 0);
}

/**
 * Fills the first slots with `fixed` arms, and the rest by systematic sampling.
 *
 * The chances are laid end to end, and the drawn slot s gets the arm that covers s + u. With
 * probability `mixing`, the drawn arms are then rotated at random. `ranks` says, by slot, which of
 * them goes there, where the first slot is not the most seen.
 */
export class Sampler {
  readonly #fixed: string[];
  readonly #draws: number;
  readonly #mixing: number;
  readonly #ranks: number[];
  readonly #slots: number[] = [];
  readonly #arms: string[] = [];
  readonly #ends: number[] = [];
  readonly #spans = new Map<string, { chance: number; end: number }>();

  constructor(
    plays: number,
    fixed: string[],
    arms: string[],
    chances: number[],
    mixing: number,
    ranks?: number[] | null,
  ) {
    this.#fixed = fixed;
    this.#draws = plays - fixed.length;
    this.#mixing = mixing;
    this.#ranks = ranks ?? Array.from({ length: this.#draws }, (_, slot) => slot);
    this.#ranks.forEach((rank, slot) => (this.#slots[rank] = fixed.length + slot));
    let end = 0;
    chances.forEach((chance, index) => {
      if (!(chance > 0)) return;
      end += chance;
      this.#arms.push(arms[index]);
      this.#ends.push(end);
      this.#spans.set(arms[index], { chance, end });
    });
  }

  draw(point: number, rotation: number): string[] {
    const draws = this.#draws;
    const start = this.#fixed.length;
    const first = rotation < this.#mixing ? Math.floor((rotation / this.#mixing) * draws) : 0;
    const slate = new Array<string>(start + draws);
    for (let slot = 0; slot < start; slot++) slate[slot] = this.#fixed[slot];
    for (let slot = 0, index = -1; slot < draws; slot++) {
      index = bisect(this.#ends, slot + point, index + 1, this.#arms.length - draws + slot);
      slate[this.#slots[(slot - first + draws) % draws]] = this.#arms[index];
    }
    return slate;
  }

  propensity(arm: string, slot: number): number {
    if (slot < this.#fixed.length) return this.#fixed[slot] === arm ? 1 : 0;
    const span = this.#spans.get(arm);
    if (!span || this.#draws === 1) return span?.chance ?? 0;
    const { chance, end } = span;
    const rank = this.#ranks[slot - this.#fixed.length];
    const overlap = Math.max(0, Math.min(end, rank + 1) - Math.max(end - chance, rank));
    return (1 - this.#mixing) * overlap + (this.#mixing * chance) / this.#draws;
  }
}

/** The first index from `low` whose end is past the point, and at most `high`. */
function bisect(ends: number[], point: number, low: number, high: number): number {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (point < ends[middle]) high = middle;
    else low = middle + 1;
  }
  return low;
}
