// BLAKE2b (RFC 7693), which turns an idempotency key into the same id as in the Python client.
// Web Crypto does not offer it, and a local decision cannot wait for a promise.

const BLOCK_BYTES = 128;
const DIGEST_BYTES = 16;
const IV = BigUint64Array.of(
  0x6a09e667f3bcc908n,
  0xbb67ae8584caa73bn,
  0x3c6ef372fe94f82bn,
  0xa54ff53a5f1d36f1n,
  0x510e527fade682d1n,
  0x9b05688c2b3e6c1fn,
  0x1f83d9abfb41bd6bn,
  0x5be0cd19137e2179n,
);
/** For each round, the order in which it reads the block's words. */
const SIGMA = [
  "0123456789abcdef",
  "ea489fd61c02b753",
  "b8c052fdae367194",
  "7931dcbe265a40f8",
  "905724afe1bc683d",
  "2c6a0b834d75fe19",
  "c51fed4a0763928b",
  "db7ec13950f4862a",
  "6fe9b308c2d714a5",
  "a2847615fb9e3cd0",
].map(hexDigits);
/** The words that each step mixes: the state's four columns, and then its four diagonals. */
const STEPS = ["048c", "159d", "26ae", "37bf", "05af", "16bc", "278d", "349e"].map(hexDigits);

/** A 16-byte digest of the text in UTF-8, in hexadecimal. */
export function blake2b(text: string): string {
  const bytes = new TextEncoder().encode(text);
  const blocks = Math.max(1, Math.ceil(bytes.length / BLOCK_BYTES));
  const padded = new Uint8Array(blocks * BLOCK_BYTES);
  padded.set(bytes);
  const hash = IV.slice();
  hash[0] ^= BigInt(0x01010000 | DIGEST_BYTES);
  for (let block = 1; block <= blocks; block++) {
    const words = new DataView(padded.buffer, (block - 1) * BLOCK_BYTES);
    compress(hash, words, Math.min(block * BLOCK_BYTES, bytes.length), block === blocks);
  }
  let digest = "";
  for (let index = 0; index < DIGEST_BYTES; index++) {
    const byte = (hash[index >> 3] >> BigInt(8 * (index & 7))) & 255n;
    digest += byte.toString(16).padStart(2, "0");
  }
  return digest;
}

function compress(hash: BigUint64Array, words: DataView, bytesRead: number, isLast: boolean) {
  const v = BigUint64Array.of(...hash, ...IV); // Storing a word in it wraps that to 64 bits.
  v[12] ^= BigInt(bytesRead);
  if (isLast) v[14] = ~v[14];
  for (let round = 0; round < 12; round++) {
    const word = (index: number) => words.getBigUint64(8 * SIGMA[round % 10][index], true);
    STEPS.forEach(([a, b, c, d], step) => {
      v[a] += v[b] + word(2 * step);
      v[d] = rotateRight(v[d] ^ v[a], 32n);
      v[c] += v[d];
      v[b] = rotateRight(v[b] ^ v[c], 24n);
      v[a] += v[b] + word(2 * step + 1);
      v[d] = rotateRight(v[d] ^ v[a], 16n);
      v[c] += v[d];
      v[b] = rotateRight(v[b] ^ v[c], 63n);
    });
  }
  for (let index = 0; index < 8; index++) hash[index] ^= v[index] ^ v[index + 8];
}

function rotateRight(word: bigint, bits: bigint): bigint {
  return (word >> bits) | (word << (64n - bits));
}

function hexDigits(text: string): number[] {
  return Array.from(text, (digit) => parseInt(digit, 16));
}
