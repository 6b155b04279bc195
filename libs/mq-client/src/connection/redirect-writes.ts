import type { Channel } from 'amqplib';
import { BASIC_ACK, FrameEncoder, type PublishFields } from './frame-encoder.js';
import type { Output } from './output.js';

/** What amqplib does not document. It is why this package asks for one exact version of it. */
interface ChannelInternals {
  readonly ch: number;
  readonly connection: { readonly channels: ReadonlyArray<{ buffer: { write(frames: Buffer): unknown } }> };
  sendImmediately(method: number, fields: Record<string, unknown>): unknown;
  sendMessage(fields: PublishFields, properties: PublishFields, body: Buffer): unknown;
}

/**
 * Sends all that an open channel writes through `output`, in order. amqplib takes five buffers, a stream
 * and a system call for each message. It replaces both methods when the channel closes, so nothing follows that.
 */
export function redirectWrites(opened: Channel, output: Output): void {
  const channel = opened as unknown as ChannelInternals;
  const encoder = new FrameEncoder(output, channel.ch);
  const sendMethod = channel.sendImmediately.bind(channel);
  const sendMessage = channel.sendMessage.bind(channel);
  channel.connection.channels[channel.ch]!.buffer.write = (frames) => output.write(frames);
  // Its number is free again, and the next `channel.open` must not overtake its last frames.
  opened.once('close', () => output.flush());
  channel.sendImmediately = (method, fields) =>
    method === BASIC_ACK
      ? encoder.ack(fields.deliveryTag as number, fields.multiple as boolean)
      : sendMethod(method, fields);
  channel.sendMessage = (fields, properties, body) =>
    encoder.publish(fields, body) || sendMessage(fields, properties, body);
}
