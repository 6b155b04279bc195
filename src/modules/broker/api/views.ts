import type { Message } from '../message/message.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { ScheduleSummary } from '../queues/features/schedules/schedule-operations.js';
import type { BrowsedMessage } from '../queues/queue-handle.js';
import type { BrokerMessage, QueuedMessage, ScheduleInfo, QueueInfo } from './types.js';

export function toBrokerMessage(message: Message, body: Buffer = message.body()): BrokerMessage {
  const { exchange, routingKey } = message.address();
  return { exchange, routingKey, properties: message.properties(), body };
}

export function toQueuedMessage({ id, message, enqueuedAtMs, dueAtMs }: BrowsedMessage): QueuedMessage {
  const dueAt = dueAtMs === undefined ? undefined : new Date(dueAtMs);
  return { ...toBrokerMessage(message), sequence: id, enqueuedAt: new Date(enqueuedAtMs), dueAt };
}

export async function toQueueInfo({ name, handle }: DeclaredQueue): Promise<QueueInfo> {
  const { ready, unsettled, delayed, retrying, consumers, paused, unavailable, stream, following } =
    await handle.status();
  const waiting = { delayedCount: delayed, retryingCount: retrying };
  return {
    name,
    messageCount: ready,
    unackedCount: unsettled,
    ...waiting,
    consumerCount: consumers,
    paused,
    ...(stream && { firstOffset: stream.firstOffset, nextOffset: stream.nextOffset }),
    ...(following && { following }),
    ...(unavailable && { unreachable: true }),
  };
}

export function toScheduleInfo(summary: ScheduleSummary): ScheduleInfo {
  const { nextAtMs, lastAtMs, skipped, byDecorator: _forLibrary, ...rest } = summary;
  const lastAt = lastAtMs === null ? undefined : new Date(lastAtMs);
  return { ...rest, nextAt: new Date(nextAtMs), lastAt, skippedTicks: skipped };
}
