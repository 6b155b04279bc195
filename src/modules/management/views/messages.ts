import { isUtf8 } from 'node:buffer';
import { StringDecoder } from 'node:string_decoder';
import type { Message } from '../../broker/message/message.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import { failureOf, originOf } from '../../broker/queues/features/dead-letters/death-headers.js';
import type { BrowsedMessage } from '../../broker/queues/queue-handle.js';
import type { TracedStep } from '../tracing/trace-record.js';
import { snakeCased, tableView, type View } from './fields.js';

export function messageView(message: Message, maxBytes: number, encoding: 'auto' | 'base64' = 'auto'): View {
  const { exchange, routingKey } = message.address();
  const body = message.body();
  const isText = encoding === 'auto' && isUtf8(body);
  const shown = body.subarray(0, maxBytes);
  return {
    exchange,
    routing_key: routingKey,
    properties: tableView(snakeCased(message.properties())),
    // The decoder holds back a character that the cut has split.
    payload: isText ? new StringDecoder().write(shown) : shown.toString('base64'),
    payload_encoding: isText ? 'string' : 'base64',
    payload_bytes: message.bodySize,
  };
}

export function browsedView(
  { id, message, enqueuedAtMs, dueAtMs, deliveryCount, isParked }: BrowsedMessage,
  { settings }: DeclaredQueue,
  state: string,
  maxBytes: number,
): View {
  return {
    id,
    state,
    ...messageView(message, maxBytes),
    truncated: message.bodySize > maxBytes,
    enqueued_at: enqueuedAtMs,
    due_at: dueAtMs ?? null,
    delivery_count: deliveryCount,
    error: failureOf(message) ?? null,
    original_queue: originOf(message.headers()) ?? null,
    ...(isParked && { parked: true }),
    ...(settings.type.isLog && state === 'ready' && { offset: id - 1 }),
  };
}

export function stepView({ atMs, step, messageId, key, queue, detail, publish }: TracedStep): View {
  return {
    at: atMs,
    step,
    message_id: messageId ?? null,
    key: key ?? null,
    queue: queue ?? null,
    detail: detail ?? null,
    ...(publish && {
      exchange: publish.exchange,
      routing_key: publish.routingKey,
      user: publish.user,
      connection: publish.connection,
      routed_to: publish.queues,
    }),
  };
}
