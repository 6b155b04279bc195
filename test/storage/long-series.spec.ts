import { describe, expect, it, jest } from '@jest/globals';
import type { File } from '../simulation/volume.js';
import { range, SimulatedStore } from './simulated-store.js';
import { stored } from './store-contract.js';

describe('a long series', () => {
  it.each<[string, (id: number) => number, number]>([
    ['small', () => 20, 4],
    ['larger than the spacing of the index', () => 800, 4],
    ['small at first and then large', (id) => (id < 900 ? 0 : 400), 16],
    ['small with large ones among them', (id) => (id % 10 === 0 ? 3000 : 0), 24],
  ])('finds an id in a few reads of an unread file, whose records are %s', async (_, sizeOf, maxReads) => {
    const limits = { journalBytes: 100_000, segmentBytes: 2_000_000, stepBytes: 16_000 };
    const subject = await new SimulatedStore(limits).open();
    for (const id of range(1, 1000)) subject.series().append(stored(id, {}, 'x'.repeat(sizeOf(id))));
    for (const id of [1, 333, 850, 950, 1000]) {
      await subject.restart();
      const reads = jest.spyOn(subject.disk, 'read');
      const page = await subject.run(subject.series().read(id - 1, { messages: 256, bytes: 500 }));
      expect(page![0]!.id).toBe(id);
      expect(reads.mock.calls.length).toBeLessThanOrEqual(maxReads);
    }
  });

  it('appends to queue_stat.json, keeps it short, and starts from it without a scan', async () => {
    const subject = await new SimulatedStore({ segmentBytes: 1000, statLineSegments: 3 }).open();
    const stat = () => subject.volume.get<File>(subject.files(/queue_stat/)[0]!).visible.toString();
    await subject.append(range(1, 300));
    await subject.rest();
    const before = stat();
    await subject.append(range(301, 310));
    await subject.rest();
    expect(stat().slice(0, before.length)).toBe(before);
    expect(
      stat()
        .slice(before.length)
        .match(/dataBytes/g),
    ).toHaveLength(1);

    for (const id of range(1, 30)) {
      await subject.remove([10 * id]);
      await subject.rest();
      expect(stat().match(/dataBytes/g)!.length).toBeLessThanOrEqual(2 * subject.files(/\.data$/).length);
    }
    // A scan would find this damage, and report it.
    for (const path of subject.files(/\.data$/)) subject.flip(path, 100);
    await subject.open();
    expect([subject.series().recovered.count, subject.logs]).toEqual([280, []]);
  });
});
