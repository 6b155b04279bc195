import { type Disk, withFile, type WritableFile } from './disk.js';

/**
 * Syncs a long write as it goes. The disk thus works while the next steps are prepared, and no other file's sync
 * waits behind all of them at once.
 */
export class EarlySyncs {
  /** One runs at a time in a store, since it takes a thread beside that of its file's writes. */
  private isRunning = false;

  /** A sync starts once `everyBytes` of a file have gone into the page cache. */
  constructor(private readonly everyBytes: number) {}

  /** As `withFile`. `use` must still end in a sync of its own. */
  withFile<Result>(disk: Disk, path: string, use: (file: WritableFile) => Promise<Result>): Promise<Result> {
    return withFile(disk, path, async (file) => {
      let cachedBytes = 0;
      // One that fails stays here, since the system reports a failure only once.
      let earlySync: Promise<void> | undefined = undefined;
      const noteCached = (bytes: number): number => {
        cachedBytes += bytes;
        if (cachedBytes < this.everyBytes || earlySync || this.isRunning) return bytes;
        cachedBytes = 0;
        this.isRunning = true;
        earlySync = file.sync().finally(() => (this.isRunning = false));
        earlySync.then(
          () => (earlySync = undefined),
          () => undefined,
        );
        return bytes;
      };
      try {
        return await use({
          ...file,
          async write(bytes, position) {
            await file.write(bytes, position);
            noteCached(bytes.length);
          },
          writeUncached: async (bytes, position) => noteCached(await file.writeUncached(bytes, position)),
          async sync() {
            await earlySync;
            await file.sync();
          },
        });
      } finally {
        // A failed sync outranks a failed write, which would only be tried again.
        await Promise.resolve(earlySync);
      }
    });
  }
}
