import type { FieldTable, FieldValue } from '../../../../codec/field-table.js';
import type { QueueDefinition } from '../../ports/topology-store.js';
import { EXPIRES } from '../features/idle-expiry.js';
import type { DelayedRetry, QueueSettings } from './queue-settings.js';
import { queueTypeOf } from '../types/queue-types.js';
import * as common from './common-settings.js';
import { readLimits } from './limit-settings.js';
import type { Setting } from './setting.js';

const DEFAULT_DEDUP_WINDOW_MS = 10 * 60 * 1000;
const DEFAULT_DELIVERY_LIMIT = 20;

/** Merges a queue's arguments with its policy. Both were checked before they were stored. */
export function resolveQueueSettings(definition: QueueDefinition, policy?: FieldTable): QueueSettings {
  const type = queueTypeOf(definition);
  const get = <Value>(setting: Setting<Value>): Value | undefined => {
    const { name, onlyIn } = setting;
    const declared = onlyIn === 'policies' ? undefined : parse(setting, definition.arguments[`x-${name}`]);
    const imposed = onlyIn === 'arguments' ? undefined : parse(setting, policy?.[name]);
    if (declared === undefined || imposed === undefined) return declared ?? imposed;
    return setting.choose ? setting.choose(declared, imposed, type) : declared;
  };
  const deliveryLimit = get(common.DELIVERY_LIMIT) ?? DEFAULT_DELIVERY_LIMIT;
  return {
    type,
    get,
    expiresMs: get(EXPIRES) ?? Infinity,
    deadLetterExchange: get(common.DEAD_LETTER_EXCHANGE),
    deadLetterRoutingKey: get(common.DEAD_LETTER_ROUTING_KEY),
    keepsDeadLetters:
      type.allowsAtLeastOnceDeadLettering &&
      get(common.DEAD_LETTER_STRATEGY) === 'at-least-once' &&
      get(common.OVERFLOW) === 'reject-publish',
    maxPriority: get(common.MAX_PRIORITY) ?? 0,
    singleActiveConsumer: get(common.SINGLE_ACTIVE_CONSUMER) ?? false,
    deliveryLimit: type.countsDeliveries && deliveryLimit >= 0 ? deliveryLimit : Infinity,
    consumerTimeoutMs: get(common.CONSUMER_TIMEOUT),
    delayedRetry: delayedRetry(get),
    dedupWindowMs: get(common.DEDUP_WINDOW) ?? DEFAULT_DEDUP_WINDOW_MS,
    limits: [readLimits(definition.arguments, 'x-'), policy && readLimits(policy, '')].filter(
      (each) => !!each,
    ),
    retryDelaysMs: get(common.RETRY_DELAY_LIST),
  };
}

function parse<Value>({ check }: Setting<Value>, value: FieldValue | undefined): Value | undefined {
  return value === undefined ? undefined : check.parse(value);
}

function delayedRetry(get: QueueSettings['get']): DelayedRetry | undefined {
  const [type = 'disabled', minMs] = [get(common.DELAYED_RETRY_TYPE), get(common.DELAYED_RETRY_MIN)];
  if (type === 'disabled' || minMs === undefined) return undefined;
  return { type, minMs, maxMs: Math.max(minMs, get(common.DELAYED_RETRY_MAX) ?? minMs) };
}
