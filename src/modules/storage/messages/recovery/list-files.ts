import { join } from 'node:path';
import { FILE_HEADER_BYTES, refuseNewerFormat } from '../format/file-header.js';
import { JOURNAL_DIRECTORY, JournalFile, journalPath } from '../journal/journal-file.js';
import { JournalImage } from '../journal/journal-image.js';
import { SPARE_SUFFIX } from '../journal/spare-files.js';
import { queueIdOfFolder, QUEUES_DIRECTORY } from '../queue-folder.js';
import { decodeQueueStat, QUEUE_STAT_FILE, type QueueStat } from '../queue-stat.js';
import { parseSegmentFile } from '../segments/segment-name.js';
import type { StoreContext } from '../store-context.js';

export interface FolderListing {
  readonly id: string;
  readonly name: string;
  /** This holds the size of each file, by its name. */
  readonly sizes: ReadonlyMap<string, number>;
  readonly stat: QueueStat | undefined;
}

export interface FileListing {
  readonly journals: readonly JournalFile[];
  readonly sparePaths: readonly string[];
  readonly folders: readonly FolderListing[];
}

/**
 * Lists a data directory and reads its journal. Nothing is written, so a newer format is refused before any
 * change.
 */
export async function listFiles(context: StoreContext): Promise<FileListing> {
  const { disk, root, log } = context;
  const journals: JournalFile[] = [];
  const sparePaths: string[] = [];
  for (const { name, size } of await disk.list(join(root, JOURNAL_DIRECTORY))) {
    if (name.endsWith(SPARE_SUFFIX)) sparePaths.push(join(root, JOURNAL_DIRECTORY, name));
    if (!/^\d+\.log$/.test(name)) continue;
    const path = journalPath(root, parseInt(name));
    const bytes = await disk.read(path, 0, size);
    refuseNewerFormat('journal', bytes, path);
    journals.push(new JournalFile(parseInt(name), new JournalImage(bytes, context.blocks)));
  }
  const folders = new Map<string, FolderListing>();
  for (const { name, isDirectory } of await disk.list(join(root, QUEUES_DIRECTORY))) {
    if (!isDirectory) continue;
    const id = queueIdOfFolder(name);
    if (id && !folders.has(id)) folders.set(id, await listFolder(context, id, name));
    else
      log.warn(
        `${join(root, QUEUES_DIRECTORY, JSON.stringify(name))} is no queue's folder, and is left alone.`,
      );
  }
  return {
    journals: journals.sort((left, right) => left.number - right.number),
    sparePaths,
    folders: [...folders.values()],
  };
}

async function listFolder({ disk, root }: StoreContext, id: string, name: string): Promise<FolderListing> {
  const folder = join(root, QUEUES_DIRECTORY, name);
  const sizes = new Map((await disk.list(folder)).map((file) => [file.name, file.size]));
  let stat: QueueStat | undefined;
  for (const [file, size] of sizes) {
    const path = join(folder, file);
    const extension = parseSegmentFile(file)?.extension;
    if (file === QUEUE_STAT_FILE) stat = decodeQueueStat(await disk.read(path, 0, size), path);
    else if (extension === 'data' || extension === 'acks') {
      refuseNewerFormat(extension, await disk.read(path, 0, FILE_HEADER_BYTES), path);
    }
  }
  return { id, name, sizes, stat };
}
