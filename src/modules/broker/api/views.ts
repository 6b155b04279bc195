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
  const { id, cron, timeZone, everyMs, missed, overlap, nextAtMs, lastAtMs, unfinished, skipped } = summary;
  const lastAt = lastAtMs === null ? undefined : new Date(lastAtMs);
  return {
    id,
    cron,
    timeZone,
    everyMs,
    missed,
    overlap,
    nextAt: new Date(nextAtMs),
    lastAt,
    unfinished,
    skippedTicks: skipped,
  };
}
