import { ByteReader } from './byte-reader.js';
import { CodecError } from './codec-error.js';
import { skipFieldValue } from './field-table.js';
import { PROPERTIES, skipProperty } from './properties.js';

/** The little that a broker must know of every message, so that the rest can stay bytes. */
export interface PropertySummary {
  readonly persistent: boolean;
  readonly priority: number;
  readonly expiration: string | undefined;
  readonly replyTo: string | undefined;
  readonly userId: string | undefined;
  /** A bit for each header name that may be addressed to the broker: `CC`, `BCC` and `x-…`. */
  readonly brokerHeaderBits: number;
  readonly hasBcc: boolean;
}

const PLAIN_TRANSIENT: PropertySummary = {
  persistent: false,
  priority: 0,
  expiration: undefined,
  replyTo: undefined,
  userId: undefined,
  brokerHeaderBits: 0,
  hasBcc: false,
};
const PLAIN_PERSISTENT: PropertySummary = { ...PLAIN_TRANSIENT, persistent: true };

/** `BCC` has this bit to itself. Other names share the 30 above it. */
const BCC_BIT = 1;
/** In the first byte of the property flags. */
const DELIVERY_MODE_BIT = 0x10;

export function brokerHeaderBit(name: string): number {
  return name === 'BCC' ? BCC_BIT : bitOf(name.length, name.charCodeAt(name.length - 1));
}

function bitOf(size: number, lastByte: number): number {
  return 2 << ((size + lastByte) % 30);
}

/** Also validates: properties that pass here can be decoded and edited without an error. */
export function summarizeProperties(buffer: Buffer, start: number, end: number): PropertySummary {
  if (end - start === 2 && buffer[start] === 0 && buffer[start + 1] === 0) return PLAIN_TRANSIENT;
  if (end - start === 3 && buffer[start] === DELIVERY_MODE_BIT && buffer[start + 1] === 0)
    return buffer[start + 2] === 2 ? PLAIN_PERSISTENT : PLAIN_TRANSIENT;
  const reader = new ByteReader(buffer, start, end);
  let { persistent, priority, expiration, replyTo, userId } = PLAIN_TRANSIENT;
  let found = 0;
  let flags = reader.uint16();
  if (flags & 0b11) throw new CodecError('the property flags name a property that does not exist');
  while (flags !== 0) {
    const { name, type, flag } = PROPERTIES[Math.clz32(flags) - 16]!;
    flags ^= flag;
    if (name === 'deliveryMode') persistent = reader.uint8() === 2;
    else if (name === 'headers') found = scanHeaders(reader.sized());
    else if (name === 'priority') priority = reader.uint8();
    else if (name === 'expiration') expiration = reader.shortString();
    else if (name === 'replyTo') replyTo = reader.shortString();
    else if (name === 'userId') userId = reader.shortString();
    else skipProperty(reader, type);
  }
  if (reader.remaining > 0) throw new CodecError(`${reader.remaining} stray bytes follow the properties`);
  if (priority === 0 && found === 0 && (expiration ?? replyTo ?? userId) === undefined) {
    return persistent ? PLAIN_PERSISTENT : PLAIN_TRANSIENT;
  }
  const hasBcc = (found & BCC_BIT) !== 0;
  return { persistent, priority, expiration, replyTo, userId, brokerHeaderBits: found, hasBcc };
}

function scanHeaders(fields: ByteReader): number {
  const { buffer } = fields;
  let found = 0;
  while (fields.remaining > 0) {
    const size = fields.uint8();
    const name = fields.skip(size);
    if (size > 2 && buffer[name] === 0x78 && buffer[name + 1] === 0x2d)
      found |= bitOf(size, buffer[name + size - 1]!);
    else if (size <= 3 && /^B?CC$/.test(buffer.toString('latin1', name, name + size)))
      found |= brokerHeaderBit(size === 3 ? 'BCC' : 'CC');
    skipFieldValue(fields);
  }
  return found;
}
