import { ByteReader } from '../../../codec/byte-reader.js';
import { encodeProperties } from '../../../codec/properties.js';
import { CheckedHeader, type FieldCheck } from './field-checks.js';
import type { Message } from './message.js';

// A message that comes from another queue travels in an envelope: its own properties are the bytes of one header.
// The broker then knows that it is no new publish, and still stores exactly the properties that it had.

export const MOVES_CAPABILITY = 'nestmq.moves';

const PROPERTIES_HEADER = 'x-nestmq-moved';
const ADDRESS_HEADER = 'x-nestmq-restore';
const BYTES: FieldCheck<Buffer> = {
  expected: 'a byte array',
  parse: (value) => (Buffer.isBuffer(value) ? value : undefined),
};
const PROPERTIES = new CheckedHeader(PROPERTIES_HEADER, BYTES);
const ADDRESS = new CheckedHeader(ADDRESS_HEADER, BYTES);

export interface Move {
  readonly message: Message;
  /** It keeps the exchange and the routing key that it had, and may push no other message out of a full queue. */
  readonly restores: boolean;
}

export function wrapMove({ message, restores }: Move): Message {
  const { buffer, addressStart, addressEnd, propertiesStart, propertiesEnd } = message;
  const headers = {
    [PROPERTIES_HEADER]: buffer.subarray(propertiesStart, propertiesEnd),
    [ADDRESS_HEADER]: restores ? buffer.subarray(addressStart, addressEnd) : undefined,
  };
  return message.withProperties(encodeProperties({ headers }));
}

/** Gives `undefined` for a message that is no envelope. */
export function unwrapMove(envelope: Message): Move | undefined {
  const properties = PROPERTIES.read(envelope);
  if (!properties) return undefined;
  const addressBytes = ADDRESS.read(envelope);
  const reader = addressBytes && new ByteReader(addressBytes);
  const address = reader && {
    exchange: reader.shortString(),
    routingKey: reader.textOrBytes(reader.uint8()),
  };
  return { message: envelope.withProperties(properties, address), restores: address !== undefined };
}
