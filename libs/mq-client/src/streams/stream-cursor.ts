import type { Channel, ConsumeMessage } from 'amqplib';
import Denque from 'denque';
import type { Connection } from '../connection/connection.js';

const PREFETCH = 512;
/** A consumer of large messages gets fewer than its prefetch, so it also acks whenever it has none left. */
const ACK_EVERY = PREFETCH / 4;

/** One consumer of a stream, on a channel of its own, whose messages are taken one by one. */
export class StreamCursor {
  /** The channel has closed, or the broker has cancelled the consumer. */
  isOver = false;
  private readonly received = new Denque<ConsumeMessage>();
  private unackedCount = 0;
  private arrived: (() => void) | undefined;

  private constructor(private readonly channel: Channel) {
    channel.on('close', () => this.receive(null));
  }

  static async open(connection: Connection, stream: string, offset: number): Promise<StreamCursor> {
    const channel = await connection.channel();
    const cursor = new StreamCursor(channel);
    await channel.prefetch(PREFETCH);
    await channel.consume(stream, (message) => cursor.receive(message), {
      arguments: { 'x-stream-offset': { '!': 'long', value: offset } },
    });
    return cursor;
  }

  take(): ConsumeMessage | undefined {
    const message = this.received.shift();
    if (message && (++this.unackedCount >= ACK_EVERY || this.received.isEmpty())) this.ack(message);
    return message;
  }

  /** Resolves when a message comes or the cursor is over, or else with `false` after `timeoutMs`. */
  wait(timeoutMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, timeoutMs, false);
      this.arrived = () => {
        this.arrived = undefined;
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  /** It does not wait for the broker, which may be the reason for giving up. */
  close(): void {
    this.channel.close().catch(() => undefined);
  }

  private receive(message: ConsumeMessage | null): void {
    if (message) this.received.push(message);
    else this.isOver = true;
    this.arrived?.();
  }

  private ack(message: ConsumeMessage): void {
    this.unackedCount = 0;
    try {
      this.channel.ack(message, true);
    } catch {
      // The channel is closing. An ack only makes room for more, so nothing is lost.
    }
  }
}
