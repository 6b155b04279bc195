import type { FieldTable } from '../../codec/field-table.js';
import type { Clock } from '../../common/clock.js';
import { Deferred } from '../../common/deferred.js';
import { atMost } from '../../common/timers.js';
import { MIB } from '../broker/limits.js';
import type { AmqpClient, Delivery } from './client/amqp-client.js';

/** The socket is not read while the messages that wait hold this much, whatever the prefetch. */
const MAX_WAITING_BYTES = 16 * MIB;
const DELIVERY_OVERHEAD_BYTES = 256;
const GETS_AT_ONCE = 100;

export const STREAM_OFFSET = 'x-stream-offset';

export interface Reading {
  readonly queue: string;
  readonly prefetch: number;
  readonly arguments?: FieldTable;
  /** It ends after so many messages. */
  readonly limit?: number;
  /**
   * It ends when nothing has come for this long. The last acks then wait until the consumer is cancelled, so the
   * broker sends nothing past the limit. That would go back, and count towards a quorum queue's delivery limit.
   */
  readonly quietMs?: number;
  /** It ends once this says so of the last message that it took. Those on their way are still taken. */
  readonly isEnough?: (last: Delivery) => boolean;
  /** Takes messages without a consumer, whose leaving would delete an auto-delete queue. */
  readonly byGet?: boolean;
}

export function streamOffsetOf({ message }: Delivery, header: string = STREAM_OFFSET): number | undefined {
  const offset = message.header(header);
  return typeof offset === 'number' ? offset : undefined;
}

const weightOf = ({ message }: Delivery): number => message.size + DELIVERY_OVERHEAD_BYTES;

/** The messages that are taken from a queue, in order, until they are safe elsewhere. */
export class Source {
  private taken = 0;
  private waiting: Delivery[] = [];
  private waitingBytes = 0;
  private lastTaken: Delivery | undefined = undefined;
  /** The tags of the messages that are safe and not yet acked. */
  private readonly safeTags: number[] = [];
  private acked = 0;
  private isPastLimit = false;
  private state: 'new' | 'consuming' | 'cancelling' | 'ended' = 'new';
  private readonly limit: number;
  private readonly prefetch: number;
  private news: Deferred<true> | undefined = undefined;

  constructor(
    readonly client: AmqpClient,
    private readonly reading: Reading,
    private readonly clock: Clock,
  ) {
    this.limit = reading.limit ?? Infinity;
    this.prefetch = Math.min(reading.prefetch, this.limit);
  }

  get waitingCount(): number {
    return this.waiting.length;
  }

  get isDone(): boolean {
    return this.state === 'ended' && this.waiting.length === 0;
  }

  /** More came than its limit. Those are unacked on the channel, where a later reader's acks would cover them. */
  get hasSurplus(): boolean {
    return this.isPastLimit;
  }

  /** Where a later reader of the same stream has to start, if this one has had a message. */
  get nextStreamOffset(): number | undefined {
    const known = this.waiting[0] ?? this.lastTaken;
    const offset = known && streamOffsetOf(known);
    return offset === undefined || this.waiting.length > 0 ? offset : offset + 1;
  }

  async start(): Promise<void> {
    const { queue, byGet, arguments: args = {} } = this.reading;
    if (this.limit === 0) return void (this.state = 'ended');
    if (byGet) return;
    this.state = 'consuming';
    await this.client.consume(queue, this.prefetch, args, (delivery) => this.take(delivery));
  }

  /** Resolves with the oldest messages that are not settled. There may be none after `wake`, or at the end. */
  async next(max: number): Promise<Delivery[]> {
    if (this.lastTaken && this.reading.isEnough?.(this.lastTaken)) await this.end();
    if (this.waiting.length === 0 && this.state !== 'ended') {
      const goesOn =
        this.taken < this.limit && (await (this.reading.byGet ? this.fetch() : this.awaitNews()));
      if (!goesOn) await this.end();
    }
    this.client.ended.throwIfAborted();
    return this.waiting.slice(0, max);
  }

  readonly wake = (): void => this.news?.resolve(true);

  settle(safe: readonly Delivery[]): void {
    const settled = new Set(safe);
    this.waiting = this.waiting.filter((delivery) => !settled.has(delivery));
    for (const delivery of safe) {
      this.waitingBytes -= weightOf(delivery);
      this.safeTags.push(delivery.tag);
    }
    this.limitInput();
    const holdsAcks = this.reading.quietMs !== undefined && this.state === 'consuming';
    this.ack(holdsAcks ? this.limit - this.prefetch - this.acked : Infinity);
  }

  /** Sends the acks that it has held back, which lets a consumer that is not cancelled get more than the limit. */
  ackAll(): void {
    this.ack(Infinity);
  }

  private take(delivery: Delivery): void {
    if (this.taken >= this.limit) return void (this.isPastLimit = true);
    this.taken++;
    this.waiting.push((this.lastTaken = delivery));
    this.waitingBytes += weightOf(delivery);
    this.limitInput();
    this.wake();
  }

  private limitInput(): void {
    this.client.holdInput(this.state === 'consuming' && this.waitingBytes > MAX_WAITING_BYTES);
  }

  private async awaitNews(): Promise<boolean> {
    const { quietMs } = this.reading;
    this.client.ended.throwIfAborted();
    this.client.ended.addEventListener('abort', this.wake);
    const { promise } = (this.news = new Deferred());
    const news = await (quietMs === undefined ? promise : atMost(this.clock, quietMs, promise));
    this.client.ended.removeEventListener('abort', this.wake);
    return news === true;
  }

  private async fetch(): Promise<boolean> {
    while (
      this.taken < this.limit &&
      this.waiting.length < GETS_AT_ONCE &&
      this.waitingBytes < MAX_WAITING_BYTES
    ) {
      const delivery = await this.client.get(this.reading.queue);
      if (!delivery) return false;
      this.take(delivery);
    }
    return true;
  }

  private async end(): Promise<void> {
    if (this.state === 'consuming') {
      this.state = 'cancelling';
      this.limitInput();
      await this.client.cancel();
    }
    this.state = 'ended';
    this.ackAll();
  }

  private ack(maxCount: number): void {
    const tags = this.safeTags.sort((left, right) => left - right).splice(0, Math.max(maxCount, 0));
    this.acked += tags.length;
    if (tags.length === 0) return;
    // One ack covers all earlier tags, which it may not while an earlier message still waits.
    if (tags.at(-1)! < (this.waiting[0]?.tag ?? Infinity)) this.client.ack(tags.at(-1)!, true);
    else for (const tag of tags) this.client.ack(tag, false);
  }
}
