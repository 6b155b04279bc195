import { TEN_YEARS_MS } from '../../limits.js';
import { amount, type FieldCheck, flag, integer, oneOf, text } from '../../message/field-checks.js';
import { JOB_RETENTION } from '../features/jobs/job-settings.js';
import { type DelayedRetry, RETRY_DELAYS } from './queue-settings.js';
import type { Setting } from './setting.js';

// These are the settings that belong to no single feature. A feature's own are in its file.

const anything: FieldCheck<true> = { expected: 'any value', parse: () => true };
const negativeAsUnlimited = (limit: number): number => (limit < 0 ? Infinity : limit);

export type Overflow = 'drop-head' | 'reject-publish' | 'reject-publish-dlx';

export const OVERFLOW: Setting<Overflow> = {
  name: 'overflow',
  check: oneOf('drop-head', 'reject-publish', 'reject-publish-dlx'),
  choose: (argument, policy, type) => (type.prefersPolicyOverflow ? policy : argument),
};
export const DEAD_LETTER_EXCHANGE: Setting<string> = { name: 'dead-letter-exchange', check: text(255) };
export const DEAD_LETTER_ROUTING_KEY: Setting<string> = { name: 'dead-letter-routing-key', check: text(255) };
export const DEAD_LETTER_STRATEGY: Setting<'at-most-once' | 'at-least-once'> = {
  name: 'dead-letter-strategy',
  check: oneOf('at-most-once', 'at-least-once'),
};
export const MAX_PRIORITY: Setting<number> = {
  name: 'max-priority',
  check: integer(0, 255),
  onlyIn: 'arguments',
};
export const SINGLE_ACTIVE_CONSUMER: Setting<boolean> = {
  name: 'single-active-consumer',
  check: flag,
  onlyIn: 'arguments',
};
/** A negative limit means that there is none. */
export const DELIVERY_LIMIT: Setting<number> = {
  name: 'delivery-limit',
  check: integer(-(2 ** 63)),
  choose: (argument, policy) => Math.min(negativeAsUnlimited(argument), negativeAsUnlimited(policy)),
};
export const CONSUMER_TIMEOUT: Setting<number> = {
  name: 'consumer-timeout',
  check: integer(1),
  mayDifferOnRedeclare: true,
};
export const DEDUP_WINDOW: Setting<number> = {
  name: 'dedup-window',
  check: amount(1, TEN_YEARS_MS),
  extension: true,
};

/** A deploy can tune how retries go without having its declarations refused. */
const RETRY_TUNING = { mayDifferOnRedeclare: true, extension: true };
export const RETRY_DELAY_LIST: Setting<number[]> = {
  name: 'retry-delays',
  check: RETRY_DELAYS,
  ...RETRY_TUNING,
};
export const DELAYED_RETRY_TYPE: Setting<DelayedRetry['type'] | 'disabled'> = {
  name: 'delayed-retry-type',
  check: oneOf('disabled', 'all', 'failed', 'returned'),
  ...RETRY_TUNING,
};
export const DELAYED_RETRY_MIN: Setting<number> = {
  name: 'delayed-retry-min',
  check: integer(0, TEN_YEARS_MS),
  ...RETRY_TUNING,
};
export const DELAYED_RETRY_MAX: Setting<number> = {
  name: 'delayed-retry-max',
  check: integer(0, TEN_YEARS_MS),
  ...RETRY_TUNING,
};

export const COMMON_SETTINGS: readonly Setting[] = [
  OVERFLOW,
  DEAD_LETTER_EXCHANGE,
  DEAD_LETTER_ROUTING_KEY,
  DEAD_LETTER_STRATEGY,
  MAX_PRIORITY,
  SINGLE_ACTIVE_CONSUMER,
  DELIVERY_LIMIT,
  CONSUMER_TIMEOUT,
  RETRY_DELAY_LIST,
  DEDUP_WINDOW,
  JOB_RETENTION,
  DELAYED_RETRY_TYPE,
  DELAYED_RETRY_MIN,
  DELAYED_RETRY_MAX,
  // A cluster reads this one when it places a queue.
  { name: 'queue-storage', check: oneOf('replicated', 'local') },
  // The rest are RabbitMQ's hints on storage and placement, which change nothing that a client can see.
  { name: 'queue-mode', check: oneOf('default', 'lazy'), inert: true },
  { name: 'queue-version', check: integer(1, 2), inert: true },
  { name: 'queue-leader-locator', check: oneOf('client-local', 'balanced', 'random', 'least-leaders') },
  { name: 'quorum-initial-group-size', check: integer(1), inert: true },
  { name: 'queue-master-locator', check: anything, onlyIn: 'policies', inert: true },
  { name: 'target-group-size', check: anything, onlyIn: 'policies', inert: true },
  { name: 'max-in-memory-length', check: integer(0), onlyIn: 'policies', inert: true },
  { name: 'max-in-memory-bytes', check: integer(0), onlyIn: 'policies', inert: true },
];
