import assert from 'node:assert';
import { MIB } from '../../limits.js';
import { removalsStored, type StoredMessage } from '../../ports/message-store.js';
import { Entry, orderKeyOf, revised } from '../entry.js';
import type { MessageWatcher } from '../message-watcher.js';
import { type Lane, pagesInMemory, type PageSource } from '../ready/lane.js';
import { fetchBatchSize, SCAN_LIMIT, SERIES } from '../queue-storage.js';
import type { Lanes } from '../ready/lanes.js';
import type { FifoOwner } from '../ready/paged-fifo.js';

const MAX_PARKED_MEMORY_BYTES = 8 * MIB;
const LINES_PER_TURN = 10_000;
/** This id stands in as the holder of a key until its next message can follow. */
const NO_HOLDER_ID = -1;

/** A message that is parked on disk is only its id, which is negated for a transient one. */
type Parked = Entry | number;

/** One key: the message that holds it, and those that wait for it, in order. */
interface KeyLine {
  readonly key: string;
  holderId: number;
  parked: Parked[];
  /** Where `parked` really starts, since shifting a long array is slow. */
  start: number;
}

interface Load {
  readonly reference: number;
  readonly done: (entry: Entry | undefined) => void;
}

const idOf = (parked: Parked): number => (typeof parked === 'number' ? Math.abs(parked) : parked.id);

/**
 * Lets one message per order key out at a time. A message whose key is held is parked, so that other
 * keys pass it, and returns to the front of its lane when its turn comes.
 */
export class OrderKeys implements PageSource {
  parkedCount = 0;
  parkedBytes = 0;
  private readonly lines = new Map<string, KeyLine>();
  /** The lines with parked messages, the longest waiting first. */
  private readonly waiting = new Set<KeyLine>();
  /** The lanes of the durable messages that are parked on disk, except for those in lane 0. */
  private readonly lanesById = new Map<number, number>();
  private memoryBytes = 0;
  private largestBytes = 0;
  private spilledTransient = false;
  private loads: Load[] = [];
  private evictions = 0;
  private reading = false;
  private highestParkedId = 0;
  /** The transient messages that are parked in memory, which no series lists. */
  private readonly unstored = new Set<Entry>();
  /** The lines whose last holder's removal is on its way to the disk, by the write that covers it. */
  private readonly unwritten = new Map<Promise<boolean>, KeyLine[]>();

  constructor(
    private readonly queue: FifoOwner & {
      readonly lanes: Lanes;
      readonly watchers: MessageWatcher | undefined;
    },
  ) {}

  /** Reads or writes are under way, after which more messages may be deliverable. */
  get loading(): boolean {
    return this.reading || (this.unwritten.size > 0 && this.parkedCount > 0);
  }

  /** Takes the key for this message, unless another holds it. */
  claim(key: string, id: number): boolean {
    const line = this.lines.get(key);
    if (!line) this.lines.set(key, { key, holderId: id, parked: [], start: 0 });
    return !line || line.holderId === id;
  }

  /** Says whether another message holds this one's key. */
  holdsBack({ id, message }: StoredMessage): boolean {
    const line = this.lines.get(orderKeyOf(message) ?? '');
    return line !== undefined && line.holderId !== id;
  }

  /** The holder moves to another series, and so gets another id. */
  transfer(key: string, fromId: number, toId: number): void {
    const line = this.lines.get(key);
    if (line?.holderId === fromId) line.holderId = toId;
  }

  /**
   * Frees the key of a message that was removed. The next one follows when the removal is written, or a kill
   * would bring this one back after it. `atOnce` is for a message that cannot come back, or needs no ack.
   */
  release(key: string, id: number, atOnce: boolean = !this.queue.storage.survivesRestart): void {
    const line = this.lines.get(key);
    if (line?.holderId !== id) return;
    if (atOnce) return this.advance(line);
    line.holderId = NO_HOLDER_ID;
    const { store } = this.queue.context;
    const written = store.written?.() ?? removalsStored(store);
    const lines = this.unwritten.get(written);
    if (lines) return void lines.push(line);
    this.unwritten.set(written, [line]);
    // A disk that is full is freed only by consumers, so they go on even if the removal was not written.
    void written.then(() => this.advanceWritten(written));
  }

  park(entry: Entry): void {
    const line = this.lines.get(entry.orderKey!);
    assert(line && line.holderId !== entry.id, 'a message is parked though no other holds its key');
    this.parkedCount++;
    if (entry.fairKey !== undefined) this.queue.lanes.fairKeys().countParked(entry.fairKey, 1);
    this.parkedBytes += entry.message.bodySize;
    this.largestBytes = Math.max(this.largestBytes, entry.message.size);
    this.waiting.add(line);
    const fits = this.memoryBytes + entry.memoryBytes <= MAX_PARKED_MEMORY_BYTES;
    if (!fits || !this.queue.context.memory.hasRoomForParked(entry.memoryBytes))
      line.parked.push(this.spill(entry));
    else {
      entry.message.retain();
      this.charge(entry.memoryBytes);
      line.parked.push(entry);
      if (!entry.series) this.unstored.add(entry);
    }
    this.highestParkedId = Math.max(this.highestParkedId, idOf(line.parked.at(-1)!));
  }

  /** Hands up to `count` of the longest parked messages to `drop`. It returns false while earlier ones are still being read. */
  evict(count: number, drop: (entry: Entry) => void): boolean {
    if (this.evictions > 0 || this.waiting.size === 0) return false;
    for (let left = Math.min(count, SCAN_LIMIT.messages); left > 0 && this.waiting.size > 0; left--) {
      const [line] = this.waiting;
      this.evictions++;
      this.unpark(line!, (entry) => {
        this.evictions--;
        if (entry) drop(entry);
      });
    }
    return true;
  }

  extract(stored: StoredMessage): Entry | undefined {
    const line = this.lines.get(orderKeyOf(stored.message) ?? '');
    if (!line || stored.id > this.highestParkedId) return undefined;
    let index = line.start;
    while (index < line.parked.length && idOf(line.parked[index]!) !== stored.id) index++;
    const parked = line.parked[index];
    if (parked === undefined) return undefined;
    // Closing the gap from the front costs no more than the search did, and nothing for the first in line.
    for (; index > line.start; index--) line.parked[index] = line.parked[index - 1]!;
    line.parked[line.start++] = 0;
    if (line.start === line.parked.length) this.waiting.delete(line);
    return this.uncount(
      typeof parked === 'number' ? this.toEntry(stored, this.seriesOf(parked)) : parked,
      parked,
    );
  }

  /** The transient messages that are parked on disk. Durable ones are still in their lane's series. */
  async page(afterId: number): Promise<StoredMessage[]> {
    return this.spilledTransient
      ? this.queue.storage.series(SERIES.parked, false).read(afterId, SCAN_LIMIT)
      : [];
  }

  pageSources(): PageSource[] {
    return [this, pagesInMemory(() => this.unstored)];
  }

  /** Gives back its memory, and leaves the store as it is. */
  forget(): void {
    this.charge(-this.memoryBytes);
    this.lines.clear();
    this.waiting.clear();
    this.unstored.clear();
    this.lanesById.clear();
    this.loads = [];
    this.parkedCount = this.parkedBytes = this.evictions = 0;
  }

  /** Forgets every parked message, and every holder but `keep`. */
  clear(keep: Iterable<Pick<Entry, 'id' | 'orderKey'>>): void {
    this.forget();
    if (this.spilledTransient) this.queue.storage.series(SERIES.parked, false).clear();
    for (const { orderKey, id } of keep) if (orderKey !== undefined) this.claim(orderKey, id);
  }

  /** Checks the keys against the entries that consumers hold, and returns the parked entries that are in memory. */
  checkInvariants(delivered: ReadonlyArray<Pick<Entry, 'id' | 'orderKey'>>): Entry[] {
    for (const { orderKey, id } of delivered) {
      if (orderKey !== undefined)
        assert.equal(this.lines.get(orderKey)?.holderId, id, 'a message is out without its key');
    }
    const waiting = [...this.lines.values()].filter((line) => line.start < line.parked.length);
    assert(
      waiting.length === this.waiting.size && waiting.every((line) => this.waiting.has(line)),
      'the list of keys with parked messages is wrong',
    );
    const parked = waiting.flatMap((line) => line.parked.slice(line.start));
    // A message that is being read is still counted, but is in no line.
    if (!this.reading) assert.equal(this.parkedCount, parked.length, 'parked messages are miscounted');
    const inMemory = parked.filter((each) => typeof each !== 'number');
    const bytes = inMemory.reduce((sum, entry) => sum + entry.memoryBytes, 0);
    assert.equal(this.memoryBytes, bytes, 'the memory of parked messages is miscounted');
    return inMemory;
  }

  private advanceWritten(written: Promise<boolean>): void {
    const { storage, context } = this.queue;
    if (storage.closed) return;
    const lines = this.unwritten.get(written)!;
    // A line that is no longer listed was purged meanwhile.
    for (const line of lines.splice(-LINES_PER_TURN))
      if (this.lines.get(line.key) === line) this.advance(line);
    if (lines.length > 0) context.clock.defer(() => this.advanceWritten(written));
    else this.unwritten.delete(written);
    this.queue.pump();
  }

  private advance(line: KeyLine): void {
    if (line.start === line.parked.length) return void this.lines.delete(line.key);
    line.holderId = NO_HOLDER_ID;
    this.unpark(line, (entry) => {
      if (!entry) return this.advance(line);
      line.holderId = entry.id;
      this.laneOf(entry).restore(entry);
    });
  }

  private charge(bytes: number): void {
    this.memoryBytes += bytes;
    this.queue.context.memory.parked += bytes;
  }

  private laneOf(entry: Entry): Lane {
    return this.queue.lanes.numbered(entry.lane);
  }

  /** `done` gets `undefined` for a message that turns out to be damaged. */
  private unpark(line: KeyLine, done: Load['done']): void {
    const parked = line.parked[line.start]!;
    line.parked[line.start++] = 0;
    if (2 * line.start >= line.parked.length) {
      line.parked = line.parked.slice(line.start);
      line.start = 0;
    }
    if (line.parked.length === 0) this.waiting.delete(line);
    if (typeof parked !== 'number') return done(this.uncount(parked, parked));
    this.loads.push({ reference: parked, done });
    if (this.reading) return;
    this.reading = true;
    this.queue.context.clock.defer(() => void this.load());
  }

  private uncount(entry: Entry, parked: Parked): Entry {
    this.parkedCount--;
    this.parkedBytes -= entry.message.bodySize;
    if (entry.fairKey !== undefined) this.queue.lanes.fairKeys().countParked(entry.fairKey, -1);
    this.unstored.delete(entry);
    if (typeof parked !== 'number') this.charge(-entry.memoryBytes);
    return entry;
  }

  private spill(entry: Entry): number {
    if (entry.series && entry.lane !== 0) this.lanesById.set(entry.id, entry.lane);
    if (entry.series) return entry.id;
    const { storage } = this.queue;
    const id = storage.nextId();
    this.spilledTransient = true;
    const spilled = revised(entry, { id });
    storage.series(SERIES.parked, false).append(spilled);
    this.queue.watchers?.moved?.(entry.id, spilled, 'ready');
    return -id;
  }

  private seriesOf(reference: number): number {
    return reference < 0 ? SERIES.parked : (this.lanesById.get(reference) ?? 0);
  }

  private toEntry(stored: StoredMessage, number: number): Entry {
    const { storage, lanes } = this.queue;
    stored.message.retain();
    this.lanesById.delete(stored.id);
    if (number !== SERIES.parked) return storage.restore(stored, number, storage.series(number, true));
    storage.series(number, false).remove(stored.id, stored.message.bodySize);
    return Entry.from(stored, lanes.numberFor(stored.message));
  }

  private async load(): Promise<void> {
    const { storage } = this.queue;
    while (this.loads.length > 0) {
      const all = this.loads;
      const number = this.seriesOf(all[0]!.reference);
      const next = all.slice(0, fetchBatchSize(this.largestBytes));
      const other = next.findIndex(({ reference }) => this.seriesOf(reference) !== number);
      const batch = all.splice(0, other < 0 ? next.length : other);
      const series = storage.series(number, number !== SERIES.parked);
      const bytes = batch.length * this.largestBytes;
      const found = await this.queue.pager.turnToRead(bytes, () =>
        this.queue.pager.read(bytes, () => series.fetch(batch.map(({ reference }) => idOf(reference)))),
      );
      if (storage.closed) return;
      if (all !== this.loads) continue; // The queue was purged during the read.
      const byId = new Map(found.map((stored) => [stored.id, stored]));
      for (const { reference, done } of batch) {
        const stored = byId.get(idOf(reference));
        if (!stored) this.parkedCount--;
        done(stored && this.uncount(this.toEntry(stored, number), reference));
      }
      if (this.parkedCount === 0) this.parkedBytes = 0;
    }
    this.reading = false;
    this.queue.pump();
  }
}
