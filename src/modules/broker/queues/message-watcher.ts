import type { Message } from '../message/message.js';
import type { StoredMessage } from '../ports/message-store.js';
import type { Directives } from './queue-handle.js';

/** How a message left its queue for good. */
export type Ending =
  /** A consumer acked it, or took it without acks. `result` is JSON. */
  | { readonly kind: 'consumed'; readonly result?: string }
  /** It was dead-lettered, dropped by a limit, or found damaged. */
  | { readonly kind: 'failed'; readonly error: string }
  /** Somebody deleted it, or moved it elsewhere. */
  | { readonly kind: 'deleted' };

export const CONSUMED: Ending = { kind: 'consumed' };
export const DELETED: Ending = { kind: 'deleted' };
export const DAMAGED: Ending = { kind: 'failed', error: 'its message was damaged on disk' };

export type WaitingState = 'ready' | 'delayed' | 'retrying';

/**
 * Follows messages through their queue by their numbers. Whatever a method stores is in one atomic change with
 * what it hears of. No method may throw, or add or remove a message before it returns.
 */
export interface MessageWatcher {
  /** The queue has taken a message, and has not offered it to a consumer yet. */
  admitted?(stored: StoredMessage, state: WaitingState, directives: Directives | undefined): void;
  delivered?(delivery: StoredMessage): void;
  /** A message has a new number, as after every wait. */
  moved?(fromId: number, to: StoredMessage, state: WaitingState): void;
  /** `message` is absent if it was not in memory. */
  left?(id: number, ending: Ending, message: Message | undefined): void;
  /** Every message has left, but those in `QueueCore.unsettled`. `left` hears nothing of them. */
  purged?(): void;
}

/** The watchers of one queue, which exist only from the first one on. */
export class MessageWatchers implements MessageWatcher {
  readonly all: MessageWatcher[] = [];

  admitted(stored: StoredMessage, state: WaitingState, directives: Directives | undefined): void {
    for (const watcher of this.all) watcher.admitted?.(stored, state, directives);
  }

  delivered(delivery: StoredMessage): void {
    for (const watcher of this.all) watcher.delivered?.(delivery);
  }

  moved(fromId: number, to: StoredMessage, state: WaitingState): void {
    for (const watcher of this.all) watcher.moved?.(fromId, to, state);
  }

  left(id: number, ending: Ending, message: Message | undefined): void {
    for (const watcher of this.all) watcher.left?.(id, ending, message);
  }

  purged(): void {
    for (const watcher of this.all) watcher.purged?.();
  }
}
