import assert from 'node:assert';
import type { MessageSeries, StoredMessage } from '../../ports/message-store.js';
import type { Entry } from '../entry.js';
import type { PagedEntry } from '../entry-pager.js';
import type { Outline } from './outline.js';
import { PagedFifo, type FifoOwner, type SparedEntries } from './paged-fifo.js';
import type { PageSource, Lane } from './lane.js';
import { ReturnedEntries } from './returned-entries.js';

/** The ready messages of one priority that have no fair key: durable, transient and returned ones, merged by id. */
export class PlainLane implements Lane {
  private readonly durable: PagedFifo;
  private readonly transient: PagedFifo;
  /** This is created for the first message that comes back. */
  private returned: ReturnedEntries | undefined = undefined;

  constructor(
    private readonly owner: FifoOwner,
    readonly number: number,
  ) {
    this.durable = new PagedFifo(owner, number, true);
    this.transient = new PagedFifo(owner, number, false);
    if (owner.storage.recoveredSeries.includes(number)) this.durable.recover();
  }

  get count(): number {
    return this.durable.count + this.transient.count + (this.returned?.count ?? 0);
  }

  get bodyBytes(): number {
    return this.durable.bodyBytes + this.transient.bodyBytes + (this.returned?.bodyBytes ?? 0);
  }

  /** A lower bound on the id of its first message, which is 0 if that has come back. */
  get firstId(): number {
    return this.returned?.count ? 0 : Math.min(this.durable.firstId, this.transient.firstId);
  }

  persist(entry: Entry): void {
    this.durable.persist(entry);
  }

  push(entry: Entry): void {
    (entry.series ? this.durable : this.transient).push(entry);
  }

  head(): Entry | Outline | undefined {
    return this.firstPart().head();
  }

  peek(): Entry | undefined {
    return this.firstPart().peek();
  }

  shift(): Entry {
    return this.firstPart().shift();
  }

  restore(entry: Entry): void {
    (this.returned ??= new ReturnedEntries(this.owner)).add(entry);
  }

  extractReturned(stored: StoredMessage): Entry | undefined {
    return this.returned?.extract(stored);
  }

  extract(stored: StoredMessage): Entry | undefined {
    return (this.owner.storage.isDurable(stored.message) ? this.durable : this.transient).extract(stored);
  }

  pageSources(): PageSource[] {
    return this.returned ? [this.durable, this.transient, this.returned] : [this.durable, this.transient];
  }

  clear(spared: ReadonlyMap<MessageSeries, SparedEntries>, hasParked: boolean): void {
    const firstId = Math.min(this.durable.firstId, this.returned?.firstDurableId ?? Infinity);
    this.durable.clear(spared, hasParked ? 1 : firstId);
    this.transient.clear();
    this.returned?.clear();
  }

  forget(): void {
    this.durable.forget();
    this.transient.forget();
    this.returned?.forget();
  }

  checkInvariants(): Array<Entry | PagedEntry> {
    const returned = this.returned?.checkInvariants() ?? [];
    const entries = [...returned, ...this.durable.checkInvariants(), ...this.transient.checkInvariants()];
    assert(
      entries.every(({ lane }) => lane === this.number),
      'a message is in the wrong lane',
    );
    return entries;
  }

  private firstPart(): PagedFifo | ReturnedEntries {
    // A returned message was taken from a FIFO earlier, so it is older than all that are still in them.
    if (this.returned?.count) return this.returned;
    return this.durable.firstId < this.transient.firstId ? this.durable : this.transient;
  }
}
