import { randomFillSync } from 'node:crypto';
import { MAX_JOB_ID_BYTES } from './job-operations.js';

export const DIGEST_WORDS = 3;
/** With a larger one, the sums for the longest id would not be exact. */
const POWER = 2 ** 29;
const PRIME = POWER - 3;
/** Digests are never stored, so each process can have a secret of its own. */
const FACTORS = Float64Array.from(
  randomFillSync(new Uint32Array(DIGEST_WORDS * Math.ceil(MAX_JOB_ID_BYTES / 2))),
  (random) => random % PRIME,
);

/**
 * Digests a job's id at a tenth of the cost of SHA-256. Each word is a sum of its pairs of bytes times secret random
 * factors, modulo a prime. So two ids, however they were chosen, share all words about once in 2^87.
 */
export function digestId(view: DataView, start: number, end: number, digest: Int32Array): void {
  let first = 0;
  let second = 0;
  let third = 0;
  for (let at = start, factor = 0; at < end; at += 2, factor += DIGEST_WORDS) {
    // Adding 257 and 1 keeps pairs, a single byte and the end of the id apart.
    const pair = at + 1 < end ? view.getUint16(at, true) + 257 : view.getUint8(at) + 1;
    first += pair * FACTORS[factor]!;
    second += pair * FACTORS[factor + 1]!;
    third += pair * FACTORS[factor + 2]!;
  }
  digest[0] = fold(first);
  digest[1] = fold(second);
  digest[2] = fold(third);
}

/** Brings a sum below 2^31, and keeps its remainder by the prime. */
function fold(sum: number): number {
  const high = Math.floor(sum / POWER);
  return sum - high * PRIME;
}
