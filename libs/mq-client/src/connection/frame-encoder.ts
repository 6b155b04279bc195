import type { Output } from './output.js';

export const BASIC_ACK = 0x3c0050;
const BASIC_PUBLISH = 0x3c0028;
const BASIC_CLASS = 0x3c;
const FRAME = { method: 1, header: 2, body: 3, end: 0xce };
const FRAME_OVERHEAD_BYTES = 8;
const ACK_BYTES = 21;
/** The smallest `frame_max` that a broker may ask for, so a message within it needs no splitting. */
const MAX_MESSAGE_BYTES = 4096;
const LONG_STRING = 'S'.charCodeAt(0);

/** The arguments and properties of a publish, as amqplib has gathered them. Users may have given anything. */
export interface PublishFields extends Record<string, unknown> {
  readonly headers: Record<string, unknown>;
}

/** Writes acks and plain, small publishes straight into the output: the same bytes as amqplib's, without its buffers. */
export class FrameEncoder {
  private at = 0;
  private frameAt = 0;
  private propertyFlags = 0;
  private isPlain = true;

  constructor(
    private readonly output: Output,
    private readonly channel: number,
  ) {}

  ack(deliveryTag: number, multiple: boolean): void {
    this.at = this.output.room(ACK_BYTES);
    this.beginFrame(FRAME.method);
    this.uint32(BASIC_ACK);
    this.uint64(deliveryTag);
    this.uint8(multiple ? 1 : 0);
    this.endFrame();
    this.output.commit(this.at);
  }

  /** Writes nothing, and returns `false`, for a message that is large or has more than short ASCII texts as headers. */
  publish(fields: PublishFields, body: Buffer): boolean {
    if (!Buffer.isBuffer(body) || body.length > MAX_MESSAGE_BYTES) return false;
    const start = (this.at = this.output.room(MAX_MESSAGE_BYTES));
    this.isPlain = true;
    this.method(fields);
    this.header(fields, body.length);
    if (!this.isPlain || this.at - start + body.length + FRAME_OVERHEAD_BYTES > MAX_MESSAGE_BYTES)
      return false;
    if (body.length > 0) {
      this.beginFrame(FRAME.body);
      this.output.bytes.set(body, this.at);
      this.at += body.length;
      this.endFrame();
    }
    this.output.commit(this.at);
    return true;
  }

  private method({ exchange, routingKey, mandatory }: PublishFields): void {
    this.beginFrame(FRAME.method);
    this.uint32(BASIC_PUBLISH);
    this.uint16(0);
    this.shortString(exchange);
    this.shortString(routingKey);
    this.uint8(mandatory ? 1 : 0);
    this.endFrame();
  }

  private header(fields: PublishFields, bodySize: number): void {
    this.beginFrame(FRAME.header);
    this.uint16(BASIC_CLASS);
    this.uint16(0);
    this.uint64(bodySize);
    const flagsAt = this.at;
    this.uint16((this.propertyFlags = 0));
    if (this.flag(fields.contentType)) this.shortString(fields.contentType);
    if (this.flag(fields.contentEncoding)) this.shortString(fields.contentEncoding);
    if (this.flag(fields.headers)) this.table(fields.headers);
    if (this.flag(fields.deliveryMode)) this.uint8(this.whole(fields.deliveryMode, 0xff));
    if (this.flag(fields.priority)) this.uint8(this.whole(fields.priority, 0xff));
    if (this.flag(fields.correlationId)) this.shortString(fields.correlationId);
    if (this.flag(fields.replyTo)) this.shortString(fields.replyTo);
    if (this.flag(fields.expiration)) this.shortString(fields.expiration);
    if (this.flag(fields.messageId)) this.shortString(fields.messageId);
    if (this.flag(fields.timestamp)) this.uint64(this.whole(fields.timestamp, Number.MAX_SAFE_INTEGER));
    if (this.flag(fields.type)) this.shortString(fields.type);
    if (this.flag(fields.userId)) this.shortString(fields.userId);
    if (this.flag(fields.appId)) this.shortString(fields.appId);
    // Thirteen flags from the top bit down. The last three bits are never set.
    this.patchUint16(flagsAt, this.propertyFlags << 3);
    this.endFrame();
  }

  /** Notes whether the next property is present, and says so. */
  private flag(value: unknown): boolean {
    const isPresent = value !== undefined && value !== null;
    this.propertyFlags = (this.propertyFlags << 1) | (isPresent ? 1 : 0);
    return isPresent;
  }

  private table(headers: Record<string, unknown>): void {
    this.uint32(0);
    const start = this.at;
    for (const name in headers) {
      if (headers[name] === undefined) continue;
      this.shortString(name);
      this.uint8(LONG_STRING);
      // A short string's one byte of length completes the four of a long one.
      this.uint16(0);
      this.uint8(0);
      this.shortString(headers[name]);
    }
    this.patchUint16(start - 2, this.at - start);
  }

  private beginFrame(type: number): void {
    this.frameAt = this.at;
    this.uint8(type);
    this.uint16(this.channel);
    this.uint32(0);
  }

  private endFrame(): void {
    this.uint8(FRAME.end);
    this.patchUint16(this.frameAt + 5, this.at - this.frameAt - FRAME_OVERHEAD_BYTES);
  }

  private shortString(text: unknown): void {
    if (typeof text !== 'string' || text.length > 0xff) return void (this.isPlain = false);
    const { bytes } = this.output;
    this.uint8(text.length);
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code >= 0x80) this.isPlain = false;
      bytes[this.at++] = code;
    }
  }

  private whole(value: unknown, max: number): number {
    if (Number.isInteger(value) && (value as number) >= 0 && (value as number) <= max) return value as number;
    this.isPlain = false;
    return 0;
  }

  /** By index, which ignores a write past the end: a message is measured only once it is written. */
  private uint8(value: number): void {
    this.output.bytes[this.at++] = value;
  }

  private uint16(value: number): void {
    this.patchUint16(this.at, value);
    this.at += 2;
  }

  private uint32(value: number): void {
    this.uint16(value >>> 16);
    this.uint16(value & 0xffff);
  }

  private uint64(value: number): void {
    this.uint32(Math.floor(value / 2 ** 32));
    this.uint32(value >>> 0);
  }

  private patchUint16(at: number, value: number): void {
    const { bytes } = this.output;
    bytes[at] = value >>> 8;
    bytes[at + 1] = value;
  }
}
