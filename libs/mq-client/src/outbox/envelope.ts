import { createHash } from 'node:crypto';
import type { Outgoing } from '../publishing/outgoing.js';
import type { MqEventContent } from './outbox-store.js';

/** Marks a value that JSON lacks. It is too long for the name of an AMQP header, so no user's table has it. */
const KIND = '$'.repeat(256);

/** A message without its body, as the outbox keeps it. Rows outlive releases, so fields may be added but not changed. */
interface Envelope extends Omit<Outgoing, 'body'> {
  /** The deduplication id to send to NestMQ, unless the message has one of its own. */
  readonly resendId: string;
}

export function writeEnvelope({ body: _body, ...message }: Outgoing, resendId: string): string {
  return toAscii(JSON.stringify({ ...message, resendId } satisfies Envelope, tagged));
}

export function readEnvelope(text: string): Envelope {
  // A reviver makes parsing several times slower, and few messages need it.
  return JSON.parse(text, text.includes(KIND) ? untagged : undefined) as Envelope;
}

export function messageToSend({ envelope, body }: MqEventContent, deduplicates: boolean): Outgoing {
  const { resendId, ...message } = readEnvelope(envelope);
  if (deduplicates) message.properties.headers['x-dedup-id'] ??= resendId;
  return { ...message, body };
}

/** A digest is short enough for any index, and compares alike under any collation. */
export function orderKeyOf({ properties }: Outgoing): string | null {
  const key = properties.headers['x-order-key'] as string | number | Buffer | undefined | null;
  if (key === undefined || key === null) return null;
  return createHash('sha256').update(String(key)).digest('hex').slice(0, 32);
}

/** Escapes as JSON does, so that the text fits a column of any character set. */
export function toAscii(text: string): string {
  return text.replace(/[^ -~]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function tagged(this: Record<string, unknown>, name: string, value: unknown): unknown {
  // `value` has been through `toJSON`.
  const original = this[name];
  if (Buffer.isBuffer(original)) return { [KIND]: 'bytes', text: original.toString('base64') };
  if (typeof value === 'bigint') return { [KIND]: 'bigint', text: String(value) };
  if (typeof value === 'number' && !Number.isFinite(value)) return { [KIND]: 'number', text: String(value) };
  if (typeof value === 'function' || typeof value === 'symbol')
    throw new TypeError(`a header cannot hold a ${typeof value}`);
  return value;
}

function untagged(_name: string, value: unknown): unknown {
  const { [KIND]: kind, text = '' } = Object(value) as Record<string, string | undefined>;
  if (kind === undefined) return value;
  if (kind === 'bytes') return Buffer.from(text, 'base64');
  return kind === 'bigint' ? BigInt(text) : Number(text);
}
