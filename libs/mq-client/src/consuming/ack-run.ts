import type { Message } from 'amqplib';
import { setImmediate } from '../event-loop.js';

/**
 * Joins the acks that come in the order of delivery into one frame for each turn of the event loop. That frame acks
 * every message up to its own, so a message joins only if all before it on the channel are settled.
 */
export class AckRun {
  private settledCount = 0;
  private highestSettledTag = 0;
  private last: Message | undefined;

  constructor(private readonly ackThrough: (message: Message) => void) {}

  /** To be called for each message whose settlement has been sent in another way. */
  noteSettled({ fields }: Message): void {
    this.settledCount++;
    this.highestSettledTag = Math.max(this.highestSettledTag, fields.deliveryTag);
  }

  /** Says whether it took the ack on. */
  join(message: Message): boolean {
    // A channel's tags count from 1, so these two agree only when none is left out.
    const previousTag = message.fields.deliveryTag - 1;
    if (this.settledCount !== previousTag || this.highestSettledTag !== previousTag) return false;
    this.noteSettled(message);
    if (!this.last) setImmediate(this.send);
    this.last = message;
    return true;
  }

  readonly send = (): void => {
    const { last } = this;
    this.last = undefined;
    if (last) this.ackThrough(last);
  };
}
