import type { ConsumeMessage } from 'amqplib';
import { describeQueue } from '../connection/extensions.js';
import { BLOCKED_MS } from '../deadline.js';
import type { MqRuntime } from '../mq-runtime.js';
import { describeTarget } from '../publishing/outgoing.js';
import type { Attempt } from './attempt.js';
import { Attempts } from './attempts.js';
import type { CallScheduler } from './call-scheduler.js';
import type { ConsumerChannel } from './consumer-channel.js';
import type { Delivery } from './delivery.js';
import { unmatched } from './failure.js';
import { KeyPace } from './key-pace.js';
import { limitArguments } from './limits.js';
import { PrefetchWindow } from './prefetch-window.js';
import { MAX_PREFETCH, type QueuePlan, type Recipient } from './queue-plan.js';
import type { Routes } from './routes.js';
import { StartPace } from './start-pace.js';
import { type Demand, Subscription } from './subscription.js';
import { Timeouts } from './timeouts.js';
import { type Task, WorkQueue } from './work-queue.js';

const CHECK_EVERY_MS = 100;
/** When every slot has been taken for this long, the worker asks for no more than it runs. */
const STALL_MS = 400;
/** A task that has waited this long for a slot goes back to the queue. */
const HAND_BACK_MS = 500;
/** Prefetch does not apply without acks, so such a consumer is cancelled while it holds this many. */
const MAX_UNACKED_BACKLOG = 1_000;
/** At shutdown, a request is found behind at most this many other messages. */
const REQUEST_SEARCH_DEPTH = 1_000;
const NOTHING: Demand = { size: 0, isExact: false };

/** Enough messages to fill every slot twice: those that run, and as many whose acks are late or on their way. */
function twoRounds({ concurrency, batch }: QueuePlan): number {
  return 2 * concurrency * (batch?.size ?? 1);
}

/** Enough messages to fill every slot, and the batches that form side by side. A manual ack may follow its call. */
function startableAtOnce({ ack, concurrency, batch }: QueuePlan, handlers: number): number | undefined {
  if (ack === 'manual') return undefined;
  return batch ? (concurrency + handlers - 1) * batch.size : concurrency;
}

/** Which messages may start. `requests` is for shutdown, while a running handler waits for a reply. */
export type Intake = 'all' | 'requests' | 'none';

/** Runs one queue's messages, and holds only as many as its handlers will start on soon. It outlives its channels. */
export class QueueWorker {
  readonly attempts: Attempts;
  private readonly work: WorkQueue;
  private readonly timeouts: Timeouts;
  private readonly noAck: boolean;
  /** Whether being without a consumer for a moment could delete the queue, or cost this one its turn. */
  private readonly mustStaySubscribed: boolean;
  private current:
    { channel: ConsumerChannel; subscription: Subscription; window: PrefetchWindow } | undefined;
  private intake: Intake = 'all';
  /** Deliveries that the intake keeps from starting, and that have not gone back to the queue. */
  private setAside: Delivery[] = [];
  /** The number of deliveries whose route the broker is being asked for. */
  private tracing = 0;
  private lastStartMs = 0;
  private lastCheckMs = 0;
  private isStalled = false;
  private isBacklogFull = false;
  private handBackIsDue = false;
  private adjusting: Promise<void> | undefined;
  private checkTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly runtime: MqRuntime,
    private readonly scheduler: CallScheduler,
    private readonly queue: string,
    private readonly plan: QueuePlan,
    private readonly recipients: readonly Recipient[],
    private readonly routes: Routes,
  ) {
    const declared = runtime.topology.argumentsOf(queue);
    const declaredTimeoutMs = Number(declared['x-consumer-timeout']) || undefined;
    this.noAck = plan.ack === 'none';
    this.timeouts = new Timeouts(plan.timeoutMs, declaredTimeoutMs, this.noAck);
    this.attempts = new Attempts(runtime.log, (attempt) => this.endCall(attempt));
    this.work = new WorkQueue(plan, scheduler, (task) => this.startCall(task));
    this.mustStaySubscribed =
      recipients.every(({ options }) => options.declare === false) ||
      Boolean(declared['x-single-active-consumer'] || declared['x-expires']);
  }

  get isBusy(): boolean {
    return this.work.running + this.work.backlog + this.tracing > 0;
  }

  /** Consumes on a new channel. `onCancel` is called if the broker ends the consumer. */
  async attach(channel: ConsumerChannel, onCancel: () => void): Promise<void> {
    const { plan, noAck } = this;
    const extensions = !noAck && {
      'x-consumer-timeout': await this.timeouts.prepare(channel),
      'x-retry-delays': channel.connection.extended ? plan.retry : undefined,
      'x-read-ahead': channel.supportsLongJobs || undefined,
      'x-notify-cancel': channel.jobs.isSupported || undefined,
      'x-max-started': channel.supportsLongJobs ? twoRounds(plan) : undefined,
      ...(channel.connection.supportsLimits &&
        limitArguments(plan, startableAtOnce(plan, this.recipients.length))),
    };
    if (plan.rate || plan.perKey?.rate) await this.keepPace(channel);
    const receive = (message: ConsumeMessage | null): void =>
      message ? this.receive(channel, message) : onCancel();
    const subscription = new Subscription(channel, { noAck, arguments: extensions || {} }, receive);
    const window = new PrefetchWindow(plan, this.recipients.length, channel.releaseCost);
    this.current = { channel, subscription, window };
    await this.adjusting;
    const subscribing = subscription.change(() => this.demand());
    this.track(subscribing);
    await subscribing;
  }

  /** The channel has closed, and the broker has taken back what was not acked. */
  detach(channel: ConsumerChannel, refusal: Error | undefined): void {
    if (this.current?.channel !== channel) return;
    this.current = undefined;
    if (!this.noAck) this.dropWaiting();
    this.attempts.loseChannel(refusal?.message.includes('timed out') ? refusal.message : undefined);
  }

  dropWaiting(): void {
    this.work.takeWaiting();
    this.setAside = [];
  }

  /** Takes effect at once, and resolves when the broker has followed. */
  async setIntake(intake: Intake): Promise<void> {
    if (intake !== this.intake) {
      this.intake = intake;
      for (const delivery of [...this.work.takeWaiting(), ...this.setAside.splice(0)])
        this.dispatch(delivery);
      this.handBackIsDue = intake === 'none';
      this.adjust();
    }
    while (this.adjusting) await this.adjusting;
  }

  /** The broker has forgotten messages that need no ack, so at shutdown they all have to run. */
  runUnacked(): void {
    if (!this.noAck) return;
    for (const delivery of this.setAside.splice(0)) this.route(delivery);
    this.work.completeBatches();
  }

  private async keepPace(channel: ConsumerChannel): Promise<void> {
    const { rate, perKey, batch } = this.plan;
    // After a test has moved the broker's clock, all that fell due is meant to run at once.
    if ((await describeQueue(channel.amqp, channel.brokerQueue))?.hasMovableClock) return;
    if (rate) this.work.pace ??= new StartPace(rate);
    if (perKey?.rate && !batch) this.work.keyPace ??= new KeyPace(perKey.rate);
  }

  private receive(channel: ConsumerChannel, message: ConsumeMessage): void {
    if (!channel.open) return;
    this.dispatch(channel.accept(message));
    this.keepChecking();
    if (this.noAck) this.adjust();
  }

  private dispatch(delivery: Delivery): void {
    if (this.intake === 'all' || (this.intake === 'requests' && delivery.isRequest)) this.route(delivery);
    else this.setAside.push(delivery);
  }

  private route(delivery: Delivery): void {
    const recipient = this.routes.recipientOf(delivery);
    const channel = this.current?.channel;
    if (recipient) {
      if (recipient.decode(delivery)) this.work.add(recipient, delivery);
    } else if (channel?.supportsLongJobs && this.routes.needsTrace(delivery)) {
      void this.trace(channel, delivery);
    } else delivery.fail(unmatched(`no handler takes a message sent to ${describeTarget(delivery)}`));
  }

  private async trace(channel: ConsumerChannel, delivery: Delivery): Promise<void> {
    this.tracing++;
    delivery.routedBy = await channel.traceRoute(delivery);
    this.tracing--;
    if (!channel.open && !this.noAck) return;
    this.dispatch(delivery);
    this.handBackIsDue ||= this.intake === 'none';
    this.adjust();
  }

  private startCall({ recipient, deliveries: waiting }: Task): void {
    const deliveries = waiting.filter(({ isCancelled }) => !isCancelled);
    if (deliveries.length === 0) return this.work.endCall();
    const handle = (): Promise<void> => recipient.handle(deliveries, this.plan.ack !== 'manual');
    this.lastStartMs = performance.now();
    this.keepChecking();
    this.attempts.start(deliveries, () => this.runtime.tracing.process(this.queue, deliveries, handle));
  }

  private endCall({ deliveries, startedAtMs, isSettled }: Attempt): void {
    const durationMs = performance.now() - startedAtMs;
    this.scheduler.noteDuration(durationMs);
    this.current?.window.recordCall(durationMs, deliveries);
    if (!isSettled && this.plan.ack === 'manual') this.current?.window.recordLateAck();
    this.isStalled = false;
    this.work.endCall();
    this.adjust();
  }

  private keepChecking(): void {
    if (this.checkTimer) return;
    this.lastCheckMs = performance.now();
    const everyMs = Math.min(CHECK_EVERY_MS, this.timeouts.timeoutMs / 10);
    this.checkTimer = setInterval(() => this.check(), everyMs).unref();
  }

  private check(): void {
    const { current, work, attempts } = this;
    const nowMs = performance.now();
    this.timeouts.check(attempts, current?.channel, nowMs - this.lastCheckMs >= BLOCKED_MS);
    this.lastCheckMs = nowMs;
    if (current && this.intake === 'all' && !this.noAck && this.fixedPrefetch(current.channel) === undefined)
      this.checkWaits(current.channel, current.window);
    this.adjust();
    if (attempts.count > 0 || work.running > 0 || current?.channel.unsettled.size) return;
    clearInterval(this.checkTimer);
    this.checkTimer = undefined;
  }

  private checkWaits(channel: ConsumerChannel, window: PrefetchWindow): void {
    const { work } = this;
    const nowMs = performance.now();
    this.isStalled = work.freeSlots === 0 && nowMs - this.lastStartMs >= STALL_MS;
    // A batch that is still forming would wait for the same slots.
    const isOverdue = nowMs - work.waitingSinceMs >= HAND_BACK_MS || (this.isStalled && this.plan.batch);
    if (this.isStalled || isOverdue) window.recordDelay();
    if (isOverdue && work.waiting(work.freeSlots).some((delivery) => channel.canRelease(delivery)))
      this.handBackIsDue = true;
  }

  private fixedPrefetch(channel: ConsumerChannel): number | undefined {
    const { prefetch } = this.plan;
    if (prefetch !== undefined || channel.supportsLongJobs || !this.mustStaySubscribed) return prefetch;
    return Math.min(twoRounds(this.plan), MAX_PREFETCH);
  }

  private demand(): Demand {
    const { current, work, intake } = this;
    if (!current || intake === 'none') return NOTHING;
    const { channel, window } = current;
    if (this.noAck) {
      const limit = this.plan.prefetch ?? Math.max(MAX_UNACKED_BACKLOG, twoRounds(this.plan));
      this.isBacklogFull = work.backlog + this.tracing >= (this.isBacklogFull ? limit / 2 : limit);
      return this.isBacklogFull ? NOTHING : { size: 1, isExact: false };
    }
    if (intake === 'requests') return { size: REQUEST_SEARCH_DEPTH, isExact: false };
    const fixed = this.fixedPrefetch(channel);
    if (fixed !== undefined) return { size: fixed, isExact: false };
    const size = this.isStalled ? Math.min(channel.unsettled.size - work.backlog, window.size) : window.size;
    if (this.mustStaySubscribed) return { size: Math.max(size, 1), isExact: false };
    return { size, isExact: this.isStalled || window.isTight };
  }

  /** Brings the subscription in line with the demand, one change at a time. */
  private adjust(): void {
    const { current } = this;
    if (!current?.channel.open || this.adjusting) return;
    const { channel, subscription } = current;
    const handsBack = this.handBackIsDue;
    if (!handsBack && subscription.meets(this.demand())) return;
    this.handBackIsDue = false;
    // A call that started meanwhile might block the event loop, and with it the handing back.
    this.work.setSuspended(handsBack && !this.noAck);
    this.track(
      subscription.change(() => this.demand(), handsBack ? () => this.handBack(channel) : undefined),
    );
  }

  /** A change fails only when its channel is closing, so the next one waits for the next check. */
  private track(change: Promise<void>): void {
    const finish = (hasSucceeded: boolean): void => {
      this.adjusting = undefined;
      this.work.setSuspended(false);
      if (hasSucceeded) this.adjust();
    };
    this.adjusting = change.then(
      () => finish(true),
      () => finish(false),
    );
  }

  private handBack(channel: ConsumerChannel): void {
    if (this.noAck) return;
    for (const delivery of [...this.work.takeWaiting(this.work.freeSlots), ...this.setAside.splice(0)]) {
      if (channel.canRelease(delivery)) channel.release(delivery);
      else this.dispatch(delivery);
    }
    this.scheduler.yieldFirst();
  }
}
