import type { Channel, ConsumeMessage } from 'amqplib';
import Denque from 'denque';
import type { Connection } from '../connection/connection.js';

const MAX_PREFETCH = 512;
/** The prefetch shrinks for large messages, so that a slow loop does not fill its process with them. */
const READ_AHEAD_BYTES = 16 * 1024 * 1024;

/** One consumer of a stream, on a channel of its own, whose messages are taken one by one. */
export class StreamCursor {
  /** The channel has closed, or the broker has cancelled the consumer. */
  isOver = false;
  private readonly received = new Denque<ConsumeMessage>();
  private unackedCount = 0;
  private prefetch: number;
  /** It follows a large message at once, and small ones slowly. */
  private expectedBytes = 0;
  private arrived: (() => void) | undefined;

  private constructor(
    private readonly channel: Channel,
    private readonly maxPrefetch: number,
  ) {
    this.prefetch = maxPrefetch;
    channel.on('close', () => this.receive(null));
  }

  static async open(
    connection: Connection,
    stream: string,
    offset: number,
    endOffset: number,
  ): Promise<StreamCursor> {
    const channel = await connection.channel();
    const cursor = new StreamCursor(channel, Math.min(endOffset - offset, MAX_PREFETCH));
    await channel.prefetch(cursor.prefetch);
    await channel.consume(stream, (message) => cursor.receive(message), {
      arguments: { 'x-stream-offset': { '!': 'long', value: offset }, 'x-read-ahead': true },
    });
    return cursor;
  }

  take(): ConsumeMessage | undefined {
    const message = this.received.shift();
    // The broker may hold back before the prefetch is used up, so an ack also goes whenever no message is left.
    if (message && (++this.unackedCount >= this.prefetch / 4 || this.received.isEmpty())) this.ack(message);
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
    if (message) {
      this.received.push(message);
      this.fitPrefetchTo(message.content.length);
    } else this.isOver = true;
    this.arrived?.();
  }

  private fitPrefetchTo(bytes: number): void {
    this.expectedBytes = Math.max(bytes, 0.9 * this.expectedBytes);
    // Powers of two keep it from changing with every message.
    const fitting = 2 ** Math.floor(Math.log2(READ_AHEAD_BYTES / this.expectedBytes));
    const prefetch = Math.min(Math.max(fitting, 1), this.maxPrefetch);
    if (prefetch === this.prefetch) return;
    this.prefetch = prefetch;
    // It fails only if the channel closes, which ends the cursor.
    this.channel.prefetch(prefetch).catch(() => undefined);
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
