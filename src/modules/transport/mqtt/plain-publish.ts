import { Buffer } from 'node:buffer';
import type { IPublishPacket, QoS } from 'mqtt-packet';
import { copyBytes } from '../../../codec/copy-bytes.js';

// Most packets are a PUBLISH without properties (3.3), which `mqtt-packet` takes many times as long to read or write.

export const PUBLISH_TYPE = 3;
const [DUP, RETAIN] = [0b1000, 0b1];

/** Reads a whole packet if it is a well-formed PUBLISH without properties. Its payload is a view of `bytes`. */
export function readPlainPublish(bytes: Buffer, isVersion5: boolean): IPublishPacket | undefined {
  const first = bytes[0]!;
  const qos = (first >> 1) & 0b11;
  if (first >> 4 !== PUBLISH_TYPE || qos > 2) return undefined;
  let at = 1;
  while (bytes[at++]! >= 0x80);
  if (at + 2 > bytes.length) return undefined;
  const topicEnd = at + 2 + bytes.readUInt16BE(at);
  const payloadAt = topicEnd + (qos > 0 ? 2 : 0) + Number(isVersion5);
  if (payloadAt > bytes.length || (isVersion5 && bytes[payloadAt - 1] !== 0)) return undefined;
  return {
    cmd: 'publish',
    retain: (first & RETAIN) !== 0,
    qos: qos as QoS,
    dup: (first & DUP) !== 0,
    topic: bytes.toString('utf8', at + 2, topicEnd),
    messageId: qos > 0 ? bytes.readUInt16BE(topicEnd) : undefined,
    payload: bytes.subarray(payloadAt),
  };
}

/** Encodes a PUBLISH, and leaves its properties out. */
export function encodePlainPublish(
  packet: IPublishPacket & { payload: Buffer },
  isVersion5: boolean,
): Buffer {
  const { topic, payload, qos } = packet;
  const topicBytes = Buffer.byteLength(topic);
  const remaining = 2 + topicBytes + (qos > 0 ? 2 : 0) + Number(isVersion5) + payload.length;
  const digits = Math.ceil((32 - Math.clz32(remaining)) / 7);
  const bytes = Buffer.allocUnsafe(1 + digits + remaining);
  let at = 0;
  bytes[at++] = (PUBLISH_TYPE << 4) | (packet.dup ? DUP : 0) | (qos << 1) | (packet.retain ? RETAIN : 0);
  for (let left = remaining; left > 0; left >>= 7) bytes[at++] = (left & 0x7f) | (left > 0x7f ? 0x80 : 0);
  at = bytes.writeUInt16BE(topicBytes, at);
  at += bytes.write(topic, at);
  if (qos > 0) at = bytes.writeUInt16BE(packet.messageId!, at);
  if (isVersion5) bytes[at++] = 0;
  copyBytes(payload, 0, payload.length, bytes, at);
  return bytes;
}
