import { describe, expect, it } from '@jest/globals';
import { newTally, simulate } from './simulation.js';

describe('the broker, under simulated power cuts, kills and bad disks', () => {
  it('keeps its promises for a fixed set of seeds', async () => {
    const tally = newTally();
    for (let seed = 1; seed <= 10; seed++) await simulate(seed, tally);
    expect(Object.entries(tally).filter(([, count]) => count === 0)).toEqual([]);
  }, 120_000);

  it('drains a consumer group once a disk that was behind has caught up', async () => {
    expect((await simulate(5_000_328)).seeks).toBeGreaterThan(0);
  }, 60_000);

  it('repeats a seed exactly', async () => {
    expect(await simulate(11)).toEqual(await simulate(11));
  });
});
