import { type Pacer, runAtOnce, type Steps } from '../../../common/pacer.js';
import type { ProtocolActivity } from '../activity.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import type { BrokerContext } from '../context.js';
import type { Address, Message } from '../message/message.js';
import type { Abandonment, Acceptance, Fetched, PublishHolder, Settlement } from '../queues/queue-handle.js';
import { describeResource, quote } from '../quote.js';
import type { Actor } from '../topology/actor.js';
import { generatedName } from '../topology/names.js';
import { readQueue } from '../topology/queue-operations.js';
import { SETTLE_EXCHANGE } from '../topology/virtual-host.js';
import type { PublishOrigin } from '../tracer.js';
import type { ConnectionPeer } from './connection-peer.js';
import { Consumer, type ConsumeRequest, type Subscription } from './consumer.js';
import { ConsumerWakeups } from './consumer-wakeups.js';
import { Deliveries, type DeliveriesOwner } from './deliveries.js';
import { DIRECT_REPLY_QUEUE, DirectReply } from './direct-reply.js';
import { isOperationCall, OperationCalls } from './operation-calls.js';
import { Publication } from './publication.js';
import type { PublishReceipt } from './publish-receipt.js';
import type { PublishGate } from './publish-gate.js';
import { describeQueue, readSettleRequest } from './settle-request.js';
import type { SuspectLock } from './suspect-lock.js';
import { Transaction } from './transaction.js';

export const ACK: Settlement = { outcome: 'ack' };
const MAX_CONSUMERS = 100_000;
/** The other consumers of a closed session get no more messages, but leave their queues over later turns. */
const MAX_CANCELLED_AT_ONCE = 2000;
/** All the publishes in one read from a socket may take this many steps of routing each, without holding anyone up. */
const FEW_ROUTING_STEPS = 500;

/** The connection that a session belongs to, as the session sees it. */
export interface SessionConnection extends Actor {
  readonly peer: ConnectionPeer;
  readonly state: 'running' | 'blocked' | 'closed';
  readonly publishGate: PublishGate;
  readonly pacer: Pacer;
  readonly suspectLock: SuspectLock;
  forgetSession(session: Session): void;
  finishLater(steps: Steps): void;
}

/** The transport's side of a session. */
export interface SessionPeer {
  /** After `false`, the transport calls `Session.wakeConsumers` when there is room again. */
  readonly writable: boolean;
  /** Its `unrouted` callbacks send the message back to the client. Those of others only take note. */
  readonly returnsUnroutable?: boolean;
  /** The session was closed for this reason. */
  failed(error: BrokerError): void;
  describe?(): { readonly confirming: boolean; readonly prefetch: number; readonly unconfirmed: number };
}

/** What an AMQP channel is to the broker. Every protocol, and `BrokerService`, goes through one. */
export class Session implements DeliveriesOwner {
  readonly consumers = new Map<string, Consumer>();
  readonly deliveries: Deliveries;
  readonly activity: ProtocolActivity;
  /** While a transaction is set, publishes and settlements wait in it for the commit. */
  transaction: Transaction | undefined = undefined;
  private reply: DirectReply | undefined = undefined;
  private calls: OperationCalls | undefined = undefined;
  private readonly context: BrokerContext;
  private readonly wakeups: ConsumerWakeups;
  private readonly origin: PublishOrigin;
  private hasPublished = false;
  private closedBy: Abandonment['cause'] | undefined = undefined;

  constructor(
    readonly connection: SessionConnection,
    readonly peer: SessionPeer,
    readonly number: number,
  ) {
    this.context = connection.vhost.context;
    this.activity = this.context.activity.of(connection.peer.facts.protocol);
    this.deliveries = new Deliveries(this.context, this);
    const hasRoom = (): boolean => this.flowing && !this.deliveries.sharedWindowFull;
    this.wakeups = new ConsumerWakeups(this.consumers, hasRoom, this.context.clock);
    this.origin = { connection: connection.peer.facts.name, channel: number, user: connection.user.name };
  }

  private get closed(): boolean {
    return this.closedBy !== undefined;
  }

  get flowing(): boolean {
    return (
      this.peer.writable &&
      !this.closed &&
      this.connection.state !== 'closed' &&
      !this.connection.vhost.topology.frozen
    );
  }

  /** Says whether a publish can skip the connection's `PublishGate`. A settle request never waits. */
  mayPublish(message: Message, exchange: string): boolean {
    return (
      (this.context.flow.checkOpen() && !this.connection.publishGate.isPaused) ||
      exchange === SETTLE_EXCHANGE ||
      this.connection.publishGate.admits(message.size)
    );
  }

  /** Calls `unrouted` if the message reaches no queue, which still counts as accepted. */
  publish(
    message: Message,
    address: Address,
    unrouted?: (message: Message) => void,
    receipt?: PublishReceipt,
  ): Acceptance {
    const { replyTo } = message.summary;
    if (address.exchange === SETTLE_EXCHANGE) return this.followSettleRequest(message, unrouted);
    const addressed = replyTo === DIRECT_REPLY_QUEUE ? this.withReplyAddress(message) : message;
    return this.submit(new Publication(this.connection, addressed, address, receipt), unrouted);
  }

  /** Every client's message enters here, whatever its protocol. */
  submit(publication: Publication, unrouted?: (message: Message) => void): Acceptance {
    if (!this.transaction) return this.send(publication, publication.message, unrouted);
    const copies = publication.countTargets();
    this.transaction.publish(
      { publication, message: publication.message, unrouted },
      copies,
      this.paceRouting(),
    );
    return true;
  }

  async consume(request: ConsumeRequest): Promise<Subscription> {
    const tag = request.tag || generatedName('amq.ctag-');
    if (this.consumers.has(tag) || this.reply?.tag === tag) {
      throw new BrokerError('NOT_ALLOWED', `attempt to reuse consumer tag ${quote(tag)}`);
    }
    if (request.queue === DIRECT_REPLY_QUEUE) return this.consumeReplies(tag, request);
    if (this.consumers.size >= MAX_CONSUMERS) {
      throw new BrokerError('NOT_ALLOWED', `reached the limit of ${MAX_CONSUMERS} consumers on one channel`);
    }
    const queue = readQueue(this.connection, request.queue);
    if (!queue.settings.type.allowsSharedPrefetch && this.deliveries.sharedPrefetch > 0) {
      const subject = describeResource('queue', queue.name, queue.definition.vhost);
      throw new BrokerError('NOT_IMPLEMENTED', `${subject} does not support global qos`);
    }
    const consumer = new Consumer(tag, queue, request, this.deliveries, this.connection.suspectLock, () =>
      this.forgetConsumer(tag),
    );
    this.consumers.set(tag, consumer);
    this.activity.consumers++;
    try {
      await consumer.handle.subscribe(consumer);
    } catch (error) {
      this.forgetConsumer(tag);
      throw error;
    }
    return consumer;
  }

  cancel(tag: string): void {
    (this.reply?.tag === tag ? this.reply : this.consumers.get(tag))?.cancel();
  }

  async get(name: string, noAck: boolean): Promise<(Fetched & { readonly tag: number }) | undefined> {
    const queue = readQueue(this.connection, name);
    const { handle, settings } = queue;
    if (settings.singleActiveConsumer && !settings.type.allowsGetWithSingleActiveConsumer) {
      const subject = describeResource('queue', name, queue.definition.vhost);
      throw new BrokerError(
        'RESOURCE_LOCKED',
        `${subject} is a ${settings.type.name} queue with a single active consumer, and serves no basic.get`,
      );
    }
    // The session may close during the read from disk, so even a no-ack message is only acked afterwards.
    const fetched = await handle.get();
    const counts = this.deliveries.countsFor(settings.type.name);
    if (!fetched) {
      counts.emptyFetches++;
      return undefined;
    }
    if (this.closed || noAck) {
      handle.settle(fetched.id, this.closed ? { outcome: 'abandon', cause: 'closed' } : ACK);
      handle.wake();
    }
    if (this.closed) return undefined;
    counts[noAck ? 'fetchedWithoutAck' : 'fetchedWithAck']++;
    if (fetched.redelivered) counts.redelivered++;
    const tag = noAck
      ? this.deliveries.nextTag()
      : this.deliveries.track(queue, handle, fetched.id, fetched.message);
    return { ...fetched, tag };
  }

  settle(tag: number, settlement: Settlement): void {
    // A cluster commits an ack as its message's number, and a takeover would then lose the result.
    if (this.transaction && settlement.outcome === 'ack' && settlement.result !== undefined)
      throw preconditionFailed("a job's result cannot be part of a transaction");
    const taken = this.deliveries.take(tag);
    if (this.transaction) this.transaction.settle(taken, settlement);
    else this.deliveries.settle(taken, settlement);
  }

  /** Settles all up to a tag, or all for tag 0. If it returns a promise, the client's next request must wait for that. */
  settleThrough(tag: number, settlement: Settlement): Promise<void> | void {
    if (!this.transaction) return this.deliveries.settleThrough(tag, settlement);
    const steps = this.transaction.settleThrough(tag, settlement);
    return this.deliveries.areFewThrough(tag) ? runAtOnce(steps) : this.connection.pacer.run(steps);
  }

  /** Returns every unsettled delivery to its queue. */
  recover(cause: Abandonment['cause'] = 'closed'): void {
    void this.deliveries.settleThrough(0, { outcome: 'abandon', cause, sole: this.deliveries.count === 1 });
  }

  setSharedPrefetch(prefetch: number): void {
    if (prefetch === this.deliveries.sharedPrefetch) return;
    this.deliveries.sharedPrefetch = prefetch;
    this.wakeConsumers();
  }

  newTransaction(): Transaction {
    return new Transaction(this.context, this.deliveries, ({ publication, message, unrouted }, heldBy) =>
      this.send(publication, message, unrouted, heldBy),
    );
  }

  /** If the session has closed meanwhile, the deliveries that the transaction held return to their queues. */
  rollback(transaction: Transaction): Promise<void> {
    return this.connection.pacer.run(this.returnAfter(transaction.rollback()));
  }

  wakeConsumers(): void {
    this.wakeups.wakeAll();
  }

  /** Cancels the consumers that the user may no longer have. */
  *checkPermissions(): Steps {
    try {
      for (const { queue, tag } of Array.from(this.consumers.values())) {
        if (this.consumers.get(tag)?.queue === queue)
          this.connection.grant.require('read', 'queue', queue.name);
        yield;
      }
    } catch (error) {
      this.fail(error as BrokerError, 'closed');
    }
  }

  timedOut(error: BrokerError): void {
    if (!this.closed) this.fail(error, 'timeout');
  }

  close(cause: Abandonment['cause']): void {
    if (this.closed) return;
    this.closedBy = cause;
    this.connection.forgetSession(this);
    if (this.hasPublished) this.activity.publishers--;
    const consumers = [...this.consumers.values()];
    if (consumers.length > MAX_CANCELLED_AT_ONCE)
      this.connection.finishLater(cancelEach(consumers.splice(MAX_CANCELLED_AT_ONCE)));
    for (const consumer of consumers) consumer.leave();
    this.reply?.cancel();
    this.calls?.close();
    const takesLong = this.transaction?.holdsMany;
    const returning = this.returnAfter(this.transaction?.rollback());
    if (takesLong) this.connection.finishLater(returning);
    else runAtOnce(returning);
    for (const handle of new Set(consumers.map((consumer) => consumer.handle))) handle.wake();
  }

  private *returnAfter(rollback: Steps | undefined): Steps {
    if (rollback) yield* rollback;
    if (!this.closed) return;
    this.recover(this.closedBy);
    this.deliveries.close();
  }

  /** An answer travels as the request's return, so a client needs no reply queue for it. */
  private followSettleRequest(
    message: Message,
    answer: ((message: Message) => void) | undefined,
  ): Acceptance {
    if (isOperationCall(message)) {
      if (!answer)
        throw preconditionFailed('an operation must be published as mandatory, since its answer is a return');
      return (this.calls ??= new OperationCalls(this.connection, this.peer)).follow(message, answer);
    }
    const request = readSettleRequest(message);
    if (request.kind === 'settle') this.settle(request.tag, request.settlement);
    else if (request.kind === 'touch') this.deliveries.touch(request.tag);
    else if (request.kind === 'progress') this.deliveries.reportProgress(request.tag, request.progress);
    else {
      answer?.(message.edited({ headers: describeQueue(this.connection, request.queue, message) }));
      this.paceRouting();
    }
    return true;
  }

  private forgetConsumer(tag: string): void {
    if (this.consumers.delete(tag)) this.activity.consumers--;
  }

  private fail(error: BrokerError, cause: Abandonment['cause']): void {
    this.close(cause);
    this.peer.failed(error);
  }

  private send(
    publication: Publication,
    message: Message,
    unrouted: ((message: Message) => void) | undefined,
    heldBy?: PublishHolder,
  ): Acceptance {
    try {
      const acceptance = publication.send(this.origin, message, heldBy);
      this.count(message, publication.targetCount, unrouted !== undefined);
      if (acceptance === undefined) unrouted?.(message.withoutBcc());
      return acceptance ?? true;
    } finally {
      this.paceRouting();
    }
  }

  private count(message: Message, targetCount: number, hearsOfUnrouted: boolean): void {
    const { activity } = this;
    // A will is published after its session has closed.
    if (!this.hasPublished && !this.closed) {
      this.hasPublished = true;
      activity.publishers++;
    }
    activity.received.add(message.bodySize);
    if (targetCount > 0) activity.routed += targetCount;
    else if (hearsOfUnrouted && this.peer.returnsUnroutable) activity.returned++;
    else activity.dropped++;
  }

  /**
   * Makes a client wait for the next turn after costly routing, and returns the steps that it took. The embedding
   * app is spared, since only so many of its publishes may wait.
   */
  private paceRouting(): number {
    const steps = this.connection.vhost.routing.takeSteps();
    if (steps <= FEW_ROUTING_STEPS) return steps;
    const { pacer, peer, publishGate } = this.connection;
    if (!peer.unlisted && pacer.isDue) publishGate.pauseUntil(pacer.nextTurn());
    return steps;
  }

  private consumeReplies(tag: string, { noAck }: ConsumeRequest): DirectReply {
    if (this.reply) throw preconditionFailed('reply consumer already set');
    if (!noAck) throw preconditionFailed('reply consumer cannot acknowledge');
    return (this.reply = new DirectReply(
      tag,
      this.connection.vhost,
      this.deliveries,
      () => (this.reply = undefined),
    ));
  }

  private withReplyAddress(message: Message): Message {
    if (!this.reply) throw preconditionFailed('fast reply consumer does not exist');
    return message.edited({ replyTo: this.reply.name });
  }
}

function* cancelEach(consumers: readonly Consumer[]): Steps {
  for (const consumer of consumers) {
    consumer.cancel();
    yield;
  }
}
