import assert from 'node:assert';
import { NO_ROW, SlidingMap } from '../../../../../common/sliding-map.js';
import { KIB, MIB } from '../../../limits.js';
import type { MessageSeries, StoredMessage } from '../../../ports/message-store.js';
import { Entry } from '../../entry.js';
import { PAGED_ENTRY_BYTES, PagedEntry } from '../../entry-pager.js';
import { SCAN_LIMIT } from '../../queue-storage.js';
import { type PageSource, pagesInMemory } from '../lane.js';
import { OrderedById } from '../ordered-by-id.js';
import { type Outline, outlineOf } from '../outline.js';
import type { FifoOwner, SparedEntries } from '../paged-fifo.js';
import type { ReadPlan, Wanted, Whereabouts } from './read-plan.js';

const MIN_READ_BYTES = 8 * KIB;
/** The messages of a round lie all over the series, so the more are read together, the more reads they share. */
const MAX_READ_BYTES = 2 * MIB;
/** The store reads a block for each id, and may do those of one call at the same time. */
const IDS_PER_FETCH = 512;

/** A lane gives up messages in two orders: by turns to consumers, and by age to a TTL or a length limit. */
export type Order = 'turn' | 'age';

/** What `KeyedMessages` needs of its lane. */
export interface ReadPlanner {
  plan(order: Order, budgetBytes: number): ReadPlan;
  stillWaits(wanted: Wanted): boolean;
  /** The store has reported the damage. */
  dropDamaged(wanted: Wanted): void;
}

/** Keeps the messages of a fair lane, whose lines have only their ids: in memory while there is room, or on disk. */
export class KeyedMessages {
  /** These came when there was room, and stay until they leave the lane. */
  private readonly kept = new SlidingMap<Entry>();
  private keptBytes = 0;
  /** These were read ahead. They are on disk too, so they may be let go at any time. */
  private readonly ahead = new SlidingMap<Entry>();
  private aheadBytes = 0;
  private pagedCount = 0;
  /** Browsing needs these listed, since no series of the lane has them. */
  private pagedTransient = new OrderedById<PagedEntry>();
  private readonly askedIds: Record<Order, number> = { turn: 0, age: 0 };
  /** These describe the messages of `askedIds`, if they were read and could not stay. */
  private outlines: Outline[] = [];
  private stored: MessageSeries | undefined = undefined;
  private spilled: MessageSeries | undefined = undefined;
  private readBytes = MIN_READ_BYTES;
  /** So many more messages leave before the next plan, by when half of the last one is used up. */
  private untilNextPlan = 0;
  private reading = false;
  /** This rises when everything is forgotten, so that a read that began earlier discards its result. */
  private revision = 0;

  readonly sources: PageSource[] = [
    { isFifo: true, page: async (afterId, limit) => this.stored?.read(afterId, limit) ?? [] },
    { isFifo: true, page: async (afterId, limit) => this.spilled?.read(afterId, limit) ?? [] },
    pagesInMemory(() => this.kept.values().filter(({ series }) => !series)),
    { page: (afterId) => this.owner.pager.list(this.pagedTransient.after(afterId, SCAN_LIMIT.messages)) },
  ];

  constructor(
    private readonly owner: FifoOwner,
    private readonly lane: number,
    private readonly planner: ReadPlanner,
  ) {}

  get series(): MessageSeries {
    return (this.stored ??= this.owner.storage.series(this.lane, true));
  }

  get countInMemory(): number {
    return this.kept.size + this.ahead.size;
  }

  whereIs(id: number): Exclude<Whereabouts, 'gone'> {
    return this.kept.find(id) !== NO_ROW ? 'kept' : this.ahead.find(id) !== NO_ROW ? 'ahead' : 'disk';
  }

  /** One key's backlog may fill only half of the room, so that the first message of another finds some. */
  add(entry: Entry, isFirstOfKey: boolean): void {
    if (this.hasRoom((isFirstOfKey ? 1 : 2) * this.keptBytes, entry.memoryBytes)) this.keep(entry);
    else if (!entry.series) (this.spilled ??= this.owner.storage.series(this.lane, false)).append(entry);
  }

  /** Takes an entry that came back, and returns what its line has to remember. */
  addReturned(entry: Entry): Entry | PagedEntry {
    if (this.hasRoom(this.keptBytes, entry.memoryBytes)) return this.keep(entry);
    const paged = this.owner.pager.pageOut(entry);
    this.countPaged(1);
    if (!paged.series) this.pagedTransient.set(paged);
    return paged;
  }

  /** See `LaneFront.head`. */
  head(id: number, order: Order): Entry | Outline | undefined {
    this.askedIds[order] = id;
    return this.find(id) ?? this.outlines.find((outline) => outline.id === id) ?? this.peek(id, order);
  }

  /** See `LaneFront.peek`. */
  peek(id: number, order: Order): Entry | undefined {
    this.askedIds[order] = id;
    const entry = this.find(id);
    if (!entry && !this.reading) void this.read(order);
    return entry;
  }

  /** Gives up a message that has left its line. If that may be only on disk, the caller passes what it has read. */
  take(id: number, returned: Entry | PagedEntry | undefined, stored?: StoredMessage): Entry {
    const kept = this.kept.take(id);
    if (kept) {
      this.chargeKept(-kept.memoryBytes);
      return kept;
    }
    const paged = returned instanceof PagedEntry ? returned : undefined;
    let entry = this.ahead.take(id);
    if (entry) this.chargeAhead(-entry.memoryBytes);
    else if (stored) entry = paged?.toEntry(stored) ?? this.toEntry(stored);
    else assert.fail('a message is taken before it was read');
    if (paged) this.release(paged);
    else if (!entry.series) this.spilled!.remove(id, entry.message.bodySize);
    return entry;
  }

  release(paged: PagedEntry): void {
    this.countPaged(-1);
    if (!paged.series) this.pagedTransient.delete(paged);
    this.owner.pager.release(paged);
  }

  /** Hears that a message has left, while others are on disk. It reads on before those are missed. */
  readAhead(order: Order): void {
    if (--this.untilNextPlan > 0 || this.reading) return;
    if (this.hasRoom(MIN_READ_BYTES, MIN_READ_BYTES)) void this.read(order);
  }

  clear(spared: ReadonlyMap<MessageSeries, SparedEntries>): void {
    for (const paged of this.pagedTransient) this.owner.pager.release(paged);
    this.forget();
    this.spilled?.clear();
    const own = this.stored && spared.get(this.stored);
    this.stored?.clear(own && { ids: own.ids.all, bodySizes: own.bodySizes.all, allBelowId: 1 });
  }

  forget(): void {
    this.kept.clear();
    this.ahead.clear();
    this.chargeKept(-this.keptBytes);
    this.chargeAhead(-this.aheadBytes);
    this.countPaged(-this.pagedCount);
    this.pagedTransient = new OrderedById();
    this.outlines = [];
    this.revision++;
  }

  /** Returns the entries that are in memory. */
  checkInvariants(): Entry[] {
    const [kept, ahead] = [this.kept.values(), this.ahead.values()];
    const bytesOf = (entries: Entry[]): number => entries.reduce((sum, each) => sum + each.memoryBytes, 0);
    assert.deepEqual(
      [this.keptBytes, this.aheadBytes],
      [bytesOf(kept), bytesOf(ahead)],
      'the memory of messages with a fair key is miscounted',
    );
    return [...kept, ...ahead];
  }

  private find(id: number): Entry | undefined {
    return this.kept.get(id) ?? this.ahead.get(id);
  }

  private hasRoom(heldBytes: number, bytes: number): boolean {
    return this.owner.context.memory.hasRoomForReady(heldBytes, bytes, this.owner.hasConsumers());
  }

  private keep(entry: Entry): Entry {
    entry.message.retain();
    this.kept.add(entry.id, entry);
    this.chargeKept(entry.memoryBytes);
    return entry;
  }

  private async read(order: Order): Promise<void> {
    const { owner, planner, revision } = this;
    const { context, pager, pump } = owner;
    let budgetBytes = this.readBytes;
    while (budgetBytes > MIN_READ_BYTES && !this.hasRoom(budgetBytes, budgetBytes)) budgetBytes /= 2;
    const { missing, missingBytes, aheadIds, count } = planner.plan(order, budgetBytes);
    this.untilNextPlan = count / 2;
    this.readBytes = Math.min(2 * budgetBytes, MAX_READ_BYTES);
    if (missing.length === 0 || !context.memory.admitsRead(missingBytes, pump)) return;
    if (this.aheadBytes > budgetBytes) this.letGo(new Set(aheadIds));
    this.reading = true;
    missing.sort((left, right) => left.id - right.id);
    const entries = await pager.read(missingBytes, () => this.fetch(missing));
    // This waits for the next turn, or reads that are served from memory would never let other input in.
    await new Promise<void>((turn) => context.clock.defer(turn));
    this.reading = false;
    if (revision !== this.revision) return pump();
    for (const [index, wanted] of missing.entries()) {
      const entry = entries[index];
      if (!planner.stillWaits(wanted)) continue;
      if (!entry) planner.dropDamaged(wanted);
      else {
        this.ahead.add(entry.id, entry);
        this.chargeAhead(entry.memoryBytes);
      }
    }
    // If there is no room for what was read, the queue takes what it can at once. So every queue can be drained.
    pump();
    const isSmall = this.aheadBytes <= context.memory.smallReadBytes && owner.hasConsumers();
    if (!isSmall && !this.hasRoom(this.aheadBytes, 0)) this.letGo(new Set());
  }

  /** Gives an entry for each that is wanted, or `undefined` for one that is damaged or gone. */
  private async fetch(all: readonly Wanted[]): Promise<Array<Entry | undefined>> {
    const entries: Array<Entry | undefined> = [];
    for (let from = 0; from < all.length && !this.owner.storage.closed; from += IDS_PER_FETCH) {
      const some = all.slice(from, from + IDS_PER_FETCH);
      const found = new Map<number, Entry>();
      for (const isDurable of [true, false]) {
        const ids = some.filter((each) => !each.paged && each.isDurable === isDurable).map(({ id }) => id);
        const page = ids.length > 0 ? await (isDurable ? this.series : this.spilled!).fetch(ids) : [];
        for (const stored of page) found.set(stored.id, this.toEntry(stored));
      }
      const paged = some.flatMap((each) => each.paged ?? []);
      for (const entry of paged.length > 0 ? await this.owner.pager.fetch(paged) : [])
        if (entry) found.set(entry.id, entry);
      for (const { id } of some) entries.push(found.get(id));
    }
    return entries;
  }

  /** Drops what was read ahead, except for `keptIds`. */
  private letGo(keptIds: ReadonlySet<number>): void {
    this.outlines = Object.values(this.askedIds).flatMap((id) => {
      const entry = this.ahead.get(id);
      return (entry ? outlineOf(entry) : this.outlines.find((outline) => outline.id === id)) ?? [];
    });
    for (const { id, memoryBytes } of this.ahead.values()) {
      if (keptIds.has(id)) continue;
      this.ahead.take(id);
      this.chargeAhead(-memoryBytes);
    }
  }

  private toEntry(stored: StoredMessage): Entry {
    const { storage } = this.owner;
    return storage.isDurable(stored.message)
      ? storage.restore(stored, this.lane, this.series)
      : Entry.from(stored, this.lane);
  }

  private chargeKept(bytes: number): void {
    this.keptBytes += bytes;
    this.owner.context.memory.ready += bytes;
  }

  private chargeAhead(bytes: number): void {
    this.aheadBytes += bytes;
    this.owner.context.memory.ready += bytes;
  }

  private countPaged(change: number): void {
    this.pagedCount += change;
    this.owner.context.memory.paged += change * PAGED_ENTRY_BYTES;
  }
}
