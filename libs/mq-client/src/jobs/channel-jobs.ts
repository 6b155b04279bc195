import type { Channel, Message } from 'amqplib';
import type { Connection } from '../connection/connection.js';
import { hasCapability, sendSettle } from '../connection/extensions.js';
import type { Delivery, DeliveryJobs } from '../consuming/delivery.js';
import { checkOpaque, toJson } from '../json-serializer.js';
import type { MqRuntime } from '../mq-runtime.js';
import { MqJob } from './job.js';

/** These are the broker's limits, past which it would close the channel. */
const MAX_BYTES = { result: 256 * 1024, progress: 4 * 1024 };
const MAX_DEPTH = 128;
/** A handler may report from a tight loop, and only its latest word matters. */
const PROGRESS_EVERY_MS = 100;

interface ReceivingChannel {
  readonly connection: Connection;
  readonly amqp: Channel;
  readonly brokerQueue: string;
  readonly unsettled: ReadonlySet<Delivery>;
}

/** The jobs that one channel holds: it tells the broker what their handlers say, and hears of a cancellation. */
export class ChannelJobs implements DeliveryJobs {
  readonly isSupported: boolean;
  private readonly unsent = new Map<Message, Buffer>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly runtime: MqRuntime,
    private readonly channel: ReceivingChannel,
    private readonly noAck: boolean,
    /** Sends, unless the channel has closed. */
    private readonly write: (send: () => void) => void,
  ) {
    this.isSupported = hasCapability(channel.amqp, 'nestmq.jobs');
    channel.amqp.on('return', (notice: Message) => this.followCancel(notice));
  }

  named(id: string): MqJob {
    return new MqJob(this.runtime, this.channel.brokerQueue, id);
  }

  reportProgress(delivery: Delivery, progress: unknown): void {
    if (!this.isSupported)
      throw new Error('context.progress needs NestMQ, and this broker is another, or an older one');
    const body = this.encode('progress', progress);
    if (delivery.jobId === undefined || this.noAck || !this.channel.unsettled.has(delivery)) return;
    this.unsent.set(delivery.message, body);
    if (!this.timer) this.sendAll();
  }

  encodeResult(result: unknown): Buffer | undefined {
    return this.isSupported && !this.noAck ? this.encode('result', result) : undefined;
  }

  /** It has to be called before the message is settled, after which the broker takes no report of it. */
  flush(message: Message): void {
    const body = this.unsent.size > 0 ? this.unsent.get(message) : undefined;
    if (!body) return;
    this.unsent.delete(message);
    this.write(() => sendSettle(this.channel.amqp, message, { 'x-outcome': 'progress' }, body));
  }

  private followCancel({ properties }: Message): void {
    const tag: unknown = properties.headers?.['x-cancelled-tag'];
    if (tag !== undefined)
      [...this.channel.unsettled].find(({ message }) => message.fields.deliveryTag === tag)?.cancel();
  }

  /** Throws if the broker would not take the value. */
  private encode(kind: 'result' | 'progress', given: unknown): Buffer {
    const value = this.runtime.classSerializer.apply(given);
    checkOpaque(value);
    const { body } = toJson(value);
    const maxBytes = Math.min(MAX_BYTES[kind], this.channel.connection.maxMessageBytes);
    if (body.length > maxBytes)
      throw new RangeError(`a job's ${kind} may have ${maxBytes} bytes, and this has ${body.length}`);
    if (body.length > 2 * MAX_DEPTH && isDeeperThan(JSON.parse(body.toString()), MAX_DEPTH))
      throw new RangeError(`a job's ${kind} may be nested ${MAX_DEPTH} levels deep`);
    return body;
  }

  private sendAll(): void {
    this.timer =
      this.unsent.size > 0 ? setTimeout(() => this.sendAll(), PROGRESS_EVERY_MS).unref() : undefined;
    for (const message of this.unsent.keys()) this.flush(message);
  }
}

function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeperThan(inner, levels - 1));
}
