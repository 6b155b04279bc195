import { BrokerError } from '../broker-error.js';
import type { BrokerContext } from '../context.js';
import { errorMessage } from '../../../common/error-message.js';
import { retry } from '../../../common/retry.js';
import { KIB, MIB } from '../limits.js';
import type { Message } from '../message/message.js';
import {
  type MessageSeries,
  type QueueStore,
  type ReadLimit,
  removalsStored,
  type StoredMessage,
} from '../ports/message-store.js';
import type { QueueDefinition } from '../ports/topology-store.js';
import { describeResource } from '../quote.js';
import { Entry } from './entry.js';
import { followedStream } from './features/follow/follow-settings.js';
import type { QueueTraits } from './types/queue-traits.js';

/** These numbers are part of the stored format. Series 0 to 255 are the priorities; see also `FIRST_FAIR_LANE`. */
export const SERIES = {
  dueRetries: 256,
  retrying: 257,
  delayedFor: 258,
  delayedUntil: 259,
  dedupIds: 260,
  parked: 261,
  ttlHistory: 262,
  deliveryLogs: 263,
  schedules: 270,
  scheduleTemplates: 271,
  jobStarts: 275,
  jobStates: 276,
  jobPurge: 277,
  childLinks: 278,
  childReports: 279,
  parents: 280,
  childOutcomes: 281,
  streamMessages: 285,
  streamBoundaries: 286,
  followPosition: 290,
} as const;

/** These hold the queue's own records. */
const RECORD_SERIES: readonly number[] = [
  SERIES.childLinks,
  SERIES.childOutcomes,
  SERIES.childReports,
  SERIES.dedupIds,
  SERIES.deliveryLogs,
  SERIES.jobPurge,
  SERIES.jobStarts,
  SERIES.jobStates,
  SERIES.parents,
  SERIES.schedules,
  SERIES.scheduleTemplates,
  SERIES.ttlHistory,
  SERIES.followPosition,
  SERIES.streamBoundaries,
];

/** Says whether a series holds users' messages. */
export function holdsMessages(series: number): boolean {
  return !RECORD_SERIES.includes(series);
}

export const SCAN_LIMIT: ReadLimit = { messages: 1000, bytes: 512 * KIB };
const READ_RETRY_MS = 1000;

/** How many messages to fetch at once, so that even the largest take a bounded amount of memory. */
export function fetchBatchSize(largestBytes: number): number {
  return Math.min(512, Math.ceil((16 * MIB) / largestBytes));
}

/**
 * Says whether the messages of this entry's series go out in the order of their ids. If they do, one stored
 * mark, the highest id that was delivered, tells after a restart which of them are redeliveries. A message
 * with an order key can be parked and overtaken, so its delivery is stored with the message instead. A retry
 * that is due is never parked, because it still holds its key. Fair keys overtake one another all the time.
 */
export function isDeliveredInOrder({ orderKey, fairKey, lane }: Entry): boolean {
  return (orderKey === undefined && fairKey === undefined) || lane === SERIES.dueRetries;
}

/** One queue's share of the message store, and the numbering of its messages. */
export class QueueStorage {
  private readonly durableStore: QueueStore | undefined;
  private scratchStore: QueueStore | undefined = undefined;
  private readonly storesEverything: boolean;
  private destroyed = false;
  closed = false;
  lastId: number;

  constructor(
    private readonly context: BrokerContext,
    private readonly definition: QueueDefinition,
    type: QueueTraits,
  ) {
    const survives = definition.durable && !definition.exclusive;
    this.durableStore = survives ? context.store.durable(definition) : undefined;
    this.storesEverything = type.alwaysDurable || followedStream(definition) !== undefined;
    this.lastId = context.numbers.resumeAfter(this.durableStore?.recoveredLastId ?? 0);
  }

  get survivesRestart(): boolean {
    return this.durableStore !== undefined;
  }

  get recoveredSeries(): readonly number[] {
    return this.durableStore?.recoveredSeries ?? [];
  }

  /** The store had a trace of this queue when it was opened, if only of a record that is removed or damaged. */
  get hasPast(): boolean {
    return (this.durableStore?.recoveredLastId ?? 0) > 0;
  }

  nextId(): number {
    const { numbers } = this.context;
    if (++this.lastId > numbers.extendAfterId) numbers.extend(this.lastId);
    return this.lastId;
  }

  isDurable(message: Message): boolean {
    return this.durableStore !== undefined && (message.summary.persistent || this.storesEverything);
  }

  series(number: number, durable: boolean): MessageSeries {
    const store = durable
      ? this.durableStore!
      : (this.scratchStore ??= this.context.store.scratch(this.definition));
    return store.series(number);
  }

  /** An entry for a message that was read back from its durable series. */
  restore(stored: StoredMessage, lane: number, series: MessageSeries): Entry {
    const entry = Entry.from(stored, lane);
    entry.series = series;
    if (stored.id <= this.durableStore!.recoveredLastId) {
      const marked = isDeliveredInOrder(entry) && stored.id <= series.recovered.deliveredThroughId;
      if (marked) entry.deliveryCount ||= 1;
      // A retry with a fair key may have been out if it has had a delivery that no failure accounts for.
      const explained = entry.dueAtMs === 0 ? 0 : entry.failedAttempts;
      entry.suspectedPoison = lane === SERIES.dueRetries ? marked : entry.deliveryCount > explained;
    }
    return entry;
  }

  async *scan(series: MessageSeries): AsyncGenerator<StoredMessage[]> {
    for (let afterId = 0; ;) {
      const page = await series.read(afterId, SCAN_LIMIT);
      if (page.length === 0) return;
      afterId = page.at(-1)!.id;
      yield page;
    }
  }

  /** Repeats a read that fails, since giving up would strand messages. After `close` it gives nothing. */
  async readWithRetry<Item>(read: () => Promise<Item[]>): Promise<Item[]> {
    const attempt = async (): Promise<Item[]> => {
      try {
        return await read();
      } catch (error) {
        if (this.closed) return [];
        throw error;
      }
    };
    const items = await retry(attempt, {
      clock: this.context.clock,
      pauseMs: READ_RETRY_MS,
      wanted: () => !this.closed,
      failed: (error) => {
        const queue = describeResource('queue', this.definition.name, this.definition.vhost);
        this.context.log.error(`Cannot read ${queue}, and will try again: ${errorMessage(error)}`);
      },
    });
    return items ?? [];
  }

  /** Reads for a request, which cannot wait for the store to come back as the queue's own work does. */
  async readOrRefuse<Result>(read: () => Promise<Result>): Promise<Result> {
    try {
      return await read();
    } catch (error) {
      if (error instanceof BrokerError) throw error;
      const queue = describeResource('queue', this.definition.name, this.definition.vhost);
      throw new BrokerError('RESOURCE_ERROR', `cannot read ${queue}: ${errorMessage(error)}`);
    }
  }

  /**
   * Closing a queue ends its searches early, and what they found so far must not pass for the whole.
   * A deleted queue is different, since nothing is left in it to find.
   */
  refuseIfInterrupted(): void {
    if (!this.closed || this.destroyed) return;
    const queue = describeResource('queue', this.definition.name, this.definition.vhost);
    throw new BrokerError(
      'RESOURCE_ERROR',
      `${queue} was closed by a stop or a move to another node, so the request may be unfinished`,
    );
  }

  /** Starts an operation, which a queue that has closed cannot carry out. */
  refuseIfClosed(): void {
    this.refuseIfInterrupted();
    if (!this.closed) return;
    throw new BrokerError(
      'NOT_FOUND',
      `no ${describeResource('queue', this.definition.name, this.definition.vhost)}`,
    );
  }

  /** Ends a request that changes the queue. It rejects if that was interrupted, or could not be stored. */
  async synced({ onlyRemoved }: { onlyRemoved: boolean }): Promise<void> {
    const { store } = this.context;
    this.refuseIfInterrupted();
    if (this.durableStore && !(await (onlyRemoved ? removalsStored(store) : store.synced()))) {
      throw new BrokerError('RESOURCE_ERROR', 'the change could not be written to disk; see the log');
    }
  }

  close(): void {
    this.closed = true;
    this.context.numbers.retire(this.lastId);
  }

  async destroy(): Promise<void> {
    this.destroyed = true;
    await Promise.all([this.durableStore?.destroy(), this.scratchStore?.destroy()]);
  }
}
