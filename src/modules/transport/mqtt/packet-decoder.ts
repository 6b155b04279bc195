import { type Packet, type Parser, parser } from 'mqtt-packet';
import { ByteReader } from '../../../codec/byte-reader.js';
import { CodecError } from '../../../codec/codec-error.js';
import { errorMessage } from '../../../common/error-message.js';
import { INCOMPLETE } from '../socket/frame-input.js';
import { malformed, MqttError, protocolError, REASON } from './mqtt-error.js';
import { readPlainPublish } from './plain-publish.js';
import { readUserProperties, readVariableInteger, type UserProperty } from './user-properties.js';

export type Version = 3 | 4 | 5;
export const CONNECT_TYPE = 1;
const [SUBSCRIBE_TYPE, UNSUBSCRIBE_TYPE] = [8, 10];
/** A packet is parsed in one go. This is ten times the subscriptions that a session may have. */
const MAX_FILTERS = 10_000;
const PUBACK_HEADER = 0x40;

const OF_A_MESSAGE = [
  'payloadFormatIndicator',
  'messageExpiryInterval',
  'contentType',
  'responseTopic',
  'correlationData',
];
/** What each packet may have besides user properties (2.2.2.2). One that is not named here may have a reason string. */
const ALLOWED_PROPERTIES: Readonly<Record<string, readonly string[] | undefined>> = {
  connect: [
    'sessionExpiryInterval',
    'receiveMaximum',
    'maximumPacketSize',
    'topicAliasMaximum',
    'requestResponseInformation',
    'requestProblemInformation',
    'authenticationMethod',
    'authenticationData',
  ],
  will: [...OF_A_MESSAGE, 'willDelayInterval'],
  publish: [...OF_A_MESSAGE, 'topicAlias'],
  subscribe: ['subscriptionIdentifier'],
  unsubscribe: [],
  disconnect: ['sessionExpiryInterval', 'reasonString', 'serverReference'],
};
/** The sizes that these packets must have before version 5. */
const FIXED_SIZES: Readonly<Record<string, number | undefined>> = {
  puback: 2,
  pubrec: 2,
  pubrel: 2,
  pubcomp: 2,
  disconnect: 0,
};
const NEVER_ZERO = ['receiveMaximum', 'maximumPacketSize', 'subscriptionIdentifier'];

/** Where the packet that begins at `start` ends. Its size is refused before its body has come. */
export function packetEnd(bytes: Buffer, start: number, maxBytes: number): number {
  let remaining = 0;
  for (let digits = 1; digits <= 4; digits++) {
    const digit = bytes[start + digits];
    if (digit === undefined) return INCOMPLETE;
    remaining += (digit & 0x7f) << (7 * (digits - 1));
    if (digit >= 0x80) continue;
    const size = 1 + digits + remaining;
    if (size > maxBytes)
      throw new MqttError(
        REASON.packetTooLarge,
        `a packet of ${size} bytes is over the limit of ${maxBytes}`,
      );
    return start + size <= bytes.length ? start + size : INCOMPLETE;
  }
  throw malformed('the remaining length has more than four bytes');
}

/** The version that a CONNECT names, so that even a malformed one is answered in its own terms. */
export function versionOf(connect: Buffer): Version {
  const name = connect.findIndex((byte, index) => index > 0 && byte < 0x80) + 1;
  const match = /^(?:MQTT|MQIsdp)(.)/s.exec(connect.toString('latin1', name + 2, name + 9));
  if (!match) throw malformed('the protocol name is not MQTT');
  // A bridge sets the highest bit.
  const version = match[1]!.charCodeAt(0) & 0x7f;
  if (version === 3 || version === 4 || version === 5) return version;
  throw new MqttError(REASON.unsupportedVersion, `the protocol version ${version} is not supported`);
}

/** Decodes whole packets, and adds the checks that `mqtt-packet` leaves out. All connections share one. */
export class PacketDecoder {
  private readonly parsers = new Map<Version, Parser>();
  private decoded: Packet | undefined = undefined;

  decode(bytes: Buffer, version: Version): Packet {
    // Every delivery of QoS 1 is answered with these four bytes, which need no parser.
    const isPlainPuback = bytes.length === 4 && bytes[0] === PUBACK_HEADER && bytes[1] === 2;
    const packet: Packet = isPlainPuback
      ? { cmd: 'puback', messageId: bytes.readUInt16BE(2) }
      : (readPlainPublish(bytes, version === 5) ?? this.parse(bytes, version));
    const size = packet.cmd === 'pingreq' ? 0 : version < 5 ? FIXED_SIZES[packet.cmd] : undefined;
    if (size !== undefined && size !== bytes[1])
      throw malformed(`a ${packet.cmd.toUpperCase()} must have ${size} bytes after its header`);
    if (packet.messageId !== undefined && packet.messageId < 1)
      throw malformed('a packet id is 0 or missing');
    if ('properties' in packet) checkProperties(packet.cmd, packet.properties, bytes);
    if (packet.cmd === 'publish') checkText(packet.topic, bytes);
    else if (packet.cmd === 'subscribe')
      checkText(
        packet.subscriptions.map(({ topic }) => topic),
        bytes,
      );
    else if (packet.cmd === 'unsubscribe') checkText(packet.unsubscriptions, bytes);
    else if (packet.cmd === 'connect') {
      checkText([packet.clientId, packet.will?.topic ?? '', packet.username ?? ''], bytes);
      checkProperties('will', packet.will?.properties, bytes);
    }
    return packet;
  }

  private newParser(protocolVersion: Version): Parser {
    return parser({ protocolVersion })
      .on('packet', (packet) => (this.decoded = packet))
      .on('error', (error: Error) => {
        throw malformed(error.message);
      });
  }

  private parse(bytes: Buffer, version: Version): Packet {
    const userProperties = scan(bytes, version);
    if (!this.parsers.has(version)) this.parsers.set(version, this.newParser(version));
    try {
      this.parsers.get(version)!.parse(bytes);
    } catch (error) {
      this.decoded = undefined;
      throw malformed(errorMessage(error));
    } finally {
      // A parser cannot be used again after an error, nor after a CONNECT, which replaces its settings.
      if (!this.decoded || this.decoded.cmd === 'connect') this.parsers.delete(version);
    }
    const packet = this.decoded;
    this.decoded = undefined;
    if (!packet) throw malformed('the packet cannot be read');
    if (userProperties.length > 0)
      Object.assign(packet.cmd === 'connect' ? packet.will! : packet, { userProperties });
    return packet;
  }
}

/** Refuses a packet that would take long to parse, and returns the user properties of its message. */
function scan(bytes: Buffer, version: Version): UserProperty[] {
  try {
    const type = bytes[0]! >> 4;
    if (type === SUBSCRIBE_TYPE || type === UNSUBSCRIBE_TYPE)
      checkFilterCount(bytes, version, type === SUBSCRIBE_TYPE ? 1 : 0);
    return version === 5 ? readUserProperties(bytes) : [];
  } catch (error) {
    throw error instanceof CodecError ? malformed('the packet or one of its properties is cut short') : error;
  }
}

function checkFilterCount(bytes: Buffer, version: Version, optionBytes: number): void {
  if (bytes.length < MAX_FILTERS) return;
  const reader = new ByteReader(bytes, 1, bytes.length);
  // The remaining length, the packet id and the properties come before the filters.
  readVariableInteger(reader);
  reader.skip(2);
  if (version === 5) reader.skip(readVariableInteger(reader));
  for (let count = 1; reader.remaining > 0; count++) {
    if (count > MAX_FILTERS)
      throw new MqttError(REASON.quotaExceeded, `a packet may have ${MAX_FILTERS} filters`);
    reader.skip(reader.uint16() + optionBytes);
  }
}

function checkProperties(kind: string, properties: object | undefined, bytes: Buffer): void {
  const allowed = ALLOWED_PROPERTIES[kind] ?? ['reasonString'];
  for (const [name, value] of Object.entries(properties ?? {}) as Array<[string, unknown]>) {
    if (name === 'userProperties') continue;
    if (!allowed.includes(name)) throw protocolError(`a ${kind} cannot have the property ${name}`);
    else if (Array.isArray(value)) throw protocolError(`the property ${name} is repeated`);
    else if (value === null || value === -1) throw malformed(`the property ${name} is cut short`);
    else if (!value && NEVER_ZERO.includes(name)) throw protocolError(`the property ${name} is 0`);
    else if (typeof value === 'string') checkText(value, bytes);
  }
}

/**
 * Checks strings in the order in which the packet has them [MQTT-1.5.4-1, -2]. Decoding turns bad UTF-8 into
 * U+FFFD, so a string with that character is only good if the packet holds its exact bytes.
 */
function checkText(texts: string | readonly string[], bytes: Buffer): void {
  let from = 0;
  for (const text of typeof texts === 'string' ? [texts] : texts) {
    const isText = typeof text === 'string' && !text.includes('\0');
    if (isText && text.includes('\ufffd')) from = bytes.indexOf(text, from);
    if (!isText || from < 0) throw malformed('a string is not well-formed UTF-8 without U+0000');
  }
}
