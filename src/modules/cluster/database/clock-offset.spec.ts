import { expect, it } from '@jest/globals';
import { measureClockOffset } from './clock-offset.js';

it.each([
  ['a quick answer', [4], 1, 500],
  ['the first quick answer after a pause', [8000, 3000, 4], 3, 500],
  ['the quickest of ten slow answers', [900, 900, 404, 900, 900, 900, 900, 900, 900, 900], 10, 300],
])("takes the database's clock from %s", async (_, tripsMs, readings, offsetMs) => {
  let [nowMs, count] = [0, 0];
  // The database is 500 ms ahead. A question takes 2 ms to reach it, and the rest is the way back.
  const query = async () => {
    const row = { now_ms: nowMs + 2 + 500 };
    nowMs += tripsMs[count++]!;
    return [row] as never;
  };
  const clock = { wallMs: () => nowMs, monotonicMs: () => nowMs };
  expect([await measureClockOffset({ query }, clock), count]).toEqual([offsetMs, readings]);
});
