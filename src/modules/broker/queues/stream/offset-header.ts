import { ByteReader } from '../../../../codec/byte-reader.js';
import { copyBytes } from '../../../../codec/copy-bytes.js';
import { PROPERTIES, seekProperty } from '../../../../codec/properties.js';
import { Message } from '../../message/message.js';

export const OFFSET_HEADER = 'x-stream-offset';

/** The header's name and its type, which is a 64-bit integer. */
const FIELD_PREFIX = Buffer.from(`${String.fromCharCode(OFFSET_HEADER.length)}${OFFSET_HEADER}l`, 'latin1');
const FIELD_BYTES = FIELD_PREFIX.length + 8;
const HEADERS_FLAG = PROPERTIES.find(({ name }) => name === 'headers')!.flag;

/**
 * Gives a copy of the message as a reader sees it: with its offset, and without `BCC`. This runs for every
 * delivery, so it splices the header into the bytes, which is many times faster than `Message.edited`.
 */
export function withOffset(message: Message, offset: number): Message {
  if (message.bodyChunks || message.summary.hasBcc || message.brokerHeader(OFFSET_HEADER) !== undefined)
    return message.edited({ headers: { BCC: undefined, [OFFSET_HEADER]: offset } });
  const { buffer: source, propertiesStart, propertiesEnd, bodyStart, bodySize } = message;
  const reader = new ByteReader(source, propertiesStart, propertiesEnd);
  const hasHeaders = seekProperty(reader, 'headers');
  const tableAt = reader.offset;
  const tableBytes = hasHeaders ? reader.uint32() : 0;

  const copy = Buffer.allocUnsafe(message.size + FIELD_BYTES + (hasHeaders ? 0 : 4));
  const addressEnd = copyBytes(source, message.addressStart, message.addressEnd, copy, 0);
  let at = copyBytes(source, propertiesStart, tableAt, copy, addressEnd);
  copy[addressEnd]! |= HEADERS_FLAG >> 8;
  at = copyBytes(
    FIELD_PREFIX,
    0,
    FIELD_PREFIX.length,
    copy,
    copy.writeUInt32BE(tableBytes + FIELD_BYTES, at),
  );
  at = copy.writeUInt32BE(offset >>> 0, copy.writeUInt32BE(Math.floor(offset / 2 ** 32), at));
  at = copyBytes(source, reader.offset, propertiesEnd, copy, at);
  copyBytes(source, bodyStart, bodyStart + bodySize, copy, at);
  return new Message(copy, 0, addressEnd, addressEnd, at, at, bodySize, undefined);
}

/** Reads the offset of a message that a stream has delivered. */
export function offsetOf(message: Message): number {
  return message.header(OFFSET_HEADER) as number;
}
