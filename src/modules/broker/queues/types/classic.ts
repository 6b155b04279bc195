import { Queue } from '../queue.js';
import { STREAM_ARGUMENTS, STREAM_POLICY_KEYS } from './queue-traits.js';
import type { QueueType } from './queue-type.js';

/** Behaves as RabbitMQ's classic queue does. */
export const classic: QueueType = {
  name: 'classic',
  policyTarget: 'classic_queues',
  refusedArguments: [
    'delivery-limit',
    'dead-letter-strategy',
    'quorum-initial-group-size',
    ...STREAM_ARGUMENTS,
  ],
  foreignPolicyKeys: [
    'delivery-limit',
    'dead-letter-strategy',
    'target-group-size',
    'max-in-memory-length',
    'max-in-memory-bytes',
    ...STREAM_POLICY_KEYS,
  ],
  isLog: false,
  alwaysDurable: false,
  fairPriorities: undefined,
  allowsExclusiveConsumers: true,
  allowsSharedPrefetch: true,
  allowsGetWithSingleActiveConsumer: true,
  activatesByPriority: false,
  countsDeliveries: false,
  allowsAtLeastOnceDeadLettering: false,
  deadLettersRefusedPublishes: true,
  deliversBeforeDropping: false,
  prefersPolicyOverflow: false,
  create: (context, host, definition, settings) => new Queue(context, host, definition, settings),
};
