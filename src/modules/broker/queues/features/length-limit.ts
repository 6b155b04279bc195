import { integer } from '../../message/field-checks.js';
import type { Message } from '../../message/message.js';
import type { QueueBehaviour, QueueFeature, QueueView } from '../queue-feature.js';
import type { QueueStatus } from '../queue-handle.js';
import { type Overflow, OVERFLOW } from '../settings/common-settings.js';
import type { QueueSettings } from '../settings/queue-settings.js';
import { lower, type Setting } from '../settings/setting.js';
import { FOLLOW } from './follow/follow-settings.js';

export const MAX_LENGTH: Setting<number> = { name: 'max-length', check: integer(0), choose: lower };
export const MAX_LENGTH_BYTES: Setting<number> = {
  name: 'max-length-bytes',
  check: integer(0),
  // As in RabbitMQ, a policy can also raise the retention of a stream.
  choose: (argument, policy, type) => (type.isLog ? policy : lower(argument, policy)),
};

/** `x-max-length` and `x-max-length-bytes` limit the ready messages and the size of their bodies. */
export const lengthLimit: QueueFeature = {
  settings: [MAX_LENGTH, MAX_LENGTH_BYTES],
  create: (queue) => new LengthLimit(queue),
};

/** A consumer group keeps itself filled to its limit, so dropping would cost it a message for every one that returns. */
export function overflowOf(get: QueueSettings['get']): Overflow {
  const overflow = get(OVERFLOW) ?? 'drop-head';
  return overflow === 'drop-head' && get(FOLLOW) !== undefined ? 'reject-publish' : overflow;
}

/** Says whether a queue would refuse one of so many publishes, if it delivered nothing meanwhile. */
export function refusesAny(
  settings: QueueSettings,
  { ready, readyBytes }: QueueStatus,
  count: number,
  bodyBytes: number,
): boolean {
  if (overflowOf(settings.get) === 'drop-head') return false;
  return (
    ready + count > (settings.get(MAX_LENGTH) ?? Infinity) ||
    readyBytes + bodyBytes > (settings.get(MAX_LENGTH_BYTES) ?? Infinity)
  );
}

class LengthLimit implements QueueBehaviour {
  private maxLength = Infinity;
  private maxBytes = Infinity;
  private overflow: Overflow = 'drop-head';

  constructor(private readonly queue: QueueView) {}

  configure(): void {
    this.maxLength = this.queue.setting(MAX_LENGTH) ?? Infinity;
    this.maxBytes = this.queue.setting(MAX_LENGTH_BYTES) ?? Infinity;
    this.overflow = overflowOf((setting) => this.queue.setting(setting));
  }

  isFullFor(message: Message): boolean {
    return (
      this.queue.readyCount >= this.maxLength || this.queue.readyBytes + message.bodySize > this.maxBytes
    );
  }

  refuses(message: Message): boolean {
    const { queue, overflow } = this;
    if (overflow === 'drop-head' || !this.isFullFor(message)) return false;
    if (overflow === 'reject-publish-dlx' && queue.type.deadLettersRefusedPublishes)
      queue.deadLetter(message, 'maxlen');
    return true;
  }

  drop(): boolean {
    const { queue } = this;
    if (this.overflow !== 'drop-head') return false;
    const excess = queue.readyCount - this.maxLength;
    if (excess <= 0 && queue.readyBytes <= this.maxBytes) return false;
    if (queue.type.deliversBeforeDropping && queue.canDeliver) return false;
    return queue.dropOldest(Math.max(excess, 1), 'maxlen');
  }
}
