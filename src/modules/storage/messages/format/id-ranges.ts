import { NumberList } from '../../../../common/number-list.js';
import type { KeptMessages } from '../../../broker/ports/message-store.js';

/** Returns the first index at which `sorted` holds `value` or more. */
export function lowerBound(sorted: ArrayLike<number>, value: number): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle]! < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

const MAX_BLOCK_RANGES = 128;

/** Some neighbouring ranges, of which there is at least one. */
interface Block {
  readonly firsts: number[];
  readonly lasts: number[];
}

/**
 * A set of ids as sorted, inclusive ranges. Acks that come in order make one range. Scattered ones make
 * many, which are kept in blocks so that adding one moves only a few of the others.
 */
export class IdRanges {
  rangeCount = 0;
  private readonly blocks: Block[] = [];
  /** The highest id of each block. */
  private readonly ends: number[] = [];

  get highestId(): number {
    return this.ends.at(-1) ?? 0;
  }

  has(id: number): boolean {
    return this.runEnd(id) >= id;
  }

  /** Returns the end of the range that holds `id`, or `id - 1` if none does. */
  runEnd(id: number): number {
    const at = lowerBound(this.ends, id);
    if (at === this.blocks.length) return id - 1;
    const { firsts, lasts } = this.blocks[at]!;
    const index = lowerBound(lasts, id);
    return firsts[index]! <= id ? lasts[index]! : id - 1;
  }

  add(first: number, last: number = first): void {
    const { blocks, ends } = this;
    const lastAt = ends.length - 1;
    if (last < first) return;
    if (lastAt >= 0 && ends[lastAt] === first - 1) {
      const { lasts } = blocks[lastAt]!;
      lasts[lasts.length - 1] = ends[lastAt] = last;
    } else if (lastAt >= 0 && first <= ends[lastAt]!) this.insert(lowerBound(ends, first - 1), first, last);
    else this.append(first, last);
  }

  /** Yields the ranges, cut to the given bounds. */
  *within(first: number = 0, last: number = Infinity): Generator<[number, number]> {
    for (let at = lowerBound(this.ends, first); at < this.blocks.length; at++) {
      const { firsts, lasts } = this.blocks[at]!;
      for (let index = lowerBound(lasts, first); index < firsts.length; index++) {
        if (firsts[index]! > last) return;
        yield [Math.max(first, firsts[index]!), Math.min(last, lasts[index]!)];
      }
    }
  }

  addAll(ranges: Iterable<[number, number]>): void {
    for (const [first, last] of ranges) this.add(first, last);
  }

  /** Adds a range that lies above all others, and touches none. */
  private append(first: number, last: number): void {
    const block = this.blocks.at(-1);
    if (block && block.firsts.length < MAX_BLOCK_RANGES) {
      block.firsts.push(first);
      block.lasts.push(last);
    } else this.blocks.push({ firsts: [first], lasts: [last] });
    this.ends[this.blocks.length - 1] = last;
    this.rangeCount++;
  }

  /** Adds a range to the block at `at`, merged with all that it touches there and in later blocks. */
  private insert(at: number, first: number, last: number): void {
    const { blocks, ends } = this;
    while (at + 1 < blocks.length && blocks[at + 1]!.firsts[0]! <= last + 1) {
      const next = blocks[at + 1]!;
      const count = lowerBound(next.firsts, last + 2);
      next.firsts.splice(0, count);
      last = Math.max(last, next.lasts.splice(0, count).at(-1)!);
      this.rangeCount -= count;
      if (next.firsts.length > 0) break;
      blocks.splice(at + 1, 1);
      ends.splice(at + 1, 1);
    }
    const { firsts, lasts } = blocks[at]!;
    const from = lowerBound(lasts, first - 1);
    let to = from;
    while (to < firsts.length && firsts[to]! <= last + 1) to++;
    if (to > from) {
      first = Math.min(first, firsts[from]!);
      last = Math.max(last, lasts[to - 1]!);
    }
    if (to === from + 1) {
      firsts[from] = first;
      lasts[from] = last;
    } else {
      firsts.splice(from, to - from, first);
      lasts.splice(from, to - from, last);
    }
    this.rangeCount += 1 - (to - from);
    ends[at] = lasts.at(-1)!;
    if (firsts.length <= MAX_BLOCK_RANGES) return;
    const half = MAX_BLOCK_RANGES / 2;
    blocks.splice(at + 1, 0, { firsts: firsts.splice(half), lasts: lasts.splice(half) });
    ends.splice(at, 0, lasts.at(-1)!);
  }
}

/** Visits the ranges that a purge removes from a series which ends at `lastId`, in order. */
export function forEachPurgedRange(
  { ids, allBelowId }: KeptMessages,
  lastId: number,
  visit: (first: number, last: number) => void,
): void {
  const among = new NumberList();
  for (let index = 0; index < ids.length; index++) if (ids[index]! >= allBelowId) among.push(ids[index]!);
  among.push(lastId + 1);
  among.all.sort();
  for (let [index, first] = [0, allBelowId]; index < among.length; first = among.get(index++) + 1)
    if (first < among.get(index)) visit(first, among.get(index) - 1);
}

/** Returns the ids from 1 to `lastId` without `sortedIds`. */
export function rangesAround(sortedIds: Iterable<number>, lastId: number): IdRanges {
  const ranges = new IdRanges();
  let next = 1;
  for (const id of sortedIds) {
    ranges.add(next, id - 1);
    next = id + 1;
  }
  ranges.add(next, lastId);
  return ranges;
}
