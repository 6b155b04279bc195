import { MAX_BROWSED_BYTES, MAX_SCANNED_PER_BROWSE } from '../features/inspector.js';
import { isSelected } from '../features/message-search.js';
import type { BrowsedMessage, BrowsedPage, BrowseRequest } from '../queue-handle.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import type { StreamPages } from './stream-pages.js';

/** Lists a stream's messages. The id of each is its offset plus one, so `afterId` is the offset to start at. */
export async function browseStream(pages: StreamPages, request: BrowseRequest): Promise<BrowsedPage> {
  const messages: BrowsedMessage[] = [];
  const wanted = request.ids && new Set(request.ids);
  const sortedIds = request.ids?.toSorted((left, right) => left - right);
  let [offset, scanned, bytes] = [request.afterId, 0, 0];
  while (scanned < MAX_SCANNED_PER_BROWSE) {
    if (sortedIds) offset = (sortedIds.find((id) => id > offset) ?? Infinity) - 1;
    const page = await pages.read(await pages.locate({ offset }), SCAN_LIMIT, (message) =>
      isSelected(message, request),
    );
    for (const { offset: at, message, storedAtMs: enqueuedAtMs } of page.messages) {
      if (wanted && !wanted.has(at + 1)) continue;
      if (messages.length >= request.limit || bytes >= MAX_BROWSED_BYTES)
        return { messages, nextAfterId: at };
      messages.push({
        id: at + 1,
        message,
        enqueuedAtMs,
        dueAtMs: undefined,
        deliveryCount: 0,
        failedAttempts: 0,
      });
      bytes += message.size;
    }
    if (page.resumeOffset >= page.nextOffset || page.resumeOffset <= offset)
      return { messages, nextAfterId: undefined };
    scanned += page.resumeOffset - page.fromOffset;
    offset = page.resumeOffset;
  }
  return { messages, nextAfterId: offset };
}
