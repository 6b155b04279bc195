import { generate, type IConnectPacket, type IPublishPacket, type Packet } from 'mqtt-packet';
import type { SocketOutput } from '../socket/socket-output.js';
import { type MqttError, REASON } from './mqtt-error.js';
import type { Version } from './packet-decoder.js';
import { encodePlainPublish } from './plain-publish.js';

const ACK_HEADERS = { puback: 0x40, pubrec: 0x50, pubrel: 0x62, pubcomp: 0x70 } as const;
const MAX_REASON_CHARACTERS = 300;
/** A client whose packets may be this large has room for any reason string. */
const ROOM_FOR_REASONS_BYTES = 2048;

const NO_PAYLOAD = Buffer.alloc(0);
/** A payload of this size is not copied into its packet, so that all its receivers can share it. */
const MIN_SHARED_PAYLOAD_BYTES = 16_384;

export type AckKind = keyof typeof ACK_HEADERS;

/** Writes packets in the client's version, and within the limits of its CONNECT. */
export class PacketWriter {
  protocolVersion: Version = 4;
  private maxPacketBytes = Infinity;
  private wantsProblems = true;

  constructor(private readonly output: SocketOutput) {}

  applyLimits({ properties }: IConnectPacket): void {
    this.maxPacketBytes = properties?.maximumPacketSize ?? Infinity;
    this.wantsProblems = properties?.requestProblemInformation ?? true;
  }

  /** Says whether the packet was small enough for the client [MQTT-3.1.2-24]. */
  send(packet: Packet): boolean {
    const bytes = generate(packet, { protocolVersion: this.protocolVersion });
    if (bytes.length > this.maxPacketBytes) return false;
    this.output.write(bytes);
    return true;
  }

  /** Returns the pieces of the packet, or nothing if it is too large for the client [MQTT-3.1.2-24]. */
  encodePublish(packet: IPublishPacket & { payload: Buffer }): Buffer[] | undefined {
    const { payload } = packet;
    const pieces =
      payload.length < MIN_SHARED_PAYLOAD_BYTES
        ? [this.encodeWhole(packet)]
        : withPayload(this.encodeWhole({ ...packet, payload: NO_PAYLOAD }), payload);
    return pieces.reduce((size, { length }) => size + length, 0) > this.maxPacketBytes ? undefined : pieces;
  }

  write(pieces: readonly Buffer[]): void {
    for (const piece of pieces) this.output.write(piece);
  }

  acknowledge(cmd: AckKind, messageId: number, reasonCode: number = REASON.success, error?: MqttError): void {
    if (reasonCode !== REASON.success && this.protocolVersion === 5)
      return void this.send({ cmd, messageId, reasonCode, properties: this.problem(error) });
    // The commonest packet of all is four bytes, the same in every version.
    const at = this.output.reserve(4);
    this.output.buffer.writeUInt32BE(ACK_HEADERS[cmd] * 2 ** 24 + 2 * 2 ** 16 + messageId, at);
  }

  /** The properties that explain an error in an acknowledgement, if the client wants them [MQTT-3.1.2-29]. */
  problem(error: MqttError | undefined): { reasonString?: string } {
    return error && this.wantsProblems ? this.reason(error) : {};
  }

  reason({ message }: MqttError): { reasonString?: string } {
    if (this.maxPacketBytes < ROOM_FOR_REASONS_BYTES) return {};
    return { reasonString: message.slice(0, MAX_REASON_CHARACTERS) };
  }

  private encodeWhole(packet: IPublishPacket & { payload: Buffer }): Buffer {
    const { protocolVersion } = this;
    return packet.properties && Object.values(packet.properties).some((value) => value !== undefined)
      ? generate(packet, { protocolVersion })
      : encodePlainPublish(packet, protocolVersion === 5);
  }
}

/** Gives a PUBLISH that was encoded without a payload the remaining length that it has with one (2.1.4). */
function withPayload(empty: Buffer, payload: Buffer): Buffer[] {
  const rest = empty.subarray(empty.findIndex((byte, index) => index > 0 && byte < 0x80) + 1);
  const head = [empty[0]!];
  for (let left = rest.length + payload.length; left > 0; left >>= 7)
    head.push((left & 0x7f) | (left > 0x7f ? 0x80 : 0));
  return [Buffer.from(head), rest, payload];
}
