import { expect, it } from '@jest/globals';
import { MIB } from '../limits.js';
import { GarbageWatch } from './garbage-watch.js';

it.each([
  [300, [70, 110]],
  [150, []],
])('at %i of 400 MiB, collects when buffers have grown to %j MiB', (resident, expected) => {
  const collectedAt: number[] = [];
  let buffers = 0;
  const gauge = {
    read: () => ({ residentBytes: resident * MIB, bufferBytes: buffers * MIB }),
    startCollection: () => void collectedAt.push(buffers),
  };
  const watch = new GarbageWatch(gauge, 400 * MIB);
  for (buffers of [50, 40, 60, 70, 90, 80, 100, 110]) watch.check();
  expect(collectedAt).toEqual(expected);
});

it('collects whenever the process has grown by a fiftieth of its limit, as it does with the heap', () => {
  const collectedAt: number[] = [];
  let resident = 0;
  const gauge = {
    read: () => ({ residentBytes: resident * MIB, bufferBytes: 0 }),
    startCollection: () => void collectedAt.push(resident),
  };
  const watch = new GarbageWatch(gauge, 400 * MIB);
  for (resident of [300, 305, 310, 310, 310, 290, 296, 299, 299]) watch.check();
  expect(collectedAt).toEqual([310, 299]);
});
