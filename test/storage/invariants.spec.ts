import { describe, expect, it } from '@jest/globals';
import type { Series } from '../../src/modules/storage/messages/series.js';
import { BODY, range, SimulatedStore } from './simulated-store.js';
import { ORDERS, readAll, stored } from './store-contract.js';

describe("the file store's invariants", () => {
  it('refuse an id that does not rise, and store nothing of it', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append([5]);
    expect(() => subject.series().append(stored(5))).toThrow('the ids of a series must rise');
    await subject.restart();
    expect(await subject.ids()).toEqual([5]);
  });

  it('refuse a commit without a begin', async () => {
    const { store } = await new SimulatedStore().open();
    expect(() => store.commit()).toThrow('a commit needs a begin');
  });

  it('notice totals that went wrong', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append([1]);
    await subject.restart();
    subject.series().remove(1, BODY.length + 1);
    expect(() => subject.store.checkInvariants()).toThrow('has a segment with impossible totals');
  });

  it('notice that the image of a journal file was overwritten', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append([1]);
    const { image } = (subject.series() as Series).runs[0]!.file;
    for (const piece of image.pieces(0, image.size)) piece.fill(0);
    expect(() => subject.store.checkInvariants()).toThrow("differs from the journal's bytes");
  });
});

describe('a queue that is opened a second time in one process', () => {
  it('finds its room for transient messages empty, and may use the same ids', async () => {
    const subject = await new SimulatedStore().open();
    const fill = (ids: number[]) => {
      const series = subject.store.scratch(ORDERS).series(0);
      for (const id of ids) series.append(stored(id, {}, BODY));
      return series;
    };
    fill(range(1, 100));
    await subject.rest();
    const series = fill(range(1, 40));
    await subject.rest();
    expect((await subject.run(readAll(series)))!.map(({ id }) => id)).toEqual(range(1, 40));
  });
});
