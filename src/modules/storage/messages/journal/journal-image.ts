import { copyBytes } from '../../../../codec/copy-bytes.js';
import type { Message } from '../../../broker/message/message.js';
import { checksum } from '../format/checksum.js';
import { FRAME_HEADER_BYTES, FrameBuffer, FrameHeader } from '../format/frames.js';
import { lowerBound } from '../format/id-ranges.js';
import { appendContent, appendContentWithoutBody, CONTENT_PREFIX_BYTES } from '../format/records.js';

/** A journal file of the usual size takes this many blocks. */
const BLOCKS_PER_FILE = 8;
const MAX_SPARE_BLOCKS = 20;

/** Lends blocks to images. They are used again, since only a full garbage collection would free them. */
export class BlockPool {
  private readonly blockBytes: number;
  private readonly spare: Buffer[] = [];

  constructor(journalBytes: number) {
    this.blockBytes = Math.ceil(journalBytes / BLOCKS_PER_FILE);
  }

  take(minBytes: number): Buffer {
    if (minBytes > this.blockBytes) return Buffer.allocUnsafeSlow(minBytes);
    return this.spare.pop() ?? Buffer.allocUnsafeSlow(this.blockBytes);
  }

  give(block: Buffer): void {
    if (block.length === this.blockBytes && this.spare.length < MAX_SPARE_BLOCKS) this.spare.push(block);
  }
}

/**
 * The bytes of a journal file, in blocks. A large message or commit only adds blocks, which fit into the memory
 * that other buffers have left free. One growing buffer would be copied, and take new memory from the system.
 * All offsets are those of the file.
 */
export class JournalImage {
  /** The block that is being filled, and the offset of its first byte. */
  tail: FrameBuffer;
  tailAt = 0;
  private readonly blocks: FrameBuffer[];
  private readonly starts = [0];
  private lastIndex = 0;
  /** The header of the frame that is open, which covers a first part of its payload. */
  private header: FrameHeader | undefined = undefined;

  /** It begins with `bytes`, which it keeps. */
  constructor(
    bytes: Buffer,
    private readonly pool: BlockPool,
  ) {
    this.tail = new FrameBuffer(bytes);
    this.tail.size = bytes.length;
    this.blocks = [this.tail];
  }

  get size(): number {
    return this.tailAt + this.tail.size;
  }

  /** The offset of the open frame's header, if a frame is open. */
  get frameAt(): number | undefined {
    return this.header?.offset;
  }

  /** Adds `size` bytes that lie in one block, and returns where they start in `tail`. */
  reserve(size: number): number {
    return this.tailWithRoomFor(size).reserve(size);
  }

  /** Opens a frame, which takes all that is added until `seal`. Its header is blank until then. */
  beginFrame(salt: number): void {
    this.header = new FrameHeader(this.size, salt);
    const at = this.reserve(FRAME_HEADER_BYTES);
    for (let word = 0; word < FRAME_HEADER_BYTES; word += 4) this.tail.view.setInt32(at + word, 0);
  }

  /** Returns the content's offset. Only its body may go on in later blocks. */
  appendContent(message: Message): number {
    const { size: at, tail } = this;
    const size = CONTENT_PREFIX_BYTES + message.size;
    if (tail.size + size <= tail.bytes.length) appendContent(tail, message);
    else {
      appendContentWithoutBody(this.tailWithRoomFor(size - message.bodySize), message);
      for (const piece of message.bodyPieces()) this.append(piece);
    }
    return at;
  }

  /** As `sumUpTo` for all that was added, and it returns the CRC-32 of the part from `start` on. */
  sumFrom(start: number): number {
    const { size } = this;
    const sum = this.checksum(start, size);
    this.sumUpTo(start);
    this.header!.addSummed(sum, size - start);
    return sum;
  }

  /** Takes the bytes before `end`, which must be final, into the open frame's checksum. That shortens `seal`. */
  sumUpTo(end: number): void {
    const header = this.header!;
    while (header.end < end) {
      const index = this.blockIndexOf(header.end);
      const { view, size } = this.blocks[index]!;
      const from = header.end - this.starts[index]!;
      header.add(view, from, Math.min(size - from, end - header.end));
    }
  }

  /** Completes the open frame. */
  seal(): void {
    const header = this.header!;
    this.sumUpTo(this.size);
    const index = this.blockIndexOf(header.offset);
    header.write(this.blocks[index]!.view, header.offset - this.starts[index]!);
    this.header = undefined;
  }

  /** Decodes a value at an offset that `reserve` or `appendContent` gave. */
  decode<Value>(offset: number, read: (view: DataView, at: number) => Value): Value {
    const index = this.blockIndexOf(offset);
    return read(this.blocks[index]!.view, offset - this.starts[index]!);
  }

  copy(from: number, to: number, target: FrameBuffer, at: number): void {
    for (let index = this.blockIndexOf(from); from < to; index++) {
      const { view, size } = this.blocks[index]!;
      const start = this.starts[index]!;
      const length = Math.min(to, start + size) - from;
      target.put(at, view, from - start, length);
      from += length;
      at += length;
    }
  }

  /** Returns views of a range, which are good until `release`. */
  pieces(from: number, to: number, maxBytes: number = Infinity): Buffer[] {
    const pieces: Buffer[] = [];
    while (from < to) {
      const index = this.blockIndexOf(from);
      const { bytes, size } = this.blocks[index]!;
      const start = this.starts[index]!;
      const end = Math.min(to, start + size, from + maxBytes);
      pieces.push(bytes.subarray(from - start, end - start));
      from = end;
    }
    return pieces;
  }

  /** Gives the blocks back. Nothing may be read afterwards. */
  release(): void {
    for (const { bytes } of this.blocks.splice(0)) this.pool.give(bytes);
  }

  private append(bytes: Buffer): void {
    for (let from = 0; from < bytes.length;) {
      const tail = this.tailWithRoomFor(1);
      const size = Math.min(bytes.length - from, tail.bytes.length - tail.size);
      copyBytes(bytes, from, (from += size), tail.bytes, tail.reserve(size));
    }
  }

  private tailWithRoomFor(size: number): FrameBuffer {
    if (this.tail.size + size <= this.tail.bytes.length) return this.tail;
    this.starts.push((this.tailAt = this.size));
    this.blocks.push((this.tail = new FrameBuffer(this.pool.take(size))));
    return this.tail;
  }

  private checksum(from: number, to: number): number {
    let sum = 0;
    for (let index = this.blockIndexOf(from); from < to; index++) {
      const { view, size } = this.blocks[index]!;
      const start = this.starts[index]!;
      const length = Math.min(to, start + size) - from;
      sum = checksum(view, from - start, length, sum);
      from += length;
    }
    return sum;
  }

  /** Writes and checkpoints go in order, so the block of the last use is tried first. */
  private blockIndexOf(offset: number): number {
    const { lastIndex } = this;
    const within = offset - this.starts[lastIndex]!;
    if (within >= 0 && within < this.blocks[lastIndex]!.size) return lastIndex;
    return (this.lastIndex = lowerBound(this.starts, offset + 1) - 1);
  }
}
