import assert from 'node:assert';
import type { Timer } from '../../../../common/clock.js';
import type { Message } from '../../message/message.js';
import type { Behaviours } from '../behaviours.js';
import type { StoredMessage } from '../../ports/message-store.js';
import { Entry, revised } from '../entry.js';
import type { DeadLetters } from '../features/dead-letters/dead-letters.js';
import { CONSUMER_LOST, type Failures } from '../features/failures.js';
import { messageExpiry } from '../features/message-expiry.js';
import { CONSUMED } from '../message-watcher.js';
import type { QueueCore } from '../queue-core.js';
import type { Fetched, Subscriber } from '../queue-handle.js';
import { isDeliveredInOrder } from '../queue-storage.js';
import type { Outline } from '../ready/outline.js';
import type { LaneFront } from '../ready/lane.js';
import type { Gate } from './gate.js';

/** After this many messages other queues and sockets get a turn. */
const STEPS_PER_TURN = 1000;
/** Dead-lettering a message takes as long as this many deliveries. */
const STEPS_PER_DEAD_LETTER = 10;
/** A `basic.get` holds up its connection, so it is answered as empty if its queue cannot serve it for this long. */
const MAX_GET_WAIT_MS = 5000;

/** Answers a `basic.get` that waits. */
type Getter = (fetched: Fetched | undefined) => void;

/** The one loop that takes messages off the head of a queue, and does with each what the gate decides. */
export class Dispatcher {
  private readonly getters: Getter[] = [];
  /** The loop is running, or will go on in a later turn. A step may call `pump` again, which must not nest. */
  private busy = false;
  private stepsLeft = 0;
  /** Messages that came while the loop was waiting for its turn. Each earns it steps, or it could fall behind for good. */
  private arrivals = 0;

  constructor(
    private readonly queue: QueueCore,
    private readonly gate: Gate,
    private readonly behaviours: Behaviours,
    private readonly failures: Failures,
    private readonly deadLetters: Pick<DeadLetters, 'backedUp'>,
  ) {}

  /** Some message is on its way to a consumer, or to being dropped. */
  get hasWork(): boolean {
    const { lanes, keys, throttle } = this.queue;
    const lane = lanes.next();
    const next = lane?.head();
    const isOpen = next instanceof Entry ? this.gate.isOpenFor(next) : !this.gate.isClosed;
    const delivering = lane && (!next || (this.queue.hasConsumers() && isOpen));
    return this.busy || Boolean(keys?.loading || throttle.wait || this.queue.late?.done || delivering);
  }

  /** Takes a new entry. If nothing is ahead of it and it may go out, it never joins a lane. */
  offer(entry: Entry): void {
    const { queue } = this;
    this.startExpiryFor(entry);
    const isFirst = !this.busy && queue.lanes.count === 0 && !queue.late?.done;
    if (isFirst && !queue.limits?.holdOnKey(entry.fairKey) && this.dispatch(entry, false, undefined)) return;
    queue.append(entry);
    if (this.busy && this.stepsLeft <= 0) this.arrivals++;
    this.pump();
  }

  get(): Promise<Fetched | undefined> {
    return new Promise((resolve) => {
      if (this.queue.closed) return resolve(undefined);
      let timer: Timer | undefined;
      const getter: Getter = (fetched) => {
        timer?.cancel();
        resolve(fetched);
      };
      this.getters.push(getter);
      this.pump();
      if (this.getters.at(-1) !== getter) return;
      timer = this.queue.context.clock.setTimer(MAX_GET_WAIT_MS, () => {
        this.getters.splice(this.getters.indexOf(getter), 1);
        resolve(undefined);
      });
    });
  }

  /** Drops and delivers all that it can. */
  pump(): void {
    if (this.busy || this.queue.closed) return;
    this.busy = true;
    this.stepsLeft = STEPS_PER_TURN + this.arrivals * STEPS_PER_DEAD_LETTER;
    this.arrivals = 0;
    try {
      while (this.stepsLeft > 0 && this.step()) this.stepsLeft--;
    } finally {
      this.busy = this.stepsLeft <= 0;
    }
    if (!this.busy) return this.queue.source?.refill();
    this.queue.context.clock.defer(() => {
      this.busy = false;
      this.pump();
    });
  }

  close(): void {
    for (const resolve of this.getters.splice(0)) resolve(undefined);
  }

  /** Says whether it got anything done, so that another step is worth trying. */
  private step(): boolean {
    const { lanes, keys, throttle, late } = this.queue;
    if (throttle.wait && this.isAwaited) throttle.hurry();
    if (this.deadLetters.backedUp || throttle.wait || late?.done) return false;
    if (this.behaviours.drop()) {
      if (this.queue.settings.deadLetterExchange !== undefined) this.stepsLeft -= STEPS_PER_DEAD_LETTER - 1;
      return true;
    }
    const getter = this.getters.length > 0 ? this.getters[0] : undefined;
    const lane = lanes.next();
    if (getter && (this.gate.isClosed || (!lane && !keys?.loading))) return this.answerEmpty();
    const head = lane?.head();
    if (!head) return false;
    if (this.startExpiryFor(head)) return true;
    if (!(head instanceof Entry)) return this.pageIn(lane!, head);
    if (this.dispatch(head, true, getter)) return true;
    return getter !== undefined && this.answerEmpty();
  }

  private get isAwaited(): boolean {
    return this.getters.length > 0 || this.gate.nextConsumer() !== undefined;
  }

  /** The first message is on disk, and is read only if someone can take it. */
  private pageIn(lane: LaneFront, { size, isDurable }: Outline): false {
    if (!this.isAwaited) return false;
    const { context, throttle } = this.queue;
    // A transient message is written again if its delivery is paged out, so the disk has to keep up with that.
    const willBeWritten =
      !isDurable && !this.gate.nextConsumer()?.options.noAck && !context.memory.hasRoomForUnsettled(size);
    if (throttle.wait || (willBeWritten && !throttle.admitsRead(size))) throttle.hurry();
    else lane.peek();
    return false;
  }

  /** The only way out to a client, for a new message and a waiting one alike. Says whether the entry left. */
  private dispatch(entry: Entry, inLane: boolean, getter: Getter | undefined): boolean {
    const { queue, gate } = this;
    let subscriber = getter ? undefined : gate.nextConsumer();
    if (!getter && !subscriber) return false;
    const verdict = gate.decide(entry, subscriber);
    // A new message is parked from its lane, so that a length limit or a TTL sees it first.
    if (verdict === 'hold' || (verdict === 'park' && !inLane)) return false;
    if (verdict === 'isolate' && !(subscriber = queue.consumers.peekIdle())) return false;
    if (inLane) queue.lanes.shift(entry);
    if (verdict === 'park') queue.orderKeys().park(entry);
    else if (!subscriber) this.answer(entry);
    else if (verdict === 'deliver' || this.failures.beginIsolatedAttempt(entry, subscriber))
      this.push(entry, subscriber);
    return true;
  }

  /** Says whether this is the first message that needs the queue to watch for expiry. */
  private startExpiryFor({ message }: StoredMessage): boolean {
    return message.summary.expiration !== undefined && this.behaviours.start(messageExpiry);
  }

  private push(entry: Entry, subscriber: Subscriber): void {
    if (entry.subscriber) assert.fail('a message is delivered while a consumer holds it');
    this.queue.consumers.endTurn(subscriber);
    entry.subscriber = subscriber;
    subscriber.deliver(
      entry.id,
      this.recordDelivery(entry, subscriber.options.noAck),
      entry.deliveryCount > 0,
    );
  }

  private answer(entry: Entry): void {
    const resolve = this.getters.shift()!;
    const message = this.recordDelivery(entry, false);
    resolve({
      id: entry.id,
      message,
      redelivered: entry.deliveryCount > 0,
      remaining: this.queue.readyCount,
    });
  }

  private answerEmpty(): true {
    this.getters.shift()!(undefined);
    return true;
  }

  /** Counts and stores a delivery, and returns the message as the consumer should see it. */
  private recordDelivery(entry: Entry, noAck: boolean): Message {
    const { queue } = this;
    queue.counters.delivered++;
    queue.trace('delivered', entry.message, noAck ? 'no-ack' : undefined);
    queue.watchers?.delivered(entry);
    if (noAck) queue.discard(entry, CONSUMED);
    else {
      // Whoever watches settlements needs their messages, so those stay in memory.
      if (queue.host.tracer || this.behaviours.watchesSettlements) queue.unsettled.add(entry);
      else queue.unsettled.addDelivered(entry);
      if (isDeliveredInOrder(entry)) entry.series?.markDelivered(entry.id);
      else if (entry.deliveryCount === 0 || (entry.dueAtMs !== 0 && !entry.suspectedPoison))
        entry.series?.update(revised(entry, { deliveryCount: entry.deliveryCount + 1 }));
    }
    queue.limits?.delivered(entry);
    this.behaviours.delivered(entry, noAck);
    if (entry.deliveryCount === 0) return entry.message.withoutBcc();
    queue.counters.redelivered++;
    return this.asRedelivery(entry);
  }

  private asRedelivery(entry: Entry): Message {
    const { type, delayedRetry } = this.queue.settings;
    const lostAttempt = entry.suspectedPoison && entry.failedAttempts > 0;
    const message = (
      lostAttempt ? this.failures.withFailureHeaders(entry, CONSUMER_LOST) : entry.message
    ).withoutBcc();
    if (!type.countsDeliveries) return message;
    const headers = delayedRetry
      ? { 'x-delivery-count': entry.failedAttempts, 'x-acquired-count': entry.deliveryCount }
      : { 'x-delivery-count': entry.deliveryCount };
    return message.edited({ headers });
  }
}
