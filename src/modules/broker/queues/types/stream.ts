import { Stream } from '../stream/stream.js';
import { STREAM_POLICY_KEYS } from './queue-traits.js';
import type { QueueType } from './queue-type.js';

/** Behaves as RabbitMQ's stream does for a client of AMQP 0-9-1. */
export const stream: QueueType = {
  name: 'stream',
  policyTarget: 'streams',
  refusedArguments: [],
  foreignPolicyKeys: [],
  onlySettings: [
    ...STREAM_POLICY_KEYS,
    'max-length-bytes',
    'queue-leader-locator',
    'queue-storage',
    'consumer-timeout',
    'dedup-window',
  ],
  isLog: true,
  alwaysDurable: true,
  fairPriorities: undefined,
  allowsExclusiveConsumers: false,
  allowsSharedPrefetch: false,
  allowsGetWithSingleActiveConsumer: false,
  activatesByPriority: false,
  countsDeliveries: false,
  allowsAtLeastOnceDeadLettering: false,
  deadLettersRefusedPublishes: false,
  deliversBeforeDropping: false,
  prefersPolicyOverflow: false,
  create: (context, host, definition, settings) => new Stream(context, host, definition, settings),
};
