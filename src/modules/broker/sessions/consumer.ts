import type { FieldTable } from '../../../codec/field-table.js';
import type { DeliveryCounts } from '../activity.js';
import { preconditionFailed } from '../broker-error.js';
import { checkField, flag, integer } from '../message/field-checks.js';
import type { Message } from '../message/message.js';
import { deadLetterQueueName } from '../queues/features/dead-letters/dead-letters.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { ConsumerOptions, QueueHandle } from '../queues/queue-handle.js';
import { checkLimits, readLimits } from '../queues/settings/limit-settings.js';
import { RETRY_DELAYS } from '../queues/settings/queue-settings.js';
import { streamSubscriptionOf } from '../queues/stream/stream-subscription.js';
import { quote } from '../quote.js';
import { checkName } from '../topology/names.js';
import type { Deliveries, Recipient } from './deliveries.js';
import type { SuspectLock } from './suspect-lock.js';

export interface ConsumeRequest {
  readonly queue: string;
  /** Empty for a tag of the broker's choosing. */
  readonly tag: string;
  readonly noAck: boolean;
  readonly exclusive: boolean;
  /** 0 is no limit. */
  readonly prefetch: number;
  readonly arguments: FieldTable;
}

/** Where a transport takes one consumer's messages. Neither method may call back into the broker. */
export interface ConsumerSink {
  deliver(deliveryTag: number, message: Message, redelivered: boolean, id: number): void;
  /** The job of an unsettled delivery was cancelled. Only a consumer with `x-notify-cancel` hears of it. */
  withdrawn?(deliveryTag: number): void;
  /** Its queue was deleted. */
  cancelled(): void;
}

/** What `Session.consume` gives. Nothing is delivered before `start`. */
export interface Subscription {
  readonly tag: string;
  start(sink: ConsumerSink): void;
  cancel(): void;
}

/** A subscription to a queue, with its prefetch window. */
export class Consumer implements Recipient, Subscription {
  readonly options: ConsumerOptions;
  readonly handle: QueueHandle;
  readonly timeoutMs: number | undefined;
  readonly maxStarted: number;
  readonly counts: DeliveryCounts;
  unsettledCount = 0;
  unsettledBytes = 0;
  lostCount = 0;
  /** These two are read for every message. The request is made by spreading, which makes it slow to read in V8. */
  private readonly noAck: boolean;
  private ownPrefetch: number;
  private sink: ConsumerSink | undefined = undefined;
  private orphaned = false;
  private readonly hearsOfCancels: boolean;

  constructor(
    readonly tag: string,
    readonly queue: DeclaredQueue,
    readonly request: ConsumeRequest,
    private readonly deliveries: Deliveries,
    private readonly suspectLock: SuspectLock,
    private readonly ended: () => void,
  ) {
    const { noAck, exclusive, arguments: args } = request;
    const stream = streamSubscriptionOf(queue, request);
    const subject = (name: string): string => `consumer arg '${name}' for queue ${quote(queue.name)}`;
    const priority = checkField(args['x-priority'], integer(-(2 ** 63)), subject('x-priority')) ?? 0;
    const retryDelaysMs = checkField(args['x-retry-delays'], RETRY_DELAYS, subject('x-retry-delays'));
    if (retryDelaysMs && noAck)
      throw preconditionFailed(`${subject('x-retry-delays')} needs acknowledgements`);
    if (retryDelaysMs) checkName('dead-letter queue name', deadLetterQueueName(queue.name));
    this.timeoutMs = checkField(args['x-consumer-timeout'], integer(1), subject('x-consumer-timeout'));
    this.maxStarted = checkField(args['x-max-started'], integer(1), subject('x-max-started')) ?? Infinity;
    const readsAhead = checkField(args['x-read-ahead'], flag, subject('x-read-ahead'));
    checkLimits(args, 'x-', subject);
    const limits = readLimits(args, 'x-');
    if (limits && queue.settings.type.isLog)
      throw preconditionFailed(
        `the stream ${quote(queue.name)} takes no limits; give them to a queue that follows it`,
      );
    const concurrency = checkField(args['x-concurrency'], integer(1), subject('x-concurrency'));
    const isPaced = checkField(args['x-paced'], flag, subject('x-paced'));
    for (const name of ['x-max-active', 'x-key-max-active', 'x-concurrency'])
      if (noAck && args[name] !== undefined)
        throw preconditionFailed(`${subject(name)} needs acknowledgements`);
    this.options = {
      noAck,
      exclusive,
      priority,
      retryDelaysMs,
      limits,
      concurrency,
      isPaced,
      readsAhead,
      stream,
    };
    this.hearsOfCancels = checkField(args['x-notify-cancel'], flag, subject('x-notify-cancel')) ?? false;
    this.handle = queue.handle;
    this.counts = deliveries.countsFor(queue.settings.type.name);
    this.noAck = noAck;
    this.ownPrefetch = this.windowFor(request.prefetch);
  }

  get prefetch(): number {
    if (this.noAck) return 0;
    const [own, shared] = [this.ownPrefetch, this.deliveries.sharedPrefetch];
    return own && shared ? Math.min(own, shared) : own || shared;
  }

  get settlesAtomically(): boolean {
    return this.deliveries.isTransactional;
  }

  /** The channel has a new prefetch. As in RabbitMQ, a consumer keeps its own, unless it asked to follow. */
  offerPrefetch(prefetch: number): void {
    if (!this.options.readsAhead) return;
    this.ownPrefetch = this.windowFor(prefetch);
    this.wake();
  }

  start(sink: ConsumerSink): void {
    if (this.orphaned) return sink.cancelled();
    this.sink = sink;
    this.wake();
  }

  cancel(): void {
    this.leave();
    this.handle.wake();
  }

  /** Ends the consumer without waking its queue, so that the caller can first requeue what it held. */
  leave(): void {
    this.ended();
    this.handle.unsubscribe(this);
  }

  wake(): void {
    this.handle.wake(this);
  }

  ready(): boolean {
    if (!this.sink || !this.deliveries.flowing) return false;
    const { noAck, ownPrefetch: prefetch } = this;
    // As in RabbitMQ, a no-ack consumer adds nothing to the shared window, but waits while others fill it.
    if (noAck) return !this.deliveries.sharedWindowFull;
    return (prefetch === 0 || this.unsettledCount < prefetch) && this.deliveries.hasRoomFor(this);
  }

  readyForIsolation(): boolean {
    return this.unsettledCount === 0 && this.suspectLock.admits(this);
  }

  setIsolated(isolated: boolean): void {
    this.suspectLock.setLocked(isolated);
  }

  deliver(id: number, message: Message, redelivered: boolean, sequence: number = id): void {
    const { deliveries, counts } = this;
    if (this.noAck) counts.consumedWithoutAck++;
    else counts.consumedWithAck++;
    if (redelivered) counts.redelivered++;
    const tag = this.noAck
      ? deliveries.nextTag()
      : deliveries.track(this.queue, this.handle, id, message, this);
    this.sink!.deliver(tag, message, redelivered, sequence);
  }

  withdrawn(id: number): void {
    const tag = this.hearsOfCancels ? this.deliveries.tagOf(this, id) : undefined;
    if (tag !== undefined) this.sink?.withdrawn?.(tag);
  }

  cancelled(): void {
    this.orphaned = true;
    this.ended();
    this.sink?.cancelled();
  }

  /** A queue holds its consumers to their `x-concurrency`. A stream knows only their windows. */
  private windowFor(prefetch: number): number {
    const { stream, concurrency } = this.options;
    return stream && concurrency ? Math.min(prefetch || Infinity, concurrency) : prefetch;
  }
}
