import type { MessageSeries, StoredMessage } from '../../ports/message-store.js';
import { PROBE, type StreamLog } from './stream-log.js';

type IsEarlier = (stored: StoredMessage) => boolean;

/**
 * Gives the offset of the first message on disk for which `isEarlier` is false, or else the end. It bisects
 * the boundaries, and then the messages of one segment.
 */
export async function searchByTime(log: StreamLog, isEarlier: IsEarlier): Promise<number> {
  const { first, last, syncedOffset } = log;
  // A boundary has the time of the message before it, and the id of the one after it.
  const around = await bisect(log.boundaries, first.offset + 1, last.offset + 1, isEarlier);
  const endOffset = Math.min(around.laterId - 1, syncedOffset);
  const { earlierId } = await bisect(log.messages, around.earlierId - 1, endOffset, isEarlier);
  return Math.min(earlierId, syncedOffset);
}

/** Finds the last earlier record and the first later one among the ids after `lowId`, through `highId`. */
async function bisect(
  series: MessageSeries,
  lowId: number,
  highId: number,
  isEarlier: IsEarlier,
): Promise<{ earlierId: number; laterId: number }> {
  let laterId = Infinity;
  // Where ids are sparse, a half is often empty. Then few records are left, and one page may hold them all.
  for (let wasEmpty = false; lowId < highId;) {
    const afterId: number = wasEmpty ? lowId : Math.floor((lowId + highId) / 2);
    const page: StoredMessage[] = (await series.read(afterId, PROBE)).filter(({ id }) => id <= highId);
    const [earlier, later] = [page.findLast(isEarlier), page.find((stored) => !isEarlier(stored))];
    wasEmpty = page.length === 0;
    if (later) laterId = later.id;
    if (earlier) lowId = earlier.id;
    if (!earlier || later) highId = earlier?.id ?? afterId;
  }
  return { earlierId: lowId, laterId };
}
