import assert from 'node:assert/strict';
import {
  type KeptMessages,
  type MessageSeries,
  NOTHING_KEPT,
  type ReadLimit,
  type StoredMessage,
} from '../../broker/ports/message-store.js';
import { forEachPurgedRange } from './format/id-ranges.js';
import { seriesKey } from './format/operations.js';
import type { Journal } from './journal/journal.js';
import type { JournalFile } from './journal/journal-file.js';
import { PendingRun } from './journal/pending-run.js';
import type { Segment, Totals } from './segments/segment.js';
import type { StoreContext } from './store-context.js';

/** A record takes roughly this much on disk beside its body. */
const RECORD_OVERHEAD_BYTES = 100;
/** For so long after a read of its files, a history is taken to have a reader that lags. */
const LAGGING_READER_MS = 60_000;

/**
 * One sequence of a queue's messages, such as those of one priority. The older ones are in segments, and the
 * newer ones are still in the journal.
 */
export class Series implements MessageSeries {
  recovered = { count: 0, bodyBytes: 0, deliveredThroughId: 0 };
  /** Segments and runs are each in the order of their ids, and every run comes after every segment. */
  segments: Segment[] = [];
  runs: PendingRun[] = [];
  lastId = 0;
  deliveredThroughId = 0;
  private readonly key: DataView;
  private removedThroughId = 0;
  private markIsPending = false;
  private lastFileNumber = 0;
  private isHistory = false;
  private filesReadAtMs = -Infinity;

  constructor(
    private readonly journal: Journal,
    private readonly queueId: string,
    readonly number: number,
    private readonly context: Pick<StoreContext, 'clock' | 'limits' | 'numbers'>,
  ) {
    this.key = seriesKey(queueId, number);
  }

  /**
   * A queue's files are there to be read. A history's are read only by those who lag behind the journal, and
   * without such a reader, filling the page cache with them would only cost time and push other files out.
   */
  get isWorthCaching(): boolean {
    return !this.isHistory || this.context.clock.monotonicMs() - this.filesReadAtMs < LAGGING_READER_MS;
  }

  markAsHistory(): void {
    this.isHistory = true;
    this.filesReadAtMs = -Infinity;
  }

  append(stored: StoredMessage): void {
    assert(stored.id > this.lastId, 'the ids of a series must rise');
    const file = this.file();
    const headAt = file.append(this.key, stored);
    const { at, sum } = file.content!;
    this.addPending(file, stored.id, headAt, at, sum);
    this.journal.noteChange();
  }

  addPending(file: JournalFile, id: number, headAt: number, contentAt: number, contentSum: number): void {
    let run = this.runs.at(-1);
    if (run?.file !== file || run.ids.length >= this.context.limits.runMessages)
      this.runs.push((run = new PendingRun(file, this.context.numbers)));
    run.add(id, headAt, contentAt, contentSum);
    this.lastId = id;
  }

  remove(id: number, bodySize: number): void {
    const file = this.file();
    file.remove(this.key, id, id, this.journal.depth > 0);
    const run = this.runOf(id);
    if (run) run.remove(id, id);
    else {
      this.segmentOf(id)?.remove(id, bodySize);
      file.freedBytes += bodySize + RECORD_OVERHEAD_BYTES;
    }
    this.journal.noteChange();
  }

  removeThrough(lastId: number, removed: Readonly<Totals>): void {
    const file = this.file();
    const firstId = this.removedThroughId + 1;
    let { count, bodyBytes } = removed;
    file.remove(this.key, firstId, (this.removedThroughId = lastId), true);
    for (const run of this.runs) run.remove(firstId, lastId);
    for (const segment of this.segments) {
      if (segment.name.fromId > lastId) break;
      const { live } = segment;
      if (live.count === 0 && !segment.damaged) continue;
      segment.markRemoved(Math.max(firstId, segment.name.fromId), Math.min(lastId, segment.lastId));
      // Damage makes the totals unsure, and a segment that counts as empty is deleted.
      segment.live =
        segment.lastId <= lastId
          ? { count: 0, bodyBytes: 0 }
          : {
              count: Math.max(live.count - Math.max(count, 0), 1),
              bodyBytes: Math.max(live.bodyBytes - Math.max(bodyBytes, 0), 0),
            };
      count -= live.count;
      bodyBytes -= live.bodyBytes;
      file.freedBytes +=
        live.bodyBytes - segment.live.bodyBytes + (live.count - segment.live.count) * RECORD_OVERHEAD_BYTES;
    }
    this.journal.noteChange();
  }

  update(stored: StoredMessage): void {
    const { id, deliveryCount, failedAttempts } = stored;
    this.file().update(this.key, stored, this.journal.depth > 0);
    const run = this.runOf(id);
    if (run) run.counts.set(id, { deliveryCount, failedAttempts });
    else this.segmentOf(id)?.update(id, { deliveryCount, failedAttempts });
    this.journal.noteChange();
  }

  markDelivered(id: number): void {
    if (id <= this.deliveredThroughId) return;
    this.deliveredThroughId = id;
    if (!this.markIsPending) this.deferDeliveryMark();
  }

  clear(keep: KeptMessages = NOTHING_KEPT): void {
    let file: JournalFile | undefined;
    // Between scattered unacked messages, most ranges have nothing left to remove.
    forEachPurgedRange(keep, this.lastId, (first, last) => {
      if (this.forgetRange(first, last)) (file ??= this.file()).remove(this.key, first, last, true);
    });
    if (!file) return;
    const touched = this.segments.slice(this.segmentIndexFrom(keep.allBelowId));
    for (const segment of touched) {
      file.freedBytes += segment.data.size;
      segment.live = { count: 0, bodyBytes: 0 };
    }
    if (touched.length > 0) this.countAsLive(keep, touched[0]!.name.fromId);
    this.journal.noteChange();
  }

  async read(afterId: number, limit: ReadLimit): Promise<StoredMessage[]> {
    for (;;) {
      const { segments } = this;
      let index = this.segmentIndexFrom(afterId + 1);
      while (index < segments.length && !hasAnyAfter(segments[index]!, afterId)) index++;
      const segment = segments[index];
      if (!segment) return this.readPending(afterId, limit);
      this.filesReadAtMs = this.context.clock.monotonicMs();
      const { records, throughId } = await segment.read(afterId, limit);
      if (records.length > 0) return records;
      afterId = throughId;
    }
  }

  async fetch(ids: readonly number[]): Promise<StoredMessage[]> {
    const places = new Map<PendingRun | Segment | undefined, number[]>();
    for (const id of ids.toSorted((left, right) => left - right)) {
      const place = this.runOf(id) ?? this.segmentOf(id);
      if (!places.get(place)?.push(id)) places.set(place, [id]);
    }
    const reads = [...places].map(async ([place, own]) =>
      place instanceof PendingRun
        ? place.read(own.filter((id) => place.has(id)).map((id) => place.indexFrom(id)))
        : (place?.fetch(own) ?? []),
    );
    return (await Promise.all(reads)).flat();
  }

  /** Forgets all messages, because the queue was deleted. */
  abandon(): void {
    this.segments = [];
    this.runs = [];
    this.deliveredThroughId = 0;
  }

  /** Returns the run that would hold `id`, or nothing if the message is older than every run. */
  runOf(id: number): PendingRun | undefined {
    for (let index = this.runs.length - 1; index >= 0; index--) {
      if (this.runs[index]!.ids.get(0) <= id) return this.runs[index];
    }
    return undefined;
  }

  segmentOf(id: number): Segment | undefined {
    const segment = this.segments[this.segmentIndexFrom(id)];
    return segment && segment.name.fromId <= id ? segment : undefined;
  }

  /** Returns the index of the first segment that does not end before `id`. */
  private segmentIndexFrom(id: number): number {
    let low = 0;
    let high = this.segments.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.segments[middle]!.lastId < id) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** Removes a range from the segments and runs, and says whether any of it may have been live. */
  private forgetRange(firstId: number, lastId: number): boolean {
    const { segments } = this;
    let found = false;
    for (let index = this.segmentIndexFrom(firstId); index < segments.length; index++) {
      const segment = segments[index]!;
      if (segment.name.fromId > lastId) break;
      const first = Math.max(firstId, segment.name.fromId);
      const last = Math.min(lastId, segment.lastId);
      if (segment.state.removed.runEnd(first) >= last) continue;
      segment.markRemoved(first, last);
      found = true;
    }
    for (const run of this.runs) {
      const { liveCount } = run;
      run.remove(firstId, lastId);
      found ||= run.liveCount < liveCount;
    }
    return found;
  }

  /** Adds the messages from `fromId` on to the totals of their segments. */
  private countAsLive({ ids, bodySizes }: KeptMessages, fromId: number): void {
    for (let index = 0; index < ids.length; index++) {
      const id = ids[index]!;
      const segment = id >= fromId ? this.segmentOf(id) : undefined;
      if (!segment || segment.state.removed.has(id)) continue;
      segment.live.count++;
      segment.live.bodyBytes += bodySizes[index]!;
    }
  }

  /** Returns the current journal file, and notes there that its checkpoint must visit this queue. */
  private file(): JournalFile {
    const file = this.journal.current;
    if (this.lastFileNumber !== file.number) file.queueIds.add(this.queueId);
    this.lastFileNumber = file.number;
    return file;
  }

  private deferDeliveryMark(): void {
    this.markIsPending = true;
    this.journal.deferWrite(() => {
      this.markIsPending = false;
      if (this.deliveredThroughId > 0) this.file().delivered(this.key, this.deliveredThroughId);
    });
  }

  private readPending(afterId: number, limit: ReadLimit): StoredMessage[] {
    for (const run of this.runs) {
      const indexes: number[] = [];
      let bytes = 0;
      for (
        let index = run.liveCount > 0 ? run.indexFrom(afterId + 1) : Infinity;
        index < run.ids.length;
        index++
      ) {
        if (!run.isLiveAt(index)) continue;
        bytes += run.sizeAt(index);
        if (indexes.length > 0 && (bytes > limit.bytes || indexes.length >= limit.messages)) break;
        indexes.push(index);
      }
      if (indexes.length > 0) return run.read(indexes);
    }
    return [];
  }
}

function hasAnyAfter({ lastId, live, damaged }: Segment, afterId: number): boolean {
  return lastId > afterId && (live.count > 0 || damaged);
}
