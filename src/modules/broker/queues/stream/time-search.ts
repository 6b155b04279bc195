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
  // Once a page has held the upper half, the next may well hold all that is left.
  for (let heldHalf = false; lowId < highId;) {
    const afterId: number = heldHalf ? lowId : Math.floor((lowId + highId) / 2);
    const records: StoredMessage[] = await series.read(afterId, PROBE);
    const page = records.filter(({ id }) => id <= highId);
    const [earlier, later] = [page.findLast(isEarlier), page.find((stored) => !isEarlier(stored))];
    heldHalf = (records.at(-1)?.id ?? Infinity) >= highId;
    if (later) laterId = later.id;
    if (earlier) lowId = earlier.id;
    if (!earlier || later || heldHalf) highId = earlier?.id ?? afterId;
  }
  return { earlierId: lowId, laterId };
}
