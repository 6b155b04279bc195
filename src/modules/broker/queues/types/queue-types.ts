import { preconditionFailed } from '../../broker-error.js';
import { checkField, text } from '../../message/field-checks.js';
import type { QueueDefinition } from '../../ports/topology-store.js';
import { quote } from '../../quote.js';
import { classic } from './classic.js';
import type { QueueFactory, QueueType } from './queue-type.js';
import { quorum } from './quorum.js';
import { stream } from './stream.js';

export const QUEUE_TYPES: readonly QueueType[] = [classic, quorum, stream];
export const DEFAULT_QUEUE_TYPE: QueueType = classic;

/** Throws `PRECONDITION_FAILED` if the arguments name a type that does not exist. */
export function queueTypeOf(definition: Pick<QueueDefinition, 'arguments'>): QueueType {
  const name = checkField(definition.arguments['x-queue-type'], text(255), "arg 'x-queue-type'");
  // RabbitMQ exports the word "undefined" for a virtual host without a default type, and takes it back.
  if (name === undefined || name === 'undefined') return DEFAULT_QUEUE_TYPE;
  const type = QUEUE_TYPES.find((each) => each.name === name);
  if (type) return type;
  const choices = QUEUE_TYPES.map((each) => quote(each.name)).join(' or ');
  throw preconditionFailed(`the queue type ${quote(name)} is not supported; use ${choices}`);
}

/** Makes a queue in this process, with the factory of its type. */
export const createQueue: QueueFactory = (context, host, definition, settings) =>
  queueTypeOf(definition).create(context, host, definition, settings);
