import { NumberList } from '../../../../common/number-list.js';
import { KIB, MIB } from '../../../broker/limits.js';
import type { WritableFile } from '../disk/disk.js';
import { FILE_HEADER_BYTES, fileHeader } from '../format/file-header.js';
import { FRAME_HEADER_BYTES, FrameBuffer, FrameHeader } from '../format/frames.js';
import { bodySizeAt, type Counts, HEAD_BYTES, idAt, writeCounts } from '../format/records.js';

/** Writes records to the end of a data file, for a checkpoint or a compaction, and lists what it wrote. */
export class RecordWriter {
  readonly ids = new NumberList();
  readonly offsets = new NumberList();
  readonly bodySizes = new NumberList();
  private readonly buffer: FrameBuffer;

  constructor(
    private readonly file: WritableFile,
    private readonly salt: number,
    public position: number,
    /**
     * Buffers are used again, because they live so long that only a full garbage collection would free them.
     */
    private readonly spareBuffers: Buffer[],
  ) {
    this.buffer = new FrameBuffer(spareBuffers.pop() ?? Buffer.allocUnsafeSlow(16 * KIB));
    if (position === 0) fileHeader('data').copy(this.buffer.bytes, this.buffer.reserve(FILE_HEADER_BYTES));
  }

  get bufferedBytes(): number {
    return this.buffer.size;
  }

  /** Adds a record of `size` bytes, which `copy` puts in its place. `counts` replace those in its head. */
  add(size: number, copy: (target: Buffer, at: number) => void, counts?: Counts): void {
    const { buffer } = this;
    const start = buffer.reserve(FRAME_HEADER_BYTES + size);
    const at = start + FRAME_HEADER_BYTES;
    copy(buffer.bytes, at);
    if (counts) writeCounts(buffer.view, at + HEAD_BYTES - 8, counts);
    buffer.seal(start, this.position, this.salt);
    this.list(idAt(buffer.view, at), bodySizeAt(buffer.view, at + HEAD_BYTES), this.position + start);
  }

  /**
   * Writes a large record straight from its pieces. A copy for each of a fan-out's queues would leave garbage
   * faster than it is collected.
   */
  async addLarge(id: number, bodySize: number, pieces: readonly Buffer[]): Promise<void> {
    await this.flush();
    const start = this.position;
    const header = new FrameHeader(start, this.salt);
    this.position += FRAME_HEADER_BYTES;
    for (const piece of pieces) {
      header.add(piece);
      await this.file.write(piece, this.position);
      this.position += piece.length;
    }
    await this.file.write(header.finish(), start);
    this.list(id, bodySize, start);
  }

  async flush(): Promise<void> {
    await this.file.write(this.buffer.bytes.subarray(0, this.buffer.size), this.position);
    this.position += this.buffer.size;
    this.buffer.size = 0;
  }

  /** Writes the rest and syncs the file. It also cuts off what an earlier, failed attempt left behind. */
  async finish(): Promise<void> {
    await this.flush();
    if (this.buffer.bytes.length <= 2 * MIB) this.spareBuffers.push(this.buffer.bytes);
    await this.file.truncate(this.position);
    await this.file.sync();
  }

  private list(id: number, bodySize: number, offset: number): void {
    this.ids.push(id);
    this.offsets.push(offset);
    this.bodySizes.push(bodySize);
  }
}
