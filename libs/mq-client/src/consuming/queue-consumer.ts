import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Channel } from 'amqplib';
import { type Connection, refusalCode } from '../connection/connection.js';
import { backoffMs } from '../connection/connector.js';
import { deadLetterQueueOf } from '../connection/topology.js';
import type { MqRuntime } from '../mq-runtime.js';
import type { Outgoing } from '../publishing/outgoing.js';
import { HandlerSchedules } from '../schedules/handler-schedules.js';
import { ConsumerGroup, startOf } from '../streams/consumer-group.js';
import { messageOf, quote } from '../text.js';
import type { CallScheduler } from './call-scheduler.js';
import { ConsumerChannel } from './consumer-channel.js';
import { requireSupport } from './handler-checks.js';
import { planQueue, type QueuePlan, type Recipient } from './queue-plan.js';
import { QueueWorker } from './queue-worker.js';
import { Routes } from './routes.js';

/** One or two calls that never return may be bad luck. More, and more than run at once, are a leak. */
const MIN_ABANDONED_FOR_ALARM = 3;
const MISMATCH_HINT = `. If it exists with other settings, describe those in MqModule's "queues" or "exchanges", or set declare: false.`;

/** Declares one queue and keeps a channel to it, again after every loss, until it is stopped. */
export class QueueConsumer {
  paused = false;
  readonly schedules: HandlerSchedules;
  private readonly plan: QueuePlan;
  private readonly routes: Routes;
  private readonly worker: QueueWorker;
  private readonly group: ConsumerGroup | undefined;
  private channel: ConsumerChannel | undefined;
  /** Channels are opened one at a time. */
  private opening: Promise<unknown> = Promise.resolve();
  private readonly stopping = new AbortController();
  private retryTimer: NodeJS.Timeout | undefined;
  private lastProblem: string | undefined;

  /** Throws if the handlers' options are invalid or ambiguous. */
  constructor(
    private readonly runtime: MqRuntime,
    scheduler: CallScheduler,
    readonly queue: string,
    readonly recipients: readonly Recipient[],
  ) {
    // Every running handler may listen to it.
    setMaxListeners(0, this.stopping.signal);
    this.plan = planQueue(queue, recipients);
    this.routes = new Routes(queue, recipients, runtime.topology);
    if (this.plan.stream !== undefined) {
      const following = { stream: this.plan.stream, from: startOf(queue, recipients) };
      this.group = new ConsumerGroup(runtime.topology, queue, following, this.routes.bindings());
    }
    this.schedules = new HandlerSchedules(runtime, queue, recipients, this.stopping.signal);
    this.worker = new QueueWorker(runtime, scheduler, queue, this.plan, recipients, this.routes);
  }

  private get stopped(): boolean {
    return this.stopping.signal.aborted;
  }

  /** Whether the queue should be consumed, and is not. */
  get isInterrupted(): boolean {
    return !this.paused && (this.stopped || !this.channel?.open);
  }

  get isBusy(): boolean {
    return this.worker.isBusy;
  }

  /** The number of calls that never returned, if there are enough of them to be alarming, and otherwise 0. */
  get piledUpCalls(): number {
    const { abandonedCalls } = this.worker.attempts;
    return abandonedCalls >= Math.max(MIN_ABANDONED_FOR_ALARM, this.plan.concurrency) ? abandonedCalls : 0;
  }

  /** Rejects, naming the handlers, if the broker refuses the queue or lacks a feature. */
  subscribe(connection: Connection): Promise<void> {
    const done = this.opening.then(async () => {
      if (this.stopped || this.channel?.open) return;
      try {
        await this.open(connection);
      } catch (cause) {
        const names = this.recipients.map(({ name }) => name).join(', ');
        const hint = refusalCode(cause) === 406 ? MISMATCH_HINT : '';
        throw new Error(`${names} cannot consume ${quote(this.queue)}: ${messageOf(cause)}${hint}`, {
          cause,
        });
      }
    });
    this.opening = done.catch(() => undefined);
    return done;
  }

  /** After boot nobody is there to be told of a refusal, so it is logged and tried again. */
  resubscribe(failures = 0): void {
    const { connection } = this.runtime.consuming;
    clearTimeout(this.retryTimer);
    if (!connection?.open || this.stopped) return;
    this.subscribe(connection).then(
      () => (this.lastProblem = undefined),
      (error: Error) => {
        if (!connection.open || this.stopped) return;
        if (error.message !== this.lastProblem) this.runtime.log.error(`${error.message}; will keep trying`);
        this.lastProblem = error.message;
        this.retryTimer = setTimeout(() => this.resubscribe(failures + 1), backoffMs(failures));
      },
    );
  }

  async setPaused(paused: boolean): Promise<void> {
    if (this.stopped) return;
    this.paused = paused;
    await this.worker.setIntake(paused ? 'none' : 'all');
  }

  /** Starts no more calls, and resolves when the messages that had not started are back in the queue. */
  async stop(reason: Error): Promise<void> {
    this.stopping.abort(reason);
    clearTimeout(this.retryTimer);
    await this.worker.setIntake('none');
    this.worker.runUnacked();
  }

  /** After `stop`, it takes requests for as long as one of the app's own `requests` may be in its queue. */
  async serve(requests: readonly Outgoing[]): Promise<void> {
    const mayArrive = ({ exchange, routingKey }: Outgoing): boolean =>
      exchange
        ? this.recipients.some(({ options }) => options.exchange === exchange)
        : routingKey === this.queue;
    await this.worker.setIntake(!this.paused && requests.some(mayArrive) ? 'requests' : 'none');
    this.worker.runUnacked();
  }

  /** Resolves when the replies and failures of the calls that have ended are with the broker. */
  async flush(): Promise<void> {
    await this.channel?.flush();
  }

  async close(): Promise<void> {
    this.worker.dropWaiting();
    await this.channel?.close();
  }

  private async open(connection: Connection): Promise<void> {
    const { queue, plan, worker } = this;
    requireSupport(
      connection,
      this.recipients.map(({ options }) => options),
    );
    this.group?.requireSupport(connection);
    const brokerQueue = plan.broadcast ? `${queue}.${connection.id}` : queue;
    const channel = new ConsumerChannel(this.runtime, connection, await connection.channel(), {
      queue,
      brokerQueue,
      retryDelaysMs: plan.retry,
      // No other instance reads this one's copy of a broadcast.
      unmatchedGraceMs: plan.broadcast ? 0 : plan.unmatchedGraceMs,
      noAck: plan.ack === 'none',
      stopping: this.stopping.signal,
    });
    let refusal: Error | undefined;
    channel.amqp.on('error', (error) => (refusal = error));
    channel.amqp.on('close', () => {
      worker.detach(channel, refusal);
      if (refusal) this.recover(channel, `was interrupted (${refusal.message})`);
    });
    await this.declare(connection, channel.amqp, brokerQueue);
    await this.schedules.declare();
    await worker.attach(channel, () => {
      worker.detach(channel, undefined);
      void channel.close();
      this.recover(channel, 'was cancelled by the broker, which does so when a queue is deleted');
    });
    if (this.stopped) return channel.close();
    this.channel = channel;
    if (!channel.open) throw new Error('its channel closed at once');
  }

  private async declare(connection: Connection, channel: Channel, brokerQueue: string): Promise<void> {
    const { topology } = this.runtime;
    this.reportOverriddenRetries();
    if (this.recipients.every(({ options }) => options.declare === false))
      return topology.reportDifferences(channel, brokerQueue);
    await topology.declareQueue(channel, deadLetterQueueOf(this.queue));
    if (this.group) return this.group.declare(connection, channel);
    if (this.plan.broadcast) await topology.declareBroadcastQueue(channel, brokerQueue, this.queue);
    else await topology.declareQueue(channel, brokerQueue);
    for (const { exchange, key, filter } of this.routes.bindings()) {
      await topology.declareExchange(channel, exchange);
      await channel.bindQueue(brokerQueue, exchange, key, { 'x-filter': filter });
    }
  }

  private reportOverriddenRetries(): void {
    const { topology } = this.runtime;
    const declared = topology.argumentsOf(this.queue);
    for (const name of ['x-retry-delays', 'x-delayed-retry-type']) {
      if (declared[name] === undefined || isDeepStrictEqual(declared[name], [...this.plan.retry])) continue;
      topology.warnOnce(
        `The argument ${name} of the queue ${quote(this.queue)} does not apply to this app's handlers, ` +
          `which retry after [${this.plan.retry.join(', ')}] ms. Set their option retry.`,
      );
    }
  }

  private recover(channel: ConsumerChannel, cause: string): void {
    if (this.stopped || this.channel !== channel) return;
    const { queue } = this;
    this.runtime.log.warn(`The consumer of ${quote(queue)} ${cause}; declaring and consuming it again`, {
      queue,
    });
    clearTimeout(this.retryTimer);
    this.retryTimer = setTimeout(() => this.resubscribe(), backoffMs(0));
  }
}
