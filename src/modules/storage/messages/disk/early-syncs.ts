import type { Disk, WritableFile } from './disk.js';

/**
 * As `withFile`, for a long write that ends in a sync. Whenever `everyBytes` are written, a sync starts beside the
 * next writes. The disk thus works while they are prepared, and no other file's sync waits behind all of them at once.
 */
export async function withEarlySyncs<Result>(
  disk: Disk,
  path: string,
  everyBytes: number,
  use: (file: WritableFile) => Promise<Result>,
): Promise<Result> {
  const file = await disk.open(path);
  let unsyncedBytes = 0;
  // One that fails stays here, since the system reports a failure only once.
  let earlySync: Promise<void> | undefined = undefined;
  try {
    return await use({
      ...file,
      async write(bytes, position) {
        await file.write(bytes, position);
        unsyncedBytes += bytes.length;
        if (unsyncedBytes < everyBytes || earlySync) return;
        unsyncedBytes = 0;
        earlySync = file.sync();
        earlySync.then(
          () => (earlySync = undefined),
          () => undefined,
        );
      },
      async sync() {
        await earlySync;
        await file.sync();
      },
    });
  } finally {
    // A failed sync outranks a failed write, which would only be tried again.
    await Promise.resolve(earlySync).finally(() => file.close());
  }
}
