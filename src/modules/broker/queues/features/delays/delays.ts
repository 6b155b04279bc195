import type { Message } from '../../../message/message.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { Entry, FIRST_FAIR_LANE, orderKeyOf, revised } from '../../entry.js';
import type { QueueCore } from '../../queue-core.js';
import type { Directives } from '../../queue-handle.js';
import { SERIES } from '../../queue-storage.js';
import { type DeferralScope, scopeOf, withScope } from '../deferral.js';
import { TimedSeries, type TimedSeriesView } from './timed-series.js';

type DelaysView = TimedSeriesView &
  Pick<
    QueueCore,
    | 'settings'
    | 'lanes'
    | 'limits'
    | 'deliveryLimits'
    | 'ttls'
    | 'keys'
    | 'orderKeys'
    | 'nextId'
    | 'persist'
    | 'append'
    | 'watchers'
    | 'trace'
  >;

/** A queue's delayed messages and waiting retries. A series exists from its first message. */
export class Delays {
  readonly all: TimedSeries[] = [];

  constructor(
    private readonly queue: DelaysView,
    private readonly offer: (entry: Entry) => void,
  ) {}

  of(state: 'delayed' | 'retrying'): TimedSeries[] {
    return this.all.filter(({ number }) => (number === SERIES.retrying) === (state === 'retrying'));
  }

  count(state: 'delayed' | 'retrying'): number {
    return this.of(state).reduce((sum, timed) => sum + timed.count, 0);
  }

  async recover(): Promise<void> {
    for (const number of this.queue.storage.recoveredSeries) {
      if (number === SERIES.delayedFor || number === SERIES.delayedUntil)
        await this.numbered(number).recover();
      if (number !== SERIES.retrying) continue;
      await this.numbered(number).recover(({ id, message }) => {
        const key = orderKeyOf(message);
        if (key !== undefined) this.queue.orderKeys().claim(key, id);
        const scope = scopeOf(message);
        if (scope) this.queue.deliveryLimits().beginDeferral(id, message, scope);
      });
    }
  }

  /** Holds a new message back, if its directives ask for a time that is still to come. */
  delay(message: Message, directives: Directives): boolean {
    const { delayMs, deliverAtMs } = directives;
    const { clock, time } = this.queue.context;
    if (!delayMs && (deliverAtMs === undefined || deliverAtMs <= clock.wallMs())) return false;
    const enqueuedAtMs = time.nowMs();
    const dueAtMs = delayMs ? enqueuedAtMs + delayMs : deliverAtMs!;
    const stored = {
      id: this.queue.nextId(),
      message,
      enqueuedAtMs,
      dueAtMs,
      deliveryCount: 0,
      failedAttempts: 0,
    };
    this.numbered(delayMs ? SERIES.delayedFor : SERIES.delayedUntil).add(stored);
    this.queue.watchers?.admitted(stored, 'delayed', directives);
    this.queue.trace('delayed', message);
    return true;
  }

  /**
   * Replaces an entry that has left its lane with `message`, which waits for `delayMs` and keeps the order key.
   * It holds its `scope` back meanwhile.
   */
  retry(entry: Entry, message: Message, delayMs: number, scope?: DeferralScope): void {
    const { queue } = this;
    const id = queue.nextId();
    queue.atomically(() => {
      entry.series?.remove(entry.id, entry.message.bodySize);
      const dueAtMs = queue.context.time.nowMs() + delayMs;
      const waiting = revised(entry, { id, message: withScope(message, scope), dueAtMs });
      this.numbered(SERIES.retrying).add(waiting);
      queue.watchers?.moved(entry.id, waiting, 'retrying');
    });
    if (scope) queue.deliveryLimits().beginDeferral(id, message, scope);
    queue.throttle.moved(message);
    if (entry.orderKey !== undefined) queue.keys?.transfer(entry.orderKey, entry.id, id);
  }

  private numbered(number: number): TimedSeries {
    let timed = this.all.find((each) => each.number === number);
    if (!timed) {
      const isRetry = number === SERIES.retrying;
      const fallDue = (stored: StoredMessage): void => this.makeReady(stored, isRetry);
      const left = isRetry ? (id: number): void => this.queue.limits?.endDeferral(id) : undefined;
      this.all.push((timed = new TimedSeries(this.queue, number, fallDue, left)));
    }
    return timed;
  }

  /** A retry goes ahead of everything with its fair key. A delayed message joins the end, and its TTL starts now. */
  private makeReady(stored: StoredMessage, isRetry: boolean): void {
    const { queue } = this;
    const { message } = stored;
    const lane = queue.lanes.numberFor(message);
    const entry = isRetry
      ? Entry.from(stored, lane >= FIRST_FAIR_LANE ? lane : SERIES.dueRetries, queue.nextId())
      : new Entry(queue.nextId(), message, queue.ttls.readyAtMs(), lane);
    if (isRetry && entry.orderKey !== undefined) queue.keys?.transfer(entry.orderKey, stored.id, entry.id);
    // A stream stores the message itself, when it is offered.
    if (!queue.settings.type.isLog) queue.persist(entry);
    queue.watchers?.moved(stored.id, entry, 'ready');
    queue.throttle.moved(message);
    if (isRetry) queue.append(entry);
    else this.offer(entry);
  }
}
