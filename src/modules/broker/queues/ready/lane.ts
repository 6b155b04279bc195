import assert from 'node:assert';
import type { MessageSeries, ReadLimit, StoredMessage } from '../../ports/message-store.js';
import type { Entry } from '../entry.js';
import type { PagedEntry } from '../entry-pager.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import type { Outline } from './outline.js';
import { PagedFifo, type FifoOwner, type SparedEntries } from './paged-fifo.js';
import { ReturnedEntries } from './returned-entries.js';

const byId = (left: StoredMessage, right: StoredMessage): number => left.id - right.id;

/** A part of a queue that can be listed in pages, in the order of its ids. */
export interface PageSource {
  /** A source may give more than `limit`, up to `SCAN_LIMIT`. */
  page(afterId: number, limit: ReadLimit): Promise<StoredMessage[]>;
}

/** The ready messages of one priority: durable, transient and returned ones, merged by id. */
export class Lane {
  readonly durable: PagedFifo;
  readonly transient: PagedFifo;
  /** This is created for the first message that comes back. */
  private returned: ReturnedEntries | undefined = undefined;

  constructor(
    private readonly owner: FifoOwner,
    readonly number: number,
  ) {
    this.durable = new PagedFifo(owner, number, true);
    this.transient = new PagedFifo(owner, number, false);
  }

  get count(): number {
    return this.durable.count + this.transient.count + (this.returned?.count ?? 0);
  }

  get bodyBytes(): number {
    return this.durable.bodyBytes + this.transient.bodyBytes + (this.returned?.bodyBytes ?? 0);
  }

  /**
   * Looks at the first message, without bringing it into memory to stay. It gives `undefined` if the lane is
   * empty, or that message is still being read from disk.
   */
  head(): Entry | Outline | undefined {
    return this.firstPart().head();
  }

  /** Gives the first message, to be taken. If that is on disk it is read, and the queue is pumped when it is here. */
  peek(): Entry | undefined {
    return this.firstPart().peek();
  }

  /** Removes what `peek` gave. */
  shift(): Entry {
    return this.firstPart().shift();
  }

  /** Puts an entry back in its old place. */
  restore(entry: Entry): void {
    (this.returned ??= new ReturnedEntries(this.owner)).add(entry);
  }

  extractReturned(stored: StoredMessage): Entry | undefined {
    return this.returned?.extract(stored);
  }

  pageSources(): PageSource[] {
    return this.returned ? [this.durable, this.transient, this.returned] : [this.durable, this.transient];
  }

  /** Empties the lane and its series. `hasParked` says that those may hold ready messages that it does not know. */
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

  /** Returns the entries that are in memory, whole or paged out. */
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

export function pagesInMemory(entries: () => Iterable<Entry>): PageSource {
  return {
    async page(afterId) {
      const later = [...entries()].filter((entry) => entry.id > afterId);
      return later.sort(byId).slice(0, SCAN_LIMIT.messages);
    },
  };
}
