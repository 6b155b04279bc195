import type { FieldTable } from '../../../codec/field-table.js';
import { preconditionFailed } from '../broker-error.js';
import { amount, CheckedHeader, oneOf, text } from '../message/field-checks.js';
import { TEN_YEARS_MS } from '../limits.js';
import type { Message } from '../message/message.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { Settlement } from '../queues/queue-handle.js';
import type { Actor } from '../topology/actor.js';
import { accessQueue } from '../topology/queue-operations.js';
import type { VirtualHost } from '../topology/virtual-host.js';
import { checkJobReport } from './job-headers.js';

const MAX_ERROR_CHARS = 4096;
const MAX_LISTED_EXCHANGES = 100;
const DESCRIBED_QUEUE = new CheckedHeader('x-describe-queue', text(255));
const ROUTED_FROM = new CheckedHeader('x-routed-from', text(255));
const DELIVERY_TAG = new CheckedHeader('x-delivery-tag', amount(1, Number.MAX_SAFE_INTEGER));
const OUTCOME = new CheckedHeader(
  'x-outcome',
  oneOf('retry', 'dead', 'defer', 'release', 'touch', 'complete', 'progress'),
);
const DEFER_SCOPE = new CheckedHeader('x-defer-scope', oneOf('queue', 'key'));
const DEFER_LIMIT = new CheckedHeader('x-defer-limit', amount(0, TEN_YEARS_MS));
const RETRY_AFTER = new CheckedHeader('x-retry-after', amount(0, TEN_YEARS_MS));
const ERROR = new CheckedHeader('x-error', {
  expected: 'a string',
  parse: (value) => (typeof value === 'string' ? value.slice(0, MAX_ERROR_CHARS) : undefined),
});
const RELEASE: Settlement = { outcome: 'abandon', cause: 'closed', unseen: true };

/** What a publish to `amq.nestmq.settle` asks for. */
export type SettleRequest =
  | { readonly kind: 'settle'; readonly tag: number; readonly settlement: Settlement }
  | { readonly kind: 'touch'; readonly tag: number }
  | { readonly kind: 'progress'; readonly tag: number; readonly progress: string }
  | { readonly kind: 'describe'; readonly queue: string };

export function readSettleRequest(message: Message): SettleRequest {
  const queue = DESCRIBED_QUEUE.read(message);
  if (queue !== undefined) return { kind: 'describe', queue };
  const tag = DELIVERY_TAG.read(message);
  const outcome = OUTCOME.read(message);
  if (tag === undefined || outcome === undefined) {
    throw preconditionFailed("a settle needs the headers 'x-delivery-tag' and 'x-outcome'");
  }
  const scope = DEFER_SCOPE.read(message);
  if (scope && outcome !== 'defer')
    throw preconditionFailed("the header 'x-defer-scope' needs the outcome 'defer'");
  if (outcome === 'touch') return { kind: 'touch', tag };
  if (outcome === 'progress')
    return { kind: 'progress', tag, progress: checkJobReport('progress', message.body().toString()) };
  if (outcome === 'complete') {
    const result = message.bodySize === 0 ? undefined : checkJobReport('result', message.body().toString());
    return { kind: 'settle', tag, settlement: { outcome: 'ack', result } };
  }
  if (outcome === 'release') return { kind: 'settle', tag, settlement: RELEASE };
  const settlement: Settlement = {
    outcome: outcome === 'dead' ? 'discard' : 'requeue',
    by: 'settle',
    afterMs: RETRY_AFTER.read(message),
    error: ERROR.read(message),
    deferral: outcome === 'defer' ? { limitMs: DEFER_LIMIT.read(message), scope } : undefined,
  };
  return { kind: 'settle', tag, settlement };
}

/** The answer to `x-describe-queue`. AMQP's own methods tell a client none of these facts. */
export function describeQueue(actor: Actor, name: string, request: Message): FieldTable {
  try {
    actor.grant.require('read', 'queue', name);
  } catch {
    actor.grant.require('configure', 'queue', name);
  }
  const queue = accessQueue(actor, name);
  const { settings, definition } = queue;
  const start = ROUTED_FROM.read(request);
  return {
    'x-consumer-timeout': settings.consumerTimeoutMs ?? actor.vhost.context.limits.consumerTimeoutMs,
    'x-arguments': definition.arguments,
    'x-movable-clock': actor.vhost.context.clock.skippedMs === undefined ? undefined : true,
    'x-routed-by': start === undefined ? undefined : exchangesInto(queue, actor.vhost, start, request),
  };
}

/** The exchanges whose bindings would bring `message` into the queue, if it were published to `start`. */
function exchangesInto(queue: DeclaredQueue, vhost: VirtualHost, start: string, message: Message): string[] {
  const exchange = vhost.exchanges.get(start);
  if (!exchange) return [];
  const { bindings } = vhost.routing.trace(exchange, message.address().routingKey, message);
  const sources = bindings
    .filter(({ target }) => target === queue)
    .map(({ definition }) => definition.source);
  return [...new Set(sources)].slice(0, MAX_LISTED_EXCHANGES);
}
