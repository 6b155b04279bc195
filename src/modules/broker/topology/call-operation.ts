import { BrokerError } from '../broker-error.js';
import type { QueueOperation } from '../queues/queue-operation.js';
import { validate } from '../validate.js';
import type { Actor } from './actor.js';
import { accessQueue } from './queue-operations.js';

/** An operation with work to do on the caller's node. It reaches queues through `callOperation`. */
export interface ComposedOperation {
  readonly name: string;
  readonly maxRequestBytes?: number;
  run(actor: Actor, queue: string, input: unknown): Promise<unknown>;
}

/** Every caller's way to an operation on a queue. It checks the permissions and the request. */
export async function callOperation<Request, Answer>(
  actor: Actor,
  queue: string,
  operation: QueueOperation<Request, Answer>,
  input: unknown,
): Promise<Answer> {
  actor.grant.require(operation.permission, 'queue', queue);
  if (operation.publishes) {
    actor.grant.require('write', 'exchange', '');
    const { alarmReason } = actor.vhost.context.flow;
    if (alarmReason) throw new BrokerError('RESOURCE_ERROR', `publishers are blocked: ${alarmReason}`);
  }
  return accessQueue(actor, queue).handle.call(operation, validate(operation.request, input));
}
