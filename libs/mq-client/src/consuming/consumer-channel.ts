import { setTimeout as pause } from 'node:timers/promises';
import type { Channel, Message } from 'amqplib';
import type { Connection } from '../connection/connection.js';
import { sendSettle, supportsLongJobs, traceRoute } from '../connection/extensions.js';
import { ChannelJobs } from '../jobs/channel-jobs.js';
import type { MqRuntime } from '../mq-runtime.js';
import { type Outgoing, withoutSpentHeaders } from '../publishing/outgoing.js';
import { DIRECT_REPLY_QUEUE, failureReply } from '../publishing/replies.js';
import { messageOf, quote } from '../text.js';
import { within } from '../within.js';
import { AckRun } from './ack-run.js';
import { Delivery, type DeliverySource } from './delivery.js';
import { type Failure, INTERNAL_FAILURE, publicFailureOf, reasonOf } from './failure.js';
import { fieldsOf, logFailure, logVerdict } from './failure-log.js';
import type { ReleaseCost } from './prefetch-window.js';
import { republish } from './republish.js';
import { type FailureRules, type Verdict, verdictOn } from './verdict.js';

const REQUEUE_PAUSE_MS = 1_000;
const CLOSE_TIMEOUT_MS = 2_000;

export interface ConsumerChannelOptions extends FailureRules {
  readonly queue: string;
  readonly brokerQueue: string;
  readonly noAck: boolean;
  readonly stopping: AbortSignal;
}

/** A channel that receives from one queue, and settles what it received. */
export class ConsumerChannel implements DeliverySource {
  readonly queue: string;
  readonly brokerQueue: string;
  readonly stopping: AbortSignal;
  readonly supportsLongJobs: boolean;
  readonly releaseCost: ReleaseCost;
  readonly jobs: ChannelJobs;
  open = true;
  /** The deliveries of whose end the broker has not been told. */
  readonly unsettled = new Set<Delivery>();
  /** Those of them that came before the broker's present consumer. */
  earlier = new Set<Delivery>();
  /** Replies and failures that are still on their way to the broker. */
  private readonly pendingSends = new Set<Promise<unknown>>();
  private readonly acks = new AckRun((message) => this.write(() => this.amqp.ack(message, true)));

  constructor(
    private readonly runtime: MqRuntime,
    readonly connection: Connection,
    readonly amqp: Channel,
    private readonly options: ConsumerChannelOptions,
  ) {
    this.queue = options.queue;
    this.brokerQueue = options.brokerQueue;
    this.stopping = options.stopping;
    this.supportsLongJobs = supportsLongJobs(amqp);
    // NestMQ 0.1 cannot release, and counts a nack as an attempt.
    this.releaseCost = this.supportsLongJobs ? 'nothing' : connection.extended ? 'attempt' : 'redelivery';
    this.jobs = new ChannelJobs(runtime, this, options.noAck, (send) => this.write(send));
    amqp.on('close', () => this.end());
  }

  accept(message: Message): Delivery {
    const delivery = new Delivery(message, this);
    this.unsettled.add(delivery);
    return delivery;
  }

  ack(delivery: Delivery): void {
    if (!this.forget(delivery) || this.options.noAck) return;
    const { message, result } = delivery;
    if (!result && this.acks.join(message)) return;
    this.writeSettlement(delivery, () =>
      result ? sendSettle(this.amqp, message, { 'x-outcome': 'complete' }, result) : this.amqp.ack(message),
    );
  }

  touch(delivery: Delivery): void {
    if (this.supportsLongJobs && !this.options.noAck && this.unsettled.has(delivery))
      this.write(() => sendSettle(this.amqp, delivery.message, { 'x-outcome': 'touch' }));
  }

  /** Asks the broker by which exchanges the message came. If it cannot say, there are none. */
  async traceRoute({ exchange, routingKey, headers }: Delivery): Promise<string[]> {
    const message = { exchange, routingKey, headers: withoutSpentHeaders(headers) };
    return this.connection.declare((side) => traceRoute(side, this.brokerQueue, message)).catch(() => []);
  }

  /**
   * Whether a message that has not started can go back unharmed. RabbitMQ's quorum queues count a
   * redelivery towards their delivery limit, so there a message goes back only once.
   */
  canRelease({ headers }: Delivery): boolean {
    if (this.options.noAck) return false;
    return (
      this.releaseCost === 'nothing' || (this.releaseCost === 'redelivery' && !headers['x-delivery-count'])
    );
  }

  release(delivery: Delivery): void {
    if (!this.forget(delivery)) return;
    if (this.supportsLongJobs)
      this.writeSettlement(delivery, () =>
        sendSettle(this.amqp, delivery.message, { 'x-outcome': 'release' }),
      );
    else this.writeSettlement(delivery, () => this.amqp.nack(delivery.message));
  }

  fail(delivery: Delivery, failure: Failure, callStopped?: Promise<void>): void {
    const { message, awaitsReply } = delivery;
    if (awaitsReply) {
      delivery.awaitsReply = false;
      void this.reply(
        () => failureReply(message, publicFailureOf(failure)),
        () => failureReply(message, INTERNAL_FAILURE),
      );
    }
    const report = (fate: string): void => logFailure(this.runtime.log, delivery, failure, fate);
    const settle = (send: () => void | Promise<void>): void => {
      const sending = callStopped ? callStopped.then(send) : send();
      if (sending) void this.track(sending);
    };
    // A handler that heeds its signal throws, which is no failure.
    if (delivery.isCancelled) return settle(() => this.ack(delivery));
    if (delivery.settled || this.options.noAck) {
      this.forget(delivery);
      return report('it was already acknowledged');
    }
    if (!this.open) return report('its channel has closed, so the broker delivers it again');
    // A reply queue may have no reader, so only a caller that waits on its own channel counts as told.
    if (String(message.properties.replyTo).startsWith(DIRECT_REPLY_QUEUE)) {
      settle(() => this.ack(delivery));
      return report('the caller is told');
    }
    const verdict = verdictOn(delivery, failure, this.options);
    logVerdict(this.runtime.log, this.connection, delivery, failure, verdict);
    const isNative = verdict.outcome === 'defer' ? this.supportsLongJobs : this.connection.extended;
    const reason = reasonOf(failure);
    settle(() =>
      isNative
        ? this.settleInBroker(delivery, reason, verdict)
        : this.settleByCopy(delivery, reason, verdict),
    );
  }

  reply(compose: () => Outgoing, orElse: () => Outgoing): Promise<boolean> {
    const send = async (message: () => Outgoing): Promise<boolean> => {
      await this.runtime.publisher.publish(message());
      return true;
    };
    const sending = send(compose).catch((error: unknown) => {
      const { queue } = this;
      this.runtime.log.error(
        `Cannot answer a request from ${quote(queue)}: ${messageOf(error)}`,
        { queue },
        undefined,
      );
      return send(orElse).catch(() => false);
    });
    return this.track(sending);
  }

  /** Resolves when the replies and failures so far, and those that they lead to, have been sent. */
  async flush(): Promise<void> {
    while (this.pendingSends.size > 0) await Promise.all(this.pendingSends);
    this.acks.send();
  }

  /** A clean close returns what is unsettled, and counts no attempt against it. */
  async close(): Promise<void> {
    if (!this.open) return;
    this.acks.send();
    this.end();
    await within(CLOSE_TIMEOUT_MS, this.amqp.close());
  }

  private end(): void {
    this.open = false;
    const lost = [...this.unsettled];
    this.unsettled.clear();
    this.earlier.clear();
    const reason = new Error('the delivery can no longer be acked');
    for (const delivery of lost) delivery.abort(reason);
  }

  /** Says whether the delivery was unsettled. */
  private forget(delivery: Delivery): boolean {
    this.jobs.flush(delivery.message);
    if (this.earlier.size > 0) this.earlier.delete(delivery);
    return this.unsettled.delete(delivery);
  }

  private settleInBroker(
    delivery: Delivery,
    reason: string,
    { outcome, delayMs, limitMs, scope }: Verdict,
  ): void {
    if (!this.forget(delivery)) return;
    const headers = {
      'x-outcome': outcome,
      'x-retry-after': delayMs,
      'x-defer-limit': limitMs,
      'x-defer-scope': scope,
      'x-error': reason,
    };
    this.writeSettlement(delivery, () => sendSettle(this.amqp, delivery.message, headers));
  }

  /** The original is acked only once its copy is confirmed, so a crash between them repeats it. */
  private async settleByCopy(delivery: Delivery, reason: string, verdict: Verdict): Promise<void> {
    if (!this.open) return;
    try {
      await republish(this.runtime, this.connection, delivery, reason, verdict);
      this.ack(delivery);
    } catch (error) {
      const line = `A failed message goes back to ${quote(this.queue)}: ${messageOf(error)}`;
      this.runtime.log.error(line, fieldsOf(delivery), undefined);
      await pause(REQUEUE_PAUSE_MS);
      if (this.forget(delivery)) this.writeSettlement(delivery, () => this.amqp.nack(delivery.message));
    }
  }

  private track<Result>(sending: Promise<Result>): Promise<Result> {
    const tracked = sending.finally(() => this.pendingSends.delete(tracked));
    this.pendingSends.add(tracked);
    return tracked;
  }

  private writeSettlement({ message }: Delivery, send: () => void): void {
    this.write(() => {
      send();
      this.acks.noteSettled(message);
    });
  }

  private write(send: () => void): void {
    try {
      if (this.open) send();
    } catch {
      // The connection is closing, and the broker takes back what is unsettled.
    }
  }
}
