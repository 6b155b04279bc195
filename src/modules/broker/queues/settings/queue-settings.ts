import { TEN_YEARS_MS } from '../../limits.js';
import { amount, listOf } from '../../message/field-checks.js';
import type { Limits } from './limit-settings.js';
import type { Setting } from './setting.js';
import type { QueueTraits } from '../types/queue-traits.js';

/** What `x-retry-delays` may hold, on a queue or on a consumer. */
export const RETRY_DELAYS = listOf(amount(0, TEN_YEARS_MS), 100);

/** RabbitMQ's `x-delayed-retry-…` arguments. */
export interface DelayedRetry {
  readonly type: 'all' | 'failed' | 'returned';
  readonly minMs: number;
  readonly maxMs: number;
}

/** A queue's arguments and policy, merged. A limit that is not set is `Infinity`. */
export interface QueueSettings {
  readonly type: QueueTraits;
  /** Gives the value that is in force for any setting. It parses, so what is read often has a field below. */
  readonly get: <Value>(setting: Setting<Value>) => Value | undefined;
  readonly expiresMs: number;
  readonly deadLetterExchange: string | undefined;
  readonly deadLetterRoutingKey: string | undefined;
  /** A dead letter that no queue takes is kept and tried again. */
  readonly keepsDeadLetters: boolean;
  readonly maxPriority: number;
  readonly singleActiveConsumer: boolean;
  readonly deliveryLimit: number;
  readonly consumerTimeoutMs: number | undefined;
  readonly delayedRetry: DelayedRetry | undefined;
  readonly dedupWindowMs: number;
  /** Those of the arguments and those of the policy, which both apply. */
  readonly limits: readonly Limits[];
  readonly retryDelaysMs: readonly number[] | undefined;
}
