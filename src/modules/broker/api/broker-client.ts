import type { MessageProperties } from '../../../codec/properties.js';
import type { ProtocolActivity } from '../activity.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import { errorMessage } from '../../../common/error-message.js';
import { SlidingMap } from '../../../common/sliding-map.js';
import type { Fetched, Settlement } from '../queues/queue-handle.js';
import { quote } from '../quote.js';
import type { Connection } from '../sessions/connection.js';
import { Publication } from '../sessions/publication.js';
import { ACK, type Session } from '../sessions/session.js';
import { bind, unbind } from '../topology/binding-operations.js';
import { declareExchange, deleteExchange } from '../topology/exchange-operations.js';
import { checkQueue, declareQueue, deleteQueue, readQueue } from '../topology/queue-operations.js';
import type { Message } from '../message/message.js';
import { HandlerQueue, type HandlerTurns } from './handler-queue.js';
import { bindingRequest, newMessage } from './requests.js';
import { nackOf, settleDelivery, withOrigin } from './settling.js';
import type {
  BindOptions,
  ConsumeOptions,
  Delivery,
  DeliveryHandler,
  ExchangeOptions,
  NackOptions,
  Offer,
  PublishOptions,
  PublishResult,
  QueueInfo,
  QueueOptions,
} from './types.js';
import { toBrokerMessage, toQueueInfo } from './views.js';

const DEFAULT_PREFETCH = 100;
const FAILED_HANDLER_RETRY_MS = 1000;

/** @internal What the clients of one protocol share, so that a message to many of them stalls nobody. */
export interface SharedDelivery extends HandlerTurns {
  /** Returns the body without copying it for each client. The handler must not change it. */
  bodyOf(message: Message): Buffer;
}

/** @internal */
export interface ClientOwner {
  /** After `false`, deliveries wait for `resume`. */
  ready(): boolean;
  /** The client is of no more use. */
  failed(error: BrokerError): void;
  readonly shared?: SharedDelivery;
}

/**
 * One user's access to one virtual host, in plain arguments, on the code path of an AMQP channel.
 * A method rejects with `BrokerError` where AMQP would close the channel, and the client stays usable.
 */
export class BrokerClient {
  private readonly session: Session;
  private readonly handlers: HandlerQueue;
  private readonly shared: SharedDelivery | undefined;
  private readonly unsettled = new SlidingMap<true>();

  /** @internal */
  constructor(
    /** @internal */
    readonly connection: Connection,
    owner: ClientOwner,
  ) {
    const { clock } = connection.vhost.context;
    const turns = owner.shared ?? { defer: (task) => clock.defer(task), turnMs: Infinity };
    const handlers = (this.handlers = new HandlerQueue(turns, () => this.resume()));
    this.shared = owner.shared;
    this.session = connection.openSession({
      get writable() {
        return handlers.hasRoom && owner.ready();
      },
      failed: (error) => {
        this.unsettled.clear();
        owner.failed(error);
      },
    });
  }

  /** @internal */
  get activity(): ProtocolActivity {
    return this.session.activity;
  }

  /** While this is true, `publish` refuses, and a protocol should stop reading until `untilUnblocked`. */
  get blocked(): boolean {
    return !this.connection.vhost.context.flow.checkOpen();
  }

  /** The alarm for which it is `blocked`. There is none while it only waits for the disk to catch up. */
  get alarm(): string | undefined {
    return this.connection.vhost.context.flow.alarmReason;
  }

  /** Resolves with `false` if the client was closed first. */
  async untilUnblocked(): Promise<boolean> {
    return this.connection.publishGate.pass(() => this.connection.state !== 'closed');
  }

  /** Throws `ACCESS_REFUSED` unless the user has this permission. */
  require(permission: 'configure' | 'write' | 'read', kind: 'queue' | 'exchange', name: string): void {
    this.connection.grant.require(permission, kind, name);
  }

  /** @internal Throws `ACCESS_REFUSED` unless the user may use the topic exchange, and this routing key on it. */
  requireTopic(action: 'write' | 'read', exchange: string, routingKey: string): void {
    const { grant, clientId } = this.connection;
    grant.require(action, 'exchange', exchange);
    grant.requireTopic(action, exchange, routingKey, clientId);
  }

  declareExchange(name: string, type: string, options: ExchangeOptions = {}): Promise<void> {
    const { durable = true, autoDelete = false, internal = false } = options;
    return declareExchange(this.connection, {
      name,
      type,
      durable,
      autoDelete,
      internal,
      arguments: options.arguments,
    });
  }

  deleteExchange(name: string, options: { ifUnused?: boolean } = {}): Promise<void> {
    return deleteExchange(this.connection, name, options.ifUnused);
  }

  /** With an empty name the broker picks one. */
  async declareQueue(name: string, options: QueueOptions = {}): Promise<QueueInfo> {
    this.requireOpen();
    const { durable = true, exclusive = false, autoDelete = false } = options;
    return toQueueInfo(
      await declareQueue(this.connection, {
        name,
        durable,
        exclusive,
        autoDelete,
        arguments: options.arguments,
      }),
    );
  }

  async checkQueue(name: string): Promise<QueueInfo> {
    return toQueueInfo(await checkQueue(this.connection, name));
  }

  /** Resolves with the number of ready messages that it held. */
  deleteQueue(name: string, options: { ifUnused?: boolean; ifEmpty?: boolean } = {}): Promise<number> {
    return deleteQueue(this.connection, name, options);
  }

  async bind(
    queue: string,
    exchange: string,
    routingKey: string = '',
    options: BindOptions = {},
  ): Promise<void> {
    await bind(this.connection, bindingRequest(queue, exchange, routingKey, options));
  }

  unbind(queue: string, exchange: string, routingKey: string = '', options: BindOptions = {}): Promise<void> {
    return unbind(this.connection, bindingRequest(queue, exchange, routingKey, options));
  }

  async purge(queue: string): Promise<number> {
    return readQueue(this.connection, queue).handle.purge();
  }

  /** Resolves once every queue has the message, and for a persistent one in a durable queue, on disk. */
  async publish(
    exchange: string,
    routingKey: string,
    body: Uint8Array | string,
    options: PublishOptions = {},
  ): Promise<PublishResult> {
    this.requireRunning();
    if (this.blocked) {
      throw new BrokerError(
        'RESOURCE_ERROR',
        `publishers are blocked: ${this.connection.vhost.context.flow.alarmReason ?? 'the disk is behind'}`,
      );
    }
    const address = { exchange, routingKey };
    let routed = true;
    const accepted = await this.session.publish(
      newMessage(address, options, body),
      address,
      () => (routed = false),
    );
    if (!accepted)
      throw new BrokerError('RESOURCE_ERROR', 'the message was refused: a queue is full, or the disk failed');
    if (routed || !options.mandatory) return { routed };
    throw new BrokerError(
      'NOT_FOUND',
      `no queue is bound to exchange ${quote(exchange)} for the key ${quote(routingKey)}`,
    );
  }

  /** Publishes without a promise, for a protocol. It throws at once, does not check `blocked`, and works after `close`. */
  offer(exchange: string, routingKey: string, body: Uint8Array, properties: MessageProperties): Offer {
    this.requireRunning();
    const address = { exchange, routingKey };
    const publication = new Publication(this.connection, newMessage(address, properties, body), address);
    let routed = true;
    // A transaction routes at its commit, which is too late to tell the caller.
    const unrouted = this.session.transaction ? undefined : () => (routed = false);
    const accepted = this.session.submit(publication, unrouted);
    return { routed, accepted, message: () => toBrokerMessage(publication.message) };
  }

  /** Resolves with the consumer's tag. */
  async consume(queue: string, handler: DeliveryHandler, options: ConsumeOptions = {}): Promise<string> {
    const { prefetch = DEFAULT_PREFETCH, noAck = false, exclusive = false, arguments: args = {} } = options;
    if (!Number.isInteger(prefetch) || prefetch < 0)
      throw preconditionFailed(`prefetch must be a whole number, not ${prefetch}`);
    this.requireOpen();
    const subscription = await this.session.consume({
      queue,
      tag: '',
      noAck,
      exclusive,
      prefetch,
      arguments: args,
    });
    const retries = args['x-retry-delays'] ?? this.connection.vhost.queues.get(queue)?.settings.retryDelaysMs;
    const afterMs = retries ? undefined : FAILED_HANDLER_RETRY_MS;
    subscription.start({
      deliver: (tag, message, redelivered, sequence) => {
        if (!noAck) this.unsettled.add(tag, true);
        this.handlers.add(message.size, () => {
          if (this.connection.state === 'closed') return undefined;
          const delivery = this.delivery({ message, redelivered, id: sequence }, noAck ? undefined : tag);
          return this.handle(queue, handler, delivery, afterMs);
        });
      },
      cancelled: () =>
        this.handlers.add(0, () => this.guarded(queue, () => options.onCancel?.('its queue was deleted'))),
    });
    return subscription.tag;
  }

  /** Its unsettled deliveries can still be acked. */
  cancel(consumerTag: string): void {
    this.session.cancel(consumerTag);
  }

  async get(queue: string, options: { noAck?: boolean } = {}): Promise<Delivery | undefined> {
    const fetched = await this.session.get(queue, options.noAck ?? false);
    if (fetched && !options.noAck) this.unsettled.add(fetched.tag, true);
    return fetched && this.delivery(fetched, options.noAck ? undefined : fetched.tag);
  }

  /** Says whether the delivery was still unsettled. */
  ack(delivery: Delivery): boolean {
    return settleDelivery(delivery, ACK);
  }

  nack(delivery: Delivery, options: NackOptions = {}): boolean {
    return settleDelivery(delivery, nackOf(options));
  }

  /** The publishes, acks and nacks that `work` makes before it returns take effect together, also across a crash. */
  async transaction(work: () => Array<Promise<unknown>>): Promise<void> {
    await this.transactionInSteps(async (include) => Promise.all(include(work)));
  }

  /** @internal A transaction of all that is done inside `include`, which `build` may call in many turns. */
  async transactionInSteps(
    build: (include: <Result>(work: () => Result) => Result) => Promise<unknown>,
  ): Promise<void> {
    const { session } = this;
    const transaction = session.newTransaction();
    try {
      await build((work) => {
        session.transaction = transaction;
        try {
          return work();
        } finally {
          session.transaction = undefined;
        }
      });
      await transaction.commit();
    } finally {
      await session.rollback(transaction);
    }
  }

  /** @internal Calls `task`, which must not throw, after the deliveries that are waiting for their handlers. */
  afterDeliveries(task: () => void): void {
    this.handlers.add(0, task);
  }

  /** To be called when the connection has room for deliveries again. */
  resume(): void {
    this.session.wakeConsumers();
  }

  /** Requeues its unsettled deliveries. `lost` says that the client vanished, which counts as a failed attempt. */
  close({ lost = false }: { lost?: boolean } = {}): Promise<void> {
    this.unsettled.clear();
    return this.connection.close(lost ? 'lost' : 'closed');
  }

  /** @internal Ends this client alone, where several share a connection. */
  release(): void {
    this.session.close('closed');
  }

  /** @internal */
  get isIdle(): boolean {
    return this.unsettled.size === 0 && this.session.consumers.size === 0;
  }

  /** @internal */
  settle(tag: number, settlement: Settlement): boolean {
    if (!this.unsettled.take(tag) || this.connection.state === 'closed') return false;
    this.session.settle(tag, settlement);
    return true;
  }

  /** @internal */
  reportProgress(tag: number, progress: string): boolean {
    if (!this.unsettled.get(tag) || this.connection.state === 'closed') return false;
    this.session.deliveries.reportProgress(tag, progress);
    return true;
  }

  /** Nothing would ever end a consumer or an exclusive queue that is made after `close`. */
  private requireOpen(): void {
    if (this.connection.state === 'closed')
      throw new BrokerError('CONNECTION_FORCED', 'the client is closed');
  }

  private requireRunning(): void {
    if (this.connection.vhost.topology.frozen)
      throw new BrokerError('CONNECTION_FORCED', 'the broker is shutting down');
  }

  private delivery(
    { message, redelivered, id, sequence = id }: Omit<Fetched, 'remaining'>,
    tag: number | undefined,
  ): Delivery {
    const { exchange, routingKey, properties, body } = toBrokerMessage(message, this.shared?.bodyOf(message));
    const delivery: Delivery = { exchange, routingKey, properties, body, redelivered, sequence };
    return tag === undefined ? delivery : withOrigin(delivery, this, tag);
  }

  private handle(
    queue: string,
    handler: DeliveryHandler,
    delivery: Delivery,
    afterMs: number | undefined,
  ): unknown {
    return this.guarded(
      queue,
      () => handler(delivery),
      (error) => settleDelivery(delivery, { outcome: 'requeue', by: 'settle', afterMs, error }),
    );
  }

  private guarded(queue: string, call: () => unknown, failed?: (error: string) => void): unknown {
    const report = (error: unknown): void => {
      this.connection.vhost.context.log.error(
        `A consumer of queue ${quote(queue)} failed: ${quote(errorMessage(error))}`,
      );
      failed?.(errorMessage(error));
    };
    try {
      const result = call();
      return result === undefined ? undefined : Promise.resolve(result).catch(report);
    } catch (error) {
      return report(error);
    }
  }
}
