import { expect, test } from '@jest/globals';
import type { StreamLog } from './stream-log.js';
import { searchByTime } from './time-search.js';

const PAGE = 256;

/** A series of `count` records, whose ids are `spacing` apart. It counts its reads. */
function seriesOf(count: number, spacing: number, timeOf: (id: number) => number) {
  const series = {
    reads: 0,
    async read(afterId: number) {
      series.reads++;
      const from = Math.ceil(afterId / spacing);
      const ids = Array.from({ length: Math.min(PAGE, count - from) }, (_, at) => (from + at) * spacing + 1);
      return ids.map((id) => ({ id, enqueuedAtMs: timeOf(id) }));
    },
  };
  return series;
}

/** Searches a stream that took seven messages in each millisecond. */
async function search(segments: number, perSegment: number, atMs: number) {
  const timeAt = (offset: number) => Math.floor(offset / 7);
  const log = {
    first: { offset: 0 },
    last: { offset: (segments - 1) * perSegment },
    syncedOffset: segments * perSegment,
    boundaries: seriesOf(segments, perSegment, (id) => timeAt(id - 2)),
    messages: seriesOf(segments * perSegment, 1, (id) => timeAt(id - 1)),
  };
  const offset = await searchByTime(log as unknown as StreamLog, (stored) => stored.enqueuedAtMs < atMs);
  return { offset, boundaryReads: log.boundaries.reads, messageReads: log.messages.reads };
}

test.each([
  { segments: 1, perSegment: 200, boundaryReads: 0, messageReads: 2 },
  { segments: 200, perSegment: 100_000, boundaryReads: 2, messageReads: 10 },
  { segments: 100_000, perSegment: 3, boundaryReads: 10, messageReads: 2 },
])('finds any time among $segments segments in a few reads', async ({ segments, perSegment, ...most }) => {
  const count = segments * perSegment;
  for (let step = -1; step <= 202; step++) {
    const atMs = Math.floor((count / 7 / 201) * step);
    const found = await search(segments, perSegment, atMs);
    expect(found.offset).toBe(Math.min(Math.max(7 * atMs, 0), count));
    expect(found.boundaryReads).toBeLessThanOrEqual(most.boundaryReads);
    expect(found.messageReads).toBeLessThanOrEqual(most.messageReads);
  }
});
