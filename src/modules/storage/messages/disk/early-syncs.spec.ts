import { setImmediate as turn } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { type Disk, SyncError, type WritableFile } from './disk.js';
import { EarlySyncs } from './early-syncs.js';

const STEP = Buffer.alloc(60);
const FAILURE = new SyncError('file', new Error('EIO'));

function heldSyncs() {
  const syncs: Array<{ resolve: () => void; reject: (error: Error) => void }> = [];
  const file = {
    write: async () => undefined,
    writeUncached: async () => 50,
    sync: () => new Promise<void>((resolve, reject) => syncs.push({ resolve, reject })),
    close: jest.fn(async () => undefined),
  };
  const disk = { open: async () => file } as unknown as Disk;
  const earlySyncs = new EarlySyncs(100);
  const run = (use: (file: WritableFile) => Promise<void>) => earlySyncs.withFile(disk, 'file', use);
  return { syncs, close: file.close, run };
}

describe('a long write', () => {
  it('goes on beside one early sync at a time, and ends in a sync of its own', async () => {
    const { syncs, close, run } = heldSyncs();
    const started: number[] = [];
    const done = run(async (file) => {
      for (let step = 0; step < 5; step++) started.push(await file.write(STEP, 0).then(() => syncs.length));
      await file.sync();
    });
    await turn();
    expect([started, syncs.length]).toEqual([[0, 1, 1, 1, 1], 1]);
    syncs[0]!.resolve();
    await turn();
    expect([syncs.length, close.mock.calls.length]).toEqual([2, 0]);
    syncs[1]!.resolve();
    await done;
    expect(close).toHaveBeenCalledTimes(1);
  });

  it('counts only what an uncached write has left in the cache', async () => {
    const { syncs, run } = heldSyncs();
    await run(async (file) => {
      await file.writeUncached(Buffer.alloc(1000), 0);
      expect(syncs).toHaveLength(0);
      await file.writeUncached(Buffer.alloc(1000), 0);
      expect(syncs).toHaveLength(1);
      syncs[0]!.resolve();
    });
  });

  it("starts no early sync while another file's runs", async () => {
    const { syncs, run } = heldSyncs();
    const first = run((file) => file.write(Buffer.alloc(100), 0));
    await run(async (file) => {
      await file.write(Buffer.alloc(100), 0);
      expect(syncs).toHaveLength(1);
      syncs[0]!.resolve();
      await first;
      await file.write(STEP, 0);
      expect(syncs).toHaveLength(2);
      syncs[1]!.resolve();
    });
  });

  it.each<[string, (file: WritableFile) => Promise<void>]>([
    ['the last sync would succeed', (file) => file.write(STEP, 0).then(() => file.sync())],
    ['a write fails too', () => Promise.reject(new Error('ENOSPC'))],
  ])('fails with an early sync, though %s', async (_, finish) => {
    const { syncs, close, run } = heldSyncs();
    close.mockRejectedValue(new Error('EIO at close'));
    const done = run(async (file) => {
      await file.write(Buffer.alloc(100), 0);
      syncs[0]!.reject(FAILURE);
      await turn();
      await finish(file);
    });
    await expect(done).rejects.toBe(FAILURE);
    expect([syncs.length, close.mock.calls.length]).toEqual([1, 1]);
  });
});
