import { randomInt } from 'node:crypto';
import type { JournalFile } from './journal/journal-file.js';
import type { PendingRun } from './journal/pending-run.js';
import type { QueueFolder } from './queue-folder.js';
import { RecordWriter } from './segments/record-writer.js';
import { Segment } from './segments/segment.js';
import type { Series } from './series.js';
import type { StoreContext } from './store-context.js';

/** Moves a queue's live messages from a journal file to its segments. */
export async function saveMessages(
  context: StoreContext,
  folder: QueueFolder,
  file: JournalFile,
): Promise<void> {
  for (const series of folder.allSeries.values()) {
    for (let [run] = series.runs; run?.file === file; [run] = series.runs) {
      if (run.liveCount > 0 || series.segments.at(-1)?.awaitsCheckpoint)
        await saveRun(context, folder, series, run);
      else series.runs.shift()!.release();
    }
  }
}

/**
 * Captures the acks that a queue's files lack so far. The function that it returns writes them, and must be
 * called only once the journal has synced them.
 */
export function prepareAcks(folder: QueueFolder): () => Promise<void> {
  const saves: Array<{ segment: Segment; save: () => Promise<void> }> = [];
  for (const { segments, deliveredThroughId } of folder.allSeries.values()) {
    for (const segment of segments) {
      const save = segment.prepareSave(deliveredThroughId);
      if (save) saves.push({ segment, save });
    }
  }
  return async () => {
    for (const { segment, save } of saves) {
      if (segment.acks.size === 0) folder.namesChanged = true;
      await save();
    }
  };
}

async function saveRun(
  context: StoreContext,
  folder: QueueFolder,
  series: Series,
  run: PendingRun,
): Promise<void> {
  if (run.liveCount > 0) await leaveRoomForAcks(context);
  await folder.create();
  let segment = series.segments.at(-1);
  if (
    !segment ||
    (!segment.awaitsCheckpoint && (segment.damaged || segment.data.size >= context.limits.segmentBytes))
  ) {
    const name = { series: series.number, fromId: run.ids.get(0), generation: randomInt(2 ** 30, 2 ** 31) };
    series.segments.push((segment = new Segment(context, folder.path, name)));
  }
  const { data } = segment;
  if (data.size === 0) folder.namesChanged = true;
  segment.torn = true;
  const { liveCount } = run;
  const written = await context.earlySyncs.withFile(context.disk, data.path, (file) =>
    writeRun(context, new RecordWriter(context, file, data.salt, data.size), series, run).catch(
      async (error: unknown) => {
        // Give back the room that the failed write took, since the journal needs it.
        await file.truncate(data.size).catch(() => undefined);
        throw error;
      },
    ),
  );
  segment.addRecords(written);
  // Records that outlive their journal file seldom change during the write, which saves a search for each.
  if (run.liveCount < liveCount || run.counts.size > 0)
    segment.catchUp(written, { has: (id) => run.has(id), countsOf: (id) => run.counts.get(id) });
  series.runs.shift();
  run.release();
  written.release();
}

async function writeRun(
  { limits: { stepBytes } }: StoreContext,
  writer: RecordWriter,
  series: Series,
  run: PendingRun,
): Promise<RecordWriter> {
  for (let index = 0; index < run.ids.length;) {
    index = copyStep(run, index, writer, stepBytes);
    if (writer.bufferedBytes >= stepBytes)
      await (series.isWorthCaching ? writer.flush() : writer.flushUncached());
    else if (index < run.ids.length) await writer.addLarge(run, index++, stepBytes);
  }
  await writer.finish();
  return writer;
}

/** Copies records from `index` on, until the buffer is full or one is too large for it. Returns the next index. */
function copyStep(run: PendingRun, index: number, writer: RecordWriter, stepBytes: number): number {
  for (; index < run.ids.length && writer.bufferedBytes < stepBytes; index++) {
    if (!run.isLiveAt(index)) continue;
    const size = run.sizeAt(index);
    if (size > stepBytes) break;
    writer.addPending(run, index, size);
  }
  return index;
}

/**
 * A checkpoint gives each queue its own copy of a message, so it can take far more room than the journal did.
 * If it took the last byte of the disk, no ack could be written to free one.
 */
async function leaveRoomForAcks({ disk, root, limits }: StoreContext): Promise<void> {
  const freeBytes = await disk.freeBytes(root).catch(() => Infinity);
  if (freeBytes < Math.min(limits.minFreeBytes, limits.journalBytes))
    throw new Error('the last free space is kept for acks');
}
