import { crc32 } from 'node:zlib';
import { rangeOf } from '../../../../codec/copy-bytes.js';

// Sums are signed 32-bit integers, which V8 passes around without allocating.

/** Up to this length, the view and the call that zlib needs cost more than the sum itself. */
const MAX_SHORT_BYTES = 200;
/** Table `n` has what each byte adds to a sum when `n` more bytes follow it. */
const [T0, T1, T2, T3, T4, T5, T6, T7] = Array.from({ length: 8 }, (_, bytesAfter) =>
  Int32Array.from(
    { length: 256 },
    (_entry, byte) => ~crc32(new Uint8Array(1 + bytesAfter).fill(byte, 0, 1), 0xffffffff),
  ),
) as [Int32Array, Int32Array, Int32Array, Int32Array, Int32Array, Int32Array, Int32Array, Int32Array];

/** A sum is a polynomial modulo this one, and its highest bit is the lowest power. */
const POLYNOMIAL = 0xedb88320;
const ONE = 1 << 31;
const MAX_FACTOR_BYTES = 4096;
/** Entry `n` is what a sum is multiplied by when `n` more bytes follow it. */
const FACTORS = new Int32Array(MAX_FACTOR_BYTES + 1).fill(ONE);
for (let bytes = 1; bytes <= MAX_FACTOR_BYTES; bytes++) FACTORS[bytes] = afterByte(FACTORS[bytes - 1]!);

/** Returns the CRC-32 of `length` bytes from `start`, continued from `seed`. */
export function checksum(view: DataView, start: number, length: number, seed: number): number {
  if (length > MAX_SHORT_BYTES) return crc32(rangeOf(view, start, length), seed >>> 0) | 0;
  const end = start + length;
  let sum = ~seed;
  let at = start;
  for (; at + 8 <= end; at += 8) {
    const low = view.getInt32(at, true) ^ sum;
    const high = view.getInt32(at + 4, true);
    sum = T3[high & 255]! ^ T2[(high >>> 8) & 255]! ^ T1[(high >>> 16) & 255]! ^ T0[high >>> 24]!;
    sum ^= T7[low & 255]! ^ T6[(low >>> 8) & 255]! ^ T5[(low >>> 16) & 255]! ^ T4[low >>> 24]!;
  }
  for (; at < end; at++) sum = afterByte(sum ^ view.getUint8(at));
  return ~sum;
}

/** Continues the CRC-32 `first` over `length` bytes without reading them. `second` is their own, from a seed of 0. */
export function joinChecksums(first: number, second: number, length: number): number {
  for (; length > MAX_FACTOR_BYTES; length -= MAX_FACTOR_BYTES)
    first = multiply(first, FACTORS[MAX_FACTOR_BYTES]!);
  return multiply(first, FACTORS[length]!) ^ second;
}

function afterByte(sum: number): number {
  return T0[sum & 255]! ^ (sum >>> 8);
}

function multiply(left: number, right: number): number {
  let product = 0;
  for (; left !== 0; left <<= 1) {
    product ^= right & (left >> 31);
    right = (right >>> 1) ^ (POLYNOMIAL & -(right & 1));
  }
  return product;
}
