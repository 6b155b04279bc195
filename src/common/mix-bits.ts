/** Makes each bit depend on all 32, and gives no two values the same result. It is MurmurHash3's last step. */
export function mixBits(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}
