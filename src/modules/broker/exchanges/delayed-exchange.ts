import { amount, CheckedHeader, type FieldCheck } from '../message/field-checks.js';
import { TEN_YEARS_MS } from '../limits.js';
import type { Message } from '../message/message.js';
import type { ExchangeDefinition } from '../ports/topology-store.js';
import type { Target } from '../queues/queue-handle.js';

/** The type of RabbitMQ's delay plugin. Here it routes at once, and each queue holds the message back. */
export const DELAYED_EXCHANGE_TYPE = 'x-delayed-message';

const POSITIVE_DELAY = amount(0, TEN_YEARS_MS);

/** As with the plugin, a void or negative header means no delay. */
const DELAY: FieldCheck<number> = {
  expected: `a number of at most ${TEN_YEARS_MS}`,
  parse: (value) =>
    value === null || (typeof value !== 'object' && Number(value) < 0) ? 0 : POSITIVE_DELAY.parse(value),
};
export const PLUGIN_DELAY = new CheckedHeader('x-delay', DELAY);

/** The type that does the routing. */
export function routingTypeOf({ type, arguments: args }: ExchangeDefinition): string {
  const inner = args['x-delayed-type'];
  return type === DELAYED_EXCHANGE_TYPE && typeof inner === 'string' ? inner : type;
}

export function pluginDelayMs(message: Message): number {
  const value = message.brokerHeader('x-delay');
  return (value === undefined ? undefined : DELAY.parse(value)) ?? 0;
}

/** Makes targets hold `message` back. They share one copy, so that a fan-out is journalled once. */
export function delaying(message: Message, delayMs: number): (target: Target) => Target {
  // The plugin negates the header, so that a consumer can republish the message without a new delay.
  const delayed = message.edited({ headers: { 'x-delay': -delayMs } });
  return (target) => ({
    name: target.name,
    enqueue: (_, directives = { isMove: true }) => target.enqueue(delayed, { ...directives, delayMs }),
  });
}
