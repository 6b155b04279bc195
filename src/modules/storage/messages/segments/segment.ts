import assert from 'node:assert/strict';
import { join } from 'node:path';
import type { ReadLimit, StoredMessage } from '../../../broker/ports/message-store.js';
import type { Damage } from '../damage-log.js';
import { FILE_HEADER_BYTES } from '../format/file-header.js';
import { type Counts, HEAD_BYTES, idAt, readRecord } from '../format/records.js';
import { StateChanges } from '../format/state-changes.js';
import type { StoreContext } from '../store-context.js';
import { AcksFile } from './acks-file.js';
import { DataFile, type Walk } from './data-file.js';
import type { RecordWriter } from './record-writer.js';
import { segmentBaseName, type SegmentName } from './segment-name.js';

export interface Totals {
  count: number;
  bodyBytes: number;
}

/** Tells what happened to the records of a checkpoint or a compaction while they were being written. */
export interface RecordOrigin {
  has(id: number): boolean;
  countsOf(id: number): Counts | undefined;
}

/**
 * A range of one series on disk. It has a data file, an acks file, and the changes that are not yet in the
 * acks file.
 */
export class Segment {
  readonly data: DataFile;
  readonly acks: AcksFile;
  lastId: number;
  /**
   * The acks file may name ids up to this one whose records were cut off or damaged. A new message must not
   * get such an id, or it would count as acked.
   */
  reservedThroughId = 0;
  total: Totals = { count: 0, bodyBytes: 0 };
  live: Totals = { count: 0, bodyBytes: 0 };
  /**
   * These messages are live if only the two files are believed, and not the journal. `queue_stat.json` stores
   * this.
   */
  savedLive: Totals = { count: 0, bodyBytes: 0 };
  savedDeliveredThroughId = 0;
  /** The size of both files together when `queue_stat.json` last described them. */
  listedBytes: number | undefined = undefined;
  /** This holds the changes since the start, and after `load` those in the acks file too. */
  readonly state = new StateChanges();
  /**
   * Some bytes failed their checksum. The totals cannot be trusted then, so compaction rewrites the segment.
   */
  damaged = false;
  /** A write to the data file is under way or has failed, so the file may end in part of a record. */
  torn = false;
  /**
   * The previous process may have cut an interrupted checkpoint off the data file, and ended before a sync. A power
   * cut would then bring those records back, when the journal no longer says what became of them.
   */
  cutMayBeUnsynced = false;
  private unsaved = new StateChanges();
  /**
   * These changes were captured for a save that has not succeeded yet. If it fails, the next one includes
   * them.
   */
  private saving: StateChanges | undefined = undefined;
  private loading: Promise<void> | undefined = undefined;
  /** The last read ended here, and the next one mostly starts here. */
  private cursor = { afterId: 0, offset: FILE_HEADER_BYTES };
  private readonly reads = new Set<Promise<unknown>>();

  constructor(
    private readonly context: StoreContext,
    folder: string,
    readonly name: SegmentName,
  ) {
    const base = join(folder, segmentBaseName(name));
    this.data = new DataFile(context, `${base}.data`, name.generation);
    this.acks = new AcksFile(context, `${base}.acks`, name.generation);
    this.lastId = name.fromId - 1;
  }

  /** The next checkpoint must go to this segment and sync it, even with no record to add. */
  get awaitsCheckpoint(): boolean {
    return this.torn || this.cutMayBeUnsynced;
  }

  remove(id: number, bodySize: number): void {
    if (this.state.removed.has(id)) return;
    this.markRemoved(id, id);
    this.live.count--;
    this.live.bodyBytes -= bodySize;
  }

  /** Marks a range of ids as removed. The caller must correct `live`. */
  markRemoved(firstId: number, lastId: number): void {
    this.state.markRemoved(firstId, lastId);
    this.unsaved.markRemoved(firstId, lastId);
  }

  update(id: number, counts: Counts): void {
    this.state.counts.set(id, counts);
    this.unsaved.counts.set(id, counts);
  }

  /** Adds records that have reached the disk. */
  addRecords(writer: RecordWriter): void {
    assert((writer.ids.first ?? Infinity) > this.lastId, 'the ids of a segment must rise');
    this.data.size = writer.position;
    this.torn = this.cutMayBeUnsynced = false;
    this.lastId = writer.ids.last ?? this.lastId;
    for (const totals of [this.total, this.live, this.savedLive]) {
      totals.count += writer.ids.length;
      totals.bodyBytes += writer.bodyBytes;
    }
    this.data.noteAppended(writer.ids.all, writer.offsets.all);
  }

  /** Applies what happened to the added records during their write. */
  catchUp(writer: RecordWriter, origin: RecordOrigin): void {
    writer.ids.all.forEach((id, index) => {
      const counts = origin.countsOf(id);
      if (!origin.has(id)) this.remove(id, writer.bodySizes.get(index));
      else if (counts) this.update(id, counts);
    });
  }

  /**
   * Captures the unsaved changes. The function that it returns writes them, and must be called only once the
   * journal has synced them.
   */
  prepareSave(deliveredThroughId: number): (() => Promise<void>) | undefined {
    const changes = this.unsaved;
    if (this.saving) changes.addEarlier(this.saving);
    const mark = Math.min(deliveredThroughId, this.lastId);
    if (mark >= this.name.fromId && mark > this.savedDeliveredThroughId) changes.deliveredThroughId = mark;
    if (changes.isEmpty) return undefined;
    const live = { ...this.live };
    this.saving = changes;
    this.unsaved = new StateChanges();
    return async () => {
      await this.acks.append(changes);
      this.saving = undefined;
      this.savedLive = live;
      this.savedDeliveredThroughId = Math.max(this.savedDeliveredThroughId, changes.deliveredThroughId);
    };
  }

  /** Reads the acks file, the first time that it is needed. */
  load(): Promise<void> {
    return (this.loading ??= this.acks.read().then(
      async ({ changes, gaps }) => {
        this.state.addEarlier(changes);
        await this.reportDamage(gaps);
      },
      (error: unknown) => {
        this.loading = undefined;
        throw error;
      },
    ));
  }

  /** Returns live records after `afterId`, and the last id that it looked at. */
  read(afterId: number, limit: ReadLimit): Promise<{ records: StoredMessage[]; throughId: number }> {
    return this.reading(async () => {
      const { removed, counts } = this.state;
      const records: StoredMessage[] = [];
      const { lastId } = this;
      const startId = removed.runEnd(Math.max(afterId + 1, this.name.fromId)) + 1;
      if (startId > lastId) return { records, throughId: lastId };
      const recordBytes = this.data.size / this.total.count;
      if (this.cursor.afterId !== startId - 1)
        await this.data.approach(startId, { fromId: this.name.fromId, lastId, recordBytes });
      const indexed = this.data.locate(startId).fromOffset;
      const fromOffset = this.cursor.afterId < startId ? Math.max(this.cursor.offset, indexed) : indexed;
      const chunkBytes = Math.ceil(Math.min(limit.bytes, limit.messages * recordBytes));
      await this.walk({
        fromOffset,
        chunkBytes,
        proceed: () => records.length === 0,
        visit: (chunk, view, at, endOffset) => {
          const id = idAt(view, at);
          if (id < startId || removed.has(id)) return true;
          this.cursor = { afterId: id, offset: endOffset };
          return records.push(readRecord(chunk, view, at, at + HEAD_BYTES, counts.get(id))) < limit.messages;
        },
      });
      return { records, throughId: records.at(-1)?.id ?? lastId };
    });
  }

  fetch(sortedIds: readonly number[]): Promise<StoredMessage[]> {
    return this.reading(async () => {
      const { removed, counts } = this.state;
      const ids = sortedIds.filter((id) => !removed.has(id));
      this.data.keepIndex();
      const records: StoredMessage[] = [];
      for (let next = 0; next < ids.length;) {
        // One walk takes all the ids whose stretches of the file touch.
        let { fromOffset, toOffset } = this.data.locate(ids[next]!);
        const wanted = new Set<number>();
        for (; next < ids.length && this.data.locate(ids[next]!).fromOffset <= toOffset; next++) {
          toOffset = this.data.locate(ids[next]!).toOffset;
          wanted.add(ids[next]!);
        }
        const lastId = ids[next - 1]!;
        const walk: Walk = {
          fromOffset,
          chunkBytes: Math.min(toOffset - fromOffset, this.context.limits.stepBytes),
          visit: (chunk, view, at) => {
            const id = idAt(view, at);
            if (!wanted.delete(id)) return id < lastId;
            const record = readRecord(chunk, view, at, at + HEAD_BYTES, counts.get(id));
            // Each message gets its own bytes, or a few scattered ones would keep many whole chunks in memory.
            record.message.retain();
            records.push(record);
            return id < lastId;
          },
        };
        await this.walk({ ...walk, wants: (id) => id >= lastId || wanted.has(id) });
        // A record whose id is damaged was passed over unchecked, and only a full walk reports it.
        if (wanted.size > 0) await this.walk(walk);
      }
      return records;
    });
  }

  async walk(walk: Walk): Promise<void> {
    await this.reportDamage(await this.data.walk(walk));
  }

  async reportDamage(gaps: readonly Damage[]): Promise<void> {
    if (gaps.length > 0) this.damaged = true;
    for (const gap of gaps) await this.context.damage.report(gap);
  }

  /** Waits for running reads. Once the segment is in no series, its files may be deleted after this. */
  async readsDone(): Promise<void> {
    await Promise.allSettled(this.reads);
  }

  private async reading<Result>(read: () => Promise<Result>): Promise<Result> {
    const result = this.load().then(read);
    this.reads.add(result);
    try {
      return await result;
    } finally {
      this.reads.delete(result);
    }
  }
}
