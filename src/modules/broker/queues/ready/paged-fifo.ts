import assert from 'node:assert';
import Denque from 'denque';
import type { NumberList } from '../../../../common/number-list.js';
import type { BrokerContext } from '../../context.js';
import { KIB, MIB } from '../../limits.js';
import type { MessageSeries, ReadLimit, StoredMessage } from '../../ports/message-store.js';
import { Entry } from '../entry.js';
import type { EntryPager, PagedEntry } from '../entry-pager.js';
import type { QueueStorage } from '../queue-storage.js';
import { type Outline, outlineOf } from './outline.js';

const MIN_READ_BYTES = 8 * KIB;
const MAX_READ_BYTES = MIB / 2;
/** A read counts each message as at least this large, so that many tiny ones take no more memory than a few large ones. */
const BYTES_PER_READ_MESSAGE = 512;

/** The entries of one series that a purge spares. */
export interface SparedEntries {
  readonly ids: NumberList;
  readonly bodySizes: NumberList;
}

export interface FifoOwner {
  readonly context: BrokerContext;
  readonly storage: QueueStorage;
  readonly pager: EntryPager;
  hasConsumers(): boolean;
  /** Hears of a message on disk that turns out to be damaged. */
  lost(message: Pick<PagedEntry, 'id' | 'orderKey'>): void;
  /** Called when more messages have been read into memory. */
  readonly pump: () => void;
}

/**
 * A FIFO of either durable or transient messages, whose front is in memory and whose tail is on disk.
 * A message in the tail takes no memory: it only adds to `count` and `bodyBytes`.
 */
export class PagedFifo {
  readonly isFifo = true;
  count = 0;
  bodyBytes = 0;
  private readonly front = new Denque<Entry>();
  private frontMemoryBytes = 0;
  private frontBodyBytes = 0;
  private stored: MessageSeries | undefined = undefined;
  /** The tail is what the series holds after `cursorId`, through `tailEndId`. */
  private cursorId = 0;
  private tailEndId = 0;
  /** This describes the first message, while the front is empty and that message is known. */
  private outline: Outline | undefined = undefined;
  /** The largest message that the tail has had since it began. */
  private largestBytes = 0;
  private readBytes = MIN_READ_BYTES;
  private reading = false;
  /** This rises whenever the tail changes, so that a read that began earlier knows to discard its result. */
  private revision = 0;

  constructor(
    private readonly owner: FifoOwner,
    private readonly lane: number,
    private readonly durable: boolean,
  ) {}

  private get series(): MessageSeries {
    return (this.stored ??= this.owner.storage.series(this.lane, this.durable));
  }

  private get hasTail(): boolean {
    return this.cursorId < this.tailEndId;
  }

  recover(): void {
    this.count = this.series.recovered.count;
    this.bodyBytes = this.series.recovered.bodyBytes;
    this.tailEndId = this.owner.storage.lastId;
    this.largestBytes = Infinity;
  }

  /** Stores a durable entry. Call it before `push`, and also for an entry that is delivered without waiting. */
  persist(entry: Entry): void {
    (entry.series = this.series).append(entry);
  }

  push(entry: Entry): void {
    if (entry.id <= this.tailEndId) assert.fail('a message joins its lane behind a later one');
    this.count++;
    this.bodyBytes += entry.message.bodySize;
    if (!this.hasTail) {
      if (this.hasRoomFor(entry.memoryBytes)) {
        entry.message.retain();
        return this.keep(entry);
      }
      this.cursorId = entry.id - 1;
      this.largestBytes = 0;
      this.outline = this.front.isEmpty() ? outlineOf(entry) : undefined;
    }
    this.largestBytes = Math.max(this.largestBytes, entry.message.size);
    this.tailEndId = entry.id;
    if (!this.durable) this.series.append(entry);
  }

  /** The id of the first message, or a lower bound on it while that is on disk. It is `Infinity` if there is none. */
  get firstId(): number {
    return this.front.peekFront()?.id ?? (this.hasTail ? this.cursorId + 1 : Infinity);
  }

  /** See `LaneFront.head`. */
  head(): Entry | Outline | undefined {
    return this.outline ?? this.peek();
  }

  /** Gives `undefined` if the first message is on disk, and then starts to read it. */
  peek(): Entry | undefined {
    const first = this.front.peekFront();
    if (!first) this.readAhead();
    return first;
  }

  shift(): Entry {
    const first = this.front.shift();
    if (!first) assert.fail('a message is taken before it was read');
    this.release(first);
    if (this.frontMemoryBytes < this.readBytes && this.hasTail && this.hasRoomFor(this.expectedBytes(0)))
      this.readAhead();
    return first;
  }

  /** Takes out a message that `page` gave, and returns it if it was still here. */
  extract(stored: StoredMessage): Entry | undefined {
    for (let index = 0, entry; (entry = this.front.peekAt(index)) && entry.id <= stored.id; index++) {
      if (entry.id !== stored.id) continue;
      this.front.removeOne(index);
      this.release(entry);
      return entry;
    }
    if (stored.id <= this.cursorId || stored.id > this.tailEndId) return undefined;
    this.revision++;
    this.outline = undefined;
    this.uncount(stored);
    // An empty tail must end now, or a later read would find a message that was since delivered without waiting.
    if (this.count === this.front.length) this.cursorId = this.tailEndId;
    const entry = Entry.from(stored, this.lane);
    entry.series = this.series;
    return entry;
  }

  /** Lists messages for browsing. A durable FIFO lists its whole series, which includes those that are unsettled. */
  async page(afterId: number, limit: ReadLimit): Promise<StoredMessage[]> {
    if (this.durable) return this.stored?.read(afterId, limit) ?? [];
    const inMemory = this.front.toArray().filter((entry) => entry.id > afterId);
    if (inMemory.length > 0 || !this.hasTail) return inMemory.slice(0, limit.messages);
    return this.series.read(afterId, limit);
  }

  /** Empties the FIFO, and its series of all but the spared. The series has no others below `allBelowId`. */
  clear(spared?: ReadonlyMap<MessageSeries, SparedEntries>, allBelowId: number = 1): void {
    this.forget();
    if (!this.stored) return;
    const own = spared?.get(this.stored);
    this.stored.clear(own && { ids: own.ids.all, bodySizes: own.bodySizes.all, allBelowId });
  }

  /** Gives back its memory, and leaves the series as it is. */
  forget(): void {
    this.owner.context.memory.ready -= this.frontMemoryBytes;
    this.outline = undefined;
    this.front.clear();
    this.count = this.bodyBytes = this.frontMemoryBytes = this.frontBodyBytes = 0;
    this.cursorId = this.tailEndId;
    this.revision++;
  }

  /** Returns the entries that are in memory. */
  checkInvariants(): Entry[] {
    const entries = this.front.toArray();
    const sum = (size: (entry: Entry) => number): number =>
      entries.reduce((total, entry) => total + size(entry), 0);
    assert(
      entries.every(({ id }, index) => id > (entries[index - 1]?.id ?? 0)),
      'ready messages are out of order',
    );
    assert.equal(
      this.frontMemoryBytes,
      sum(({ memoryBytes }) => memoryBytes),
      'memory is miscounted',
    );
    assert.equal(
      this.frontBodyBytes,
      sum(({ message }) => message.bodySize),
      'bodies in memory are miscounted',
    );
    if (this.hasTail) assert(this.count >= entries.length, 'fewer messages are counted than are in memory');
    else
      assert.deepEqual(
        [this.count, this.bodyBytes],
        [entries.length, this.frontBodyBytes],
        'ready messages are miscounted',
      );
    return entries;
  }

  private hasRoomFor(bytes: number): boolean {
    return this.owner.context.memory.hasRoomForReady(this.frontMemoryBytes, bytes, this.owner.hasConsumers());
  }

  private keep(entry: Entry): void {
    const { memoryBytes } = entry;
    this.front.push(entry);
    this.frontMemoryBytes += memoryBytes;
    this.frontBodyBytes += entry.message.bodySize;
    this.owner.context.memory.ready += memoryBytes;
  }

  private release(entry: Entry): void {
    const { memoryBytes } = entry;
    this.frontMemoryBytes -= memoryBytes;
    this.frontBodyBytes -= entry.message.bodySize;
    this.owner.context.memory.ready -= memoryBytes;
    this.uncount(entry);
  }

  private uncount({ message }: StoredMessage): void {
    this.count--;
    this.bodyBytes -= message.bodySize;
  }

  private readAhead(): void {
    if (this.hasTail && !this.reading) void this.read();
  }

  /** What a read may bring at most. It gives one message even if that is larger than `limitBytes`. */
  private expectedBytes(limitBytes: number): number {
    const tailBodyBytes = this.bodyBytes - this.frontBodyBytes;
    const firstBytes = Math.min(this.largestBytes, tailBodyBytes, this.owner.context.limits.maxMessageBytes);
    return Math.max(limitBytes, this.outline?.size ?? firstBytes);
  }

  private async read(): Promise<void> {
    const { context, pager, pump } = this.owner;
    const { revision, cursorId, tailEndId } = this;
    const bytes = this.hasRoomFor(2 * this.readBytes) ? this.readBytes : MIN_READ_BYTES;
    const limit = { bytes, messages: bytes / BYTES_PER_READ_MESSAGE };
    const expectedBytes = this.expectedBytes(bytes);
    if (!context.memory.admitsRead(expectedBytes, pump)) return;
    this.reading = true;
    const page = await pager.read(expectedBytes, () => this.series.read(cursorId, limit));
    let throughId = page.at(-1)?.id ?? tailEndId;
    // The last messages of the tail may have been deleted. Reading on finds that out, so that the queue is not
    // reported to hold a message when it is empty.
    if (throughId < tailEndId && this.front.length + page.length >= this.count) {
      const rest = await pager.read(expectedBytes, () => this.series.read(throughId, limit));
      throughId = rest.at(-1)?.id ?? tailEndId;
      page.push(...rest);
    }
    // This waits for the next turn, or reads that are served from memory would never let other input in.
    await new Promise<void>((turn) => context.clock.defer(turn));
    if (revision === this.revision) {
      this.readBytes = Math.min(2 * bytes, MAX_READ_BYTES);
      if (this.offer(page, throughId)) return;
    }
    this.reading = false;
    pump();
  }

  /**
   * Brings a page into memory. If there is no room for it, the queue takes what it can at once, and the rest goes
   * back to the tail. So every queue can be drained, and none keeps more than it may. Says whether any went back.
   */
  private offer(page: readonly StoredMessage[], throughId: number): boolean {
    const entries = page.map((stored) => this.toEntry(stored));
    const bytes = entries.reduce((sum, entry) => sum + entry.memoryBytes, 0);
    const isSmall = bytes <= this.owner.context.memory.smallReadBytes && this.owner.hasConsumers();
    const mayStay = isSmall || entries.length === 0 || this.hasRoomFor(bytes);
    if (!mayStay && !this.front.isEmpty()) return false;
    // The size of what a restart found is unknown, so the messages that were read stand for the rest.
    if (this.largestBytes === Infinity) this.largestBytes = 0;
    for (const entry of entries) {
      this.keep(entry);
      this.largestBytes = Math.max(this.largestBytes, entry.message.size);
    }
    this.cursorId = throughId;
    this.outline = undefined;
    // Damaged messages are never read, so the counts are only sure again once the tail is gone.
    this.count = this.hasTail ? Math.max(this.count, this.front.length + 1) : this.front.length;
    if (!this.hasTail) this.bodyBytes = this.frontBodyBytes;
    if (!mayStay) this.owner.pump();
    const goesBack = !mayStay && this.front.peekBack() === entries.at(-1);
    const taken = goesBack ? entries.slice(0, entries.length - this.front.length) : entries;
    if (goesBack) this.returnFrontToTail();
    if (!this.durable) for (const { id, message } of taken) this.series.remove(id, message.bodySize);
    return goesBack;
  }

  private returnFrontToTail(): void {
    const first = this.front.peekFront()!;
    this.outline = outlineOf(first);
    this.cursorId = first.id - 1;
    this.largestBytes = Math.max(this.largestBytes, first.message.size);
    this.owner.context.memory.ready -= this.frontMemoryBytes;
    this.front.clear();
    this.frontMemoryBytes = this.frontBodyBytes = 0;
    this.reading = false;
  }

  private toEntry(stored: StoredMessage): Entry {
    return this.durable
      ? this.owner.storage.restore(stored, this.lane, this.series)
      : Entry.from(stored, this.lane);
  }
}
