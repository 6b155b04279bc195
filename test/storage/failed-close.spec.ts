import { type FileHandle, open } from 'node:fs/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { SyncError } from '../../src/modules/storage/messages/disk/disk.js';
import { NodeDisk } from '../../src/modules/storage/messages/disk/node-disk.js';
import { JournalWriter } from '../../src/modules/storage/messages/journal/journal-writer.js';
import { onCleanup, temporaryDirectory } from '../support/cleanup.js';

// The store tries again after any other error, and a second sync may succeed though the data is gone.
describe('an error from closing does not hide a failed sync', () => {
  it('of a directory', async () => {
    const path = temporaryDirectory();
    const handle = await open(path);
    await handle.close();
    const sync = jest.spyOn(Object.getPrototypeOf(handle) as FileHandle, 'sync');
    onCleanup(() => sync.mockRestore());
    sync.mockImplementation(function (this: FileHandle) {
      const close = this.close.bind(this);
      this.close = () => close().then(() => Promise.reject(new Error('EIO at close')));
      return Promise.reject(new Error('EIO'));
    });
    await expect(new NodeDisk().syncDirectory(path)).rejects.toBeInstanceOf(SyncError);
  });

  it("of a new journal file's name", async () => {
    const failure = new SyncError('journal', new Error('EIO'));
    const close = jest.fn(() => Promise.reject(new Error('EIO at close')));
    const disk = { open: async () => ({ close }), syncDirectory: () => Promise.reject(failure) };
    const writer = new JournalWriter({ root: 'data', disk } as never, { number: 1 } as never);
    await expect(writer.open({ count: 0 } as never)).rejects.toBe(failure);
    expect([writer.isOpen, close.mock.calls.length]).toEqual([false, 1]);
  });
});
