import { ByteReader } from '../../../codec/byte-reader.js';
import { CodecError } from '../../../codec/codec-error.js';
import type { BrokerError } from '../../broker/broker-error.js';
import type { Address, Message } from '../../broker/message/message.js';
import type { Connection } from '../../broker/sessions/connection.js';
import { ACK, type Session, type SessionPeer } from '../../broker/sessions/session.js';
import type { ClientSocket } from '../socket/client-socket.js';
import { AmqpError, REPLY_CODES } from './amqp-error.js';
import type { ChannelState, Handlers } from './channel-state.js';
import { basicHandlers } from './classes/basic.js';
import { channelHandlers } from './classes/channel.js';
import { confirmHandlers } from './classes/confirm.js';
import { exchangeHandlers } from './classes/exchange.js';
import { queueHandlers } from './classes/queue.js';
import { txHandlers } from './classes/tx.js';
import type { OrderedConfirms } from '../../broker/sessions/ordered-confirms.js';
import type { FrameWriter } from './frame-writer.js';
import { FRAME, methodIdOf, uint32At, uint64At } from './frames.js';
import { IncomingMessage } from './incoming-message.js';
import { type Arguments, decodeMethod, methodId, type MethodName } from './methods.js';
import { isDeclaration } from './overlapping-declarations.js';

const HANDLERS: Handlers = {
  ...channelHandlers,
  ...exchangeHandlers,
  ...queueHandlers,
  ...basicHandlers,
  ...confirmHandlers,
  ...txHandlers,
};
const PUBLISH = methodId('basic.publish');
const BASIC_ACK = methodId('basic.ack');
const CLOSE = methodId('channel.close');
const CLOSE_OK = methodId('channel.close-ok');

/** What a channel needs from its connection. */
export interface ChannelHost {
  readonly socket: ClientSocket;
  readonly writer: FrameWriter;
  readonly acceptsCancels: boolean;
  /** Counts body bytes of unfinished messages, and throws if there are too many. */
  countUnfinished(bytes: number): void;
  /** Holds back all input but other channels' declarations until `step`, which must not reject, is done. */
  declaring(channel: number, step: Promise<void>): void;
  release(channel: number): void;
  /** Closes the connection. */
  fail(error: unknown, methodId: number): void;
  warn(text: string): void;
}

/** One channel: it turns frames into calls on its session. */
export class AmqpChannel implements ChannelState, SessionPeer {
  readonly returnsUnroutable = true;
  readonly session: Session;
  readonly writer: FrameWriter;
  readonly acceptsCancels: boolean;
  isOpen = true;
  lastQueue = '';
  prefetch = 0;
  confirms: OrderedConfirms | undefined = undefined;
  private readonly incoming: IncomingMessage;
  /** The method being handled, which a `close` blames. */
  private methodId = 0;

  constructor(
    private readonly host: ChannelHost,
    connection: Connection,
    readonly number: number,
  ) {
    this.writer = host.writer;
    this.acceptsCancels = host.acceptsCancels;
    this.incoming = new IncomingMessage(connection.vhost.context.limits.maxMessageBytes);
    this.session = connection.openSession(this, number);
  }

  get writable(): boolean {
    return this.writer.output.writable;
  }

  describe(): { confirming: boolean; prefetch: number; unconfirmed: number } {
    return {
      confirming: this.confirms !== undefined,
      prefetch: this.prefetch,
      unconfirmed: this.confirms?.unanswered ?? 0,
    };
  }

  send<Name extends MethodName>(name: Name, args: Arguments<Name>): void {
    if (this.isOpen) this.writer.method(this.number, name, args);
  }

  sendContent<Name extends MethodName>(name: Name, args: Arguments<Name>, message: Message): void {
    this.send(name, args);
    if (this.isOpen) this.writer.content(this.number, message);
  }

  release(): void {
    this.isOpen = false;
    this.host.release(this.number);
  }

  failed(error: BrokerError): void {
    this.methodId = 0;
    this.fail(error);
  }

  frame(type: number, bytes: Buffer, start: number, end: number): void {
    const { incoming } = this;
    try {
      if (!this.isOpen) this.frameWhileClosing(methodIdOf(type, bytes, start, end));
      else if (type === FRAME.method && incoming.expects === 'method') this.method(bytes, start, end);
      else if (type === FRAME.header && incoming.expects === 'header')
        this.content(incoming.header(bytes, start, end));
      else if (type === FRAME.body && incoming.expects === 'body') this.body(bytes, start, end);
      else
        throw new AmqpError(
          'UNEXPECTED_FRAME',
          `expected a ${incoming.expects} frame on channel ${this.number}, got type ${type}`,
        );
    } catch (error) {
      this.fail(error);
    }
  }

  private method(bytes: Buffer, start: number, end: number): void {
    if (end - start < 4) throw new CodecError('a method frame is cut short');
    const id = (this.methodId = uint32At(bytes, start));
    if (id === PUBLISH) this.incoming.method(bytes, start + 4, end);
    else if (id === BASIC_ACK && end - start >= 13)
      this.ack(uint64At(bytes, start + 4), (bytes[start + 12]! & 1) === 1);
    else this.dispatch(new ByteReader(bytes, start, end));
  }

  private ack(tag: number, multiple: boolean): void {
    const step = multiple ? this.session.settleThrough(tag, ACK) : this.session.settle(tag, ACK);
    if (step) this.host.socket.hold(step.catch((error: unknown) => this.fail(error)));
  }

  private dispatch(reader: ByteReader): void {
    const method = decodeMethod(reader);
    if (!method)
      throw new AmqpError(
        'NOT_IMPLEMENTED',
        `unknown method ${this.methodId >>> 16}.${this.methodId & 0xffff}`,
      );
    const handler = HANDLERS[method.name];
    if (!handler)
      throw new AmqpError('COMMAND_INVALID', `unexpected '${method.name}' on channel ${this.number}`);
    const step = handler(this, method.args as never);
    const pending = step
      ? step.catch((error: unknown) => this.fail(error)).then(() => this.pace())
      : this.pace();
    if (pending && isDeclaration(this.methodId)) this.host.declaring(this.number, pending);
    else if (pending) this.host.socket.hold(pending);
  }

  /** One read from the socket can hold thousands of methods, and each may concern thousands of consumers. */
  private pace(): Promise<void> | undefined {
    const { pacer } = this.session.connection;
    return pacer.isDue ? pacer.nextTurn() : undefined;
  }

  private body(bytes: Buffer, start: number, end: number): void {
    const heldBefore = this.incoming.heldBytes;
    const message = this.incoming.body(bytes, start, end);
    if (this.incoming.heldBytes !== heldBefore)
      this.host.countUnfinished(this.incoming.heldBytes - heldBefore);
    this.content(message);
  }

  private content(message: Message | undefined): void {
    if (!message) return;
    const { address, mandatory } = this.incoming;
    if (this.session.mayPublish(message, address.exchange)) this.publish(message, address, mandatory);
    else this.publishWhenUnblocked(message, address, mandatory);
  }

  private publish(message: Message, address: Address, mandatory: boolean): void {
    const acceptance = this.session.publish(message, address, mandatory ? this.returnUnrouted : undefined);
    if (!this.confirms) return;
    this.session.activity.confirmsAsked++;
    this.confirms.add(acceptance);
  }

  private publishWhenUnblocked(message: Message, address: Address, mandatory: boolean): void {
    this.host.socket.whenUnblocked(this.session.connection, () => {
      try {
        if (this.isOpen) this.publish(message, address, mandatory);
      } catch (error) {
        this.fail(error);
      }
    });
  }

  private readonly returnUnrouted = (message: Message): void => {
    this.sendContent(
      'basic.return',
      { replyCode: REPLY_CODES.NO_ROUTE, replyText: 'NO_ROUTE', ...message.exactAddress() },
      message,
    );
  };

  /** After our `close`, everything but the end of that handshake is discarded (section 2.3.7). */
  private frameWhileClosing(id: number): void {
    if (id === CLOSE) this.writer.method(this.number, 'channel.close-ok', {});
    else if (id === CLOSE_OK) this.release();
  }

  private fail(cause: unknown): void {
    const error = AmqpError.from(cause);
    if (!error?.isSoft) return this.host.fail(cause, this.methodId);
    if (!this.isOpen) return;
    this.confirms?.flush();
    this.send('channel.close', error.toClose(this.methodId));
    this.isOpen = false;
    this.host.countUnfinished(-this.incoming.heldBytes);
    this.incoming.reset();
    this.session.close('closed');
    // Programs probe with passive declares, and expect their 404.
    if (error.code !== 'NOT_FOUND' || this.methodId === PUBLISH)
      this.host.warn(`channel ${this.number} was closed: ${error.code} - ${error.message}`);
  }
}
