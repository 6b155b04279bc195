import type { BrokerContext } from '../context.js';
import type { MessageSeries, StoredMessage } from '../ports/message-store.js';
import { Entry, revised } from './entry.js';
import type { MoveThrottle } from './move-throttle.js';
import type { Subscriber } from './queue-handle.js';
import { type QueueStorage, SCAN_LIMIT } from './queue-storage.js';
import type { Outline } from './ready/outline.js';

/** This series exists only in the scratch store, so its number is no part of the stored format. */
const PAGED_SERIES = 511;
/** This is roughly what a `PagedEntry` takes in memory. */
export const PAGED_ENTRY_BYTES = 160;

/** An entry that has left its FIFO, and whose message is only on disk. */
export class PagedEntry {
  readonly id: number;
  readonly lane: number;
  readonly size: number;
  readonly bodySize: number;
  readonly series: MessageSeries | undefined;
  readonly subscriber: Subscriber | undefined;
  readonly orderKey: string | undefined;
  readonly fairKey: string | undefined;
  readonly deliveryCount: number;
  readonly failedAttempts: number;
  readonly suspectedPoison: boolean;
  /** This is known once the entry has been first in its lane. */
  outline: Outline | undefined = undefined;

  constructor(
    entry: Entry,
    /** Its id in its series. A transient message is given a new one, since those of a series must rise. */
    readonly storedId: number,
  ) {
    this.id = entry.id;
    this.lane = entry.lane;
    this.size = entry.message.size;
    this.bodySize = entry.message.bodySize;
    this.series = entry.series;
    this.subscriber = entry.subscriber;
    this.orderKey = entry.orderKey;
    this.fairKey = entry.fairKey;
    this.deliveryCount = entry.deliveryCount;
    this.failedAttempts = entry.failedAttempts;
    this.suspectedPoison = entry.suspectedPoison;
  }

  toEntry(stored: StoredMessage): Entry {
    const entry = Entry.from(stored, this.lane, this.id);
    entry.series = this.series;
    entry.subscriber = this.subscriber;
    entry.deliveryCount = this.deliveryCount;
    entry.failedAttempts = this.failedAttempts;
    entry.suspectedPoison = this.suspectedPoison;
    return entry;
  }
}

/** Does a queue's reads within the broker's account, and takes single entries out of memory and back. */
export class EntryPager {
  private lastScratchId = 0;

  constructor(
    private readonly context: BrokerContext,
    private readonly storage: QueueStorage,
    private readonly throttle: MoveThrottle,
  ) {}

  /** Calls `read` once the account lets this many bytes be read. */
  turnToRead<Result>(bytes: number, read: () => Promise<Result>): Promise<Result> {
    return this.inTurn(bytes, read, () => undefined);
  }

  /** As `turnToRead`, for messages that will be written again, so the disk must have caught up too. */
  turnToMove<Result>(bytes: number, read: () => Promise<Result>): Promise<Result> {
    return this.inTurn(bytes, read, () => (this.throttle.admitsRead(bytes) ? undefined : this.throttle.wait));
  }

  /** Repeats `read` until it succeeds. `bytes` count until the next turn, when the caller has placed what it read. */
  read<Item>(bytes: number, read: () => Promise<Item[]>): Promise<Item[]> {
    const { memory, clock } = this.context;
    return this.storage.readWithRetry(async () => {
      memory.beginRead(bytes);
      try {
        return await read();
      } finally {
        clock.defer(() => memory.endRead(bytes));
      }
    });
  }

  /** A durable message is on disk already. A transient one is copied to the scratch store, until `release`. */
  pageOut(entry: Entry): PagedEntry {
    if (entry.series) return new PagedEntry(entry, entry.id);
    const id = ++this.lastScratchId;
    this.scratch.append(revised(entry, { id }));
    this.throttle.moved(entry.message);
    return new PagedEntry(entry, id);
  }

  release(paged: PagedEntry): void {
    if (!paged.series && !this.storage.closed) this.scratch.remove(paged.storedId, paged.bodySize);
  }

  /** Reads the entries, and leaves them paged out. One that is damaged or gone comes back as `undefined`. */
  async fetch(batch: readonly PagedEntry[]): Promise<Array<Entry | undefined>> {
    const found = new Map<MessageSeries | undefined, Map<number, StoredMessage>>();
    await this.read(sizeOf(batch), async () => {
      for (const series of new Set(batch.map((paged) => paged.series))) {
        const ids = batch.filter((paged) => paged.series === series).map(({ storedId }) => storedId);
        const page = await (series ?? this.scratch).fetch(ids);
        found.set(series, new Map(page.map((stored) => [stored.id, stored])));
      }
      return [];
    });
    return batch.map((paged) => {
      const stored = found.get(paged.series)?.get(paged.storedId);
      return stored && paged.toEntry(stored);
    });
  }

  /** Lists entries for browsing: as many of the first as make a page, and at least one if any is intact. */
  async list(items: ReadonlyArray<Entry | PagedEntry>): Promise<Entry[]> {
    for (let from = 0; from < items.length;) {
      const page = firstOf(items.slice(from), SCAN_LIMIT.bytes);
      const paged = page.filter((item) => item instanceof PagedEntry);
      const fetched = paged.length > 0 ? await this.fetch(paged) : [];
      const entries = page.flatMap((item) => (item instanceof Entry ? item : (fetched.shift() ?? [])));
      if (entries.length > 0) return entries;
      from += page.length;
    }
    return [];
  }

  private inTurn<Result>(
    bytes: number,
    read: () => Promise<Result>,
    otherWait: () => Promise<void> | undefined,
  ): Promise<Result> {
    return new Promise((resolve) => {
      const attempt = (): void => {
        const { closed } = this.storage;
        const wait = closed ? undefined : otherWait();
        if (wait) void wait.then(attempt);
        else if (closed || this.context.memory.admitsRead(bytes, attempt)) resolve(read());
      };
      attempt();
    });
  }

  private get scratch(): MessageSeries {
    return this.storage.series(PAGED_SERIES, false);
  }
}

export function sizeOf(batch: readonly PagedEntry[]): number {
  return batch.reduce((sum, { size }) => sum + size, 0);
}

/** The leading items of which at most `maxBytes` have to be read. The first is among them, whatever its size. */
export function firstOf<Item extends Entry | PagedEntry>(items: readonly Item[], maxBytes: number): Item[] {
  let bytes = 0;
  const end = items.findIndex((item) => item instanceof PagedEntry && (bytes += item.size) > maxBytes);
  return items.slice(0, end < 0 ? items.length : Math.max(end, 1));
}

export function bodySizeOf(item: Entry | PagedEntry): number {
  return item instanceof Entry ? item.message.bodySize : item.bodySize;
}
