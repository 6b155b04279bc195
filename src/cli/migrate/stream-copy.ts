import type { Message } from '../../modules/broker/message/message.js';
import type { Delivery } from '../../modules/shovels/client/amqp-client.js';
import { type Reading, Source, STREAM_OFFSET, streamOffsetOf } from '../../modules/shovels/source.js';
import { type OnStall, PREFETCH, QueueMove } from './queue-move.js';

/** Each copy has the offset of its original here, which is how a later run knows where to go on. */
const ORIGINAL_OFFSET = 'x-migrated-offset';
/** A stream does not say where it ends, so a reader that gets nothing for this long takes itself to be there. */
const QUIET_MS = { round: 200, final: 1000 };
/** A round ends at the latest this long after it has reached its goal, however busy the stream is. */
const OVERTIME_MS = 1000;

/** Copies one stream, which keeps its messages. */
export class StreamCopy extends QueueMove {
  private nextOffset: number | 'first' | undefined = undefined;
  private lastSentOffset = -1;
  private isComplete = false;

  /** Its consumers take nothing away, so they may stay. RabbitMQ's count of a stream lags by some seconds. */
  override async measure(): Promise<void> {
    if (this.nextOffset === undefined) this.left = (await this.count('from'))?.ready ?? 0;
  }

  override async round(onStall: OnStall, isFinal: boolean): Promise<void> {
    if (this.isComplete) return;
    const { clock, from } = this.brokers;
    const start = (this.nextOffset ??= await this.findStart());
    const goal = isFinal ? await this.lastValue('from', 'last', 1, STREAM_OFFSET) : 0;
    if (goal === undefined && (await this.count('from'))?.ready)
      throw new Error('RabbitMQ is slow to show where it ends');
    if (goal !== undefined) {
      let deadlineMs: number | undefined;
      const isEnough = (last: Delivery): boolean =>
        streamOffsetOf(last)! >= goal &&
        clock.monotonicMs() >= (deadlineMs ??= clock.monotonicMs() + OVERTIME_MS);
      const reading = { ...this.reading(start, isFinal), isEnough };
      await from.using(this.queue.vhost, async (client) => {
        const source = new Source(client, reading, clock);
        await this.drain(source, onStall).finally(() => this.resumeAt(source.nextStreamOffset ?? start));
      });
      if (isFinal && !(Number(this.nextOffset) > goal))
        throw new Error(`its copy has not reached the offset ${goal}`);
    }
    this.isComplete = isFinal;
    if (isFinal) this.left = 0;
  }

  protected override restore(delivery: Delivery): Message {
    this.lastSentOffset = Math.max(this.lastSentOffset, streamOffsetOf(delivery)!);
    return delivery.message.edited({
      headers: { [STREAM_OFFSET]: undefined, [ORIGINAL_OFFSET]: streamOffsetOf(delivery) },
    });
  }

  /** A stream marks nothing as redelivered, so those that were sent and not confirmed are counted here. */
  private resumeAt(offset: number | 'first'): void {
    this.nextOffset = offset;
    if (offset !== 'first') this.repeats += Math.max(this.lastSentOffset + 1 - offset, 0);
  }

  private async findStart(): Promise<number | 'first'> {
    const stored = (await this.count('to'))?.ready ?? 0;
    if (stored === 0) return 'first';
    // The newest message is a copy, unless publishers have begun to use NestMQ.
    const last =
      (await this.lastValue('to', 'last', 1, ORIGINAL_OFFSET)) ??
      (await this.lastValue('to', 'first', stored, ORIGINAL_OFFSET));
    if (last === undefined) return 'first';
    this.left = Math.max(this.left - stored, 0);
    return last + 1;
  }

  /** Reads up to `limit` messages, and gives the last value that one had in the header. */
  private lastValue(
    side: 'from' | 'to',
    start: string,
    limit: number,
    header: string,
  ): Promise<number | undefined> {
    return this.brokers[side].using(this.queue.vhost, async (client) => {
      const source = new Source(client, { ...this.reading(start, true), limit }, this.brokers.clock);
      let value: number | undefined;
      for (await source.start(); !source.isDone;) {
        const deliveries = await source.next(PREFETCH);
        for (const delivery of deliveries) value = streamOffsetOf(delivery, header) ?? value;
        source.settle(deliveries);
      }
      return value;
    });
  }

  private reading(start: number | string, isFinal: boolean): Reading {
    const quietMs = isFinal ? QUIET_MS.final : QUIET_MS.round;
    return { queue: this.queue.name, prefetch: PREFETCH, arguments: { [STREAM_OFFSET]: start }, quietMs };
  }
}
