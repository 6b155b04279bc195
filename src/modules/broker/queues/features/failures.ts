import type { Timer } from '../../../../common/clock.js';
import type { Message } from '../../message/message.js';
import type { DeadLetters } from './dead-letters/dead-letters.js';
import { failureHeaders } from './dead-letters/death-headers.js';
import { type Entry, revised } from '../entry.js';
import type { QueueCore } from '../queue-core.js';
import type { Abandonment, Refusal, Settlement, Subscriber } from '../queue-handle.js';
import { deferred } from './deferral.js';
import type { Delays } from './delays/delays.js';

export const CONSUMER_LOST = 'the consumer was lost while it held the message';
const CONSUMER_TIMED_OUT = 'the consumer did not settle the message in time';
/** Connections that break together, as when a proxy restarts, are all seen to close within this time. */
const FURTHER_LOSSES_MS = 100;

type FailuresView = Pick<
  QueueCore,
  'context' | 'definition' | 'settings' | 'lanes' | 'consumers' | 'trace' | 'pump'
>;

/** Decides what becomes of a delivery that was not acked: back in line, a retry later, or a dead letter. */
export class Failures {
  private lossTimer: Timer | undefined = undefined;

  constructor(
    private readonly queue: FailuresView,
    private readonly delays: Pick<Delays, 'retry'>,
    private readonly deadLetters: Pick<DeadLetters, 'sendOrDrop' | 'sendOrKeep'>,
  ) {}

  /** A suspect that went out now could go from one broken connection to the next, and lose an attempt with each. */
  get expectsLosses(): boolean {
    return this.lossTimer !== undefined;
  }

  retryDelays(subscriber: Subscriber | undefined): readonly number[] | undefined {
    return subscriber?.options.retryDelaysMs ?? this.queue.settings.retryDelaysMs;
  }

  /** Says whether a settlement only drops the message, for which that need not be in memory. */
  onlyDrops(settlement: Settlement, subscriber: Subscriber | undefined): boolean {
    if (settlement.outcome !== 'discard' || settlement.by === 'settle' || settlement.deferral) return false;
    const { deadLetterExchange, keepsDeadLetters } = this.queue.settings;
    return deadLetterExchange === undefined && !keepsDeadLetters && !this.retryDelays(subscriber);
  }

  refused(entry: Entry, refusal: Refusal): void {
    if (refusal.deferral && this.defer(entry, refusal)) return;
    const { by, afterMs, error = `refused by a consumer's ${by}` } = refusal;
    const outcome = refusal.deferral ? 'discard' : refusal.outcome;
    const delays = this.retryDelays(entry.subscriber);
    entry.deliveryCount++;
    entry.suspectedPoison = false;
    if (!delays && by !== 'settle') {
      if (outcome === 'discard') return this.deadLetters.sendOrDrop(entry, 'rejected');
      return this.requeue(entry, by === 'reject');
    }
    const attempts = ++entry.failedAttempts;
    if (outcome === 'discard' || attempts > (delays?.length ?? Infinity)) {
      return this.deadLetters.sendOrKeep(entry, 'rejected', error);
    }
    if (entry.deliveryCount > this.queue.settings.deliveryLimit) {
      return this.deadLetters.sendOrKeep(entry, 'delivery_limit', error);
    }
    this.queue.trace('retrying', entry.message, error);
    this.delays.retry(entry, this.withFailureHeaders(entry, error), afterMs ?? delays?.[attempts - 1] ?? 0);
  }

  /**
   * Prepares to deliver a suspected poison message to a consumer that holds nothing else, so that if that
   * consumer dies too, no other message can be the cause. Returns false if the message has used all its
   * attempts, and was dead-lettered instead.
   */
  beginIsolatedAttempt(entry: Entry, subscriber: Subscriber): boolean {
    const delays = this.retryDelays(subscriber);
    if (delays && entry.failedAttempts > Math.max(delays.length, 1)) {
      this.deadLetters.sendOrKeep(entry, 'rejected', CONSUMER_LOST);
      return false;
    }
    // The attempt is stored before it is made, because an embedded broker dies together with its consumer.
    const { deliveryCount, failedAttempts } = entry;
    entry.series?.update(
      revised(entry, { deliveryCount: deliveryCount + 1, failedAttempts: failedAttempts + 1 }),
    );
    if (!subscriber.options.noAck) this.queue.consumers.isolate(subscriber);
    return true;
  }

  /** A lost consumer dead-letters only a message that it held in isolation, since any other may be harmless. */
  abandoned(entry: Entry, { cause, unseen, sole, queued }: Abandonment, isolated: boolean): void {
    if (unseen) {
      // The attempt of a suspect was stored ahead of its delivery, and has not taken place.
      if (isolated) entry.series?.update(entry);
      return this.restore(entry);
    }
    const delays = this.retryDelays(entry.subscriber);
    entry.deliveryCount++;
    if (!delays) return this.requeue(entry, cause !== 'timeout');
    if (cause === 'lost') this.expectLosses();
    const isAmongMany = cause === 'timeout' && !sole && entry.subscriber?.options.readsAhead;
    if (!isolated && (queued || isAmongMany)) {
      // It may never have started. Delivering it alone next time shows whether it is to blame.
      entry.suspectedPoison = true;
    } else if (cause !== 'closed') {
      const alone = entry.subscriber ? isolated : entry.suspectedPoison && sole;
      entry.suspectedPoison = true;
      if (++entry.failedAttempts > delays.length && alone) {
        return this.deadLetters.sendOrKeep(
          entry,
          'rejected',
          cause === 'lost' ? CONSUMER_LOST : CONSUMER_TIMED_OUT,
        );
      }
      // A message that was not alone keeps one attempt, so that it is tried in isolation before it is given up.
      entry.failedAttempts = Math.min(entry.failedAttempts, Math.max(delays.length, 1));
    }
    if (entry.suspectedPoison) entry.series?.update(entry);
    this.restore(entry);
  }

  /** The message as its next attempt should see it. */
  withFailureHeaders({ message, failedAttempts }: Entry, error: string): Message {
    return message.edited({
      headers: failureHeaders(message, this.queue.definition.name, failedAttempts + 1, error),
    });
  }

  close(): void {
    this.lossTimer?.cancel();
  }

  private expectLosses(): void {
    const { queue } = this;
    if (queue.consumers.count === 0) return;
    this.lossTimer ??= queue.context.clock.setTimer(FURTHER_LOSSES_MS, () => {
      this.lossTimer = undefined;
      queue.pump();
    });
  }

  /** Makes the message wait with its counts unchanged. Returns `false` if it has been deferred for too long. */
  private defer(entry: Entry, { afterMs = 0, deferral = {}, error }: Refusal): boolean {
    const hasLostAttempt = entry.suspectedPoison && entry.failedAttempts > 0;
    const message = hasLostAttempt ? this.withFailureHeaders(entry, CONSUMER_LOST) : entry.message;
    const waiting = deferred(message, afterMs, deferral, this.queue.context.clock.wallMs());
    if (!waiting) return false;
    this.queue.trace('retrying', entry.message, error ?? 'deferred');
    this.delays.retry(entry, waiting.message, waiting.delayMs, deferral.scope);
    return true;
  }

  /** Requeues as RabbitMQ does, which is at once, unless the delivery limit or delayed retry applies. */
  private requeue(entry: Entry, failed: boolean): void {
    const { type, deliveryLimit, delayedRetry } = this.queue.settings;
    if (delayedRetry && failed) entry.failedAttempts++;
    // Delayed retry comes with RabbitMQ 4.3's way of counting, in which a mere return is free.
    const counted = delayedRetry ? entry.failedAttempts : entry.deliveryCount;
    if (counted > deliveryLimit) return this.deadLetters.sendOrDrop(entry, 'delivery_limit');
    if (delayedRetry && (delayedRetry.type === 'all' || failed === (delayedRetry.type === 'failed'))) {
      const delayMs = Math.min(delayedRetry.minMs * Math.max(entry.failedAttempts, 1), delayedRetry.maxMs);
      this.queue.trace('retrying', entry.message);
      return this.delays.retry(entry, entry.message, delayMs);
    }
    if (type.countsDeliveries || delayedRetry) entry.series?.update(entry);
    this.restore(entry);
  }

  private restore(entry: Entry): void {
    entry.subscriber = undefined;
    this.queue.trace('requeued', entry.message);
    this.queue.lanes.numbered(entry.lane).restore(entry);
  }
}
