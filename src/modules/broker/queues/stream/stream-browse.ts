import { MAX_BROWSED_BYTES, scanLimitOf } from '../features/inspector.js';
import { MessageMatcher } from '../features/message-matcher.js';
import type { BrowsedMessage, BrowsedPage, BrowseRequest } from '../queue-handle.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import type { Selector } from './selection.js';
import type { StreamPages } from './stream-pages.js';

/** Lists a stream's messages. The id of each is its offset plus one, so `afterId` is the offset to start at. */
export async function browseStream(pages: StreamPages, request: BrowseRequest): Promise<BrowsedPage> {
  const messages: BrowsedMessage[] = [];
  const wanted = request.ids && new Set(request.ids);
  const sortedIds = request.ids?.toSorted((left, right) => left - right);
  const [matcher, scanLimit] = [new MessageMatcher(request), scanLimitOf(request)];
  let [offset, scanned, scannedBytes, bytes] = [request.afterId, 0, 0, 0];
  let refusal: unknown;
  // A reader gets a message that its selector cannot decide, but a search must not show that as a match.
  const select: Selector = (message, budget) => {
    const stepsBefore = matcher.steps;
    scannedBytes += message.size;
    try {
      return refusal === undefined && matcher.matches(message);
    } catch (error) {
      refusal = error;
      return false;
    } finally {
      budget.spent += matcher.steps - stepsBefore;
    }
  };
  while (scanned < scanLimit.messages && scannedBytes < scanLimit.bytes) {
    if (sortedIds) offset = (sortedIds.find((id) => id > offset) ?? Infinity) - 1;
    const page = await pages.read(await pages.locate({ offset }), SCAN_LIMIT, select);
    if (refusal !== undefined) throw refusal;
    for (const { offset: at, message, storedAtMs: enqueuedAtMs } of page.messages) {
      if (wanted && !wanted.has(at + 1)) continue;
      if (messages.length >= request.limit || bytes >= MAX_BROWSED_BYTES)
        return { messages, scanned: scanned + at - page.fromOffset, nextAfterId: at };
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
    scanned += page.resumeOffset - page.fromOffset;
    if (page.resumeOffset >= page.nextOffset || page.resumeOffset <= offset)
      return { messages, scanned, nextAfterId: undefined };
    offset = page.resumeOffset;
  }
  return { messages, scanned, nextAfterId: offset };
}
