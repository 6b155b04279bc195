import { Deferred } from '../../../../common/deferred.js';
import { SlidingMap } from '../../../../common/sliding-map.js';
import { atMost } from '../../../../common/timers.js';
import type { BrokerContext } from '../../context.js';
import type { QueueCore } from '../queue-core.js';
import type { Settlement, Subscriber } from '../queue-handle.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import { compileSelection } from './selection.js';
import { SelectorCache } from './selector-cache.js';
import type { StreamLog } from './stream-log.js';
import type { StreamPages } from './stream-pages.js';
import type { StreamMessage, StreamPage, StreamRead } from './stream-read.js';
import { type ReaderOwner, StreamReader } from './stream-reader.js';

const MAX_WAIT_MS = 10_000;

/** All who read a stream: its consumers, each at its own place, and single reads that wait for a message. */
export class StreamReaders implements ReaderOwner {
  readonly context: BrokerContext;
  isPaused = true;
  private readonly bySubscriber = new Map<Subscriber, StreamReader>();
  /** These are woken when the stream grows, goes on after a pause, or closes. */
  private waiting = new Set<{ wake(): void }>();
  /** A settlement only gives its consumer room, so nothing but the id is kept of a delivery. */
  private readonly unsettled = new SlidingMap<true>();
  private lastDeliveryId = 0;
  private readonly selectors: SelectorCache;

  constructor(
    private readonly queue: Pick<QueueCore, 'context' | 'storage' | 'counters' | 'trace'>,
    private readonly log: StreamLog,
    readonly pages: StreamPages,
  ) {
    this.context = queue.context;
    this.selectors = new SelectorCache(queue.context.clock);
  }

  get consumerCount(): number {
    return this.bySubscriber.size;
  }

  get unsettledCount(): number {
    return this.unsettled.size;
  }

  get isReading(): boolean {
    for (const reader of this.bySubscriber.values()) if (reader.isReading) return true;
    return false;
  }

  async subscribe(subscriber: Subscriber): Promise<void> {
    const { from = 'next', select } = subscriber.options.stream ?? {};
    const reader = new StreamReader(this, subscriber, compileSelection(select));
    this.bySubscriber.set(subscriber, reader);
    reader.start(await this.pages.locate(from));
    reader.wake();
  }

  unsubscribe(subscriber: Subscriber): void {
    const reader = this.bySubscriber.get(subscriber);
    if (!reader) return;
    reader.close();
    this.bySubscriber.delete(subscriber);
    this.waiting.delete(reader);
  }

  wake(subscriber: Subscriber): void {
    this.bySubscriber.get(subscriber)?.wake();
  }

  settle(id: number, { outcome }: Settlement): void {
    if (this.unsettled.take(id) && outcome === 'ack') this.queue.counters.acked++;
  }

  async read(request: StreamRead): Promise<StreamPage> {
    const { pages, queue } = this;
    queue.storage.refuseIfClosed();
    const offset = await pages.locate(request.from);
    const page = request.findsHead ? await pages.head(offset) : await this.readAt(offset, request);
    queue.storage.refuseIfClosed();
    return page;
  }

  setPaused(paused: boolean): void {
    const resumes = this.isPaused && !paused;
    this.isPaused = paused;
    if (!resumes) return;
    for (const reader of this.bySubscriber.values()) this.waiting.add(reader);
    this.wakeWaiting();
  }

  /** Hears that more messages are on disk. */
  grown(): void {
    if (this.waiting.size > 0 && !this.isPaused) this.wakeWaiting();
  }

  close(): void {
    for (const subscriber of this.bySubscriber.keys()) {
      this.unsubscribe(subscriber);
      subscriber.cancelled();
    }
    this.unsettled.clear();
    this.wakeWaiting();
  }

  hasMoreFor(reader: StreamReader, offset: number): boolean {
    if (offset < this.log.syncedOffset) return true;
    this.waiting.add(reader);
    return false;
  }

  deliver(subscriber: Subscriber, { offset, message }: StreamMessage): void {
    this.queue.counters.delivered++;
    this.queue.trace('delivered', message);
    this.unsettled.add(++this.lastDeliveryId, true);
    subscriber.deliver(this.lastDeliveryId, message, false, offset + 1);
  }

  private async readAt(offset: number, request: StreamRead): Promise<StreamPage> {
    const { select, maxMessages, maxBytes, waitMs = 0 } = request;
    const { pages, queue } = this;
    if (maxMessages === 0) return pages.emptyPage(offset);
    const selector = this.selectors.get(select);
    const limit = {
      messages: Math.min(maxMessages, SCAN_LIMIT.messages),
      bytes: Math.min(maxBytes, SCAN_LIMIT.bytes),
    };
    const mayRead = (): boolean => !this.isPaused && offset < this.log.syncedOffset;
    if (waitMs > 0 && !queue.storage.closed && !mayRead()) await this.awaitNews(waitMs);
    return mayRead() ? pages.read(offset, limit, selector) : pages.emptyPage(offset);
  }

  private async awaitNews(waitMs: number): Promise<void> {
    const news = new Deferred<void>();
    const waiter = { wake: news.resolve };
    this.waiting.add(waiter);
    await atMost(this.context.clock, Math.min(waitMs, MAX_WAIT_MS), news.promise);
    this.waiting.delete(waiter);
  }

  private wakeWaiting(): void {
    const { waiting } = this;
    this.waiting = new Set();
    for (const each of waiting) each.wake();
  }
}
