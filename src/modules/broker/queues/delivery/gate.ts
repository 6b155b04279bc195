import type { Behaviours } from '../behaviours.js';
import type { Entry } from '../entry.js';
import type { Failures } from '../features/failures.js';
import type { QueueCore } from '../queue-core.js';
import type { Subscriber } from '../queue-handle.js';

/**
 * - `deliver`: the message goes out.
 * - `hold`: it stays first in line, and all that is behind it waits.
 * - `park`: another message holds its order key, so it steps aside and lets others pass.
 * - `isolate`: it may be a poison message, and goes only to a consumer that holds nothing else.
 */
export type Verdict = 'deliver' | 'hold' | 'park' | 'isolate';

/** Decides whether a message may go out. Every delivery and every `basic.get` passes through `decide`. */
export class Gate {
  /** A queue is paused until it is first configured, and whenever an operator pauses it. */
  paused = true;

  constructor(
    private readonly queue: Pick<QueueCore, 'consumers' | 'orderKeys' | 'limits'>,
    private readonly behaviours: Pick<Behaviours, 'holds'>,
    private readonly failures: Pick<Failures, 'retryDelays' | 'expectsLosses'>,
  ) {}

  /** The queue is paused, or a limit holds all of it back. The lanes see to the limits of single keys. */
  get isClosed(): boolean {
    return this.paused || this.queue.limits?.holdOnQueue() !== undefined;
  }

  /** The consumer whose turn it is, if any has room. */
  nextConsumer(): Subscriber | undefined {
    return this.isClosed ? undefined : this.queue.consumers.peek();
  }

  /** Says whether nothing holds the whole queue back, while `entry` is its next message. */
  isOpenFor(entry: Entry): boolean {
    return !this.isClosed && !this.behaviours.holds(entry);
  }

  /** `subscriber` is absent for a `basic.get`. A message that is let through has taken its order key. */
  decide(entry: Entry, subscriber: Subscriber | undefined): Verdict {
    if (!this.isOpenFor(entry)) return 'hold';
    if (entry.orderKey !== undefined && !this.queue.orderKeys().claim(entry.orderKey, entry.id))
      return 'park';
    if (entry.suspectedPoison && subscriber && this.failures.retryDelays(subscriber))
      return this.failures.expectsLosses ? 'hold' : 'isolate';
    return 'deliver';
  }
}
