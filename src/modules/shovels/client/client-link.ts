import type { Duplex } from 'node:stream';
import { ByteReader } from '../../../codec/byte-reader.js';
import { errorMessage } from '../../../common/error-message.js';
import { MIB } from '../../broker/limits.js';
import type { Message } from '../../broker/message/message.js';
import { quote } from '../../broker/quote.js';
import { type FrameHandler, FrameReader } from '../../transport/amqp/frame-reader.js';
import { FrameWriter } from '../../transport/amqp/frame-writer.js';
import { FRAME, PROTOCOL_HEADER } from '../../transport/amqp/frames.js';
import { IncomingMessage } from '../../transport/amqp/incoming-message.js';
import { decodeMethod, type Method } from '../../transport/amqp/methods.js';
import { ClientSocket, type SocketHandler } from '../../transport/socket/client-socket.js';
import { watchLiveness } from '../../transport/socket/liveness.js';
import { OutputPool } from '../../transport/socket/output-pool.js';

/** RabbitMQ cannot be set to take a larger one. */
const MAX_MESSAGE_BYTES = 512 * MIB;

/** The client's end of an AMQP socket. It hands on each method whole, with its content. */
export class ClientLink implements SocketHandler, FrameHandler {
  readonly socket: ClientSocket;
  readonly writer: FrameWriter;
  private readonly ending = new AbortController();
  /** Its reason is the error that says why. */
  readonly ended: AbortSignal = this.ending.signal;
  private readonly reader = new FrameReader(this);
  private readonly incoming = new IncomingMessage(MAX_MESSAGE_BYTES);
  private withContent: Method | undefined = undefined;
  private hasSpokenAmqp = false;
  private stopHeartbeats: (() => void) | undefined = undefined;

  constructor(
    stream: Duplex,
    /** Names the broker in errors. */
    readonly peer: string,
    private readonly receive: (method: Method, content?: Message) => void,
  ) {
    // A name with several addresses fails with an error that has only a code.
    stream.on('error', (error: NodeJS.ErrnoException) => this.end(`failed: ${error.message || error.code}`));
    this.socket = new ClientSocket(stream, new OutputPool(), this);
    this.writer = new FrameWriter(this.socket.output);
    this.socket.output.write(PROTOCOL_HEADER);
  }

  get held(): boolean {
    return this.socket.held;
  }

  get unfinishedBytes(): number {
    return this.incoming.heldBytes;
  }

  tune(frameBytes: number, heartbeatSeconds: number): void {
    this.writer.maxFrameBytes = frameBytes;
    this.stopHeartbeats = watchLiveness(this.socket, {
      sendWithinMs: 1000 * heartbeatSeconds,
      expectWithinMs: 3000 * heartbeatSeconds,
      beat: () => this.writer.heartbeat(),
      dead: () => this.end(`missed its heartbeats for ${3 * heartbeatSeconds} s`),
    });
  }

  /** `how` completes a sentence that begins with the connection. Only the first call counts. */
  end(how: string): void {
    if (this.ended.aborted) return;
    this.stopHeartbeats?.();
    this.ending.abort(new Error(`the connection to ${this.peer} ${quote(how).slice(1, -1)}`));
    this.socket.end();
  }

  consume(chunk: Buffer): number {
    return this.reader.read(chunk);
  }

  frame(type: number, _channel: number, bytes: Buffer, start: number, end: number): void {
    const { incoming } = this;
    if (type === FRAME.heartbeat || this.ended.aborted) return;
    if (type === FRAME.method) return this.method(bytes, start, end);
    const part = type === FRAME.header ? 'header' : 'body';
    if (incoming.expects !== part) throw new Error(`an unexpected frame of type ${type}`);
    const message = incoming[part](bytes, start, end);
    if (message) this.receive(this.withContent!, message);
  }

  drained(): void {}

  closed(): void {
    this.end('was lost');
  }

  failed(error: unknown): void {
    this.end(`failed: ${this.hasSpokenAmqp ? errorMessage(error) : 'it does not speak AMQP 0-9-1'}`);
  }

  private method(bytes: Buffer, start: number, end: number): void {
    const method = decodeMethod(new ByteReader(bytes, start, end));
    if (!method) throw new Error('an unknown method');
    this.hasSpokenAmqp = true;
    const { name, args } = method;
    if (name !== 'basic.deliver' && name !== 'basic.return' && name !== 'basic.get-ok')
      return this.receive(method);
    // The address is the last field, but for the count that `basic.get-ok` has after it.
    const addressEnd = name === 'basic.get-ok' ? end - 4 : end;
    const addressBytes = 2 + Buffer.byteLength(args.exchange) + Buffer.byteLength(args.routingKey);
    this.incoming.begin(bytes, addressEnd - addressBytes, addressEnd);
    this.withContent = method;
  }
}
