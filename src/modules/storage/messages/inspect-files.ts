import { join } from 'node:path';
import type { QueueIdentity } from '../../broker/ports/message-store.js';
import type { Damage } from './damage-log.js';
import type { Disk } from './disk/disk.js';
import { withoutWrites } from './disk/disk-views.js';
import { type FileStoreOptions, storeContext } from './file-message-store.js';
import { JOURNAL_DIRECTORY } from './journal/journal-file.js';
import { QUEUES_DIRECTORY } from './queue-folder.js';
import { recover } from './recovery/recover.js';
import { Repository } from './repository.js';

export interface FileReport {
  /** This counts the live messages of each series, by queue id. */
  readonly counts: ReadonlyMap<
    string,
    ReadonlyMap<number, { count: number; bodyBytes: number; lastId: number }>
  >;
  readonly strayFolders: ReadonlyArray<{ readonly id: string; readonly path: string }>;
  readonly damage: readonly Damage[];
  /** These describe what recovery repairs without a loss, such as a torn tail. */
  readonly notes: readonly string[];
}

/** Runs recovery over every byte of a stopped broker's files, and writes nothing. */
export async function inspectFiles(
  options: Omit<FileStoreOptions, 'log'>,
  queues: readonly QueueIdentity[],
  onProgress: (share: number) => void,
): Promise<FileReport> {
  const ignore = (): void => undefined;
  const notes: string[] = [];
  const log = { log: ignore, warn: (note: string) => void notes.push(note), error: ignore };
  let [readBytes, totalBytes] = [0, 1];
  for (const name of [JOURNAL_DIRECTORY, QUEUES_DIRECTORY])
    totalBytes += await sizeOf(options.disk, join(options.dataDir, name));
  const disk = withoutWrites(options.disk, (bytes) =>
    onProgress(Math.min((readBytes += bytes) / totalBytes, 1)),
  );
  const context = storeContext({ ...options, disk, log });
  const repository = new Repository(context, { filled: ignore, congested: ignore, failed: ignore });
  try {
    const unknownFolders = await recover(repository, queues, true);
    onProgress(1);
    const counts = [...repository.folders.values()].map(
      ({ id, allSeries }) =>
        [
          id,
          new Map(
            [...allSeries].map(([number, { recovered, lastId }]) => [number, { ...recovered, lastId }]),
          ),
        ] as const,
    );
    return {
      counts: new Map(counts),
      strayFolders: unknownFolders,
      notes,
      damage: [...context.damage.found.values()],
    };
  } finally {
    await context.disk.close();
  }
}

async function sizeOf(disk: Disk, directory: string): Promise<number> {
  let bytes = 0;
  for (const { name, size, isDirectory } of await disk.list(directory))
    bytes += isDirectory ? await sizeOf(disk, join(directory, name)) : size;
  return bytes;
}
