import { Buffer } from 'node:buffer';
import { ByteReader } from '../../../codec/byte-reader.js';
import { ByteWriter } from '../../../codec/byte-writer.js';
import { copyBytes } from '../../../codec/copy-bytes.js';
import { emptyTable, type FieldTable, type FieldValue, readFieldTable } from '../../../codec/field-table.js';
import {
  decodeProperties,
  editProperties,
  findHeader,
  type MessageProperties,
  seekProperty,
  writeProperties,
} from '../../../codec/properties.js';
import {
  brokerHeaderBit,
  type PropertySummary,
  summarizeProperties,
} from '../../../codec/property-summary.js';

/** A message may pin this much of a buffer that it shares; it is the size of Node's buffer pool. */
const MAX_PINNED_BYTES = 8192;
/** A larger body is shared with the edited message instead of copied. */
const MAX_COPIED_BODY_BYTES = 16_384;

export interface Address {
  readonly exchange: string;
  readonly routingKey: string;
}

/** A publisher's routing key may be any bytes. Whatever writes it out again needs those, and not their decoding. */
export interface ExactAddress {
  readonly exchange: string;
  readonly routingKey: string | Buffer;
}

/**
 * A message as the bytes that it arrived in, shared by every queue that holds it and never changed.
 * It is three ranges of one buffer, in AMQP's encoding, so that passing it on is only a copy:
 * the address (exchange and routing key, as two short strings), the properties and the body.
 */
export class Message {
  private cachedSummary: PropertySummary | undefined = undefined;

  constructor(
    public buffer: Buffer,
    public addressStart: number,
    public addressEnd: number,
    public propertiesStart: number,
    public propertiesEnd: number,
    public bodyStart: number,
    readonly bodySize: number,
    /** A large body, in the pieces that it came in. When present, `buffer` holds none of the body. */
    readonly bodyChunks: readonly Buffer[] | undefined,
    /** A view of `buffer` makes copies faster, if many messages share the cost of making it. */
    public view?: DataView,
  ) {}

  static of(address: ExactAddress, properties: MessageProperties, body: Uint8Array): Message {
    const writer = writeAddress(address);
    const addressEnd = writer.size;
    const head = writeProperties(writer, properties).finish();
    const buffer = Buffer.allocUnsafe(head.length + body.length);
    buffer.set(head);
    buffer.set(body, head.length);
    return new Message(buffer, 0, addressEnd, addressEnd, head.length, head.length, body.length, undefined);
  }

  private static join(
    address: Buffer,
    properties: Buffer,
    bodySize: number,
    sharedBody: readonly Buffer[] | undefined,
    copiedBody: readonly Uint8Array[],
  ): Message {
    const buffer = Buffer.concat([address, properties, ...copiedBody]);
    const headSize = address.length + properties.length;
    return new Message(buffer, 0, address.length, address.length, headSize, headSize, bodySize, sharedBody);
  }

  /** Throws `CodecError` if the properties are malformed, which a publish finds out first. */
  get summary(): PropertySummary {
    return (this.cachedSummary ??= summarizeProperties(
      this.buffer,
      this.propertiesStart,
      this.propertiesEnd,
    ));
  }

  /** The bytes of address, properties and body together. */
  get size(): number {
    return this.addressEnd - this.addressStart + this.propertiesEnd - this.propertiesStart + this.bodySize;
  }

  address(): Address {
    const reader = new ByteReader(this.buffer, this.addressStart, this.addressEnd);
    return { exchange: reader.shortString(), routingKey: reader.shortString() };
  }

  exactAddress(): ExactAddress {
    const reader = new ByteReader(this.buffer, this.addressStart, this.addressEnd);
    return { exchange: reader.shortString(), routingKey: reader.textOrBytes(reader.uint8()) };
  }

  properties(): MessageProperties {
    return decodeProperties(this.readProperties());
  }

  headers(): FieldTable {
    const reader = this.readProperties();
    return seekProperty(reader, 'headers') ? readFieldTable(reader) : emptyTable();
  }

  header(name: string): FieldValue | undefined {
    return findHeader(this.readProperties(), name);
  }

  /** As `header`, for an ASCII name that is `CC`, `BCC` or `x-…`. Most absent ones cost no search. */
  brokerHeader(name: string): FieldValue | undefined {
    return this.summary.brokerHeaderBits & brokerHeaderBit(name) ? this.header(name) : undefined;
  }

  messageId(): string | undefined {
    const reader = this.readProperties();
    return seekProperty(reader, 'messageId') ? reader.shortString() : undefined;
  }

  /** A copy, which the caller may keep and change. */
  body(): Buffer {
    if (this.bodyChunks) return Buffer.concat(this.bodyChunks, this.bodySize);
    const body = Buffer.allocUnsafe(this.bodySize);
    copyBytes(this.buffer, this.bodyStart, this.bodyStart + this.bodySize, body, 0);
    return body;
  }

  bodyPieces(): readonly Buffer[] {
    return this.bodyChunks ?? [this.buffer.subarray(this.bodyStart, this.bodyStart + this.bodySize)];
  }

  /** The same body under edited properties (see `editProperties`) and, if given, another address. */
  edited(changes: MessageProperties, address?: ExactAddress): Message {
    return this.withProperties(editProperties(this.readProperties(), changes), address);
  }

  /** The same body under other properties, which are given as their bytes. */
  withProperties(properties: Buffer, address?: ExactAddress): Message {
    const addressBytes = address
      ? writeAddress(address).finish()
      : this.buffer.subarray(this.addressStart, this.addressEnd);
    return this.bodySize > MAX_COPIED_BODY_BYTES
      ? Message.join(addressBytes, properties, this.bodySize, this.bodyPieces(), [])
      : Message.join(addressBytes, properties, this.bodySize, undefined, this.bodyPieces());
  }

  /** Gives the message as a client may see it. A queue keeps the `BCC` header, because its keys route a dead letter too. */
  withoutBcc(): Message {
    return this.summary.hasBcc ? this.edited({ headers: { BCC: undefined } }) : this;
  }

  withBody(body: Uint8Array): Message {
    const address = this.buffer.subarray(this.addressStart, this.addressEnd);
    const properties = this.buffer.subarray(this.propertiesStart, this.propertiesEnd);
    return Message.join(address, properties, body.length, undefined, [body]);
  }

  /** Copies what `buffer` holds of it: the address, the properties, and the body unless that is in chunks. */
  copyTo(target: Buffer, at: number): void {
    const { buffer, view, bodyStart } = this;
    at = copyBytes(buffer, this.addressStart, this.addressEnd, target, at, view);
    at = copyBytes(buffer, this.propertiesStart, this.propertiesEnd, target, at, view);
    if (!this.bodyChunks) copyBytes(buffer, bodyStart, bodyStart + this.bodySize, target, at, view);
  }

  /** Copies the message out of the chunk that it was read from, so that keeping it does not keep that whole chunk. */
  retain(): void {
    const { view } = this;
    const size = this.bodyChunks ? this.size - this.bodySize : this.size;
    if ((view ? view.buffer : this.buffer.buffer).byteLength <= Math.max(MAX_PINNED_BYTES, 2 * size)) return;
    const copy = Buffer.allocUnsafe(size);
    const addressEnd = this.addressEnd - this.addressStart;
    const propertiesEnd = addressEnd + this.propertiesEnd - this.propertiesStart;
    this.copyTo(copy, 0);
    this.buffer = copy;
    this.view = undefined;
    this.addressStart = 0;
    this.addressEnd = this.propertiesStart = addressEnd;
    this.propertiesEnd = this.bodyStart = propertiesEnd;
  }

  private readProperties(): ByteReader {
    return new ByteReader(this.buffer, this.propertiesStart, this.propertiesEnd);
  }
}

function writeAddress({ exchange, routingKey }: ExactAddress): ByteWriter {
  return new ByteWriter().shortString(exchange).shortString(routingKey);
}
