import type { QueueHandle } from '../../broker/queues/queue-handle.js';
import { locate } from '../../broker/queues/stream/locate.js';
import type { View } from './fields.js';

/** Each interval costs one search by time. */
const MAX_INTERVALS = 30;
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const ROUND_SPANS_MS = [
  ...[1, 2, 5, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 6, 12].map((hours) => hours * HOUR),
];

/** Counts a stream's messages in equal intervals of time, from its oldest to its newest. */
export async function timelineView(stream: QueueHandle): Promise<View> {
  const [first, last] = [await locate(stream, 'first'), await locate(stream, 'last')];
  const oldestAtMs = first.headAtMs;
  if (oldestAtMs === undefined) return { oldest_at: null, newest_at: null, interval_ms: null, intervals: [] };
  const newestAtMs = last.headAtMs ?? oldestAtMs;
  // The first interval starts at a round time before the oldest message, which may take one more.
  const leastMs = (newestAtMs - oldestAtMs) / (MAX_INTERVALS - 1);
  const spanMs = ROUND_SPANS_MS.find((ms) => ms >= leastMs) ?? Math.ceil(leastMs / DAY) * DAY;
  const intervals: View[] = [];
  let offset = first.fromOffset;
  for (let atMs = Math.floor(oldestAtMs / spanMs) * spanMs; atMs <= newestAtMs; atMs += spanMs) {
    const endMs = atMs + spanMs;
    const endOffset =
      endMs > newestAtMs ? last.nextOffset : (await locate(stream, { atMs: endMs })).fromOffset;
    intervals.push({ at: atMs, offset, messages: Math.max(endOffset - offset, 0) });
    offset = endOffset;
  }
  return {
    oldest_at: Math.floor(oldestAtMs),
    newest_at: Math.floor(newestAtMs),
    interval_ms: spanMs,
    intervals,
  };
}
