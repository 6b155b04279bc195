import type { Message } from '../../../message/message.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { Entry, orderKeyOf, revised } from '../../entry.js';
import type { QueueCore } from '../../queue-core.js';
import type { Directives } from '../../queue-handle.js';
import { SERIES } from '../../queue-storage.js';
import { TimedSeries, type TimedSeriesView } from './timed-series.js';

type DelaysView = TimedSeriesView &
  Pick<
    QueueCore,
    | 'settings'
    | 'lanes'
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

  /** Replaces an entry that has left its lane with `message`, which waits for `delayMs` and keeps the order key. */
  retry(entry: Entry, message: Message, delayMs: number): void {
    const { queue } = this;
    const id = queue.nextId();
    queue.atomically(() => {
      entry.series?.remove(entry.id, entry.message.bodySize);
      const dueAtMs = queue.context.time.nowMs() + delayMs;
      const waiting = revised(entry, { id, message, dueAtMs });
      this.numbered(SERIES.retrying).add(waiting);
      queue.watchers?.moved(entry.id, waiting, 'retrying');
    });
    queue.throttle.moved(message);
    if (entry.orderKey !== undefined) queue.keys?.transfer(entry.orderKey, entry.id, id);
  }

  private numbered(number: number): TimedSeries {
    let timed = this.all.find((each) => each.number === number);
    if (!timed) {
      const fallDue = (stored: StoredMessage): void => this.makeReady(stored, number === SERIES.retrying);
      this.all.push((timed = new TimedSeries(this.queue, number, fallDue)));
    }
    return timed;
  }

  /** A retry goes ahead of everything. A delayed message joins the end, and its TTL starts now. */
  private makeReady(stored: StoredMessage, isRetry: boolean): void {
    const { queue } = this;
    const { message } = stored;
    const entry = isRetry
      ? Entry.from(stored, SERIES.dueRetries, queue.nextId())
      : new Entry(queue.nextId(), message, queue.ttls.readyAtMs(), queue.lanes.numberFor(message));
    if (isRetry && entry.orderKey !== undefined) queue.keys?.transfer(entry.orderKey, stored.id, entry.id);
    // A stream stores the message itself, when it is offered.
    if (!queue.settings.type.isLog) queue.persist(entry);
    queue.watchers?.moved(stored.id, entry, 'ready');
    queue.throttle.moved(message);
    if (isRetry) queue.append(entry);
    else this.offer(entry);
  }
}
