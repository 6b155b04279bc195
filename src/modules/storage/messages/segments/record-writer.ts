import { viewOf } from '../../../../codec/copy-bytes.js';
import { NumberList } from '../../../../common/number-list.js';
import { KIB, MIB } from '../../../broker/limits.js';
import { BLOCK_BYTES, type WritableFile } from '../disk/disk.js';
import { FILE_HEADER_BYTES, fileHeader } from '../format/file-header.js';
import { FRAME_HEADER_BYTES, FrameBuffer, FrameHeader } from '../format/frames.js';
import { bodySizeAt, contentSizeAt, type Counts, HEAD_BYTES, idAt, writeCounts } from '../format/records.js';
import { NO_SUM } from '../journal/journal-file.js';
import type { PendingRun } from '../journal/pending-run.js';
import type { StoreContext } from '../store-context.js';

/** Writes records to the end of a data file, for a checkpoint or a compaction, and lists what it wrote. */
export class RecordWriter {
  readonly ids: NumberList;
  readonly offsets: NumberList;
  readonly bodySizes: NumberList;
  bodyBytes = 0;
  private readonly buffer: FrameBuffer;

  constructor(
    private readonly context: Pick<StoreContext, 'numbers' | 'spareBuffers'>,
    private readonly file: WritableFile,
    private readonly salt: number,
    public position: number,
  ) {
    this.ids = new NumberList(context.numbers);
    this.offsets = new NumberList(context.numbers);
    this.bodySizes = new NumberList(context.numbers);
    this.buffer = new FrameBuffer(context.spareBuffers.pop() ?? Buffer.allocUnsafeSlow(16 * KIB));
    if (position === 0) fileHeader('data').copy(this.buffer.bytes, this.buffer.reserve(FILE_HEADER_BYTES));
  }

  get bufferedBytes(): number {
    return this.buffer.size;
  }

  /** Adds a record of another data file. `counts` replace those in its head. */
  addStored(source: DataView, from: number, counts: Counts | undefined): void {
    const { buffer } = this;
    const size = HEAD_BYTES + contentSizeAt(source, from + HEAD_BYTES);
    const at = this.reserve(size);
    buffer.put(at, source, from, size);
    if (counts) writeCounts(buffer.view, at + HEAD_BYTES - 8, counts);
    this.seal(at, NO_SUM);
  }

  /** Adds a record of the journal, which has `size` bytes. */
  addPending(run: PendingRun, index: number, size: number): void {
    const at = this.reserve(size);
    run.copy(index, size, this.buffer, at);
    this.seal(at, run.contentSums.get(index));
  }

  /**
   * Writes a large record straight from its pieces. A copy for each of a fan-out's queues would leave garbage
   * faster than it is collected.
   */
  async addLarge(run: PendingRun, index: number, maxPieceBytes: number): Promise<void> {
    // The message may be removed during the wait, and the run then forgets where it is.
    const [id, bodySize, pieces] = [
      run.ids.get(index),
      run.bodySizeAt(index),
      run.pieces(index, maxPieceBytes),
    ];
    const contentSum = run.contentSums.get(index);
    await this.flush();
    const start = this.position;
    const header = new FrameHeader(start, this.salt);
    this.position += FRAME_HEADER_BYTES;
    for (const piece of pieces) {
      const isHead = piece === pieces[0];
      if (isHead || contentSum === NO_SUM) header.add(viewOf(piece), 0, piece.length);
      await this.file.write(piece, this.position);
      this.position += piece.length;
    }
    if (contentSum !== NO_SUM) header.addSummed(contentSum, this.position - header.end);
    const headerBytes = Buffer.alloc(FRAME_HEADER_BYTES);
    header.write(viewOf(headerBytes), 0);
    await this.file.write(headerBytes, start);
    this.list(id, bodySize, start);
  }

  async flush(): Promise<void> {
    await this.file.write(this.buffer.bytes.subarray(0, this.buffer.size), this.position);
    this.position += this.buffer.size;
    this.buffer.size = 0;
  }

  /** Writes past the page cache. Only whole blocks can do that, so the start of the last waits for the next write. */
  async flushUncached(): Promise<void> {
    const { buffer } = this;
    // With the small steps of a test, the buffer may hold less than a block, and must still shrink.
    const rest = (this.position + buffer.size) % Math.min(BLOCK_BYTES, buffer.size);
    const size = buffer.size - rest;
    await this.file.writeUncached(buffer.bytes.subarray(0, size), this.position);
    buffer.bytes.copyWithin(0, size, buffer.size);
    this.position += size;
    buffer.size = rest;
  }

  /** Writes the rest and syncs the file. It also cuts off what an earlier, failed attempt left behind. */
  async finish(): Promise<void> {
    await this.flush();
    await this.file.truncate(this.position);
    await this.file.sync();
  }

  /** Gives its memory back. It must not be used afterwards. */
  release(): void {
    for (const list of [this.ids, this.offsets, this.bodySizes]) list.release();
    if (this.buffer.bytes.length <= 2 * MIB) this.context.spareBuffers.push(this.buffer.bytes);
  }

  /** Returns where the record goes in the buffer. */
  private reserve(size: number): number {
    return this.buffer.reserve(FRAME_HEADER_BYTES + size) + FRAME_HEADER_BYTES;
  }

  /** Completes the frame of the record that runs from `at` to the end of the buffer. */
  private seal(at: number, contentSum: number): void {
    const { view, size } = this.buffer;
    const start = at - FRAME_HEADER_BYTES;
    const header = new FrameHeader(this.position + start, this.salt);
    header.add(view, at, contentSum === NO_SUM ? size - at : HEAD_BYTES);
    if (contentSum !== NO_SUM) header.addSummed(contentSum, size - at - HEAD_BYTES);
    header.write(view, start);
    this.list(idAt(view, at), bodySizeAt(view, at + HEAD_BYTES), header.offset);
  }

  private list(id: number, bodySize: number, offset: number): void {
    this.ids.push(id);
    this.offsets.push(offset);
    this.bodySizes.push(bodySize);
    this.bodyBytes += bodySize;
  }
}
