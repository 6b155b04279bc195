import { join } from 'node:path';
import type { Damage } from '../damage-log.js';
import { withFile } from '../disk/disk.js';
import { FILE_HEADER_BYTES } from '../format/file-header.js';
import { bodySizeAt, HEAD_BYTES, idAt } from '../format/records.js';
import { StateChanges } from '../format/state-changes.js';
import type { QueueFolder } from '../queue-folder.js';
import { QUEUE_STAT_FILE, type SegmentStat } from '../queue-stat.js';
import { Segment, type Totals } from '../segments/segment.js';
import { parseSegmentFile, segmentBaseName } from '../segments/segment-name.js';
import type { Series } from '../series.js';
import type { StoreContext } from '../store-context.js';
import type { FolderListing } from './list-files.js';

/** Rebuilds a queue's segments, and applies to them what the journal says of their messages. */
export async function recoverFolder(
  context: StoreContext,
  folder: QueueFolder,
  { sizes, stat }: FolderListing,
  replayed: ReadonlyMap<Series, StateChanges>,
  rescanAll: boolean,
): Promise<void> {
  const segments: Segment[] = [];
  for (const [file, size] of sizes) {
    const { name, extension } = parseSegmentFile(file) ?? {};
    if (!name) continue;
    const base = segmentBaseName(name);
    if (extension === 'data') {
      const segment = new Segment(context, folder.path, name);
      segment.data.size = size;
      segment.acks.size = sizes.get(`${base}.acks`) ?? 0;
      segments.push(segment);
    } else if (extension === 'tmp' || !sizes.has(`${base}.data`)) {
      await folder.syncNames();
      await context.disk.remove(join(folder.path, file));
    }
  }
  // A deletion removes that file first. What else it removed before a kill must not return at a power cut.
  if (!stat) await folder.syncNames();
  if (!stat && segments.length > 0)
    context.log.warn(`${join(folder.path, QUEUE_STAT_FILE)} is missing or damaged, and is rebuilt.`);
  segments.sort(({ name: a }, { name: b }) => a.fromId - b.fromId || b.generation - a.generation);
  const previous = new Map<Series, Segment>();
  for (const segment of segments) {
    const series = folder.series(segment.name.series);
    const before = previous.get(series);
    // A segment is obsolete if a finished compaction replaced it, or if an interrupted checkpoint wrote it,
    // in which case the journal still has its messages.
    const replaced =
      before && (segment.name.fromId === before.name.fromId || segment.name.fromId <= before.lastId);
    if (replaced || segment.name.fromId >= firstPendingId(series)) folder.obsolete.push(segment);
    else {
      const cached = stat?.[segmentBaseName(segment.name)] ?? undefined;
      if (cached && !rescanAll && describes(cached, segment, series)) {
        applyStat(segment, cached);
        // A checkpoint writes only what the journal holds, and only to a segment that has room.
        segment.cutMayBeUnsynced = series.runs.length > 0 && segment.data.size < context.limits.segmentBytes;
      } else await rescan(context, segment, cached, firstPendingId(series));
      await applyReplayed(segment, replayed.get(series));
      series.segments.push(segment);
      previous.set(series, segment);
    }
  }
  await folder.deleteObsolete();
}

function firstPendingId(series: Series): number {
  return series.runs[0]?.ids.first ?? Infinity;
}

function describes(cached: SegmentStat, { data, acks }: Segment, series: Series): boolean {
  return (
    cached.dataBytes === data.size && cached.acksBytes === acks.size && cached.lastId < firstPendingId(series)
  );
}

function applyStat(segment: Segment, stat: SegmentStat): void {
  const { lastId, reservedThroughId, total, live, deliveredThroughId } = stat;
  segment.reservedThroughId = reservedThroughId;
  segment.lastId = lastId;
  segment.total = total;
  segment.live = { ...live };
  segment.savedLive = live;
  segment.savedDeliveredThroughId = deliveredThroughId;
}

/** Reads both files, cuts off what an interrupted checkpoint left, and makes the rest durable. */
async function rescan(
  context: StoreContext,
  segment: Segment,
  cached: SegmentStat | undefined,
  pendingFromId: number,
): Promise<void> {
  const { data, acks } = segment;
  // Bad bytes past all that is known to be good may come from an interrupted checkpoint. They are no loss
  // then, because its journal file still holds what it was writing.
  const torn = (gap: Damage, goodSize: number, syncedSize: number = 0): boolean =>
    gap.offset >= Math.max(goodSize, syncedSize);
  const { changes, gaps: acksGaps } = await acks.read();
  const acksTail = acksGaps.find(
    (gap) => gap.offset + gap.size === acks.size && torn(gap, 0, cached?.acksBytes),
  );
  await truncateAndSync(context, acks, acksTail?.offset ?? acks.size);
  segment.state.addEarlier(changes);
  segment.reservedThroughId = changes.highestId;
  segment.savedDeliveredThroughId = changes.deliveredThroughId;
  await segment.reportDamage(acksGaps.filter((gap) => gap !== acksTail));

  let goodSize = FILE_HEADER_BYTES;
  const gaps = await data.walk({
    visit(_chunk, view, at, endOffset) {
      const id = idAt(view, at);
      if (id >= pendingFromId) return false;
      count(segment.total, view, at);
      if (!changes.removed.has(id)) count(segment.live, view, at);
      [segment.lastId, goodSize] = [id, endOffset];
      return true;
    },
  });
  const damage = gaps.filter((gap) => pendingFromId === Infinity || !torn(gap, goodSize, cached?.dataBytes));
  await segment.reportDamage(damage);
  const keptSize = pendingFromId === Infinity ? data.size : goodSize;
  // The walk may have indexed a record that is cut off, and the next checkpoint may put that one elsewhere.
  if (keptSize < data.size) data.forgetIndex();
  await truncateAndSync(context, data, keptSize);
  segment.savedLive = { ...segment.live };
}

async function truncateAndSync(
  context: StoreContext,
  file: { path: string; size: number },
  size: number,
): Promise<void> {
  if (file.size === 0) return;
  if (size < file.size)
    context.log.warn(`${file.path} ends in an unfinished write from offset ${size}, which is cut off.`);
  // Without a whole frame, the header may be torn too, and is written again.
  file.size = size > FILE_HEADER_BYTES ? size : 0;
  await withFile(context.disk, file.path, async (handle) => {
    await handle.truncate(file.size);
    await handle.sync();
  });
}

async function applyReplayed(segment: Segment, replayed: StateChanges = new StateChanges()): Promise<void> {
  const { fromId } = segment.name;
  for (const [id, counts] of replayed.counts)
    if (id >= fromId && id <= segment.lastId) segment.update(id, counts);
  const ranges = [...replayed.removed.within(fromId, segment.lastId)];
  if (ranges.length === 0) return;
  await segment.load();
  const { removed } = segment.state;
  if (ranges.every(([first, last]) => removed.runEnd(first) >= last)) return;
  for (const [first, last] of ranges) segment.markRemoved(first, last);
  // An ack may name a message that the checkpoint skipped, so only the records can say how many are left.
  segment.live = { count: 0, bodyBytes: 0 };
  if (removed.runEnd(fromId) >= segment.lastId) return;
  await segment.walk({
    visit(_chunk, view, at) {
      if (!removed.has(idAt(view, at))) count(segment.live, view, at);
      return true;
    },
  });
}

function count(totals: Totals, view: DataView, recordAt: number): void {
  totals.count++;
  totals.bodyBytes += bodySizeAt(view, recordAt + HEAD_BYTES);
}
