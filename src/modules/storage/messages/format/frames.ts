import { crc32 } from 'node:zlib';
import { checksum } from './checksum.js';

/** A frame's header holds the payload's length, a check of that length, and the payload's CRC-32. */
export const FRAME_HEADER_BYTES = 12;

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

  /** Completes the frame that runs from `start` to the end. `base` is the buffer's offset in its file. */
  seal(start: number, base: number, salt: number): void {
    const seed = seedAt(base + start, salt);
    const length = this.size - start - FRAME_HEADER_BYTES;
    const crc = checksum(this.view, start + FRAME_HEADER_BYTES, length, seed);
    writeHeader(this.view, start, length, seed, crc);
  }

  private grow(capacity: number): void {
    const larger = Buffer.allocUnsafeSlow(capacity);
    this.bytes.copy(larger, 0, 0, this.size);
    this.bytes = larger;
    this.view = viewOf(larger);
  }
}

/** Makes the header of a frame at `offset` in its file, whose payload comes in pieces and is never copied. */
export class FrameHeader {
  private readonly seed: number;
  private crc: number;
  private length = 0;

  constructor(offset: number, salt: number) {
    this.crc = this.seed = seedAt(offset, salt);
  }

  add(piece: Buffer): void {
    this.crc = crc32(piece, this.crc);
    this.length += piece.length;
  }

  finish(): Buffer {
    const header = Buffer.alloc(FRAME_HEADER_BYTES);
    writeHeader(viewOf(header), 0, this.length, this.seed, this.crc);
    return header;
  }
}

function writeHeader(view: DataView, at: number, length: number, seed: number, crc: number): void {
  view.setUint32(at, length, true);
  view.setInt32(at + 4, lengthCheck(length, seed), true);
  view.setUint32(at + 8, crc, true);
}

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * The checksums depend on the file and the offset, so a copy of a frame inside a message body is never taken
 * for a frame.
 */
function seedAt(offset: number, salt: number): number {
  return (offset + Math.imul(salt, 0x9e3779b1)) >>> 0;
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
    else if (view.getUint32(offset + 8, true) !== checksum(view, start, length, seed)) offset++;
    else if (visit(start, end)) offset = end;
    else return { consumed: end, wanted: 0 };
  }
  return { consumed: base + chunk.length >= fileSize ? chunk.length : offset, wanted: 0 };
}
