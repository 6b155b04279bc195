import { crc32 } from 'node:zlib';

/** Up to this length, the view and the call that zlib needs cost more than the sum itself. */
const MAX_SHORT_BYTES = 160;
/** Entry `256 * n + byte` is what that byte adds to a sum when `n` more bytes follow it. */
const TABLE = Int32Array.from({ length: 4 * 256 }, (_, entry) => {
  const bytes = new Uint8Array(1 + (entry >> 8)).fill(entry & 255, 0, 1);
  return ~crc32(bytes, 0xffffffff);
});

/** Returns the CRC-32 of `length` bytes from `start`, continued from `seed`. */
export function checksum(view: DataView, start: number, length: number, seed: number): number {
  if (length > MAX_SHORT_BYTES)
    return crc32(new Uint8Array(view.buffer, view.byteOffset + start, length), seed);
  const end = start + length;
  let sum = ~seed;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    sum ^= view.getInt32(at, true);
    sum =
      TABLE[768 + (sum & 255)]! ^
      TABLE[512 + ((sum >>> 8) & 255)]! ^
      TABLE[256 + ((sum >>> 16) & 255)]! ^
      TABLE[sum >>> 24]!;
  }
  for (; at < end; at++) sum = TABLE[(sum ^ view.getUint8(at)) & 255]! ^ (sum >>> 8);
  return ~sum >>> 0;
}
