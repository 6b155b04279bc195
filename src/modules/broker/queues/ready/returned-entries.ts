import assert from 'node:assert';
import type { StoredMessage } from '../../ports/message-store.js';
import { Entry } from '../entry.js';
import { bodySizeOf, firstOf, PAGED_ENTRY_BYTES, PagedEntry, sizeOf } from '../entry-pager.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import { OrderedById } from './ordered-by-id.js';
import { type Outline, outlineOf } from './outline.js';
import type { FifoOwner } from './paged-fifo.js';

/** A read for which the account has no room brings at most this many messages. */
const SMALL_READ_MESSAGES = 16;

type Returned = Entry | PagedEntry;

/** The messages that came back to a lane, in their old order. Those for which memory has no room are paged out. */
export class ReturnedEntries {
  count = 0;
  bodyBytes = 0;
  /** Browsing lists only the transient ones, since the others are still in their series. */
  private transient = new OrderedById<Returned>();
  private durable = new OrderedById<Returned>();
  private memoryBytes = 0;
  private pagedCount = 0;
  private reading = false;

  constructor(private readonly owner: FifoOwner) {}

  get firstDurableId(): number | undefined {
    return this.durable.first?.id;
  }

  add(entry: Entry): void {
    const isAlone = this.count === 0 && entry.memoryBytes <= this.owner.context.memory.smallReadBytes;
    if (!isAlone && !this.hasRoomFor(entry.memoryBytes)) return this.insert(this.owner.pager.pageOut(entry));
    entry.message.retain();
    this.insert(entry);
  }

  /** See `LaneFront.head`. There must be a message. */
  head(): Entry | Outline | undefined {
    const { first } = this;
    return first instanceof Entry ? first : (first.outline ?? this.peek());
  }

  /** See `LaneFront.peek`. There must be a message. */
  peek(): Entry | undefined {
    const { first } = this;
    if (first instanceof Entry) return first;
    if (!this.reading) void this.read();
    return undefined;
  }

  shift(): Entry {
    const { first } = this;
    if (!(first instanceof Entry)) assert.fail('a message is taken before it was read');
    this.remove(first);
    return first;
  }

  /** Takes out a message that browsing gave, and returns it if it was still here. */
  extract(stored: StoredMessage): Entry | undefined {
    const item = this.durable.get(stored.id) ?? this.transient.get(stored.id);
    if (item) this.remove(item);
    if (!(item instanceof PagedEntry)) return item;
    this.owner.pager.release(item);
    return item.toEntry(stored);
  }

  page(afterId: number): Promise<StoredMessage[]> {
    return this.owner.pager.list(this.transient.after(afterId, SCAN_LIMIT.messages));
  }

  /** Empties it, and the scratch store of its messages. The durable ones are left to the lane. */
  clear(): void {
    for (const item of this.pagedCount > 0 ? this.transient : [])
      if (item instanceof PagedEntry) this.owner.pager.release(item);
    this.forget();
  }

  forget(): void {
    const { memory } = this.owner.context;
    memory.ready -= this.memoryBytes;
    memory.paged -= this.pagedCount * PAGED_ENTRY_BYTES;
    this.count = this.bodyBytes = this.memoryBytes = this.pagedCount = 0;
    this.transient = new OrderedById();
    this.durable = new OrderedById();
  }

  checkInvariants(): Returned[] {
    const items = [...this.durable, ...this.transient];
    const entries = items.filter((item) => item instanceof Entry);
    assert.deepEqual(
      [this.count, this.pagedCount, this.bodyBytes, this.memoryBytes],
      [
        items.length,
        items.length - entries.length,
        items.reduce((sum, item) => sum + bodySizeOf(item), 0),
        entries.reduce((sum, entry) => sum + entry.memoryBytes, 0),
      ],
      'returned messages are miscounted',
    );
    return items;
  }

  private get first(): Returned {
    const [durable, transient] = [this.durable.first, this.transient.first];
    return durable && !(transient && transient.id < durable.id) ? durable : transient!;
  }

  private listOf(item: Returned): OrderedById<Returned> {
    return item.series ? this.durable : this.transient;
  }

  private holds(item: Returned): boolean {
    return this.listOf(item).get(item.id) === item;
  }

  private hasRoomFor(bytes: number): boolean {
    return this.owner.context.memory.hasRoomForReady(this.memoryBytes, bytes, this.owner.hasConsumers());
  }

  private insert(item: Returned): void {
    this.listOf(item).set(item);
    this.tally(item, 1);
  }

  private remove(item: Returned): void {
    this.listOf(item).delete(item);
    this.tally(item, -1);
  }

  private replace(item: Returned, by: Returned): void {
    this.tally(item, -1);
    this.insert(by);
  }

  private tally(item: Returned, sign: 1 | -1): void {
    const { memory } = this.owner.context;
    this.count += sign;
    this.bodyBytes += sign * bodySizeOf(item);
    if (item instanceof Entry) {
      this.memoryBytes += sign * item.memoryBytes;
      memory.ready += sign * item.memoryBytes;
    } else {
      this.pagedCount += sign;
      memory.paged += sign * PAGED_ENTRY_BYTES;
    }
  }

  private nextBatch(): PagedEntry[] {
    const isRoomy = this.hasRoomFor(2 * SCAN_LIMIT.bytes);
    const count = isRoomy ? SCAN_LIMIT.messages : SMALL_READ_MESSAGES;
    const next = [...this.durable.after(0, count), ...this.transient.after(0, count)]
      .sort((left, right) => left.id - right.id)
      .slice(0, count)
      .filter((item) => item instanceof PagedEntry);
    return firstOf(next, isRoomy ? SCAN_LIMIT.bytes : this.owner.context.memory.smallReadBytes / 2);
  }

  /** What is read is offered to the queue once. If that leaves it here and there is no room, it is paged out again. */
  private async read(): Promise<void> {
    const { context, pager, pump } = this.owner;
    const batch = this.nextBatch();
    if (!context.memory.admitsRead(sizeOf(batch), pump)) return;
    this.reading = true;
    const entries = await pager.fetch(batch);
    await new Promise<void>((turn) => context.clock.defer(turn));
    this.reading = false;
    const loaded = batch.flatMap((paged, index) => {
      const entry = entries[index];
      if (!this.holds(paged)) return [];
      if (entry) this.replace(paged, entry);
      else this.dropDamaged(paged);
      return entry ? { paged, entry } : [];
    });
    pump();
    const isSmall = sizeOf(batch) <= context.memory.smallReadBytes && this.owner.hasConsumers();
    const mayStay = isSmall || this.hasRoomFor(0);
    for (const { paged, entry } of loaded) {
      if (mayStay || !this.holds(entry)) pager.release(paged);
      else {
        paged.outline = outlineOf(entry);
        this.replace(entry, paged);
      }
    }
  }

  /** The store has reported the damage. */
  private dropDamaged(paged: PagedEntry): void {
    this.remove(paged);
    this.owner.lost(paged);
  }
}
