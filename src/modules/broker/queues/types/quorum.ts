import { Queue } from '../queue.js';
import { STREAM_ARGUMENTS, STREAM_POLICY_KEYS } from './queue-traits.js';
import type { QueueType } from './queue-type.js';

/** Behaves as RabbitMQ's quorum queue does for its clients. Replication is the store's work, for any type. */
export const quorum: QueueType = {
  name: 'quorum',
  policyTarget: 'quorum_queues',
  refusedArguments: ['max-priority', 'queue-mode', 'queue-version', ...STREAM_ARGUMENTS],
  foreignPolicyKeys: ['queue-mode', 'queue-master-locator', ...STREAM_POLICY_KEYS],
  isLog: false,
  alwaysDurable: true,
  fairPriorities: { highFrom: 5, highInARow: 2 },
  allowsExclusiveConsumers: false,
  allowsSharedPrefetch: false,
  allowsGetWithSingleActiveConsumer: false,
  activatesByPriority: true,
  countsDeliveries: true,
  allowsAtLeastOnceDeadLettering: true,
  deadLettersRefusedPublishes: false,
  deliversBeforeDropping: true,
  prefersPolicyOverflow: true,
  create: (context, host, definition, settings) => new Queue(context, host, definition, settings),
};
