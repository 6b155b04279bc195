import { NumberList, type NumberPool } from '../../../../common/number-list.js';
import type { StoredMessage } from '../../../broker/ports/message-store.js';
import { FrameBuffer } from '../format/frames.js';
import { lowerBound } from '../format/id-ranges.js';
import { bodySizeAt, contentSizeAt, type Counts, HEAD_BYTES, readRecord } from '../format/records.js';
import type { JournalFile } from './journal-file.js';

/** This stands in place of a message's offset once the message is removed. */
const REMOVED = -1;

/**
 * A run is the messages that one series has in one journal file, or a part of them if they are very many. It is
 * pending until the checkpoint copies them to a segment, and holds only their offsets in the image of the file.
 */
export class PendingRun {
  readonly ids: NumberList;
  readonly headOffsets: NumberList;
  readonly contentOffsets: NumberList;
  readonly contentSums: NumberList;
  readonly counts = new Map<number, Counts>();
  liveCount = 0;
  /** The message after the one that was removed last. */
  private nextIndex = 0;

  constructor(
    readonly file: JournalFile,
    pool: NumberPool,
  ) {
    this.ids = new NumberList(pool);
    this.headOffsets = new NumberList(pool);
    this.contentOffsets = new NumberList(pool);
    this.contentSums = new NumberList(pool);
  }

  /** Gives its memory back. It must not be used afterwards. */
  release(): void {
    for (const list of [this.ids, this.headOffsets, this.contentOffsets, this.contentSums]) list.release();
  }

  add(id: number, headAt: number, contentAt: number, contentSum: number): void {
    this.ids.push(id);
    this.headOffsets.push(headAt);
    this.contentOffsets.push(contentAt);
    this.contentSums.push(contentSum);
    this.liveCount++;
  }

  /** Returns the index of the first message from `id` on. Acks mostly come in order, which saves the search. */
  indexFrom(id: number): number {
    const { ids, nextIndex } = this;
    if (nextIndex < ids.length && ids.get(nextIndex) === id) return nextIndex;
    const dense = id - ids.get(0);
    return dense >= 0 && dense < ids.length && ids.get(dense) === id ? dense : lowerBound(ids.all, id);
  }

  isLiveAt(index: number): boolean {
    return this.headOffsets.get(index) !== REMOVED;
  }

  has(id: number): boolean {
    const index = this.indexFrom(id);
    return index < this.ids.length && this.ids.get(index) === id && this.isLiveAt(index);
  }

  remove(firstId: number, lastId: number): void {
    if (firstId > this.ids.last! || lastId < this.ids.first!) return;
    for (
      let index = this.indexFrom(firstId);
      index < this.ids.length && this.ids.get(index) <= lastId;
      index++
    ) {
      if (this.isLiveAt(index)) this.liveCount--;
      this.headOffsets.set(index, REMOVED);
      this.nextIndex = index + 1;
      if (this.counts.size > 0) this.counts.delete(this.ids.get(index));
    }
  }

  bodySizeAt(index: number): number {
    return this.file.image.decode(this.contentOffsets.get(index), bodySizeAt);
  }

  sizeAt(index: number): number {
    return HEAD_BYTES + this.file.image.decode(this.contentOffsets.get(index), contentSizeAt);
  }

  /** Copies a record's head and content, which are `size` bytes together. */
  copy(index: number, size: number, target: FrameBuffer, at: number): void {
    const { image } = this.file;
    const headAt = this.headOffsets.get(index);
    const contentAt = this.contentOffsets.get(index);
    // The image has the content first, and memory is read fastest in order.
    image.copy(contentAt, contentAt + size - HEAD_BYTES, target, at + HEAD_BYTES);
    image.copy(headAt, headAt + HEAD_BYTES, target, at);
  }

  /** As `copy`, but it gives views of the image. */
  pieces(index: number, maxBytes: number): Buffer[] {
    const { image } = this.file;
    const headAt = this.headOffsets.get(index);
    const contentAt = this.contentOffsets.get(index);
    return [
      ...image.pieces(headAt, headAt + HEAD_BYTES),
      ...image.pieces(contentAt, contentAt + this.sizeAt(index) - HEAD_BYTES, maxBytes),
    ];
  }

  /** Copies the messages, since the image is used again after its checkpoint. */
  read(indexes: readonly number[]): StoredMessage[] {
    const target = new FrameBuffer(
      Buffer.allocUnsafe(indexes.reduce((sum, index) => sum + this.sizeAt(index), 0)),
    );
    return indexes.map((index) => {
      const size = this.sizeAt(index);
      const at = target.reserve(size);
      this.copy(index, size, target, at);
      return readRecord(target.bytes, target.view, at, at + HEAD_BYTES, this.counts.get(this.ids.get(index)));
    });
  }
}
