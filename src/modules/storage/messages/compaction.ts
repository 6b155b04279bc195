import assert from 'node:assert/strict';
import { rangesAround } from './format/id-ranges.js';
import { type Counts, idAt } from './format/records.js';
import { StateChanges } from './format/state-changes.js';
import type { QueueFolder } from './queue-folder.js';
import { RecordWriter } from './segments/record-writer.js';
import { Segment } from './segments/segment.js';
import type { Series } from './series.js';
import type { StoreContext, StoreLimits } from './store-context.js';

/**
 * Takes the segments that have no live message out of their series, once the journal has synced their acks.
 */
export async function dropEmptySegments(
  folders: readonly QueueFolder[],
  syncJournal: () => Promise<void>,
): Promise<void> {
  const isEmpty = ({ live, damaged, torn }: Segment): boolean => live.count === 0 && !damaged && !torn;
  const empty = new Set(folders.flatMap(({ segments }) => segments.filter(isEmpty)));
  if (empty.size === 0) return;
  await syncJournal();
  for (const folder of folders) {
    for (const series of folder.allSeries.values()) {
      folder.obsolete.push(...series.segments.filter((segment) => empty.has(segment)));
      series.segments = series.segments.filter((segment) => !empty.has(segment));
    }
  }
}

/** Returns the first group of neighbouring segments that is worth rewriting as one, which may be empty. */
export function planCompaction({ segments }: Series, limits: StoreLimits): Segment[] {
  const isGrowing = (segment: Segment): boolean =>
    segment === segments.at(-1) && segment.data.size < limits.segmentBytes;
  const isWasteful = (segment: Segment): boolean => {
    const { live, total, data, acks } = segment;
    if (segment.damaged || acks.size > Math.max(data.size, limits.stepBytes)) return true;
    const sparse = 2 * live.count < total.count || 2 * live.bodyBytes < total.bodyBytes;
    return sparse && (!isGrowing(segment) || total.count > limits.compactionRecords);
  };
  const isSmall = (segment: Segment): boolean =>
    !isGrowing(segment) && segment.data.size < limits.segmentBytes / 4;
  const needsCompaction = (group: readonly Segment[]): boolean => group.length > 1 || group.some(isWasteful);
  let group: Segment[] = [];
  let groupBytes = 0;
  for (const segment of segments) {
    const joins = !segment.torn && (isWasteful(segment) || isSmall(segment));
    const bytes = liveFileBytes(segment);
    if (!joins || groupBytes + bytes > limits.segmentBytes) {
      if (needsCompaction(group)) return group;
      [group, groupBytes] = [[], 0];
    }
    if (!joins) continue;
    group.push(segment);
    groupBytes += bytes;
  }
  return needsCompaction(group) ? group : [];
}

function liveFileBytes({ live, total, data }: Segment): number {
  return live.bodyBytes + ((data.size - total.bodyBytes) * live.count) / Math.max(total.count, 1);
}

/**
 * Copies the live records of `inputs` to a new segment, while traffic goes on. The copy takes effect when it
 * is renamed: from then on, recovery drops every input that it overlaps. The acks that it relied on are
 * synced before that.
 */
export async function compact(
  context: StoreContext,
  folder: QueueFolder,
  series: Series,
  inputs: readonly Segment[],
  syncJournal: () => Promise<void>,
): Promise<void> {
  const start = series.segments.indexOf(inputs[0]!);
  assert(
    inputs.every((input, index) => series.segments[start + index] === input),
    'recovery would drop a segment that lies between the inputs of a compaction',
  );
  const generation = Math.max(...inputs.map(({ name }) => name.generation)) + 1;
  const output = new Segment(context, folder.path, { ...inputs[0]!.name, generation });
  const draft = output.data.path.replace(/\.data$/, '.tmp');
  const copiedCounts = new Map<number, Counts>();
  let written: RecordWriter;
  try {
    written = await context.earlySyncs.withFile(context.disk, draft, async (file) => {
      const writer = new RecordWriter(context, file, output.data.salt, 0);
      for (const input of inputs) await copyLive(input, writer, copiedCounts);
      await writer.finish();
      return writer;
    });
    await saveDeliveryMark(output, Math.min(series.deliveredThroughId, written.ids.last ?? 0));
    // Otherwise the rename could survive a power cut without the file that has the delivery mark.
    if (output.acks.size > 0) await context.disk.syncDirectory(folder.path);
    await syncJournal();
    folder.namesChanged = true;
    await context.disk.rename(draft, output.data.path);
  } catch (error) {
    await context.disk.remove(draft);
    await context.disk.remove(output.acks.path);
    throw error;
  }
  const stateOf = (id: number): StateChanges => inputs.findLast(({ name }) => name.fromId <= id)!.state;
  output.addRecords(written);
  output.catchUp(written, {
    has: (id) => !stateOf(id).removed.has(id),
    countsOf: (id) =>
      stateOf(id).counts.get(id) === copiedCounts.get(id) ? undefined : stateOf(id).counts.get(id),
  });
  // A queue may still hold a message whose record was damaged. Its id is marked as removed, so that its ack
  // does not lower the totals.
  if (inputs.some(({ damaged }) => damaged))
    output.state.removed.addAll(rangesAround(written.ids.all, output.lastId).within(output.name.fromId));
  written.release();
  const index = series.segments.indexOf(inputs[0]!);
  if (index >= 0) series.segments.splice(index, inputs.length, output);
  folder.obsolete.push(...inputs);
}

async function copyLive(
  input: Segment,
  writer: RecordWriter,
  copiedCounts: Map<number, Counts>,
): Promise<void> {
  await input.load();
  await input.walk({
    proceed: () => writer.flush().then(() => true),
    visit(_chunk, view, at) {
      const id = idAt(view, at);
      if (input.state.removed.has(id)) return true;
      const counts = input.state.counts.get(id);
      if (counts) copiedCounts.set(id, counts);
      writer.addStored(view, at, counts);
      return true;
    },
  });
}

async function saveDeliveryMark(segment: Segment, deliveredThroughId: number): Promise<void> {
  if (deliveredThroughId < segment.name.fromId) return;
  await segment.acks.append(Object.assign(new StateChanges(), { deliveredThroughId }));
  segment.savedDeliveredThroughId = deliveredThroughId;
}
