import { describe, expect, it } from '@jest/globals';
import { MovableClock } from '../testing/movable-clock.js';
import { atMost, repeat } from './timers.js';

const HOUR_MS = 3_600_000;

describe('atMost', () => {
  it('gives the result of work that ends in time', async () => {
    expect(await atMost(new MovableClock(), HOUR_MS, Promise.resolve(7))).toBe(7);
  });

  it('stops waiting at the limit', async () => {
    const clock = new MovableClock();
    const waiting = atMost(clock, HOUR_MS, new Promise(() => undefined));
    clock.skip(HOUR_MS);
    await expect(waiting).resolves.toBeUndefined();
  });

  it('passes on a failure, and leaves no timer behind', async () => {
    let timers = 0;
    const clock = { setTimer: () => (timers++, { cancel: () => timers-- }) };
    await expect(atMost(clock, HOUR_MS, Promise.reject(new Error('broken')))).rejects.toThrow('broken');
    expect(timers).toBe(0);
  });
});

describe('repeat', () => {
  it('calls once for a long gap, and stops when its own callback cancels it', () => {
    const clock = new MovableClock();
    let calls = 0;
    const timer = repeat(clock, HOUR_MS, () => ++calls === 2 && timer.cancel());
    const callsAfterEachGap = [1, 2, 3].map(() => (clock.skip(10 * HOUR_MS), calls));
    expect(callsAfterEachGap).toEqual([1, 2, 2]);
  });
});
