import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import { EXPIRES } from '../../broker/queues/features/idle-expiry.js';
import { MAX_LENGTH, MAX_LENGTH_BYTES, overflowOf } from '../../broker/queues/features/length-limit.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import type { QueueSettings } from '../../broker/queues/settings/queue-settings.js';
import { MAX_AGE } from '../../broker/queues/stream/stream-settings.js';

export interface Loss {
  readonly messages: number;
  /** The key of the policy that would drop them. */
  readonly cause: string;
  readonly isExact: boolean;
}

/**
 * The messages that a queue would drop, or dead-letter, if it got these settings now. A TTL drops none, since
 * each message keeps the one under which it arrived.
 */
export async function lossOf(
  queue: DeclaredQueue,
  status: QueueStatus,
  next: QueueSettings,
): Promise<Loss | undefined> {
  const losses = status.stream
    ? [bySize(status.ready, status.stream.sizeBytes, next), await byAge(queue, next)]
    : [...byLimits(status, next), byIdleness(queue, status, next)];
  return losses
    .filter((loss) => loss !== undefined && loss.messages > 0)
    .sort((left, right) => right!.messages - left!.messages)[0];
}

function byLimits({ ready, readyBytes }: QueueStatus, next: QueueSettings): Array<Loss | undefined> {
  if (overflowOf(next.get) !== 'drop-head') return [];
  const messages = ready - (next.get(MAX_LENGTH) ?? Infinity);
  return [{ messages, cause: MAX_LENGTH.name, isExact: true }, bySize(ready, readyBytes, next)];
}

/** It takes all messages to be of one size, so that none has to be read. */
function bySize(count: number, bytes: number, next: QueueSettings): Loss | undefined {
  const excessBytes = bytes - (next.get(MAX_LENGTH_BYTES) ?? Infinity);
  if (excessBytes <= 0) return undefined;
  return { messages: Math.ceil((count * excessBytes) / bytes), cause: MAX_LENGTH_BYTES.name, isExact: false };
}

/** A stream drops whole segments, so some of these would stay a little longer. */
async function byAge({ handle, settings }: DeclaredQueue, next: QueueSettings): Promise<Loss | undefined> {
  const agoMs = next.get(MAX_AGE) ?? Infinity;
  if (agoMs >= (settings.get(MAX_AGE) ?? Infinity)) return undefined;
  const { fromOffset, firstOffset } = await handle.readStream({
    from: { agoMs },
    maxMessages: 0,
    maxBytes: 0,
  });
  return { messages: fromOffset - firstOffset, cause: MAX_AGE.name, isExact: false };
}

/** A queue without consumers would be deleted with all that it holds, unless one comes in time. */
function byIdleness({ settings }: DeclaredQueue, status: QueueStatus, next: QueueSettings): Loss | undefined {
  if (status.consumers > 0 || next.expiresMs >= settings.expiresMs) return undefined;
  return { messages: status.ready + status.delayed + status.retrying, cause: EXPIRES.name, isExact: false };
}
