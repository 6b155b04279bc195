import { viewOf } from '../../../codec/copy-bytes.js';
import {
  type KeptMessages,
  type MessageSeries,
  NOTHING_KEPT,
  type ReadLimit,
  type StoredMessage,
} from '../../broker/ports/message-store.js';
import { forEachPurgedRange, IdRanges } from '../../storage/messages/format/id-ranges.js';
import { contentSizeAt, HEAD_BYTES, idAt, readRecord } from '../../storage/messages/format/records.js';
import type { BatchWriter } from './batch-writer.js';
import type { ChunkReader, ChunkRow } from './chunk-reader.js';
import type { SeriesChanges, SeriesTotals } from './series-changes.js';

const RECORD_OVERHEAD_BYTES = 64;
/** Each id may be in another chunk, and that is read whole. */
const IDS_PER_FETCH = 128;

/** One run of a replicated queue's messages. The database is its index, so memory holds only its totals. */
export class PostgresSeries implements MessageSeries {
  readonly recovered: MessageSeries['recovered'];
  destroyed = false;
  private removedThroughId = 0;
  /** Resolves when a read can show the last change. */
  private readable: Promise<void> | undefined = undefined;

  constructor(
    private readonly reader: ChunkReader,
    private readonly writer: BatchWriter,
    readonly totals: SeriesTotals,
  ) {
    this.recovered = {
      count: totals.count,
      bodyBytes: totals.bodyBytes,
      deliveredThroughId: totals.deliveredId,
    };
  }

  get lastId(): number {
    return this.totals.lastId;
  }

  append(stored: StoredMessage): void {
    this.change(stored.message.size + RECORD_OVERHEAD_BYTES)?.append(stored);
    this.writer.group.added();
    this.totals.lastId = stored.id;
    this.totals.count++;
    this.totals.bodyBytes += stored.message.bodySize;
  }

  remove(id: number, bodySize: number): void {
    const changes = this.change();
    changes?.removed.add(id);
    if (changes) this.writer.group.removed(changes, id, bodySize);
    this.totals.count--;
    this.totals.bodyBytes -= bodySize;
  }

  removeThrough(lastId: number, removed: { readonly count: number; readonly bodyBytes: number }): void {
    // A range that began at 1 would make the database pass over all the dead rows of earlier ones.
    this.change()?.removed.add(this.removedThroughId + 1, lastId);
    this.removedThroughId = lastId;
    this.totals.count -= removed.count;
    this.totals.bodyBytes -= removed.bodyBytes;
  }

  update({ id, deliveryCount: deliveries, failedAttempts: failures }: StoredMessage): void {
    this.change()?.attempts.set(id, { id, deliveries, failures });
  }

  markDelivered(id: number): void {
    if (id <= this.totals.deliveredId || this.destroyed) return;
    this.totals.deliveredId = id;
    this.writer.changesOf(this.totals);
  }

  clear(keep: KeptMessages = NOTHING_KEPT): void {
    const changes = this.change();
    forEachPurgedRange(keep, this.totals.lastId, (first, last) => changes?.removed.add(first, last));
    this.totals.count = keep.ids.length;
    this.totals.bodyBytes = keep.bodySizes.reduce((sum, size) => sum + size, 0);
  }

  async read(afterId: number, limit: ReadLimit): Promise<StoredMessage[]> {
    const held = await this.heldChanges();
    for (;;) {
      afterId = held?.removed.runEnd(afterId + 1) ?? afterId;
      let rows = await this.reader.page(this.totals, afterId, limit);
      if (held) {
        rows = rows.filter((row) => isOlder(row, held));
        if (rows.length === 0) rows = rowsOf(held, ({ highestId }) => highestId > afterId);
      }
      const page: StoredMessage[] = [];
      let bytes = 0;
      for (const row of rows) {
        for (const stored of await this.decode(row, (id) => id > afterId, held)) {
          bytes += stored.message.size;
          if (page.length > 0 && (bytes > limit.bytes || page.length >= limit.messages)) return page;
          page.push(stored);
        }
      }
      if (page.length > 0 || rows.length === 0) return page;
      afterId = Number(rows.at(-1)!.last_id);
    }
  }

  async fetch(ids: readonly number[]): Promise<StoredMessage[]> {
    const sorted = ids.toSorted((left, right) => left - right);
    const found: StoredMessage[] = [];
    const held = await this.heldChanges();
    while (sorted.length > 0) {
      const some = sorted.splice(0, IDS_PER_FETCH);
      const wanted = new Set(some);
      let rows = await this.reader.holding(this.totals, some);
      if (held) {
        const newer = rowsOf(held, (inChunk) => some.some((id) => inChunk.has(id)));
        rows = [...rows.filter((row) => isOlder(row, held)), ...newer];
      }
      for (const row of rows) found.push(...(await this.decode(row, (id) => wanted.has(id), held)));
    }
    for (const { message } of found) message.retain();
    return found;
  }

  private change(addedBytes?: number): SeriesChanges | undefined {
    if (this.destroyed) return undefined;
    const changes = this.writer.changesOf(this.totals, addedBytes);
    this.readable = this.writer.readable();
    return changes;
  }

  /** Waits until the database has the changes so far, or has proved too full for them. */
  private async heldChanges(): Promise<SeriesChanges | undefined> {
    await this.readable;
    if (this.writer.stopped) throw new Error('this node no longer owns the queue');
    return this.writer.heldChangesOf(this.totals);
  }

  private async decode(
    row: ChunkRow,
    wanted: (id: number) => boolean,
    held: SeriesChanges | undefined,
  ): Promise<StoredMessage[]> {
    const bytes = row.data.length < row.size ? await this.reader.withParts(this.totals, row) : row.data;
    // The chunk was removed while its parts were read.
    if (bytes.length < row.size) return [];
    const live = new IdRanges();
    for (const [, first, end] of row.live.matchAll(/\[(\d+),(\d+)\)/g))
      live.add(Number(first), Number(end) - 1);
    const counts = new Map(
      row.attempts?.map(([id, deliveryCount, failedAttempts]) => [id, { deliveryCount, failedAttempts }]),
    );
    const view = viewOf(bytes);
    const records: StoredMessage[] = [];
    for (let at = 0; at < bytes.length; at += HEAD_BYTES + contentSizeAt(view, at + HEAD_BYTES)) {
      const id = idAt(view, at);
      if (!wanted(id) || !live.has(id) || held?.removed.has(id)) continue;
      const newer = held?.attempts.get(id);
      if (newer) counts.set(id, { deliveryCount: newer.deliveries, failedAttempts: newer.failures });
      records.push(readRecord(bytes, view, at, at + HEAD_BYTES, counts.get(id)));
    }
    return records;
  }
}

/** The held chunks may reach the database during a read, which must not find them twice. */
function isOlder(row: ChunkRow, held: SeriesChanges): boolean {
  return Number(row.last_id) < held.firstNewId;
}

/** Gives held chunks as the database would. */
function rowsOf({ chunks }: SeriesChanges, wanted: (ids: IdRanges) => boolean): ChunkRow[] {
  return chunks
    .filter(({ ids }) => wanted(ids))
    .map(({ records: { bytes, size }, ids, lastId }) => ({
      last_id: String(lastId),
      live: `{${[...ids.within()].map(([first, last]) => `[${first},${last + 1})`).join(',')}}`,
      size,
      data: bytes.subarray(0, size),
      attempts: null,
    }));
}
