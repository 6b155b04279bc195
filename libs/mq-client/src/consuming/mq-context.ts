import type { Message } from 'amqplib';
import { offsetOf } from '../streams/position.js';
import type { MqChildOutcome } from '../jobs/job-types.js';
import type { Delivery } from './delivery.js';
import { RmqCompatibleContext } from './rmq-compatible-context.js';

/** A message's AMQP properties. Those that its publisher did not set are `undefined`. */
export interface MqReceivedProperties {
  readonly contentType?: string;
  readonly contentEncoding?: string;
  readonly headers?: Record<string, unknown>;
  /** 2 for a persistent message. */
  readonly deliveryMode?: number;
  readonly priority?: number;
  readonly correlationId?: string;
  readonly replyTo?: string;
  readonly expiration?: string;
  readonly messageId?: string;
  /** In seconds since 1970. */
  readonly timestamp?: number;
  readonly type?: string;
  readonly userId?: string;
  readonly appId?: string;
}

/** What a handler gets from `@Ctx()`. For a batch, it describes the first message and settles them all. */
export class MqContext extends RmqCompatibleContext {
  #deliveries: readonly Delivery[];
  #items: readonly MqContext[] | undefined;
  #batchSignal: AbortSignal | undefined;
  readonly #isItem: boolean;

  /** @internal */
  constructor(deliveries: readonly Delivery[], isItem: boolean = false) {
    super();
    this.#deliveries = deliveries;
    this.#isItem = isItem;
  }

  get queue(): string {
    return this.#first.source.queue;
  }

  /** The same on every attempt. A message from another library may have none. */
  get messageId(): string | undefined {
    return this.#first.messageId;
  }

  /** Present if the message was sent with `enqueue` or `enqueueAll`. */
  get jobId(): string | undefined {
    return this.#first.jobId;
  }

  /** 1 at first, 2 on the first retry. */
  get attempt(): number {
    return this.#first.attempt;
  }

  /** Whether a handler may have seen this message before. */
  get redelivered(): boolean {
    return this.#first.message.fields.redelivered || this.attempt > 1 || this.#first.deferrals > 0;
  }

  /** The message's place in the stream that the queue follows. It is the same on every attempt. */
  get offset(): number | undefined {
    return offsetOf(this.headers);
  }

  /** For the tick of a schedule, the time that it was due at, however late it runs. */
  get scheduledAt(): Date | undefined {
    const atMs = this.headers['x-scheduled-at'];
    return typeof atMs === 'number' ? new Date(atMs) : undefined;
  }

  /** For the tick of a schedule, that schedule's id. */
  get scheduleId(): string | undefined {
    const id = this.headers['x-schedule-id'];
    return typeof id === 'string' ? id : undefined;
  }

  get exchange(): string {
    return this.#first.exchange;
  }

  get routingKey(): string {
    return this.#first.routingKey;
  }

  get headers(): Record<string, unknown> {
    return this.#first.headers;
  }

  get properties(): MqReceivedProperties {
    return this.#first.message.properties;
  }

  get rawBody(): Buffer {
    return this.#first.message.content;
  }

  /** Aborts when the attempt is over while the call runs: it timed out, was cancelled, lost its channel, or shutdown gave up on it. */
  get signal(): AbortSignal {
    if (this.#deliveries.length === 1) return this.#first.signal;
    return (this.#batchSignal ??= AbortSignal.any(this.#deliveries.map(({ signal }) => signal)));
  }

  /** Aborts as soon as shutdown or an unsubscribe begins, so that a long job can save its place and settle. */
  get stopping(): AbortSignal {
    return this.#first.stopping;
  }

  /** One context for each payload of a batch, in the same order. */
  get items(): readonly MqContext[] {
    return (this.#items ??= this.#deliveries.map((delivery) => new MqContext([delivery], true)));
  }

  /** Starts the attempt's time again, to show that a long job is making progress. */
  touch(): void {
    this.#first.touch();
  }

  /** Tells whoever asks for the job's status how far it has come, in up to 4 KiB of JSON. It also touches. */
  progress(progress: unknown): void {
    this.#first.source.jobs.reportProgress(this.#first, progress);
    this.touch();
  }

  /** In the `after` job of `enqueueAll`: how each child ended, in their order, read a page at a time. */
  children<Result = unknown>(): AsyncGenerator<MqChildOutcome<Result>, void> {
    const { jobId, source } = this.#first;
    if (jobId === undefined)
      throw new Error('context.children is for the `after` job of enqueueAll, and this message is no job');
    return source.jobs.named(jobId).children<Result>();
  }

  override getMessage(): Message {
    return this.#first.message;
  }

  ack(): void {
    for (const delivery of this.#deliveries) delivery.ack();
  }

  /** Acks, and gives a job its result. It is for one of `items`, or wherever else no return value can. */
  complete(result: unknown): void {
    for (const delivery of this.#deliveries) delivery.setResult(result);
    this.ack();
  }

  /** Acts like throwing `error`. */
  nack(error: unknown = new Error('the handler nacked it')): void {
    const unsettled = this.#deliveries.filter(({ settled }) => !settled);
    for (const delivery of unsettled) delivery.fail({ error });
    // The call of a batch goes on with its other items.
    if (!this.#isItem) for (const delivery of unsettled) delivery.abort(error);
  }

  /** The same as `nack`. On one of `items`, it fails that message and no other. */
  fail(error?: unknown): void {
    this.nack(error);
  }

  /** @internal Leaves out the items of a batch that pipes have refused. */
  narrowTo(deliveries: readonly Delivery[]): void {
    this.#deliveries = deliveries;
    this.#items = undefined;
  }

  get #first(): Delivery {
    return this.#deliveries[0]!;
  }
}

/** A message taken with `MqClient.get`. It returns to its queue if the app ends before `ack` or `nack`. */
export class MqMessage<Payload = unknown> extends MqContext {
  readonly payload: Payload;

  /** @internal */
  constructor(delivery: Delivery) {
    super([delivery]);
    this.payload = delivery.payload as Payload;
  }
}
