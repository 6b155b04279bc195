// All that a line knows of a message beside its id is one byte: whether it is durable, and roughly its size.

const DURABLE_BIT = 1;
const STEPS_PER_DOUBLING = 4;
const SIZES = Array.from({ length: 128 }, (_, step) => Math.ceil(2 ** (step / STEPS_PER_DOUBLING)));

export function tagOf(size: number, isDurable: boolean): number {
  return 2 * Math.ceil(STEPS_PER_DOUBLING * Math.log2(size)) + (isDurable ? DURABLE_BIT : 0);
}

export function isDurableTag(tag: number): boolean {
  return (tag & DURABLE_BIT) !== 0;
}

/** It is at most a fifth above the real size. */
export function sizeOfTag(tag: number): number {
  return SIZES[tag >>> 1]!;
}
