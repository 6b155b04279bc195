import { z } from 'zod';
import { MAX_LIST_OFFSET, MAX_SEARCH_LENGTH } from '../../broker/queues/features/list-request.js';
import { flag, whole } from '../input.js';
import type { View } from '../views/fields.js';
import { NamedRefusal } from './api-error.js';

/** The parameters of `listing`, for a list that stays in its queue, which sends only the page. */
export const QUEUE_LIST = z.object({
  page: whole(1).optional(),
  page_size: whole(1, 500).default(100),
  search: z.string().max(MAX_SEARCH_LENGTH).optional(),
  sort_reverse: flag.optional(),
});
type Query = z.output<typeof QUEUE_LIST>;

export function pageRequest({ page = 1, page_size: limit, search, sort_reverse: descending }: Query): object {
  const offset = (page - 1) * limit;
  if (offset <= MAX_LIST_OFFSET) return { offset, limit, search, descending };
  throw new NamedRefusal(
    'page_out_of_range',
    `A page may start up to ${MAX_LIST_OFFSET} items into this list. Search it, or reverse its order.`,
  );
}

export function pageAnswer(
  { page = 1 }: Query,
  items: readonly View[],
  { matching, total }: { matching: number; total: number },
): View {
  if (page > 1 && items.length === 0)
    throw new NamedRefusal('page_out_of_range', `There is no page ${page} in a list of ${matching}.`);
  return { items, filtered_count: matching, total_count: total };
}
