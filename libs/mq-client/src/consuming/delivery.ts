import type { Message } from 'amqplib';
import type { Outgoing } from '../publishing/outgoing.js';
import type { Failure } from './failure.js';

/** The channel that a delivery came on, which alone can settle it. */
export interface Source {
  /** The queue as its handlers name it. */
  readonly queue: string;
  /** The queue as the broker names it, which differs for a broadcast. */
  readonly brokerQueue: string;
  ack(delivery: Delivery): void;
  fail(delivery: Delivery, failure: Failure): void;
  reply(compose: () => Outgoing, orElse: () => Outgoing): Promise<void>;
  /** Aborts `controller` if the channel ends before the delivery is settled. */
  watch(delivery: Delivery, controller: AbortController): void;
}

/** A received message, which is settled at most once. */
export class Delivery {
  readonly headers: Record<string, unknown>;
  /** Where it was first published, even if it has been through a retry queue since. */
  readonly exchange: string;
  readonly routingKey: string;
  readonly attempt: number = 1;
  payload: unknown;
  failure: Failure | undefined;
  settled = false;
  /** A caller waits, and has had no answer yet. */
  awaitsReply: boolean;
  private holds = 0;
  private ackIsWanted = false;
  private controller: AbortController | undefined;

  constructor(
    readonly message: Message,
    readonly source: Source,
  ) {
    const { fields, properties } = message;
    const headers: Record<string, unknown> = properties.headers ?? {};
    this.headers = headers;
    this.exchange = fields.exchange;
    this.routingKey = fields.routingKey;
    this.awaitsReply = Boolean(properties.replyTo);
    if (headers['x-original-queue'] !== source.brokerQueue) return;
    const { 'x-original-exchange': exchange, 'x-original-routing-key': routingKey } = headers;
    if (typeof exchange === 'string') this.exchange = exchange;
    if (typeof routingKey === 'string') this.routingKey = routingKey;
    this.attempt = Math.max(Math.trunc(Number(headers['x-attempt'])) || 1, 1);
  }

  get messageId(): string | undefined {
    return this.message.properties.messageId as string | undefined;
  }

  get signal(): AbortSignal {
    if (!this.controller) this.source.watch(this, (this.controller = new AbortController()));
    return this.controller.signal;
  }

  ack(): void {
    if (this.holds > 0) this.ackIsWanted = true;
    if (this.holds > 0 || this.settled) return;
    this.settled = true;
    this.source.ack(this);
  }

  /** Even after an ack, the failure is logged and a caller is told. */
  fail(failure: Failure): void {
    if (this.failure) return;
    this.failure = failure;
    this.source.fail(this, failure);
    this.settled = true;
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
