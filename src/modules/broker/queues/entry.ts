import type { Message } from '../message/message.js';
import type { MessageSeries, StoredMessage } from '../ports/message-store.js';
import type { Subscriber } from './queue-handle.js';

/** This is roughly what the objects around a message take in memory. */
export const ENTRY_OVERHEAD_BYTES = 300;
/** Messages with a fair key are in the lane with this number plus their priority. It is part of the stored format. */
export const FIRST_FAIR_LANE = 1024;

/** A message in one queue, while it is in memory. */
export class Entry implements StoredMessage {
  /** Retries with a fair key share their lane with other messages, and are told from them by having this time. */
  dueAtMs = 0;
  deliveryCount = 0;
  failedAttempts = 0;
  /** Where it is stored, if it is. */
  series: MessageSeries | undefined = undefined;
  /** Who holds it, while it is unsettled after a push. */
  subscriber: Subscriber | undefined = undefined;
  /** Its last consumer died or timed out, and this message may have been the cause. */
  suspectedPoison = false;
  readonly orderKey: string | undefined;
  readonly fairKey: string | undefined;

  constructor(
    readonly id: number,
    readonly message: Message,
    readonly enqueuedAtMs: number,
    /** The number of its lane, and of that lane's series. */
    readonly lane: number,
  ) {
    this.orderKey = orderKeyOf(message);
    this.fairKey = lane >= FIRST_FAIR_LANE ? fairKeyOf(message) : undefined;
  }

  static from(stored: StoredMessage, lane: number, id: number = stored.id): Entry {
    const entry = new Entry(id, stored.message, stored.enqueuedAtMs, lane);
    entry.deliveryCount = stored.deliveryCount;
    entry.failedAttempts = stored.failedAttempts;
    if (lane >= FIRST_FAIR_LANE) entry.dueAtMs = stored.dueAtMs;
    return entry;
  }

  get memoryBytes(): number {
    return this.message.size + ENTRY_OVERHEAD_BYTES;
  }
}

/** A copy with some fields changed, to be stored. */
export function revised(stored: StoredMessage, changes: Partial<StoredMessage>): StoredMessage {
  const { id, message, enqueuedAtMs, dueAtMs, deliveryCount, failedAttempts } = stored;
  return { id, message, enqueuedAtMs, dueAtMs, deliveryCount, failedAttempts, ...changes };
}

export function orderKeyOf(message: Message): string | undefined {
  return identifierHeader(message, 'x-order-key');
}

export function fairKeyOf(message: Message): string | undefined {
  return identifierHeader(message, 'x-fair-key') || undefined;
}

export function identifierHeader(message: Message, name: `x-${string}`): string | undefined {
  const value = message.brokerHeader(name);
  if (typeof value === 'string') return value;
  return typeof value === 'number' || typeof value === 'bigint' ? String(value) : undefined;
}
