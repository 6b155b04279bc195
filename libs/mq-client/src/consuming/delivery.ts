import type { Message } from 'amqplib';
import type { MqJob } from '../jobs/job.js';
import { JOB_ID_HEADER, type Outgoing } from '../publishing/outgoing.js';
import type { Failure } from './failure.js';

/** What a channel does for those of its deliveries that are jobs. */
export interface DeliveryJobs {
  /** Throws if the broker would not take the value. */
  reportProgress(delivery: Delivery, progress: unknown): void;
  /** Gives a job's result as it is sent, and throws if the broker would not take it. */
  encodeResult(result: unknown): Buffer | undefined;
  named(id: string): MqJob;
}

/** The channel that a delivery came on, which alone can settle it. */
export interface DeliverySource {
  /** The queue as its handlers name it. */
  readonly queue: string;
  /** The queue as the broker names it, which differs for a broadcast. */
  readonly brokerQueue: string;
  /** Aborts when shutdown or an unsubscribe begins. */
  readonly stopping: AbortSignal;
  readonly jobs: DeliveryJobs;
  ack(delivery: Delivery): void;
  /** The broker hears of the failure only after `callStopped`, if that is given. */
  fail(delivery: Delivery, failure: Failure, callStopped?: Promise<void>): void;
  touch(delivery: Delivery): void;
  /** Sends `orElse` if the reply cannot be sent, and resolves with whether the broker confirmed either. */
  reply(compose: () => Outgoing, orElse: () => Outgoing): Promise<boolean>;
}

/** The handler call that a delivery is part of. */
export interface RunningCall {
  readonly deliveries: readonly Delivery[];
  /** Aborts when shutdown or an unsubscribe begins. */
  readonly stopping: AbortSignal;
  /** Starts the call's time again. */
  touch(): void;
  /** Aborts the signal, and waits a short while for `work`, which has outlived its attempt. */
  stop(work: Promise<unknown>, reason: unknown): Promise<void>;
}

/** A received message, which is settled at most once. */
export class Delivery {
  readonly headers: Record<string, unknown>;
  /** Where it was first published, even if it has been through a retry queue since. */
  readonly exchange: string;
  readonly routingKey: string;
  readonly attempt: number = 1;
  /** The exchanges whose bindings brought it into the queue, if the broker has been asked. */
  routedBy: readonly string[] | undefined;
  payload: unknown;
  failure: Failure | undefined;
  settled = false;
  /** Whether a caller waits, and has had no answer yet. */
  awaitsReply: boolean;
  /** Set when a handler starts on it. */
  call: RunningCall | undefined;
  /** For a handler that answers its caller in a form of its own, and so has to tell it of a timeout. */
  onTimeout: ((failure: Failure) => void) | undefined;
  timedOut = false;
  /** What its job came to, which is sent in place of a plain ack. */
  result: Buffer | undefined;
  /** Its job was cancelled, so the broker takes any settlement as an ack. */
  isCancelled = false;
  private holds = 0;
  private ackIsWanted = false;
  private controller: AbortController | undefined;

  constructor(
    readonly message: Message,
    readonly source: DeliverySource,
  ) {
    const { fields, properties } = message;
    const headers: Record<string, unknown> = properties.headers ?? {};
    this.headers = headers;
    this.exchange = fields.exchange;
    this.routingKey = fields.routingKey;
    this.awaitsReply = this.isRequest;
    if (headers['x-original-queue'] !== source.brokerQueue) return;
    const { 'x-original-exchange': exchange, 'x-original-routing-key': routingKey } = headers;
    if (typeof exchange === 'string') this.exchange = exchange;
    if (typeof routingKey === 'string') this.routingKey = routingKey;
    this.attempt = Math.max(Math.trunc(Number(headers['x-attempt'])) || 1, 1);
  }

  get messageId(): string | undefined {
    return this.message.properties.messageId as string | undefined;
  }

  get jobId(): string | undefined {
    const id = this.headers[JOB_ID_HEADER];
    return typeof id === 'string' || typeof id === 'number' ? String(id) : undefined;
  }

  get isRequest(): boolean {
    return Boolean(this.message.properties.replyTo);
  }

  /** Whether it is settled, or its ack waits only for the confirm of an output, which has a deadline of its own. */
  get isDecided(): boolean {
    return this.settled || this.ackIsWanted;
  }

  /** How often it has been deferred since its last failed attempt. */
  get deferrals(): number {
    return Math.max(Number(this.headers['x-deferrals']) || 0, 0);
  }

  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  get stopping(): AbortSignal {
    return this.call?.stopping ?? this.source.stopping;
  }

  abort(reason: unknown): void {
    (this.controller ??= new AbortController()).abort(reason);
  }

  /** A running call keeps the delivery until it ends, so that the next message of its order key does not overlap it. */
  cancel(): void {
    this.isCancelled = true;
    if (!this.call) this.ack();
    // The call of a batch goes on with its other items.
    else if (this.call.deliveries.length === 1)
      this.abort(new DOMException('the job was cancelled', 'AbortError'));
  }

  /** Keeps what the handler returned, if this is a job. A result that cannot be stored fails the job for good. */
  setResult(result: unknown): void {
    if (result === undefined || this.isDecided || this.jobId === undefined) return;
    try {
      this.result = this.source.jobs.encodeResult(result);
    } catch (cause) {
      this.fail({ error: new Error("the job's result cannot be stored", { cause }), invalid: true });
    }
  }

  touch(): void {
    if (this.call) this.call.touch();
    else this.source.touch(this);
  }

  ack(): void {
    if (this.holds > 0) this.ackIsWanted = true;
    if (this.holds > 0 || this.settled) return;
    this.settled = true;
    this.source.ack(this);
  }

  /** Even after an ack, the failure is logged and a caller is told. */
  fail(failure: Failure, callStopped?: Promise<void>): void {
    if (this.failure) return;
    this.failure = failure;
    this.source.fail(this, failure, callStopped);
    this.settled = true;
  }

  /** Fails it. Whatever its handler does from then on has no effect on the message or its caller. */
  timeOut(failure: Failure, callStopped: Promise<void>): void {
    this.onTimeout?.(failure);
    this.timedOut = true;
    // A message that was acked in time has not failed, although its call is stopped.
    if (!this.settled || this.awaitsReply) this.fail(failure, callStopped);
  }

  /** A persistent request is acked only once its reply is confirmed, so that no crash loses both. */
  reply(compose: () => Outgoing, orElse: () => Outgoing): void {
    if (this.timedOut) return;
    const sending = this.source.reply(compose, orElse);
    if (this.message.properties.deliveryMode !== 2) return;
    this.holdAck();
    void sending.then((isConfirmed) => {
      if (!isConfirmed) this.fail({ error: new Error('its reply could not be sent') });
      this.releaseAck(isConfirmed);
    });
  }

  /** Keeps an ack back until as many calls of `releaseAck`, while an output of the handler is not confirmed. */
  holdAck(): void {
    this.holds++;
  }

  releaseAck(outputIsSafe: boolean): void {
    this.holds--;
    this.ackIsWanted &&= outputIsSafe;
    if (this.ackIsWanted) this.ack();
  }
}
