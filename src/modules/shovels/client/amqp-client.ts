import type { Duplex } from 'node:stream';
import { type FieldTable, isFieldTable } from '../../../codec/field-table.js';
import type { Clock } from '../../../common/clock.js';
import { Deferred } from '../../../common/deferred.js';
import { atMost } from '../../../common/timers.js';
import { VERSION } from '../../../version.js';
import type { Message } from '../../broker/message/message.js';
import { REPLY_CODES } from '../../transport/amqp/amqp-error.js';
import { MAX_FRAME_BYTES } from '../../transport/amqp/frames.js';
import type { Arguments, Method, MethodName } from '../../transport/amqp/methods.js';
import { type AmqpUri, describeBroker } from './amqp-uri.js';
import { ClientLink } from './client-link.js';
import { type Outcome, type Outgoing, PendingBatch } from './pending-batch.js';

const CHANNEL = 1;
const CLOSE_WAIT_MS = 2000;
const GOODBYE = { replyCode: 200, replyText: 'Goodbye', classId: 0, methodId: 0 };
const CAPABILITIES = {
  publisher_confirms: true,
  'basic.nack': true,
  consumer_cancel_notify: true,
  'connection.blocked': true,
  authentication_failure_close: true,
};

export interface Delivery {
  readonly tag: number;
  readonly redelivered: boolean;
  readonly message: Message;
}

export interface QueueCounts {
  readonly ready: number;
  readonly consumers: number;
}

interface Reply {
  readonly method: Method;
  readonly content: Message | undefined;
}

/**
 * A connection with one confirming channel, for moving messages. A client library would decode their properties
 * and encode them again, which changes the types of headers and rounds large integers. This keeps their bytes.
 */
export class AmqpClient {
  readonly ended: AbortSignal;
  /** The broker's reason, while it takes no publishes. */
  blockedBy: string | undefined = undefined;
  /** The broker's reply code, if it closed the connection. */
  closeCode: number | undefined = undefined;
  private readonly link: ClientLink;
  private readonly calls: Array<{ reply: Deferred<Reply | undefined>; mayMiss: boolean }> = [];
  private capabilities: FieldTable = {};
  private consumer: { readonly tag: string; take(delivery: Delivery): void } | undefined = undefined;
  private consumerCount = 0;
  private batch: PendingBatch | undefined = undefined;
  private nextPublishTag = 1;
  private inputHold: Deferred<void> | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;

  constructor(
    stream: Duplex,
    private readonly uri: AmqpUri,
    private readonly clock: Clock,
  ) {
    this.link = new ClientLink(stream, describeBroker(uri), (method, content) =>
      this.receive(method, content),
    );
    this.ended = this.link.ended;
    this.ended.addEventListener('abort', () => {
      for (const { reply } of this.calls.splice(0)) reply.resolve(undefined);
      this.batch?.end();
    });
  }

  /** Logs in. The broker shows `name` as the connection's. */
  async open(name: string, cancelled?: AbortSignal): Promise<this> {
    const timeoutMs = this.uri.options.connection_timeout;
    const timer = this.clock.setTimer(timeoutMs, () => this.link.end(`did not open in ${timeoutMs} ms`));
    const cancel = (): void => this.link.end('was given up');
    cancelled?.addEventListener('abort', cancel);
    if (cancelled?.aborted) cancel();
    try {
      await this.logIn(name);
      await this.openChannel();
      return this;
    } catch (error) {
      cancel();
      throw error;
    } finally {
      timer.cancel();
      cancelled?.removeEventListener('abort', cancel);
    }
  }

  can(capability: string): boolean {
    return this.capabilities[capability] === true;
  }

  /** Gives `undefined` if there is no such queue. The channel is then a new one, without the old one's deliveries. */
  async checkQueue(queue: string): Promise<QueueCounts | undefined> {
    this.send('queue.declare', { ...declaration(queue), passive: true });
    const { method } = await this.reply(true);
    if (method.name === 'queue.declare-ok')
      return { ready: method.args.messageCount, consumers: method.args.consumerCount };
    await this.openChannel();
    return undefined;
  }

  /** Declares a durable queue. Without a name it declares an exclusive one, and resolves with the name that it got. */
  async declareQueue(queue: string, args: FieldTable): Promise<string> {
    const flags = { durable: queue !== '', exclusive: queue === '' };
    this.send('queue.declare', { ...declaration(queue), ...flags, arguments: args });
    return (await this.expect('queue.declare-ok')).queue;
  }

  async bindQueue(queue: string, exchange: string, routingKey: string): Promise<void> {
    this.send('queue.bind', { reserved: 0, queue, exchange, routingKey, noWait: false, arguments: {} });
    await this.expect('queue.bind-ok');
  }

  /** There is one consumer at a time. */
  async consume(
    queue: string,
    prefetch: number,
    args: FieldTable,
    take: (delivery: Delivery) => void,
  ): Promise<void> {
    this.send('basic.qos', { prefetchSize: 0, prefetchCount: prefetch, global: false });
    await this.expect('basic.qos-ok');
    this.consumer = { tag: `nestmq-move-${++this.consumerCount}`, take };
    const flags = { noLocal: false, noAck: false, exclusive: false, noWait: false };
    this.send('basic.consume', {
      reserved: 0,
      queue,
      consumerTag: this.consumer.tag,
      ...flags,
      arguments: args,
    });
    await this.expect('basic.consume-ok');
  }

  async cancel(): Promise<void> {
    this.send('basic.cancel', { consumerTag: this.consumer!.tag, noWait: false });
    await this.expect('basic.cancel-ok');
    this.consumer = undefined;
  }

  async get(queue: string): Promise<Delivery | undefined> {
    this.send('basic.get', { reserved: 0, queue, noAck: false });
    const { method, content } = await this.reply();
    return method.name === 'basic.get-ok' ? deliveryOf(method.args, content!) : undefined;
  }

  ack(deliveryTag: number, multiple: boolean): void {
    this.send('basic.ack', { deliveryTag, multiple });
  }

  /** Reads nothing from the socket while `active` is set. */
  holdInput(active: boolean): void {
    if (active === (this.inputHold !== undefined)) return;
    this.inputHold?.resolve();
    this.inputHold = active ? new Deferred() : undefined;
    if (this.inputHold) this.link.socket.hold(this.inputHold.promise, true);
  }

  /** Publishes them as mandatory, and resolves when each has its outcome. There is one batch at a time. */
  async publishAll(publishes: readonly Outgoing[]): Promise<Outcome[]> {
    this.ended.throwIfAborted();
    const batch = (this.batch = new PendingBatch(publishes, this.nextPublishTag));
    this.nextPublishTag += publishes.length;
    for (const { address, message } of publishes) {
      this.send('basic.publish', { reserved: 0, ...address, mandatory: true, immediate: false });
      this.link.writer.content(CHANNEL, message);
    }
    return batch.done.promise.finally(() => (this.batch = undefined));
  }

  /** Waits for the broker to have handled the acks so far, but only for a moment. It never rejects. */
  close(): Promise<void> {
    const sayGoodbye = async (): Promise<void> => {
      this.consumer = undefined;
      this.holdInput(false);
      this.send('channel.close', GOODBYE);
      await this.reply();
      this.send('connection.close', GOODBYE);
      await this.reply();
    };
    const ignore = (): void => undefined;
    return (this.closing ??= atMost(this.clock, CLOSE_WAIT_MS, sayGoodbye().catch(ignore)).then(() =>
      this.link.end('was closed'),
    ));
  }

  private async logIn(name: string): Promise<void> {
    const { username = 'guest', password = 'guest', vhost = '/', options } = this.uri;
    const { capabilities } = (await this.expect('connection.start')).properties;
    if (isFieldTable(capabilities)) this.capabilities = capabilities;
    this.send('connection.start-ok', {
      properties: { product: 'NestMQ', version: VERSION, connection_name: name, capabilities: CAPABILITIES },
      mechanism: options.auth_mechanism.toUpperCase(),
      response: Buffer.from(options.auth_mechanism === 'plain' ? `\0${username}\0${password}` : ''),
      locale: 'en_US',
    });
    const offered = (await this.expect('connection.tune')).frameMax || Infinity;
    const frameMax = Math.min(offered, options.frame_max ?? Infinity, MAX_FRAME_BYTES);
    this.send('connection.tune-ok', { channelMax: CHANNEL, frameMax, heartbeat: options.heartbeat });
    this.link.tune(frameMax, options.heartbeat);
    this.send('connection.open', { vhost, reserved: '', insist: false });
    await this.expect('connection.open-ok');
  }

  private async openChannel(): Promise<void> {
    this.send('channel.open', { reserved: '' });
    await this.expect('channel.open-ok');
    this.send('confirm.select', { noWait: false });
    await this.expect('confirm.select-ok');
    this.nextPublishTag = 1;
  }

  private send<Name extends MethodName>(name: Name, args: Arguments<Name>): void {
    this.link.writer.method(name.startsWith('connection.') ? 0 : CHANNEL, name, args);
  }

  private async expect<Name extends MethodName>(name: Name): Promise<Arguments<Name>> {
    const { method } = await this.reply();
    if (method.name === name) return method.args as Arguments<Name>;
    this.link.end(`failed: expected '${name}', got '${method.name}'`);
    throw this.ended.reason;
  }

  /** With `mayMiss`, the reply may be a `channel.close` that says `NOT_FOUND`. */
  private async reply(mayMiss: boolean = false): Promise<Reply> {
    this.ended.throwIfAborted();
    const reply = new Deferred<Reply | undefined>();
    this.calls.push({ reply, mayMiss });
    const answer = await reply.promise;
    if (!answer) throw this.ended.reason;
    return answer;
  }

  private receive(method: Method, content: Message | undefined): void {
    switch (method.name) {
      case 'basic.deliver':
        return this.consumer?.take(deliveryOf(method.args, content!));
      case 'basic.ack':
      case 'basic.nack':
        return this.batch?.answered(
          method.args.deliveryTag,
          method.args.multiple,
          method.name === 'basic.ack',
        );
      case 'basic.return':
        return this.batch?.returned(method.args);
      case 'basic.cancel':
        return this.giveUp('lost its consumer, as the queue was deleted or has moved');
      case 'connection.blocked':
        return void (this.blockedBy = method.args.reason);
      case 'connection.unblocked':
        return void (this.blockedBy = undefined);
      case 'channel.flow':
        return this.send('channel.flow-ok', method.args);
      case 'connection.close':
        this.closeCode = method.args.replyCode;
        this.send('connection.close-ok', {});
        return this.link.end(`was closed: ${method.args.replyText}`);
      case 'channel.close':
        this.send('channel.close-ok', {});
        if (method.args.replyCode !== REPLY_CODES.NOT_FOUND || !this.calls[0]?.mayMiss)
          return this.giveUp(`was refused: ${method.args.replyText}`);
    }
    this.calls.shift()?.reply.resolve({ method, content });
  }

  private giveUp(how: string): void {
    this.send('connection.close', GOODBYE);
    this.link.end(how);
  }
}

function declaration(queue: string): Arguments<'queue.declare'> {
  const flags = { passive: false, durable: false, exclusive: false, autoDelete: false, noWait: false };
  return { reserved: 0, queue, ...flags, arguments: {} };
}

function deliveryOf(
  { deliveryTag, redelivered }: { deliveryTag: number; redelivered: boolean },
  message: Message,
): Delivery {
  return { tag: deliveryTag, redelivered, message };
}
