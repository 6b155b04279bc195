import { KIB } from '../../broker/limits.js';
import type { StoredMessage } from '../../broker/ports/message-store.js';
import { FrameBuffer } from '../../storage/messages/format/frames.js';
import { IdRanges, rangesAround } from '../../storage/messages/format/id-ranges.js';
import { appendContent, HEAD_BYTES, writeHead } from '../../storage/messages/format/records.js';

/** A chunk stays until its last message goes, so this bounds what one unacked message can pin. */
const CHUNK_BYTES = 128 * KIB;

interface Chunk {
  readonly records: FrameBuffer;
  readonly ids: IdRanges;
  readonly bodySizes: number[];
  lastId: number;
}

/** A row of the table `series`. */
export interface SeriesTotals {
  readonly queue: string;
  readonly number: number;
  lastId: number;
  deliveredId: number;
  count: number;
  bodyBytes: number;
}

/** What has happened to one series since the last write. */
export class SeriesChanges {
  readonly removed = new IdRanges();
  readonly attempts = new Map<number, { id: number; deliveries: number; failures: number }>();
  readonly chunks: Chunk[] = [];
  /** The removed messages whose copies are written in the same batch. */
  private readonly moves: Array<{ id: number; bodySize: number }> = [];

  /** The database has no message with this id or a higher one. */
  get firstNewId(): number {
    const [range] = this.chunks[0]?.ids.within() ?? [];
    return range?.[0] ?? Infinity;
  }

  append(stored: StoredMessage): void {
    const { id, message } = stored;
    let chunk = this.chunks.at(-1);
    if (!chunk || chunk.records.size + message.size > CHUNK_BYTES) {
      const records = new FrameBuffer(Buffer.allocUnsafe(message.size + (chunk ? CHUNK_BYTES : KIB)));
      this.chunks.push((chunk = { records, ids: new IdRanges(), bodySizes: [], lastId: id }));
    }
    const at = chunk.records.reserve(HEAD_BYTES);
    writeHead(chunk.records.view, at, stored);
    appendContent(chunk.records, message);
    chunk.ids.add((chunk.lastId = id));
    chunk.bodySizes.push(message.bodySize);
  }

  moved(id: number, bodySize: number): void {
    this.moves.push({ id, bodySize });
  }

  absorb(later: SeriesChanges): this {
    this.removed.addAll(later.removed.within());
    for (const [id, counts] of later.attempts) this.attempts.set(id, counts);
    for (const chunk of later.chunks) this.chunks.push(chunk);
    for (const move of later.moves) this.moves.push(move);
    return this;
  }

  /** Returns the changes as `write_messages` takes them. `place` returns where it put a chunk's bytes. */
  encode(totals: SeriesTotals, place: (bytes: Buffer) => number): object {
    const { removed } = this;
    const chunks = this.chunks
      .filter(({ ids }) => [...ids.within()].some(([first, last]) => removed.runEnd(first) < last))
      .map(({ records: { bytes, size }, ids, lastId }) => ({
        lastId,
        ids: multirange(ids),
        at: place(bytes.subarray(0, size)),
        size,
      }));
    // A delivery with a key is stored, and mostly acked before this batch is written.
    const attempts = [...this.attempts.values()].filter(({ id }) => !removed.has(id));
    return { ...totals, removed: multirange(removed), chunks, attempts };
  }

  /**
   * Like `encode`, but with only the removals that can be written alone, and the totals that the database
   * then has. It is `undefined` if there are none.
   */
  encodeRemovals(totals: SeriesTotals): object | undefined {
    const lastOldId = Math.min(this.firstNewId - 1, totals.lastId);
    const moves = this.moves.filter(({ id }) => id <= lastOldId).sort((left, right) => left.id - right.id);
    const unmoved = rangesAround(
      moves.map(({ id }) => id),
      lastOldId,
    );
    const removed = new IdRanges();
    for (const [first, last] of unmoved.within()) removed.addAll(this.removed.within(first, last));
    if (removed.rangeCount === 0) return undefined;

    let { count, bodyBytes } = totals;
    for (const { bodySize } of moves) [count, bodyBytes] = [count + 1, bodyBytes + bodySize];
    for (const bodySize of this.newBodySizes()) [count, bodyBytes] = [count - 1, bodyBytes - bodySize];
    return { ...totals, count, bodyBytes, removed: multirange(removed), chunks: [], attempts: [] };
  }

  /** Yields the size of each appended message that has not been removed again. */
  private *newBodySizes(): Generator<number> {
    for (const { ids, bodySizes } of this.chunks) {
      let index = 0;
      for (const [first, last] of ids.within())
        for (let id = first; id <= last; id++, index++) if (!this.removed.has(id)) yield bodySizes[index]!;
    }
  }
}

function multirange(ids: IdRanges): string {
  return `{${[...ids.within()].map(([first, last]) => `[${first},${last}]`).join(',')}}`;
}
