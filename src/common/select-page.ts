import type { Steps } from './pacer.js';

const VISITS_PER_STEP = 1000;

export interface PageRequest<Source, Item> {
  /** Gives nothing for what does not belong in the list. */
  readonly pick: (source: Source) => Item | undefined;
  readonly compare: (left: Item, right: Item) => number;
  readonly offset: number;
  readonly limit: number;
}

/** Finds one page of a sorted list, and its length. It sorts only what could reach that page, since there may be millions. */
export function* selectPage<Source, Item>(
  sources: Iterable<Source>,
  { pick, compare, offset, limit }: PageRequest<Source, Item>,
): Steps<{ items: Item[]; matching: number }> {
  const end = offset + limit;
  let first: Item[] = [];
  let last: Item | undefined;
  let [visited, matching] = [0, 0];
  for (const source of sources) {
    const item = pick(source);
    if (item !== undefined) {
      matching++;
      if ((last === undefined || compare(item, last) < 0) && first.push(item) >= 2 * end) {
        first = first.sort(compare).slice(0, end);
        last = first.at(-1);
      }
    }
    if (++visited % VISITS_PER_STEP === 0) yield;
  }
  return { items: first.sort(compare).slice(offset, end), matching };
}
