import assert from 'node:assert';
import pLimit, { type LimitFunction } from 'p-limit';
import type { BrokerContext } from '../context.js';
import { Counters } from '../counters.js';
import type { Message } from '../message/message.js';
import type { QueueDefinition } from '../ports/topology-store.js';
import type { TraceStep } from '../tracer.js';
import { Consumers, type SingleActiveRule } from './delivery/consumers.js';
import type { LateSettlements } from './delivery/late-settlements.js';
import type { Entry } from './entry.js';
import { EntryPager, type PagedEntry } from './entry-pager.js';
import { DeliveryLimits } from './features/limits/delivery-limits.js';
import { Lanes } from './ready/lanes.js';
import { OrderKeys } from './features/order-keys.js';
import { TtlHistory } from './features/ttl-history.js';
import { DAMAGED, DELETED, type Ending, type MessageWatcher, MessageWatchers } from './message-watcher.js';
import { MoveThrottle } from './move-throttle.js';
import type { QueueHost } from './queue-host.js';
import type { QueueSettings } from './settings/queue-settings.js';
import { QueueStorage } from './queue-storage.js';
import type { FifoOwner } from './ready/paged-fifo.js';
import { UnsettledEntries } from './delivery/unsettled-entries.js';

/**
 * The state of a queue: what is ready, what is unsettled, and who consumes. Each part of the queue picks the
 * members that it needs, and a `QueueBehaviour` sees only a `QueueView`.
 */
export class QueueCore implements FifoOwner {
  readonly storage: QueueStorage;
  readonly lanes: Lanes;
  readonly consumers: Consumers;
  readonly throttle: MoveThrottle;
  readonly pager: EntryPager;
  readonly unsettled: UnsettledEntries;
  readonly ttls: TtlHistory;
  readonly counters = new Counters();
  /** This is created for the first message that has an order key. */
  keys: OrderKeys | undefined = undefined;
  /** This is created for the first settlement that cannot be carried out at once. */
  late: LateSettlements | undefined = undefined;
  /** This is created for the first component that follows messages. */
  watchers: MessageWatchers | undefined = undefined;
  /** A consumer group has this, to fetch more messages as its consumers take them. */
  source: { refill(): void } | undefined = undefined;
  /** The deliveries whose messages have left the queue, and which their consumers have yet to settle. */
  withdrawnIds: Set<number> | undefined = undefined;
  /** This is created for the first limit, or the first deferral with a scope. */
  limits: DeliveryLimits | undefined = undefined;
  private lock: LimitFunction | undefined = undefined;

  constructor(
    readonly context: BrokerContext,
    readonly host: QueueHost,
    readonly definition: QueueDefinition,
    public settings: QueueSettings,
    /** Expires, drops and delivers whatever now should be. */
    readonly pump: () => void,
  ) {
    this.storage = new QueueStorage(context, definition, settings.type);
    this.ttls = new TtlHistory(this);
    this.throttle = new MoveThrottle(context, pump);
    this.pager = new EntryPager(context, this.storage, this.throttle);
    this.unsettled = new UnsettledEntries(context, this.pager, settings.singleActiveConsumer, (key, change) =>
      this.lanes.keys?.countActive(key, change),
    );
    this.lanes = new Lanes(this, settings);
    this.consumers = new Consumers(settings.singleActiveConsumer ? this.singleActive() : undefined);
  }

  get closed(): boolean {
    return this.storage.closed;
  }

  get readyCount(): number {
    return this.lanes.count + (this.keys?.parkedCount ?? 0);
  }

  get readyBytes(): number {
    return this.lanes.bodyBytes + (this.keys?.parkedBytes ?? 0);
  }

  hasConsumers(): boolean {
    return this.consumers.count > 0;
  }

  orderKeys(): OrderKeys {
    return (this.keys ??= new OrderKeys(this));
  }

  deliveryLimits(): DeliveryLimits {
    return (this.limits ??= new DeliveryLimits(this));
  }

  watch(watcher: MessageWatcher): void {
    (this.watchers ??= new MessageWatchers()).all.push(watcher);
  }

  unwatch(watcher: MessageWatcher): void {
    const { all } = this.watchers!;
    all.splice(all.indexOf(watcher), 1);
    if (all.length === 0) this.watchers = undefined;
  }

  nextId(): number {
    return this.storage.nextId();
  }

  /** Stores a new entry, if it is durable. */
  persist(entry: Entry): void {
    if (this.storage.isDurable(entry.message)) this.lanes.numbered(entry.lane).persist(entry);
  }

  /** Puts a new entry at the end of its lane. */
  append(entry: Entry): void {
    this.lanes.numbered(entry.lane).push(entry);
  }

  /** Removes an entry that has left its lane from the store, and frees its order key. */
  discard(entry: Entry, ending: Ending): void {
    if (this.watchers && !this.withdrawnIds?.delete(entry.id))
      this.removeWatched(entry, entry.message.bodySize, ending, entry.message);
    else entry.series?.remove(entry.id, entry.message.bodySize);
    if (entry.orderKey === undefined) return;
    this.keys?.release(entry.orderKey, entry.id, !entry.series || entry.subscriber?.options.noAck === true);
  }

  /** As `discard`, for an entry that is paged out. */
  discardPaged(paged: PagedEntry, ending: Ending): void {
    this.removeWatched(paged, paged.bodySize, ending, undefined);
    if (paged.orderKey !== undefined) this.keys?.release(paged.orderKey, paged.id);
  }

  /**
   * Deletes a message that a consumer holds, and tells that consumer. The delivery stays unsettled, so it keeps its
   * order key and counts against limits for as long as the consumer may still be working on it.
   */
  withdraw(id: number): void {
    const paged = this.unsettled.takePaged(id);
    const entry = paged ? undefined : this.unsettled.take(id)!;
    if (paged) this.discardPaged(paged, DELETED);
    else if (entry) {
      this.trace('deleted', entry.message);
      this.removeWatched(entry, entry.message.bodySize, DELETED, entry.message);
      entry.series = undefined;
      this.unsettled.add(entry);
      (this.withdrawnIds ??= new Set()).add(id);
    }
    (paged ?? entry)?.subscriber?.withdrawn?.(id);
  }

  lost({ id, orderKey }: Pick<PagedEntry, 'id' | 'orderKey'>): void {
    this.atomically(() => this.watchers?.left(id, DAMAGED, undefined));
    if (orderKey !== undefined) this.keys?.release(orderKey, id);
  }

  /** What `change` stores, in any queues, survives a crash whole or not at all. */
  atomically<Result>(change: () => Result): Result {
    this.context.store.begin();
    try {
      return change();
    } finally {
      this.context.store.commit();
    }
  }

  /** Runs one task at a time. Tasks that read messages and then move them use it, so that no two move the same one. */
  exclusively<Result>(task: () => Promise<Result>): Promise<Result> {
    return (this.lock ??= pLimit(1))(task);
  }

  trace(step: TraceStep, message: Message, detail?: string): void {
    this.host.tracer?.record(step, message, this.definition.name, detail);
  }

  checkInvariants(): void {
    const unsettled = this.unsettled.checkInvariants();
    const ready = this.lanes.all.flatMap((lane) => lane.checkInvariants());
    const parked = this.keys?.checkInvariants(unsettled.filter(({ subscriber }) => subscriber)) ?? [];
    const ids = [...unsettled, ...ready, ...parked].map(({ id }) => id);
    assert.equal(new Set(ids).size, ids.length, 'a message is in two places');
    assert(
      ids.every((id) => id <= this.storage.lastId),
      'a message has a number that was never given out',
    );
    assert(
      [...ready, ...parked].every(({ subscriber }) => !subscriber),
      'a waiting message is with a consumer',
    );
    this.consumers.checkInvariants();
  }

  private removeWatched(
    { id, series }: Entry | PagedEntry,
    bodySize: number,
    ending: Ending,
    message: Message | undefined,
  ): void {
    const { store } = this.context;
    // No watcher may add a message, so the change stays a mere ack.
    store.begin(ending.kind === 'consumed');
    try {
      series?.remove(id, bodySize);
      this.watchers?.left(id, ending, message);
    } finally {
      store.commit();
    }
  }

  private singleActive(): SingleActiveRule {
    return {
      byPriority: this.settings.type.activatesByPriority,
      holdsMessages: (subscriber) => this.unsettled.someAreWith(subscriber),
    };
  }
}
