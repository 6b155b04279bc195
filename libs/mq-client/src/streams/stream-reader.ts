import { setTimeout as pause } from 'node:timers/promises';
import type { Message } from 'amqplib';
import { checkText, MAX_NAME_BYTES } from '../checks.js';
import { refusalCode } from '../connection/connection.js';
import { backoffMs } from '../connection/connector.js';
import type { MqReceivedProperties } from '../consuming/mq-context.js';
import type { MqRuntime } from '../mq-runtime.js';
import type { MqReadOptions, MqSerializer } from '../options.js';
import { readBody } from '../read-body.js';
import { quote } from '../text.js';
import { encodePosition, offsetOf } from './position.js';
import { StreamCursor } from './stream-cursor.js';

/** A reader that gets nothing for this long asks whether retention has taken the rest of its range. */
const QUIET_MS = 2_000;

/** A message that `MqClient.read` gives. It needs no ack. */
export interface MqStreamMessage<Payload = unknown> {
  readonly offset: number;
  /** It is parsed when it is first used, so a body that cannot be parsed throws here and does not end the read. */
  readonly payload: Payload;
  readonly messageId: string | undefined;
  readonly exchange: string;
  readonly routingKey: string;
  readonly headers: Record<string, unknown>;
  readonly properties: MqReceivedProperties;
  readonly rawBody: Buffer;
}

interface Location {
  /** It changes when the stream is deleted and declared again. */
  readonly streamId: string;
  readonly offset: number;
}

/** One pass over a range of a stream. After a lost connection it goes on behind the last message that it gave. */
export class StreamReader<Payload> {
  private streamId: string | undefined;
  private offset = 0;
  private endOffset = 0;

  constructor(
    private readonly runtime: MqRuntime,
    private readonly stream: string,
  ) {}

  async *read({
    from = 'first',
    to = 'next',
  }: MqReadOptions): AsyncGenerator<MqStreamMessage<Payload>, void> {
    checkText('the stream', this.stream, 1, MAX_NAME_BYTES);
    const start = encodePosition('from', from);
    const end = to === Infinity ? undefined : encodePosition('to', to);
    this.runtime.heartbeats.isWanted = true;
    this.offset = await this.locate(start);
    this.endOffset = end === undefined ? Infinity : await this.locate(end);
    if (typeof end === 'number') this.endOffset = Math.min(this.endOffset, end);
    if (typeof start === 'number') this.reportStart(start);
    for (let failures = 0; this.offset < this.endOffset; failures++) {
      const before = this.offset;
      const cursor = await this.open();
      try {
        if (cursor) yield* this.drain(cursor);
      } finally {
        cursor?.close();
      }
      if (this.offset >= this.endOffset) return;
      if (this.offset > before) failures = 0;
      await pause(backoffMs(failures));
      this.skipTo(await this.locate(this.offset));
    }
  }

  private async *drain(cursor: StreamCursor): AsyncGenerator<MqStreamMessage<Payload>, void> {
    while (this.offset < this.endOffset) {
      const message = cursor.take();
      if (!message) {
        if (cursor.isOver) return;
        if (await cursor.wait(QUIET_MS)) continue;
        if (this.endOffset < Infinity && (await this.locate(this.offset)) >= this.endOffset) return;
        continue;
      }
      const offset = offsetOf(message.properties.headers)!;
      this.skipTo(offset);
      if (offset >= this.endOffset) return;
      this.offset = offset + 1;
      yield toStreamMessage(message, offset, this.runtime.settings.serializer);
    }
  }

  /** Resolves with `undefined` if the connection was lost meanwhile. */
  private async open(): Promise<StreamCursor | undefined> {
    const { consuming, settings } = this.runtime;
    const connection = await consuming.ready(settings.connectTimeoutMs);
    try {
      return await StreamCursor.open(connection, this.stream, this.offset, this.endOffset);
    } catch (error) {
      if (connection.open || refusalCode(error) !== undefined) throw error;
      return undefined;
    }
  }

  private async locate(from: string | number): Promise<number> {
    const { streamId, offset } = await this.runtime.operations.call<Location>({
      feature: 'read',
      queue: this.stream,
      operation: 'stream.locate',
      request: { from },
      timeoutMs: this.runtime.settings.connectTimeoutMs,
    });
    if ((this.streamId ??= streamId) !== streamId)
      throw new Error(`The stream ${quote(this.stream)} was deleted and declared again during a read`);
    return offset;
  }

  /** The broker moves a start that the stream does not have to its nearer end. */
  private reportStart(wanted: number): void {
    if (wanted <= this.offset) return this.reportMissed(wanted, this.offset);
    this.runtime.log.warn(
      `A read of ${quote(this.stream)} from offset ${wanted} starts at ${this.offset}, where the stream ends`,
    );
  }

  private skipTo(offset: number): void {
    if (offset <= this.offset) return;
    this.reportMissed(this.offset, offset);
    this.offset = offset;
  }

  private reportMissed(fromOffset: number, toOffset: number): void {
    const count = Math.min(toOffset, this.endOffset) - fromOffset;
    if (count <= 0) return;
    this.runtime.log.warn(
      `A read of ${quote(this.stream)} misses ${count} messages from offset ${fromOffset} on, which the stream no longer has`,
    );
  }
}

function toStreamMessage<Payload>(
  message: Message,
  offset: number,
  serializer: MqSerializer,
): MqStreamMessage<Payload> {
  const { fields, properties, content } = message;
  let parsed: { payload: Payload } | undefined;
  return {
    offset,
    get payload() {
      return (parsed ??= { payload: readBody(message, serializer) as Payload }).payload;
    },
    messageId: properties.messageId as string | undefined,
    exchange: fields.exchange,
    routingKey: fields.routingKey,
    headers: properties.headers ?? {},
    properties,
    rawBody: content,
  };
}
