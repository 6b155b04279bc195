// All that the rest of the library knows of the outbox, which is loaded only by an app that imports it.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Delivery } from '../consuming/delivery.js';
import type { MaybePromise } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import type { Outgoing } from '../publishing/outgoing.js';

export const INBOX = Symbol('inbox');
export const BACKLOG = Symbol('outbox backlog');

/** What `Inbox.once` resolves with for a message that has had its effect already. */
export const REPEAT = Symbol('repeat');

export interface InboxPort {
  /** Runs `handle` in one transaction with the record of the message's id. `check` may still fail the delivery. */
  once(
    delivery: Delivery,
    handle: () => Promise<unknown>,
    check?: (result: unknown) => Promise<void>,
  ): Promise<unknown>;
}

export interface MqOutboxBacklog {
  /** Committed events that the broker has not confirmed, counted up to 100,000. */
  count: number;
  /** How many of them have failed. */
  failed: number;
  /** The age of the oldest, or 0. */
  ageMs: number;
}

export interface BacklogPort {
  backlog(): Promise<MqOutboxBacklog>;
}

/** The transaction of a handler that has `inbox: true`. */
export interface HandlerTransaction {
  readonly manager: object;
  readonly isOpen: boolean;
  /** Runs `work` as a part of it. If that fails, so does the whole, even if the handler catches the error. */
  join<Result>(work: (manager: object) => Promise<Result>): Promise<Result>;
  /** Writes the message to the outbox. One that comes after the commit is left to `sendNow`. */
  publish(runtime: MqRuntime, prepared: MaybePromise<Outgoing>, sendNow: () => Promise<void>): Promise<void>;
}

/** The transaction that the running code belongs to. It costs nothing until the first such handler runs. */
export const handlerTransactions = new AsyncLocalStorage<HandlerTransaction>();
