import type { MaybePromise } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import { handlerTransactions } from '../outbox/ports.js';
import type { Outgoing } from './outgoing.js';

/** Publishes a message and waits for its confirm. Within a handler that has `inbox: true`, it goes to the outbox. */
export function send(runtime: MqRuntime, prepared: MaybePromise<Outgoing>): Promise<void> {
  const transaction = handlerTransactions.getStore();
  if (!transaction) return sendNow(runtime, prepared);
  return transaction.publish(runtime, prepared, () => sendNow(runtime, prepared));
}

function sendNow({ tracing, publisher }: MqRuntime, prepared: MaybePromise<Outgoing>): Promise<void> {
  return publisher.callOrder.inTurn(prepared, (message) =>
    tracing.send(message, () => publisher.publish(message)),
  );
}
