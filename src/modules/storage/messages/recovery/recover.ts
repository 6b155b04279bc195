import { join } from 'node:path';
import type { QueueIdentity } from '../../../broker/ports/message-store.js';
import type { Operation } from '../format/operations.js';
import { StateChanges } from '../format/state-changes.js';
import { JOURNAL_DIRECTORY, type JournalFile, NO_SUM } from '../journal/journal-file.js';
import { folderName, type QueueFolder, QUEUES_DIRECTORY } from '../queue-folder.js';
import type { Repository } from '../repository.js';
import type { Series } from '../series.js';
import { readJournal } from './read-journal.js';
import { recoverFolder } from './recover-folder.js';
import { listFiles } from './list-files.js';

/**
 * Rebuilds a repository from its files. A crash at any point of this leaves them recoverable. Returns
 * the folders that hold messages of queues that are not in `queues`.
 */
export async function recover(
  repository: Repository,
  queues: readonly QueueIdentity[],
  rescanAll: boolean = false,
): Promise<QueueFolder[]> {
  const { context, journal, folders, maintenance } = repository;
  const { disk, root } = context;
  const found = await listFiles(context);
  const directories = [join(root, JOURNAL_DIRECTORY), join(root, QUEUES_DIRECTORY)];
  for (const directory of directories) await disk.makeDirectory(directory);
  for (const path of found.sparePaths) await disk.remove(path);
  for (const directory of [root, ...directories]) await disk.syncDirectory(directory);

  const listings = new Map(found.folders.map((each) => [each.id, each]));
  const known = new Map(queues.map((queue) => [queue.id, queue]));
  const folderOf = (id: string): QueueFolder =>
    repository.folder(
      id,
      () => listings.get(id)?.name ?? folderName(known.get(id) ?? { id, name: 'unknown' }),
    );
  const replayed = new Map<Series, StateChanges>();
  for (const file of found.journals) {
    for (const operation of await readJournal(context, file, file === found.journals.at(-1))) {
      if (operation.type === 'synced') continue;
      const folder = folderOf(operation.queueId);
      file.queueIds.add(folder.id);
      if (operation.type !== 'destroy') replay(folder.series(operation.series), operation, file, replayed);
      else {
        folders.delete(folder.id);
        if (listings.delete(folder.id)) maintenance.foldersToDelete.push(folder);
      }
    }
  }
  journal.resumeAfter(found.journals);

  for (const each of listings.values()) {
    const folder = folderOf(each.id);
    folder.exists = true;
    await recoverFolder(context, folder, each, replayed, rescanAll);
  }
  for (const folder of folders.values()) for (const series of folder.allSeries.values()) summarize(series);

  const unknownFolders = [...folders.values()].filter(
    (folder) => !known.has(folder.id) && (folder.exists || holdsMessages(folder)),
  );
  for (const file of found.journals) {
    if (unknownFolders.some(({ id }) => file.queueIds.has(id))) maintenance.preserved.add(file);
  }
  return unknownFolders;
}

function replay(
  series: Series,
  operation: Exclude<Operation, { type: 'synced' | 'destroy' }>,
  file: JournalFile,
  replayed: Map<Series, StateChanges>,
): void {
  if (operation.type === 'append')
    return series.addPending(file, operation.id, operation.headAt, operation.contentAt, NO_SUM);
  if (!replayed.has(series)) replayed.set(series, new StateChanges());
  const older = replayed.get(series)!;
  series.lastId = Math.max(series.lastId, operation.type === 'remove' ? operation.lastId : operation.id);
  if (operation.type === 'delivered')
    series.deliveredThroughId = Math.max(series.deliveredThroughId, operation.id);
  else if (operation.type === 'update')
    (series.runOf(operation.id) ?? older).counts.set(operation.id, operation.counts);
  else {
    for (const run of series.runs) run.remove(operation.firstId, operation.lastId);
    older.removed.add(
      operation.firstId,
      Math.min(operation.lastId, (series.runs[0]?.ids.first ?? Infinity) - 1),
    );
  }
}

function summarize(series: Series): void {
  let [count, bodyBytes] = [0, 0];
  for (const { live, lastId, name, savedDeliveredThroughId, reservedThroughId } of series.segments) {
    count += live.count;
    bodyBytes += live.bodyBytes;
    series.lastId = Math.max(series.lastId, lastId, name.fromId, reservedThroughId);
    series.deliveredThroughId = Math.max(series.deliveredThroughId, savedDeliveredThroughId);
  }
  for (const run of series.runs) {
    count += run.liveCount;
    for (let index = 0; index < run.ids.length; index++)
      if (run.isLiveAt(index)) bodyBytes += run.bodySizeAt(index);
  }
  series.recovered = { count, bodyBytes, deliveredThroughId: series.deliveredThroughId };
}

function holdsMessages(folder: QueueFolder): boolean {
  return [...folder.allSeries.values()].some(({ recovered }) => recovered.count > 0);
}
