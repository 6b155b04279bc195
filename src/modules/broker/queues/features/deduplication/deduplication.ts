import { hash } from 'node:crypto';
import { Deadline } from '../../../broker-time.js';
import { Message } from '../../../message/message.js';
import type { MessageSeries } from '../../../ports/message-store.js';
import { describeResource } from '../../../quote.js';
import { DIGEST_BYTES } from './digest-ring.js';
import { DigestSet } from './digest-set.js';
import type { ComponentKind, QueueComponent } from '../../queue-component.js';
import type { QueueCore } from '../../queue-core.js';
import { SERIES } from '../../queue-storage.js';

const FORGOTTEN_PER_TURN = 5000;
/** Old ids are forgotten in batches, since a lookup checks the time itself. */
const SWEEP_SLACK_MS = 1000;
const NOT_STORED = 0;
/** An id is stored as a message with its digest as the body, after these bytes for no address and no properties. */
const EMPTY_HEAD_BYTES = 4;

export const deduplication: ComponentKind<Deduplication> = {
  series: [SERIES.dedupIds],
  create: ({ core }) => new Deduplication(core),
};

/**
 * The `x-dedup-id`s that a queue took within its window. The id of a durable message is stored beside
 * it, as a tiny message of its own. That of a transient one is not, or a restart would lose the
 * message and still drop its resend.
 */
export class Deduplication implements QueueComponent {
  private readonly seen = new DigestSet();
  private readonly deadline: Deadline;
  private readonly record = Buffer.alloc(EMPTY_HEAD_BYTES + DIGEST_BYTES);
  private readonly digest = this.record.subarray(EMPTY_HEAD_BYTES);
  private warned = false;

  constructor(
    private readonly queue: Pick<QueueCore, 'context' | 'definition' | 'settings' | 'storage' | 'nextId'>,
  ) {
    this.deadline = new Deadline(queue.context.clock, () => this.sweep());
  }

  private get series(): MessageSeries {
    return this.queue.storage.series(SERIES.dedupIds, true);
  }

  async recover(): Promise<void> {
    for await (const page of this.queue.storage.scan(this.series)) {
      for (const { id, message, enqueuedAtMs } of page)
        this.seen.add(message.bodyPieces()[0]!, enqueuedAtMs, id);
    }
    this.arm();
  }

  /** Says whether the queue has seen `dedupId` within its window. A `remember` that follows records this id. */
  examine(dedupId: string): 'new' | 'repeat' | 'no-room' {
    const { context, settings, definition } = this.queue;
    this.digest.write(hash('sha256', dedupId, 'binary'), 'binary');
    if (context.time.nowMs() < this.seen.addedAtMs(this.digest) + settings.dedupWindowMs) return 'repeat';
    if (this.seen.size >= context.limits.maxDedupIds) this.sweep();
    const full = this.seen.size >= context.limits.maxDedupIds;
    if (full && !this.warned) {
      const queue = describeResource('queue', definition.name, definition.vhost);
      context.log.warn(
        `The ${queue} refuses new deduplication ids: it holds ${this.seen.size}. Shorten x-dedup-window.`,
      );
    }
    this.warned = full;
    return full ? 'no-room' : 'new';
  }

  remember(durable: boolean): void {
    const enqueuedAtMs = this.queue.context.time.nowMs();
    const id = durable ? this.queue.nextId() : NOT_STORED;
    this.seen.add(this.digest, enqueuedAtMs, id);
    if (durable) {
      const message = new Message(this.record, 0, 2, 2, 4, 4, DIGEST_BYTES, undefined);
      this.series.append({ id, message, enqueuedAtMs, dueAtMs: 0, deliveryCount: 0, failedAttempts: 0 });
    }
    this.arm();
  }

  configure(): void {
    this.arm();
  }

  close(): void {
    this.deadline.cancel();
  }

  /** Sets the timer for the oldest id. */
  private arm(slackMs: number = SWEEP_SLACK_MS): void {
    const { context, settings } = this.queue;
    this.deadline.noLaterThan(this.seen.oldestAtMs + settings.dedupWindowMs + slackMs, context.time.nowMs());
  }

  private sweep(): void {
    const cutoffMs = this.queue.context.time.nowMs() - this.queue.settings.dedupWindowMs;
    let left = FORGOTTEN_PER_TURN;
    for (; left > 0 && this.seen.oldestAtMs <= cutoffMs; left--) {
      const id = this.seen.shift();
      if (id !== NOT_STORED) this.series.remove(id, DIGEST_BYTES);
    }
    this.arm(left === 0 ? 0 : SWEEP_SLACK_MS);
  }
}
