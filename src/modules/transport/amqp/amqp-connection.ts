import type { Duplex } from 'node:stream';
import { ByteReader } from '../../../codec/byte-reader.js';
import { MIB } from '../../broker/limits.js';
import type { Connection } from '../../broker/sessions/connection.js';
import { channelQuota } from '../../broker/sessions/quotas.js';
import { watchLiveness } from '../socket/liveness.js';
import type { OutputPool } from '../socket/output-pool.js';
import { ClientSocket, type SocketHandler } from '../socket/client-socket.js';
import { AmqpChannel, type ChannelHost } from './amqp-channel.js';
import { AmqpError } from './amqp-error.js';
import { type FrameHandler, FrameReader } from './frame-reader.js';
import { FrameWriter } from './frame-writer.js';
import { FRAME, methodIdOf, PROTOCOL_HEADER } from './frames.js';
import { type AmqpGateway, Handshake } from './handshake.js';
import { decodeMethod, type Method, methodId } from './methods.js';
import { OverlappingDeclarations } from './overlapping-declarations.js';

const CLOSE_TIMEOUT_MS = 3000;
/** What the unfinished messages on all channels of a connection may hold, in addition to one of the largest size. */
const MAX_UNFINISHED_BYTES = 256 * MIB;

/** One AMQP socket: its handshake, its channels and its end. */
export class AmqpConnection implements SocketHandler, FrameHandler, ChannelHost {
  readonly socket: ClientSocket;
  readonly writer: FrameWriter;
  unfinishedBytes = 0;
  private readonly reader = new FrameReader(this);
  private readonly handshake: Handshake;
  private readonly channels: Array<AmqpChannel | undefined> = [];
  private connection: Connection | undefined = undefined;
  private declarations: OverlappingDeclarations | undefined = undefined;
  private phase: 'greeting' | 'handshake' | 'open' | 'closing' | 'closed' = 'greeting';
  private greeting: Buffer = Buffer.alloc(0);
  private closeTimer: NodeJS.Timeout | undefined = undefined;
  private stopHeartbeats: (() => void) | undefined = undefined;

  constructor(
    stream: Duplex,
    private readonly gateway: AmqpGateway,
    pool: OutputPool,
  ) {
    this.socket = new ClientSocket(stream, pool, this);
    this.writer = new FrameWriter(this.socket.output);
    this.handshake = new Handshake(gateway, this.writer);
  }

  get held(): boolean {
    return this.socket.held;
  }

  get underWay(): Promise<void> | undefined {
    return this.declarations?.done;
  }

  get acceptsCancels(): boolean {
    return this.handshake.clientCan('consumer_cancel_notify');
  }

  consume(chunk: Buffer): number {
    return this.phase === 'greeting' ? this.greet(chunk) : this.reader.read(chunk);
  }

  frame(type: number, number: number, bytes: Buffer, start: number, end: number): void {
    if (this.declarations && !this.declarations.admits(number, methodIdOf(type, bytes, start, end)))
      return this.frameAfter(this.declarations.done, [type, number, bytes, start, end]);
    const channel = this.channels[number];
    if (channel && type <= FRAME.body && type >= FRAME.method) return channel.frame(type, bytes, start, end);
    const id = methodIdOf(type, bytes, start, end);
    try {
      if (this.phase === 'closing' || this.phase === 'closed') this.frameWhileClosing(id);
      else if (type === FRAME.method)
        this.method(number, decodeMethod(new ByteReader(bytes, start, end)), id);
      else if (type === FRAME.header || type === FRAME.body) {
        throw new AmqpError('UNEXPECTED_FRAME', `content on channel ${number}, which is not open`);
      } else if (type === FRAME.heartbeat) {
        if (number !== 0) throw new AmqpError('UNEXPECTED_FRAME', `a heartbeat on channel ${number}`);
      } else {
        throw new AmqpError('FRAME_ERROR', `unknown frame of type ${type} on channel ${number}`);
      }
    } catch (error) {
      this.fail(error, id);
    }
  }

  drained(): void {
    for (const session of this.connection?.sessions ?? []) {
      session.wakeConsumers();
      if (this.socket.output.writable) continue;
      // The session that filled the socket goes last the next time.
      if (this.connection!.sessions.delete(session)) this.connection!.sessions.add(session);
      return;
    }
  }

  closed(): void {
    clearTimeout(this.closeTimer);
    this.phase = 'closed';
    void this.leave('lost');
  }

  /** The stream cannot be cut into frames any more, so no `close-ok` can be awaited. */
  failed(error: unknown): void {
    this.fail(error, 0);
    this.socket.end();
  }

  fail(cause: unknown, blamedMethodId: number): void {
    if (this.phase === 'closing' || this.phase === 'closed') return;
    const { log, endpoint } = this.gateway;
    let error = AmqpError.from(cause);
    if (!error) log.error(`Internal error on connection ${endpoint.name}: ${(cause as Error).stack}`);
    error ??= new AmqpError('INTERNAL_ERROR', "see the broker's log");
    if (error.code !== 'CONNECTION_FORCED') this.warn(`it was closed: ${error.code} - ${error.message}`);
    // The specification allows no `close` before tuning, but a client can ask for one after a refused login.
    const untuned = this.phase === 'handshake' && this.handshake.expects !== 'connection.open';
    const acceptsRefusal =
      error.code === 'ACCESS_REFUSED' && this.handshake.clientCan('authentication_failure_close');
    if (untuned && !acceptsRefusal) return this.socket.end();
    for (const channel of this.channels) channel?.confirms?.flush();
    this.writer.method(0, 'connection.close', error.toClose(blamedMethodId));
    this.startClosing(error.code === 'CONNECTION_FORCED' ? 'closed' : 'lost');
  }

  warn(text: string): void {
    this.gateway.log.warn(`Connection ${this.gateway.endpoint.name}: ${text}`);
  }

  countUnfinished(bytes: number): void {
    const limit = MAX_UNFINISHED_BYTES + this.gateway.maxMessageBytes;
    if ((this.unfinishedBytes += bytes) <= limit) return;
    throw new AmqpError('RESOURCE_ERROR', `the channels hold over ${limit} bytes of unfinished messages`);
  }

  declaring(number: number, step: Promise<void>): void {
    (this.declarations ??= new OverlappingDeclarations(() => (this.declarations = undefined))).add(
      number,
      step,
    );
  }

  release(number: number): void {
    this.channels[number] = undefined;
  }

  private frameAfter(step: Promise<void>, frame: Parameters<FrameHandler['frame']>): void {
    this.socket.hold(step.then(() => this.frame(...frame)));
  }

  private greet(chunk: Buffer): number {
    const used = Math.min(PROTOCOL_HEADER.length - this.greeting.length, chunk.length);
    this.greeting = Buffer.concat([this.greeting, chunk.subarray(0, used)]);
    if (this.greeting.length < PROTOCOL_HEADER.length) return used;
    // Some clients send 0-9-1 under the header of 0-9, as RabbitMQ allows.
    if (
      this.greeting.equals(PROTOCOL_HEADER) ||
      this.greeting.toString('latin1') === 'AMQP\x01\x01\x00\x09'
    ) {
      this.phase = 'handshake';
      this.handshake.start();
    } else {
      this.warn('it does not speak AMQP 0-9-1');
      this.socket.output.write(PROTOCOL_HEADER);
      this.socket.end();
    }
    return used;
  }

  private method(number: number, method: Method | undefined, id: number): void {
    if (!method) throw new AmqpError('NOT_IMPLEMENTED', `unknown method ${id >>> 16}.${id & 0xffff}`);
    const hold = (step: void | Promise<void>): void =>
      step && this.socket.hold(step.catch((error: unknown) => this.fail(error, id)));
    if (number === 0 && method.name === 'connection.close') hold(this.acceptClose());
    else if (!this.connection) hold(this.shakeHands(method));
    else if (number === 0 && method.name === 'connection.update-secret')
      this.writer.method(0, 'connection.update-secret-ok', {});
    else if (number !== 0 && method.name === 'channel.open') hold(this.openChannel(this.connection, number));
    // Both sides may close a channel at once, and the client's answer then comes after ours.
    else if (number === 0 || method.name !== 'channel.close-ok') {
      throw new AmqpError(
        'CHANNEL_ERROR',
        `unexpected '${method.name}' on channel ${number}, which is not open`,
      );
    }
  }

  private async shakeHands(method: Method): Promise<void> {
    const vhost = await this.handshake.step(method);
    if (vhost !== undefined && this.phase === 'handshake')
      await this.handshake.admit(vhost, () => this.open(vhost));
  }

  private open(vhost: string): void {
    const { handshake, socket, writer } = this;
    if (this.phase !== 'handshake') return;
    this.connection = handshake.connect(vhost, {
      evict: (reason) => this.fail(reason, 0),
      traffic: () => ({ bytesIn: socket.bytesRead, bytesOut: socket.output.bytesWritten }),
      blocked: (reason) => {
        if (!handshake.clientCan('connection.blocked')) return;
        if (reason === undefined) writer.method(0, 'connection.unblocked', {});
        else writer.method(0, 'connection.blocked', { reason });
      },
    });
    socket.drawOn(this.connection.vhost.context.memory, (text) => this.warn(text));
    const { frameMax, heartbeatSeconds } = handshake.tuning;
    this.reader.maxFrameBytes = writer.maxFrameBytes = frameMax;
    this.stopHeartbeats = watchLiveness(socket, {
      sendWithinMs: 1000 * heartbeatSeconds,
      expectWithinMs: 2000 * heartbeatSeconds,
      beat: () => writer.heartbeat(),
      dead: () => this.drop(`it missed its heartbeats for ${2 * heartbeatSeconds} s`),
    });
    this.phase = 'open';
    writer.method(0, 'connection.open-ok', { reserved: '' });
  }

  private openChannel(connection: Connection, number: number): void | Promise<void> {
    const { channelMax } = this.handshake.tuning;
    if (number > channelMax)
      throw new AmqpError(
        'NOT_ALLOWED',
        `channel ${number} is over the negotiated channel_max (${channelMax})`,
      );
    return connection.vhost.context.coordinator.admit([channelQuota(connection)], () => {
      if (this.phase !== 'open') return;
      (this.channels[number] = new AmqpChannel(this, connection, number)).send('channel.open-ok', {
        reserved: Buffer.alloc(0),
      });
    });
  }

  private async acceptClose(): Promise<void> {
    const left = this.connection?.close('closed');
    for (const channel of this.channels) await channel?.confirms?.drain();
    await left;
    if (this.phase === 'closed') return;
    this.writer.method(0, 'connection.close-ok', {});
    // The client closes the socket. Some report an error if we are first.
    this.startClosing('closed');
  }

  private startClosing(cause: 'closed' | 'lost'): void {
    this.phase = 'closing';
    void this.leave(cause);
    clearTimeout(this.closeTimer);
    this.closeTimer = setTimeout(() => this.socket.end(), CLOSE_TIMEOUT_MS).unref();
  }

  private frameWhileClosing(id: number): void {
    if (this.phase === 'closed') return;
    if (id === methodId('connection.close')) this.writer.method(0, 'connection.close-ok', {});
    else if (id === methodId('connection.close-ok')) this.socket.end();
  }

  private async leave(cause: 'closed' | 'lost'): Promise<void> {
    this.stopHeartbeats?.();
    for (const channel of this.channels.splice(0)) if (channel) channel.isOpen = false;
    await this.connection?.close(cause);
  }

  private drop(reason: string): void {
    this.warn(`it was dropped: ${reason}`);
    this.socket.destroy();
  }
}
