import type { Message } from '../message/message.js';

/** A message in one queue. */
export interface StoredMessage {
  /** The queue's number for it. Numbers rise within a series, with gaps, and stay below 2^53. */
  readonly id: number;
  readonly message: Message;
  readonly enqueuedAtMs: number;
  /** 0 unless it waits for a time. */
  readonly dueAtMs: number;
  /** How often it came back from a consumer. */
  readonly deliveryCount: number;
  /** How often handling it failed. */
  readonly failedAttempts: number;
}

/** The messages that a purge leaves alone. There may be millions, so they are two columns, in any order. */
export interface KeptMessages {
  readonly ids: Float64Array;
  readonly bodySizes: Float64Array;
  /** Every live message with a lower id is among them, so a store need not look there. */
  readonly allBelowId: number;
}

export const NOTHING_KEPT: KeptMessages = {
  ids: new Float64Array(0),
  bodySizes: new Float64Array(0),
  allBelowId: 1,
};

export interface ReadLimit {
  readonly messages: number;
  /** A read returns one message even if that is larger. */
  readonly bytes: number;
}

/**
 * A run of messages in the order of their ids: one priority of a queue, or its delayed messages.
 * A change shows in every read that starts after it, whether or not it is on disk yet.
 * The queue removes a message once at most, and updates only one that is live.
 */
export interface MessageSeries {
  /** The live messages and their body bytes when the store was opened. */
  readonly recovered: {
    readonly count: number;
    readonly bodyBytes: number;
    readonly deliveredThroughId: number;
  };

  /** No record has a higher id. It may fall at a restart, if the newest messages were removed. */
  readonly lastId: number;

  /**
   * A hint that its messages stay after they are delivered, so that most are never read from the disk, and that
   * no reader lags behind so far.
   */
  markAsHistory?(): void;

  /** The store copies what it needs. */
  append(stored: StoredMessage): void;
  remove(id: number, bodySize: number): void;
  /**
   * Removes every message up to `lastId` as one operation, from a series that loses messages in no other way.
   * `removed` says how many of them were live, and their body bytes.
   */
  removeThrough(lastId: number, removed: { readonly count: number; readonly bodyBytes: number }): void;
  /** Records new values of `deliveryCount` and `failedAttempts`. */
  update(stored: StoredMessage): void;
  /** Called for every first delivery, with rising ids; only the latest has to be written. */
  markDelivered(id: number): void;
  /** Removes every message but those in `keep`, as one operation. */
  clear(keep?: KeptMessages): void;

  /**
   * The first live messages after `afterId`, in order and without a gap, though perhaps fewer than
   * the limit. It is empty only if there were none when it was called. Damaged ones are left out.
   * A message that is removed during the read may still be returned. Reads may overlap.
   */
  read(afterId: number, limit: ReadLimit): Promise<StoredMessage[]>;
  /** Those of the messages that are live and intact, in the order of their ids. */
  fetch(ids: readonly number[]): Promise<StoredMessage[]>;
}

/** All the messages of one queue, in series that it numbers from 0 to 65,535. */
export interface QueueStore {
  /** At least the highest id that any surviving record names, live or not, when the store was opened. */
  readonly recoveredLastId: number;
  /** The series that held live messages when the store was opened. */
  readonly recoveredSeries: readonly number[];

  series(number: number): MessageSeries;
  /**
   * Discards everything. Once it resolves, nothing of the queue comes back after a crash, and the
   * queue's definition may be removed. If that does not happen, the queue reopens empty.
   */
  destroy(): Promise<void>;
}

export interface QueueIdentity {
  readonly id: string;
  readonly name: string;
}

export interface StoreObserver {
  /** Publishers are ahead of the disk, and should wait a moment. */
  congested(active: boolean): void;
  /** The store has this many bytes of messages in memory. */
  holds?(bytes: number): void;
  /** The disk is nearly full, so publishers should be blocked. */
  diskAlarm(active: boolean): void;
  /** The store can no longer promise anything, and `synced` gives `false` from now on. */
  failed(error: Error): void;
}

export interface MessageStore {
  /** `false` while writes fail. Changes are still taken, and written when they can be, but publishes should be refused. */
  readonly writable: boolean;

  /** Recovers the given queues. Data of any other queue is kept and reported. */
  open(queues: readonly QueueIdentity[], observer: StoreObserver): Promise<void>;
  /** Writes and syncs what is pending. */
  close(): Promise<void>;

  /** Messages that survive a restart. It costs nothing on disk until the first one. */
  durable(queue: QueueIdentity): QueueStore;
  /** Room for transient messages that do not fit in memory. It is never synced, and starts empty. */
  scratch(queue: QueueIdentity): QueueStore;

  /**
   * Durable changes from `begin` to its `commit`, in any queues, survive a crash all together or not
   * at all. Pairs nest, never span a turn of the event loop, and are cheap when empty.
   * If the outermost `isAck`, the change only removes a consumed message and updates the records about it. Its loss
   * would lose no message, so a store may keep it together with other acks.
   */
  begin(isAck?: boolean): void;
  commit(): void;
  /**
   * Begins an atomic change that spans turns, and returns the function that ends it. Every other
   * durable change becomes a part of it, so `synced` waits for its end. A store that cannot promise that an
   * atomic change covers all of its queues, as in a cluster, leaves this out.
   */
  beginLong?(): () => void;
  /**
   * Resolves with `true` once every durable change so far is on disk, or with `false` if writing or
   * syncing it failed. Every call in one batch returns the same promise, and batches resolve in order.
   * A store that is closed vouches for nothing, and gives `false`.
   */
  synced(): Promise<boolean>;
  /**
   * As `synced`, but it resolves once the changes would survive a kill of the process, though not a power cut.
   * A store for which that comes no sooner leaves it out.
   */
  written?(): Promise<boolean>;
  /**
   * Like `synced`, for a caller that has only removed messages. A store has it if it can write removals while
   * it has no room for the rest.
   */
  freed?(): Promise<boolean>;
}

/** Resolves once the removals so far are stored. */
export function removalsStored(store: MessageStore): Promise<boolean> {
  return store.freed?.() ?? store.synced();
}
