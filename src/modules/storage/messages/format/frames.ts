import { rangeOf, viewOf } from '../../../../codec/copy-bytes.js';
import { checksum, joinChecksums } from './checksum.js';

/** A frame's header holds the payload's length, a check of that length, and the payload's CRC-32. */
export const FRAME_HEADER_BYTES = 12;
/** Up to this size, a loop copies faster than a call that needs a view of its own. */
const MAX_LOOPED_BYTES = 72;

/** A buffer that is filled from the front, and grows. */
export class FrameBuffer {
  size = 0;
  view: DataView;

  constructor(public bytes: Buffer) {
    this.view = viewOf(bytes);
  }

  /** Adds room for `size` bytes, and returns where that starts. */
  reserve(size: number): number {
    const start = this.size;
    if (start + size > this.bytes.length) this.grow(Math.max(start + size, 2 * this.bytes.length));
    this.size += size;
    return start;
  }

  /** Copies `size` bytes of `source` to `at`, which must be reserved. */
  put(at: number, source: DataView, from: number, size: number): void {
    if (size > MAX_LOOPED_BYTES) return this.bytes.set(rangeOf(source, from, size), at);
    const { view } = this;
    let done = 0;
    for (; done + 4 <= size; done += 4) view.setInt32(at + done, source.getInt32(from + done, true), true);
    for (; done < size; done++) view.setUint8(at + done, source.getUint8(from + done));
  }

  /** Completes the frame that runs from `start` to the end. `base` is the buffer's offset in its file. */
  seal(start: number, base: number, salt: number): void {
    const header = new FrameHeader(base + start, salt);
    header.add(this.view, start + FRAME_HEADER_BYTES, this.size - start - FRAME_HEADER_BYTES);
    header.write(this.view, start);
  }

  private grow(capacity: number): void {
    const larger = Buffer.allocUnsafeSlow(capacity);
    this.bytes.copy(larger, 0, 0, this.size);
    this.bytes = larger;
    this.view = viewOf(larger);
  }
}

/** Makes the header of a frame at `offset` in its file, from the pieces of its payload. */
export class FrameHeader {
  private readonly seed: number;
  private crc: number;
  private length = 0;

  constructor(
    readonly offset: number,
    salt: number,
  ) {
    this.crc = this.seed = seedAt(offset, salt);
  }

  /** The offset in the file after the pieces so far. */
  get end(): number {
    return this.offset + FRAME_HEADER_BYTES + this.length;
  }

  add(view: DataView, start: number, length: number): void {
    this.crc = checksum(view, start, length, this.crc);
    this.length += length;
  }

  /** Adds a piece whose own CRC-32 is known. */
  addSummed(sum: number, length: number): void {
    this.crc = joinChecksums(this.crc, sum, length);
    this.length += length;
  }

  write(view: DataView, at: number): void {
    view.setUint32(at, this.length, true);
    view.setInt32(at + 4, lengthCheck(this.length, this.seed), true);
    view.setInt32(at + 8, this.crc, true);
  }
}

/**
 * The checksums depend on the file and the offset, so a copy of a frame inside a message body is never taken
 * for a frame.
 */
function seedAt(offset: number, salt: number): number {
  return (offset + Math.imul(salt, 0x9e3779b1)) | 0;
}

/** Lets a scan pass over damage at a few instructions a byte, instead of a CRC for each. */
function lengthCheck(length: number, seed: number): number {
  return Math.imul(length ^ seed, 0x85ebca6b) ^ 0x4e4d5146;
}

export interface ScanResult {
  /** The scan came this far into the chunk. */
  readonly consumed: number;
  /** If the chunk holds only a part of the next frame, this is the size of that frame. */
  readonly wanted: number;
}

/**
 * Calls `visit` with the payload of each intact frame, until it returns `false`. Anything else is
 * passed over, which the caller sees as a gap between frames. The chunk starts at `base` in its file.
 * A frame that `isUnwanted` is passed over whole, without the cost of checking its payload.
 */
export function scanFrames(
  chunk: Buffer,
  { base, fileSize, salt }: { base: number; fileSize: number; salt: number },
  visit: (start: number, end: number) => boolean,
  isUnwanted?: (start: number, end: number) => boolean,
): ScanResult {
  const view = viewOf(chunk);
  let offset = 0;
  while (offset + FRAME_HEADER_BYTES <= chunk.length) {
    const length = view.getUint32(offset, true);
    const seed = seedAt(base + offset, salt);
    const start = offset + FRAME_HEADER_BYTES;
    const end = start + length;
    if (
      length === 0 ||
      base + end > fileSize ||
      view.getInt32(offset + 4, true) !== lengthCheck(length, seed)
    )
      offset++;
    else if (end > chunk.length) return { consumed: offset, wanted: end - offset };
    else if (isUnwanted?.(start, end)) offset = end;
    else if (view.getInt32(offset + 8, true) !== checksum(view, start, length, seed)) offset++;
    else if (visit(start, end)) offset = end;
    else return { consumed: end, wanted: 0 };
  }
  return { consumed: base + chunk.length >= fileSize ? chunk.length : offset, wanted: 0 };
}
