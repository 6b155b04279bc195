import { Buffer } from 'node:buffer';
import { CodecError } from './codec-error.js';

export const MAX_SHORT_STRING_BYTES = 255;

/** Writes big-endian AMQP primitives into a buffer that grows. */
export class ByteWriter {
  private buffer: Buffer = Buffer.allocUnsafe(256);
  size = 0;

  /** Makes room for `size` bytes, which `fill` then writes. */
  fixed(size: number, fill: (buffer: Buffer, offset: number) => unknown): this {
    fill(this.withRoomFor(size), this.size);
    this.size += size;
    return this;
  }

  uint8(value: number): this {
    this.size = this.withRoomFor(1).writeUInt8(value, this.size);
    return this;
  }

  uint16(value: number): this {
    this.size = this.withRoomFor(2).writeUInt16BE(value, this.size);
    return this;
  }

  uint32(value: number): this {
    this.size = this.withRoomFor(4).writeUInt32BE(value, this.size);
    return this;
  }

  uint64(value: number): this {
    return this.uint32(Math.floor(value / 2 ** 32)).uint32(value % 2 ** 32);
  }

  bytes(value: Uint8Array): this {
    this.withRoomFor(value.length).set(value, this.size);
    this.size += value.length;
    return this;
  }

  shortString(value: string | Buffer): this {
    if (typeof value !== 'string') return this.uint8(value.length).bytes(value);
    const size = Buffer.byteLength(value);
    if (size > MAX_SHORT_STRING_BYTES) {
      const start = JSON.stringify(value.slice(0, 32));
      throw new CodecError(`${start}... has ${size} bytes, and the limit is ${MAX_SHORT_STRING_BYTES}`);
    }
    this.uint8(size).withRoomFor(size).write(value, this.size);
    this.size += size;
    return this;
  }

  longString(value: string | Uint8Array): this {
    return this.sized(() => this.bytes(typeof value === 'string' ? Buffer.from(value) : value));
  }

  /** Prefixes whatever `write` adds with its 32-bit length. */
  sized(write: () => unknown): this {
    const start = this.uint32(0).size;
    write();
    this.buffer.writeUInt32BE(this.size - start, start - 4);
    return this;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.size);
  }

  private withRoomFor(size: number): Buffer {
    if (this.size + size <= this.buffer.length) return this.buffer;
    const larger = Buffer.allocUnsafe(2 * (this.size + size));
    this.buffer.copy(larger, 0, 0, this.size);
    return (this.buffer = larger);
  }
}
