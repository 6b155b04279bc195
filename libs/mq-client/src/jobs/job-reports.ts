import type { Channel, Message } from 'amqplib';
import type { Connection } from '../connection/connection.js';
import { hasCapability, sendSettle } from '../connection/extensions.js';
import { checkOpaque, toJson } from '../json-serializer.js';

/** These are the broker's limits, past which it would close the channel. */
const MAX_BYTES = { result: 256 * 1024, progress: 4 * 1024 };
const MAX_DEPTH = 128;
/** A handler may report from a tight loop, and only its latest word matters. */
const PROGRESS_EVERY_MS = 100;

/** Tells the broker what the handlers on one channel say of their jobs. */
export class JobReports {
  readonly isSupported: boolean;
  private readonly unsent = new Map<Message, Buffer>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly channel: Channel,
    /** Sends, unless the channel has closed. */
    private readonly write: (send: () => void) => void,
  ) {
    this.isSupported = hasCapability(channel, 'nestmq.jobs');
  }

  /** Throws if the broker would not take the value. */
  encode(kind: 'result' | 'progress', value: unknown): Buffer {
    checkOpaque(value);
    const { body } = toJson(value);
    const maxBytes = Math.min(MAX_BYTES[kind], this.connection.maxMessageBytes);
    if (body.length > maxBytes)
      throw new RangeError(`a job's ${kind} may have ${maxBytes} bytes, and this has ${body.length}`);
    if (body.length > 2 * MAX_DEPTH && isDeeperThan(JSON.parse(body.toString()), MAX_DEPTH))
      throw new RangeError(`a job's ${kind} may be nested ${MAX_DEPTH} levels deep`);
    return body;
  }

  progress(message: Message, body: Buffer): void {
    this.unsent.set(message, body);
    if (!this.timer) this.sendAll();
  }

  /** It has to be called before the message is settled, after which the broker takes no report of it. */
  flush(message: Message): void {
    const body = this.unsent.size > 0 ? this.unsent.get(message) : undefined;
    if (!body) return;
    this.unsent.delete(message);
    this.write(() => sendSettle(this.channel, message, { 'x-outcome': 'progress' }, body));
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
