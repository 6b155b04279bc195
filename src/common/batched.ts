import pLimit from 'p-limit';

/**
 * Lets calls that overlap share a run of `work`, which gets up to `maxItems` of their items. Runs take turns, and
 * a call never joins one that has begun, so its result is never older than the call.
 */
export function batched<Result, Item = void>(
  work: (items: Item[]) => Promise<Result>,
  maxItems: number = Infinity,
): (item: Item) => Promise<Result> {
  const serially = pLimit(1);
  let next: { items: Item[]; result: Promise<Result> } | undefined;
  return (item) => {
    if (!next || next.items.length >= maxItems) {
      const items: Item[] = [];
      const result = serially(() => {
        if (next?.items === items) next = undefined;
        return work(items);
      });
      next = { items, result };
    }
    next.items.push(item);
    return next.result;
  };
}
