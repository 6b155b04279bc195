import type { Damage } from '../damage-log.js';
import { withFile } from '../disk/disk.js';
import { FILE_HEADER_BYTES } from '../format/file-header.js';
import { FRAME_HEADER_BYTES, scanFrames } from '../format/frames.js';
import { type Operation, readOperations } from '../format/operations.js';
import { MalformedFrameError } from '../format/records.js';
import { type JournalFile, journalPath } from '../journal/journal-file.js';
import type { StoreContext } from '../store-context.js';

/**
 * Returns the valid operations of a journal file. Bad bytes are damage if a later entry says that they were
 * synced, and are skipped. Otherwise they start the torn tail, which is the write that a crash interrupted,
 * or what is left of the file's earlier use, and everything from there on is cut off.
 */
export async function readJournal(
  context: StoreContext,
  file: JournalFile,
  isLast: boolean,
): Promise<Operation[]> {
  // A file that was read from disk is one block.
  const { bytes, view, size } = file.image.tail;
  const path = journalPath(context.root, file.number);
  const operations: Operation[] = [];
  const gaps: Array<Damage & { operationsBefore: number }> = [];
  // A file is synced whole before the next one is made.
  let syncedSize = isLast ? 0 : size;
  let expected = FILE_HEADER_BYTES;
  const noteGap = (end: number): void => {
    if (end > expected)
      gaps.push({ path, offset: expected, size: end - expected, operationsBefore: operations.length });
  };
  scanFrames(bytes, { base: 0, fileSize: size, salt: file.number }, (start, end) => {
    try {
      const entry = readOperations(bytes, view, start, end);
      noteGap(start - FRAME_HEADER_BYTES);
      expected = end;
      for (const operation of entry) {
        if (operation.type === 'synced') syncedSize = Math.max(syncedSize, operation.throughOffset);
        else operations.push(operation);
      }
    } catch (error) {
      if (!(error instanceof MalformedFrameError)) throw error;
    }
    return true;
  });
  noteGap(endWithoutPadding(bytes));
  const tail = gaps.find(({ offset }) => offset >= syncedSize);
  for (const gap of gaps) if (gap.offset < syncedSize) await context.damage.report(gap);
  if (tail) {
    context.log.warn(
      `${path} ends in a torn write, or in bytes from an earlier use of the file. Nothing from offset ${tail.offset} on was confirmed, and it is cut off.`,
    );
    operations.length = tail.operationsBefore;
  }
  if (!isLast) return operations;
  // After a kill, what was read may be in the operating system's cache only.
  await withFile(context.disk, path, async (handle) => {
    await handle.truncate(tail?.offset ?? Math.min(expected, size));
    await handle.sync();
  });
  return operations;
}

function endWithoutPadding(bytes: Buffer): number {
  let end = bytes.length;
  while (end > 0 && bytes[end - 1] === 0) end--;
  return end;
}
