import { ByteReader } from './byte-reader.js';
import { ByteWriter } from './byte-writer.js';
import { CodecError } from './codec-error.js';
import {
  type FieldTable,
  type FieldValue,
  readFieldTable,
  readFieldValue,
  skipFieldValue,
  writeFields,
  writeFieldTable,
} from './field-table.js';

/** The properties of AMQP's `basic` class. */
export interface MessageProperties {
  contentType?: string;
  contentEncoding?: string;
  headers?: FieldTable;
  /** 1 is transient and 2 is persistent. */
  deliveryMode?: number;
  priority?: number;
  correlationId?: string;
  replyTo?: string;
  /** Milliseconds, as a decimal string. */
  expiration?: string;
  messageId?: string;
  /** Seconds since 1970. */
  timestamp?: number;
  type?: string;
  userId?: string;
  appId?: string;
  clusterId?: string;
}

export type PropertyName = keyof MessageProperties;
type PropertyType = 'string' | 'table' | 'octet' | 'timestamp';

export interface Property {
  readonly name: PropertyName;
  readonly type: PropertyType;
  readonly flag: number;
}

/** In wire order. On the wire, a word of flags says which of them follow. */
export const PROPERTIES: readonly Property[] = (
  [
    ['contentType', 'string'],
    ['contentEncoding', 'string'],
    ['headers', 'table'],
    ['deliveryMode', 'octet'],
    ['priority', 'octet'],
    ['correlationId', 'string'],
    ['replyTo', 'string'],
    ['expiration', 'string'],
    ['messageId', 'string'],
    ['timestamp', 'timestamp'],
    ['type', 'string'],
    ['userId', 'string'],
    ['appId', 'string'],
    ['clusterId', 'string'],
  ] as const
).map(([name, type], index) => ({ name, type, flag: 0x8000 >> index }));

export function decodeProperties(reader: ByteReader): MessageProperties {
  const flags = reader.uint16();
  const properties: Record<string, unknown> = {};
  for (const { name, type, flag } of PROPERTIES) {
    if (flags & flag) properties[name] = readProperty(reader, type);
  }
  return properties;
}

export function encodeProperties(properties: MessageProperties): Buffer {
  return writeProperties(new ByteWriter(), properties).finish();
}

export function writeProperties(writer: ByteWriter, properties: MessageProperties): ByteWriter {
  const present = PROPERTIES.filter(({ name }) => properties[name] !== undefined);
  writer.uint16(present.reduce((flags, { flag }) => flags | flag, 0));
  for (const property of present) writeProperty(writer, property, properties[property.name]!);
  return writer;
}

/**
 * Applies `changes`, in which a property or header that is present but `undefined` is removed.
 * Everything else keeps its exact bytes, and with them its AMQP type.
 */
export function editProperties(reader: ByteReader, changes: MessageProperties): Buffer {
  const oldFlags = reader.uint16();
  const writer = new ByteWriter().uint16(0);
  let flags = 0;
  for (const property of PROPERTIES) {
    const start = reader.offset;
    const present = (oldFlags & property.flag) !== 0;
    if (present) skipProperty(reader, property.type);
    const value = changes[property.name];
    if (value === undefined && (!present || property.name in changes)) continue;
    flags |= property.flag;
    if (value === undefined) writer.bytes(reader.buffer.subarray(start, reader.offset));
    else if (present && typeof value === 'object') {
      editHeaders(writer, new ByteReader(reader.buffer, start + 4, reader.offset), value);
    } else writeProperty(writer, property, value);
  }
  const bytes = writer.finish();
  bytes.writeUInt16BE(flags);
  return bytes;
}

function editHeaders(writer: ByteWriter, fields: ByteReader, changes: FieldTable): void {
  writer.sized(() => {
    while (fields.remaining > 0) {
      const start = fields.offset;
      const changed = Object.hasOwn(changes, fields.shortString());
      skipFieldValue(fields);
      if (!changed) writer.bytes(fields.buffer.subarray(start, fields.offset));
    }
    writeFields(writer, changes);
  });
}

/** Moves to the value of one property, and says whether it is present. */
export function seekProperty(reader: ByteReader, wanted: PropertyName): boolean {
  const flags = reader.uint16();
  for (const { name, type, flag } of PROPERTIES) {
    if (name === wanted) return (flags & flag) !== 0;
    if (flags & flag) skipProperty(reader, type);
  }
  return false;
}

/** Decodes one header and leaves the others as bytes. */
export function findHeader(reader: ByteReader, name: string): FieldValue | undefined {
  if (!seekProperty(reader, 'headers')) return undefined;
  const fields = reader.sized();
  while (fields.remaining > 0) {
    if (fields.shortStringIs(name)) return readFieldValue(fields);
    skipFieldValue(fields);
  }
  return undefined;
}

export function skipProperty(reader: ByteReader, type: PropertyType): void {
  if (type === 'string') reader.skip(reader.uint8());
  else if (type === 'table') reader.skip(reader.uint32());
  else reader.skip(type === 'octet' ? 1 : 8);
}

function readProperty(reader: ByteReader, type: PropertyType): string | number | FieldTable {
  if (type === 'string') return reader.shortString();
  if (type === 'table') return readFieldTable(reader);
  return type === 'octet' ? reader.uint8() : reader.uint64();
}

function writeProperty(
  writer: ByteWriter,
  { name, type }: Property,
  value: string | number | FieldTable,
): void {
  const isCount = typeof value === 'number' && Number.isSafeInteger(value) && value >= 0;
  if (type === 'string' && typeof value === 'string') writer.shortString(value);
  else if (type === 'table' && typeof value === 'object' && value !== null) writeFieldTable(writer, value);
  else if (type === 'octet' && isCount && value <= 255) writer.uint8(value);
  else if (type === 'timestamp' && isCount) writer.uint64(value);
  else throw new CodecError(`the property ${name} must be ${EXPECTED[type]}`);
}

const EXPECTED: Readonly<Record<PropertyType, string>> = {
  string: 'a string',
  table: 'an object',
  octet: 'an integer from 0 to 255',
  timestamp: 'a whole number of seconds',
};
