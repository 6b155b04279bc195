import { z } from 'zod';
import type { Actor } from '../topology/actor.js';
import { MAX_SEARCHED_TEXT_CHARS, searchMessages } from '../topology/search-messages.js';
import { validate } from '../validate.js';
import { MAX_BROWSED, MAX_BROWSED_BYTES } from './listings.js';
import type { FoundMessage, SearchOptions } from './types.js';
import { toQueuedMessage } from './views.js';

const QUERY = z.object({
  text: z.string().max(MAX_SEARCHED_TEXT_CHARS).optional(),
  filter: z.string().optional(),
  sequence: z.int().min(0).optional(),
  messageId: z.string().optional(),
  key: z.string().optional(),
  error: z.string().optional(),
  limit: z.int().min(0).max(MAX_BROWSED).default(100),
});

/** Takes the steps of a search until it has enough. */
export async function search(actor: Actor, queue: string, options: SearchOptions): Promise<FoundMessage[]> {
  const { sequence, limit, ...query } = validate(QUERY, options);
  const ids = sequence === undefined ? undefined : [sequence];
  const found: FoundMessage[] = [];
  let [scanned, bytes] = [0, 0];
  let cursor: string | undefined;
  while (found.length < limit && bytes < MAX_BROWSED_BYTES) {
    options.signal?.throwIfAborted();
    const page = await searchMessages(actor, queue, { ...query, ids, cursor, limit: limit - found.length });
    for (const { queue: holder, state, message } of page.matches) {
      found.push({ ...toQueuedMessage(message), queue: holder.name, state });
      bytes += message.message.size;
    }
    scanned += page.scanned;
    options.onProgress?.(scanned, Math.max(page.total, scanned));
    if (page.next === undefined) break;
    cursor = page.next;
  }
  return found;
}
