import type { MessageSeries, ReadLimit, StoredMessage } from '../../ports/message-store.js';
import type { Entry } from '../entry.js';
import type { PagedEntry } from '../entry-pager.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import type { Outline } from './outline.js';
import type { SparedEntries } from './paged-fifo.js';

const byId = (left: StoredMessage, right: StoredMessage): number => left.id - right.id;

/** A part of a queue that can be listed in pages, in the order of its ids. */
export interface PageSource {
  /** Messages only ever join its end, whereas one that is requeued can turn up anywhere. */
  readonly isFifo?: boolean;
  /** A source may give more than `limit`, up to `SCAN_LIMIT`. */
  page(afterId: number, limit: ReadLimit): Promise<StoredMessage[]>;
}

/** A place from which messages leave, one at a time. */
export interface LaneFront {
  /**
   * Looks at the first message, without bringing it into memory to stay. It gives `undefined` if there is
   * none, or that message is still being read from disk.
   */
  head(): Entry | Outline | undefined;
  /** Gives the first message, to be taken. If that is on disk it is read, and the queue is pumped when it is here. */
  peek(): Entry | undefined;
  /** Removes what `peek` gave. */
  shift(): Entry;
}

/** The ready messages of one series. */
export interface Lane extends LaneFront {
  readonly number: number;
  readonly count: number;
  readonly bodyBytes: number;

  /** Stores a durable entry. Call it before `push`, and also for an entry that is delivered without waiting. */
  persist(entry: Entry): void;
  push(entry: Entry): void;
  /** Puts an entry back in its old place. */
  restore(entry: Entry): void;
  /** Takes out a message that browsing gave, if it is here because it came back. */
  extractReturned(stored: StoredMessage): Entry | undefined;
  /** Takes out a message that one of `pageSources` gave, if it has never left. */
  extract(stored: StoredMessage): Entry | undefined;
  pageSources(): PageSource[];
  /** Empties the lane and its series. `hasParked` says that those may hold ready messages that it does not know. */
  clear(spared: ReadonlyMap<MessageSeries, SparedEntries>, hasParked: boolean): void;
  /** Gives back its memory, and leaves the series as it is. */
  forget(): void;
  /** Returns the entries that are in memory, whole or paged out. */
  checkInvariants(): Array<Entry | PagedEntry>;
}

export function pagesInMemory(entries: () => Iterable<Entry>): PageSource {
  return {
    async page(afterId) {
      const later = [...entries()].filter((entry) => entry.id > afterId);
      return later.sort(byId).slice(0, SCAN_LIMIT.messages);
    },
  };
}
