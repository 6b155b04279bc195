import { copyBytes } from '../../../codec/copy-bytes.js';
import type { Message } from '../../broker/message/message.js';
import type { SocketOutput } from '../socket/socket-output.js';
import { fitProperties } from './fit-properties.js';
import {
  BASIC_CLASS,
  CONTENT_HEADER_BYTES,
  FRAME,
  FRAME_END,
  FRAME_OVERHEAD_BYTES,
  FRAME_PREFIX_BYTES,
  MAX_FRAME_BYTES,
  MIN_FRAME_BYTES,
  putUint32,
} from './frames.js';
import { type Arguments, encodeMethod, methodId, type MethodName } from './methods.js';

const DELIVER = methodId('basic.deliver');

/** Encodes frames straight into a socket's output. Only `basic.deliver` and content are written out by hand. */
export class FrameWriter {
  maxFrameBytes = MAX_FRAME_BYTES;

  constructor(readonly output: SocketOutput) {}

  method<Name extends MethodName>(channel: number, name: Name, args: Arguments<Name>): void {
    const payload = encodeMethod(name, args);
    const at = this.frame(FRAME.method, channel, payload.length);
    copyBytes(payload, 0, payload.length, this.output.buffer, at);
  }

  heartbeat(): void {
    this.frame(FRAME.heartbeat, 0, 0);
  }

  /** `consumerTag` is a short string, with its length. */
  deliver(
    channel: number,
    consumerTag: Buffer,
    deliveryTag: number,
    redelivered: boolean,
    message: Message,
  ): void {
    const { addressStart, addressEnd } = message;
    let at = this.frame(FRAME.method, channel, 4 + consumerTag.length + 9 + addressEnd - addressStart);
    const { buffer } = this.output;
    at = putUint32(buffer, at, DELIVER);
    buffer.set(consumerTag, at);
    at += consumerTag.length;
    at = putUint32(buffer, putUint32(buffer, at, deliveryTag / 2 ** 32), deliveryTag);
    buffer[at] = redelivered ? 1 : 0;
    copyBytes(message.buffer, addressStart, addressEnd, buffer, at + 1, message.view);
    this.content(channel, message);
  }

  /** The header frame and the body frames that follow a method (section 4.2.6). */
  content(channel: number, whole: Message): void {
    const room = this.maxFrameBytes - FRAME_OVERHEAD_BYTES - CONTENT_HEADER_BYTES;
    const message = whole.propertiesEnd - whole.propertiesStart > room ? fitProperties(whole, room) : whole;
    const { buffer: source, view, propertiesStart, propertiesEnd, bodyStart, bodySize } = message;
    let at = this.frame(FRAME.header, channel, CONTENT_HEADER_BYTES + propertiesEnd - propertiesStart);
    const { buffer } = this.output;
    at = putUint32(buffer, putUint32(buffer, putUint32(buffer, at, BASIC_CLASS << 16), 0), bodySize);
    copyBytes(source, propertiesStart, propertiesEnd, buffer, at, view);
    if (message.bodyChunks || bodySize > MIN_FRAME_BYTES - FRAME_OVERHEAD_BYTES)
      this.largeBody(channel, message);
    else if (bodySize > 0) {
      at = this.frame(FRAME.body, channel, bodySize);
      copyBytes(source, bodyStart, bodyStart + bodySize, this.output.buffer, at, view);
    }
  }

  private largeBody(channel: number, message: Message): void {
    const { output } = this;
    let bodyLeft = message.bodySize;
    let frameLeft = 0;
    for (const piece of message.bodyPieces()) {
      for (let start = 0; start < piece.length;) {
        if (frameLeft === 0) {
          frameLeft = Math.min(bodyLeft, this.maxFrameBytes - FRAME_OVERHEAD_BYTES);
          bodyLeft -= frameLeft;
          this.prefix(output.reserve(FRAME_PREFIX_BYTES), FRAME.body, channel, frameLeft);
        }
        const size = Math.min(frameLeft, piece.length - start);
        output.write(piece, start, (start += size));
        if ((frameLeft -= size) > 0) continue;
        const at = output.reserve(1);
        output.buffer[at] = FRAME_END;
      }
    }
  }

  /** Writes a frame but for its payload, and returns where that goes. */
  private frame(type: number, channel: number, size: number): number {
    const at = this.prefix(this.output.reserve(size + FRAME_OVERHEAD_BYTES), type, channel, size);
    this.output.buffer[at + size] = FRAME_END;
    return at;
  }

  private prefix(at: number, type: number, channel: number, size: number): number {
    const { buffer } = this.output;
    buffer[at] = type;
    buffer[at + 1] = channel >>> 8;
    buffer[at + 2] = channel;
    return putUint32(buffer, at + 3, size);
  }
}
