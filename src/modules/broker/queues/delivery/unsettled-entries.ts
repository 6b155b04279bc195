import assert from 'node:assert';
import { Deadline } from '../../broker-time.js';
import type { BrokerContext } from '../../context.js';
import { KIB } from '../../limits.js';
import type { MessageSeries } from '../../ports/message-store.js';
import { NO_ROW, SlidingMap } from '../../../../common/sliding-map.js';
import { NumberList } from '../../../../common/number-list.js';
import { Entry } from '../entry.js';
import { bodySizeOf, type EntryPager, PAGED_ENTRY_BYTES, PagedEntry } from '../entry-pager.js';
import { EntryArena } from './entry-arena.js';
import type { PageSource } from '../ready/lane.js';
import type { SparedEntries } from '../ready/paged-fifo.js';
import type { Subscriber } from '../queue-handle.js';
import { SCAN_LIMIT } from '../queue-storage.js';

/** An entry that is still unsettled after this long is copied out of its chunk. */
const GRACE_MS = 100;
/** At most this many entries keep the socket chunks that they were read from alive. */
const MAX_PINNING = 2048;
/** Paging out a smaller message would free little. */
const MIN_PAGED_BYTES = KIB;
/** A packed entry has a row here, and another with its session. */
const ROWS_BYTES = 160;
const [ADDRESS, BODY_SIZE] = [0, 1];

/** What many packed entries have in common. */
interface Packing {
  readonly subscriber: Subscriber | undefined;
  readonly series: MessageSeries | undefined;
  /** An entry that has one is never packed. */
  readonly fairKey?: undefined;
}

/**
 * A queue's messages that wait to be settled. Each pins the whole chunk that it was read from, until it is
 * copied out. Most are acked within moments, so the copy is put off, and made only for those that stay.
 * When there are many, small ones are packed into an arena at once: as objects they would outlive the young
 * generation, and force full collections that stall every other queue.
 * When the account has no room, larger ones are paged out: an ack needs no message.
 */
export class UnsettledEntries implements PageSource {
  private readonly byId = new SlidingMap<Entry | PagedEntry | Packing>(2);
  private memoryBytes = 0;
  private pagedCount = 0;
  /** How many entries each consumer holds. Only a queue with a single active consumer asks. */
  private readonly counts: Map<Subscriber | undefined, number> | undefined;
  private arena: EntryArena | undefined = undefined;
  private packings: WeakMap<object, Packing> | undefined = undefined;
  private grace: Deadline | undefined = undefined;
  private inGrace = false;

  constructor(
    private readonly context: Pick<BrokerContext, 'clock' | 'memory'>,
    private readonly pager: EntryPager,
    countsByConsumer: boolean,
    private readonly countForKey: (fairKey: string | undefined, change: 1 | -1) => void,
  ) {
    this.counts = countsByConsumer ? new Map() : undefined;
  }

  get size(): number {
    return this.byId.size;
  }

  has(id: number): boolean {
    return this.byId.find(id) !== NO_ROW;
  }

  ids(): number[] {
    return this.byId.rows().map((row) => this.byId.keyAt(row));
  }

  /** As `add`, but it may page the entry out. */
  addDelivered(entry: Entry): void {
    if (!this.shouldPageOut(entry)) return this.add(entry);
    this.byId.add(entry.id, this.pager.pageOut(entry));
    this.countPaged(1);
    this.countForKey(entry.fairKey, 1);
    if (this.counts) this.countFor(entry.subscriber, 1);
  }

  /** `take` may give back a copy, so the entry must not change meanwhile. */
  add(entry: Entry): void {
    if (this.counts) this.countFor(entry.subscriber, 1);
    this.countForKey(entry.fairKey, 1);
    const isCrowded = this.byId.size >= MAX_PINNING;
    if (isCrowded && EntryArena.takes(entry)) return this.pack(entry);
    this.byId.add(entry.id, entry);
    this.charge(entry.memoryBytes);
    if (isCrowded) entry.message.retain();
    else if (!this.inGrace) this.beginGrace();
  }

  /** The entry must not be paged out. */
  take(id: number): Entry | undefined {
    const row = this.byId.find(id);
    if (row === NO_ROW) return undefined;
    const entry = this.entryAt(row);
    this.remove(row);
    return entry;
  }

  paged(id: number): PagedEntry | undefined {
    const held = this.pagedCount > 0 ? this.byId.get(id) : undefined;
    return held instanceof PagedEntry ? held : undefined;
  }

  /** Takes an entry, if it is one that is paged out. */
  takePaged(id: number): PagedEntry | undefined {
    const paged = this.paged(id);
    if (!paged) return undefined;
    this.remove(this.byId.find(id));
    this.pager.release(paged);
    return paged;
  }

  /** Ends a packed entry for good, without unpacking it. Says whether it was one. */
  discardPacked(id: number): boolean {
    const row = this.arena ? this.byId.find(id) : NO_ROW;
    if (row === NO_ROW) return false;
    const held = this.byId.valueAt(row);
    if (held instanceof Entry || held instanceof PagedEntry) return false;
    held.series?.remove(id, this.byId.cell(row, BODY_SIZE));
    this.remove(row);
    return true;
  }

  async page(afterId: number): Promise<Entry[]> {
    const { byId } = this;
    // Only the lowest ids are sorted, since there may be a million.
    let [ids, belowId]: [number[], number] = [[], Infinity];
    const keepLowest = (): number[] => ids.sort((left, right) => left - right).slice(0, SCAN_LIMIT.messages);
    for (const row of byId.rows()) {
      const id = byId.keyAt(row);
      if (id <= afterId || id > belowId || ids.push(id) < 2 * SCAN_LIMIT.messages) continue;
      ids = keepLowest();
      belowId = ids.at(-1)!;
    }
    return this.pager.list(keepLowest().map((id) => this.paged(id) ?? this.entryAt(byId.find(id))));
  }

  /** Returns every entry. It unpacks them, so it is too slow for anything but a check. */
  checkInvariants(): Array<Entry | PagedEntry> {
    const { byId } = this;
    const held = byId.values();
    const bytes = held.reduce(
      (sum, each) => sum + (each instanceof Entry ? each.memoryBytes : isPacking(each) ? ROWS_BYTES : 0),
      this.arena?.usedBytes ?? 0,
    );
    const pagedCount = held.filter((each) => each instanceof PagedEntry).length;
    assert.deepEqual(
      [this.memoryBytes, this.pagedCount],
      [bytes, pagedCount],
      'unsettled memory is miscounted',
    );
    return byId.rows().map((row) => this.paged(byId.keyAt(row)) ?? this.entryAt(row));
  }

  /** Lists the entries of each series, without unpacking them, for a purge that has to spare them. */
  bySeries(): Map<MessageSeries, SparedEntries> {
    const { byId } = this;
    const lists = new Map<MessageSeries, SparedEntries>();
    byId.forEachRow((row) => {
      const held = byId.valueAt(row);
      if (!held.series) return;
      let list = lists.get(held.series);
      if (!list) lists.set(held.series, (list = { ids: new NumberList(), bodySizes: new NumberList() }));
      list.ids.push(byId.keyAt(row));
      const isObject = held instanceof Entry || held instanceof PagedEntry;
      list.bodySizes.push(isObject ? bodySizeOf(held) : byId.cell(row, BODY_SIZE));
    });
    return lists;
  }

  /** The entries that are objects, as all with an order key are. */
  unpacked(): Array<Entry | PagedEntry> {
    return this.byId.values().filter((held) => held instanceof Entry || held instanceof PagedEntry);
  }

  someAreWith(subscriber: Subscriber): boolean {
    return this.counts!.has(subscriber);
  }

  close(): void {
    this.charge(-this.memoryBytes);
    this.countPaged(-this.pagedCount);
    this.counts?.clear();
    this.byId.clear();
    this.arena = undefined;
    this.grace?.cancel();
  }

  private shouldPageOut({ message, memoryBytes, subscriber, suspectedPoison, orderKey }: Entry): boolean {
    const { memory } = this.context;
    if (message.size < MIN_PAGED_BYTES && message.size < memory.smallReadBytes) return false;
    if (memory.hasRoomForUnsettled(memoryBytes)) return false;
    // The refusal of any of these has to be stored at once, which takes the message.
    return !suspectedPoison && orderKey === undefined && !subscriber?.settlesAtomically;
  }

  private charge(bytes: number): void {
    this.memoryBytes += bytes;
    this.context.memory.unsettled += bytes;
  }

  private countPaged(change: number): void {
    this.pagedCount += change;
    this.context.memory.paged += change * PAGED_ENTRY_BYTES;
  }

  private countFor(subscriber: Subscriber | undefined, change: 1 | -1): void {
    const count = (this.counts!.get(subscriber) ?? 0) + change;
    if (count === 0) this.counts!.delete(subscriber);
    else this.counts!.set(subscriber, count);
  }

  private beginGrace(): void {
    this.inGrace = true;
    this.grace ??= new Deadline(this.context.clock, () => {
      this.inGrace = false;
      for (const held of this.byId.values()) if (held instanceof Entry) held.message.retain();
    });
    this.grace.noLaterThan(GRACE_MS, 0);
  }

  private pack(entry: Entry): void {
    const { subscriber, series } = entry;
    const packings = (this.packings ??= new WeakMap());
    let packing = packings.get(subscriber ?? this);
    if (!packing || packing.series !== series)
      packings.set(subscriber ?? this, (packing = { subscriber, series }));
    const row = this.byId.add(entry.id, packing);
    const arena = (this.arena ??= new EntryArena());
    const { usedBytes } = arena;
    this.byId.setCell(row, ADDRESS, arena.put(entry));
    this.charge(arena.usedBytes - usedBytes + ROWS_BYTES);
    this.byId.setCell(row, BODY_SIZE, entry.message.bodySize);
  }

  private entryAt(row: number): Entry {
    const held = this.byId.valueAt(row);
    if (held instanceof Entry) return held;
    if (held instanceof PagedEntry) assert.fail('a message is taken before it was read');
    const entry = this.arena!.read(this.byId.cell(row, ADDRESS), this.byId.keyAt(row));
    entry.subscriber = held.subscriber;
    entry.series = held.series;
    return entry;
  }

  private remove(row: number): void {
    const { byId } = this;
    const held = byId.valueAt(row);
    if (this.counts) this.countFor(held.subscriber, -1);
    this.countForKey(held.fairKey, -1);
    if (held instanceof Entry) this.charge(-held.memoryBytes);
    else if (held instanceof PagedEntry) this.countPaged(-1);
    else return this.removePacked(row);
    byId.remove(row);
  }

  private removePacked(row: number): void {
    const arena = this.arena!;
    const { usedBytes } = arena;
    arena.free(this.byId.cell(row, ADDRESS));
    this.charge(arena.usedBytes - usedBytes - ROWS_BYTES);
    this.byId.remove(row);
    if (arena.usedBytes === 0) this.arena = undefined;
    else if (arena.isSparse) this.repack();
  }

  /** Moves to a smaller arena, so that a few remaining entries do not keep all the memory that a burst took. */
  private repack(): void {
    const { byId } = this;
    const smaller = new EntryArena();
    for (const row of byId.rows()) {
      if (isPacking(byId.valueAt(row))) byId.setCell(row, ADDRESS, smaller.put(this.entryAt(row)));
    }
    this.arena = smaller;
  }
}

function isPacking(held: Entry | PagedEntry | Packing): boolean {
  return !(held instanceof Entry || held instanceof PagedEntry);
}
