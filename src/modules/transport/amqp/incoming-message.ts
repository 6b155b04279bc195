import { CodecError } from '../../../codec/codec-error.js';
import { copyBytes, viewOf } from '../../../codec/copy-bytes.js';
import { KIB } from '../../broker/limits.js';
import { type Address, Message } from '../../broker/message/message.js';
import { checkMessageSize } from '../../broker/sessions/publication.js';
import { AmqpError } from './amqp-error.js';
import { BASIC_CLASS, CONTENT_HEADER_BYTES, uint32At, uint64At } from './frames.js';

/** A larger body stays in the pieces that it came in, unless those are mostly tiny. */
const MAX_JOINED_BYTES = 32 * KIB;
const MIN_AVERAGE_PIECE_BYTES = 2 * KIB;
const EMPTY = Buffer.alloc(0);

/** Puts one channel's publishes together from their frames. A message that arrives in one chunk is not copied. */
export class IncomingMessage {
  expects: 'method' | 'header' | 'body' = 'method';
  address: Address = { exchange: '', routingKey: '' };
  mandatory = false;
  /** The body bytes that it holds of an unfinished message. */
  heldBytes = 0;
  private methodBytes: Buffer = EMPTY;
  private addressStart = 0;
  private addressEnd = 0;
  private headerBytes: Buffer = EMPTY;
  private propertiesStart = 0;
  private propertiesEnd = 0;
  private bodySize = 0;
  private pieces: Buffer[] = [];
  /** Address, properties and room for the whole body, once it is being copied together. */
  private joined: Buffer | undefined = undefined;

  constructor(private readonly maxMessageBytes: number) {}

  /** `start` is just past the method's id. */
  method(bytes: Buffer, start: number, end: number): void {
    const exchangeAt = start + 2;
    const keyAt = exchangeAt < end ? exchangeAt + 1 + bytes[exchangeAt]! : end;
    const flagsAt = keyAt < end ? keyAt + 1 + bytes[keyAt]! : end;
    if (flagsAt >= end) throw new CodecError('basic.publish is cut short');
    if (bytes[flagsAt]! & 2) throw new AmqpError('NOT_IMPLEMENTED', 'immediate=true');
    const exchange = textAt(bytes, exchangeAt + 1, keyAt, this.address.exchange);
    const routingKey = textAt(bytes, keyAt + 1, flagsAt, this.address.routingKey);
    this.address = { exchange, routingKey };
    this.mandatory = (bytes[flagsAt]! & 1) === 1;
    this.begin(bytes, exchangeAt, flagsAt);
  }

  /** Starts on the content of a method, whose exchange and routing key lie between the two offsets. */
  begin(bytes: Buffer, addressStart: number, addressEnd: number): void {
    this.methodBytes = bytes;
    this.addressStart = addressStart;
    this.addressEnd = addressEnd;
    this.expects = 'header';
  }

  /** Returns the message if it has no body. */
  header(bytes: Buffer, start: number, end: number): Message | undefined {
    if (end - start < CONTENT_HEADER_BYTES + 2) throw new CodecError('a content header is cut short');
    if (uint32At(bytes, start) >>> 16 !== BASIC_CLASS) {
      throw new AmqpError('UNEXPECTED_FRAME', `expected a content header for class ${BASIC_CLASS}`);
    }
    this.bodySize = uint64At(bytes, start + 4);
    checkMessageSize(this.bodySize, this.maxMessageBytes);
    this.headerBytes = bytes;
    this.propertiesStart = start + CONTENT_HEADER_BYTES;
    this.propertiesEnd = end;
    this.expects = 'body';
    return this.bodySize === 0 ? this.body(bytes, end, end) : undefined;
  }

  /** Returns the message once it is whole. */
  body(bytes: Buffer, start: number, end: number): Message | undefined {
    const { bodySize, heldBytes } = this;
    if (heldBytes + end - start > bodySize)
      throw new AmqpError('FRAME_ERROR', 'a body is longer than its header says');
    if (end - start === bodySize && bytes === this.methodBytes) {
      this.reset();
      return new Message(
        bytes,
        this.addressStart,
        this.addressEnd,
        this.propertiesStart,
        this.propertiesEnd,
        start,
        bodySize,
        undefined,
        viewOfChunk(bytes),
      );
    }
    if (
      !this.joined &&
      (bodySize <= MAX_JOINED_BYTES || this.pieces.length > 16 + heldBytes / MIN_AVERAGE_PIECE_BYTES)
    ) {
      this.joined = this.head(bodySize);
      let at = this.joined.length - bodySize;
      for (const piece of this.pieces.splice(0)) at += piece.copy(this.joined, at);
    }
    if (this.joined) copyBytes(bytes, start, end, this.joined, this.joined.length - bodySize + heldBytes);
    else this.pieces.push(bytes.subarray(start, end));
    return (this.heldBytes += end - start) === bodySize ? this.finish() : undefined;
  }

  reset(): void {
    this.expects = 'method';
    this.heldBytes = 0;
    this.methodBytes = this.headerBytes = EMPTY;
    this.joined = undefined;
    if (this.pieces.length > 0) this.pieces = [];
  }

  private finish(): Message {
    const { joined, pieces, bodySize } = this;
    const buffer = joined ?? this.head(0);
    const addressEnd = this.addressEnd - this.addressStart;
    const bodyStart = addressEnd + this.propertiesEnd - this.propertiesStart;
    this.reset();
    return new Message(
      buffer,
      0,
      addressEnd,
      addressEnd,
      bodyStart,
      bodyStart,
      bodySize,
      joined ? undefined : pieces,
    );
  }

  private head(spareBytes: number): Buffer {
    const { addressStart, addressEnd, propertiesStart, propertiesEnd } = this;
    const buffer = Buffer.allocUnsafe(
      addressEnd - addressStart + propertiesEnd - propertiesStart + spareBytes,
    );
    const at = copyBytes(this.methodBytes, addressStart, addressEnd, buffer, 0);
    copyBytes(this.headerBytes, propertiesStart, propertiesEnd, buffer, at);
    return buffer;
  }
}

/** Only the latest chunk of all connections is kept, so that an idle one holds none. */
let latestChunk = { bytes: EMPTY as Buffer, view: viewOf(EMPTY) };

function viewOfChunk(bytes: Buffer): DataView {
  if (bytes !== latestChunk.bytes) latestChunk = { bytes, view: viewOf(bytes) };
  return latestChunk.view;
}

/** Most publishes repeat the last address, and comparing is cheaper than decoding and hashing it again. */
function textAt(bytes: Buffer, start: number, end: number, last: string): string {
  let index = last.length === end - start ? last.length : -1;
  while (
    index > 0 &&
    bytes[start + index - 1]! < 0x80 &&
    bytes[start + index - 1] === last.charCodeAt(index - 1)
  )
    index--;
  return index === 0 ? last : bytes.toString(undefined, start, end);
}
