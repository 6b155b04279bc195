import { MqPublishError } from '../errors.js';
import { isPending, type MaybePromise } from '../maybe-promise.js';
import type { Outgoing } from './outgoing.js';

/** Keeps publishes in the order of their calls, while an asynchronous schema still looks at one of them. */
export class CallOrder {
  /** How many publishes wait for their own schema, or behind another's. */
  private waiting = 0;
  /** While there are any, it resolves when each has been sent on or refused. */
  cleared: Promise<void> | undefined;

  constructor(private readonly maxPendingMessages: number) {}

  /** Calls `send` in the same tick, unless the message is not ready or an earlier one waits. */
  inTurn<Result>(
    prepared: MaybePromise<Outgoing>,
    send: (message: Outgoing) => Promise<Result>,
  ): Promise<Result> {
    if (!this.cleared && !isPending(prepared)) return send(prepared);
    if (this.waiting >= this.maxPendingMessages) return this.refuse(prepared);
    this.waiting++;
    const ready = Promise.allSettled([prepared, this.cleared]);
    const sent = ready.then(([outcome]) => {
      if (--this.waiting === 0) this.cleared = undefined;
      if (outcome.status === 'rejected') throw outcome.reason;
      return send(outcome.value);
    });
    // This runs after the callback above, and does not wait for the confirm.
    this.cleared = ready.then(() => undefined);
    return sent;
  }

  private async refuse(prepared: MaybePromise<Outgoing>): Promise<never> {
    const { messageId = '' } = (await prepared).properties;
    const reason = `too many publishes wait for a schema (maxPendingMessages is ${this.maxPendingMessages})`;
    throw new MqPublishError(`Cannot publish: ${reason}; await some first`, 'not-sent', messageId);
  }
}
