import { setTimeout as pause } from 'node:timers/promises';
import type { MqRuntime } from '../mq-runtime.js';
import { warnOfOrphanedSchedules } from '../schedules/orphaned-schedules.js';
import { quote } from '../text.js';
import { warnOfUnusedEntries } from '../unused-entries.js';
import { within } from '../within.js';
import { CallScheduler } from './call-scheduler.js';
import { QueueConsumer } from './queue-consumer.js';
import type { Recipient } from './queue-plan.js';

/** How often shutdown looks whether the running calls have ended, or have sent a request. */
const DRAIN_CHECK_MS = 10;
const CANCEL_TIMEOUT_MS = 2_000;
/** How long a boot with `waitForBroker: false` gives the broker. */
const BRIEF_WAIT_MS = 500;
/** An app that subscribes as part of its boot has done so after this long. */
const SUBSCRIBED_WITHIN_MS = 5_000;

/** All of an app's consumers on one broker, from boot to shutdown. */
export class Consumers {
  private readonly scheduler = new CallScheduler();
  /** Those of the decorated handlers, which start with the transport. */
  private readonly planned: readonly QueueConsumer[];
  private readonly byQueue = new Map<string, QueueConsumer>();
  /** Those that follow each new connection. */
  private readonly started = new Set<QueueConsumer>();
  private starting: Promise<void> | undefined;
  private stopping: Promise<void> | undefined;
  private unusedWarning: NodeJS.Timeout | undefined;

  /** Throws if the handlers' options are invalid or ambiguous. */
  constructor(
    private readonly runtime: MqRuntime,
    recipients: ReadonlyMap<string, readonly Recipient[]>,
  ) {
    this.planned = [...recipients].map(([queue, ofQueue]) => this.create(queue, ofQueue));
    runtime.consuming.on('connect', () => this.started.forEach((consumer) => consumer.resubscribe()));
  }

  get all(): QueueConsumer[] {
    return [...this.byQueue.values()];
  }

  /** Why the app is not doing its work. Decorated handlers count only in an app that has connected the transport. */
  problems(transportIsConnected: boolean): string[] {
    const { all } = this;
    const expectsPlanned = transportIsConnected || this.starting !== undefined;
    const expected = [...new Set([...(expectsPlanned ? this.planned : []), ...this.started])];
    const interrupted = expected.filter((each) => each.isInterrupted).map(({ queue }) => quote(queue));
    return [
      ...(interrupted.length > 0 ? [`not consuming ${interrupted.join(', ')}`] : []),
      ...all
        .filter(({ piledUpCalls }) => piledUpCalls > 0)
        .map(
          ({ queue, piledUpCalls }) => `${piledUpCalls} abandoned calls of ${quote(queue)} have not returned`,
        ),
    ];
  }

  find(queue: string): QueueConsumer {
    const consumer = this.byQueue.get(queue);
    if (consumer) return consumer;
    const known = [...this.byQueue.keys()].map(quote).join(', ') || 'none';
    throw new Error(`This app has no consumer of ${quote(queue)}. It consumes: ${known}`);
  }

  start(): Promise<void> {
    const warn = (): void => warnOfUnusedEntries(this.runtime, [...this.byQueue.keys()]);
    if (this.planned.length > 0) this.unusedWarning ??= setTimeout(warn, SUBSCRIBED_WITHIN_MS).unref();
    return (this.starting ??= this.subscribe(this.planned)
      .then(() => this.checkSchedules())
      .catch(async (error: unknown) => {
        // Open connections would keep a process alive whose boot has failed.
        await this.stop();
        await this.runtime.close();
        throw error;
      }));
  }

  /** Consumes one more queue, at run time. */
  async add(queue: string, recipient: Recipient): Promise<QueueConsumer> {
    if (this.stopping || this.runtime.consuming.closed)
      throw new Error(`Cannot subscribe to ${quote(queue)}: the app is shutting down`);
    if (this.byQueue.has(queue))
      throw new Error(`Cannot subscribe to ${quote(queue)}: this app consumes it already`);
    if (recipient.options.schedule)
      throw new Error(`Cannot subscribe to ${quote(queue)} with a schedule: call MqClient.schedule for it`);
    const consumer = this.create(queue, [recipient]);
    try {
      await this.subscribe([consumer]);
      return consumer;
    } catch (error) {
      await this.remove(consumer);
      throw error;
    }
  }

  /** Ends one consumer as shutdown would. */
  async remove(consumer: QueueConsumer): Promise<void> {
    this.started.delete(consumer);
    const reason = new Error('the subscription is ending');
    const { shutdownTimeoutMs } = this.runtime.settings;
    if (!(await this.withinDeadline((signal) => this.drain([consumer], reason, signal)))) {
      const { queue } = consumer;
      this.runtime.log.warn(
        `Handlers of ${quote(queue)} still run after ${shutdownTimeoutMs} ms; unsubscribing without them`,
        { queue },
      );
    }
    await consumer.close();
    if (this.byQueue.get(consumer.queue) === consumer) this.byQueue.delete(consumer.queue);
  }

  /** Stops deliveries, and waits for running handlers and pending publishes, up to the deadline. */
  stop(): Promise<void> {
    clearTimeout(this.unusedWarning);
    return (this.stopping ??= this.stopAll());
  }

  /** A boot does not wait for the warnings. */
  private checkSchedules(): void {
    const { consuming } = this.runtime;
    const handled = new Map(this.planned.map(({ queue, schedules }) => [queue, schedules]));
    const check = (): void => void warnOfOrphanedSchedules(this.runtime, handled);
    if (consuming.connection?.open) check();
    else consuming.once('connect', check);
  }

  private create(queue: string, recipients: readonly Recipient[]): QueueConsumer {
    const consumer = new QueueConsumer(this.runtime, this.scheduler, queue, recipients);
    this.byQueue.set(queue, consumer);
    this.runtime.heartbeats.isWanted = true;
    return consumer;
  }

  private async subscribe(consumers: readonly QueueConsumer[]): Promise<void> {
    const { waitForBroker, connectTimeoutMs } = this.runtime.settings;
    if (waitForBroker) await this.subscribeWithin(connectTimeoutMs, consumers);
    // If the broker is up, the queues exist by the time the app publishes. Any refusal is logged below.
    else await within(BRIEF_WAIT_MS, this.subscribeWithin(BRIEF_WAIT_MS, consumers));
    for (const consumer of consumers) {
      this.started.add(consumer);
      consumer.resubscribe();
    }
  }

  private async subscribeWithin(timeoutMs: number, consumers: readonly QueueConsumer[]): Promise<void> {
    const { consuming } = this.runtime;
    const deadlineMs = performance.now() + timeoutMs;
    for (let waitMs = timeoutMs; ; waitMs = Math.ceil(deadlineMs - performance.now())) {
      const connection = await consuming.ready(waitMs);
      try {
        for (const consumer of consumers) await consumer.subscribe(connection);
        return;
      } catch (error) {
        if (connection.open || performance.now() >= deadlineMs) throw error;
      }
    }
  }

  private async stopAll(): Promise<void> {
    const { settings, publisher, log, stopping } = this.runtime;
    const { all } = this;
    const reason = new Error('the app is shutting down');
    stopping.abort(reason);
    const finishing = this.withinDeadline((signal) =>
      this.drain(all, reason, signal).then(() => publisher.flush()),
    );
    if (!(await finishing)) {
      publisher.markOverdue();
      log.warn(
        `Handlers or publishes still run after ${settings.shutdownTimeoutMs} ms; shutting down without them`,
      );
    }
    await Promise.all(all.map((consumer) => consumer.close()));
  }

  /** A running handler may ask another of these queues, which has to answer although it has stopped. */
  private async drain(
    consumers: readonly QueueConsumer[],
    reason: Error,
    deadline: AbortSignal,
  ): Promise<void> {
    const stopped = Promise.all(consumers.map((consumer) => consumer.stop(reason)));
    // A broker that does not answer must not hold up an app that has nothing to finish.
    await within(CANCEL_TIMEOUT_MS, stopped);
    while (!deadline.aborted && consumers.some(({ isBusy }) => isBusy)) {
      const requests = this.runtime.stopping.signal.aborted ? this.runtime.requester.unanswered() : [];
      for (const consumer of consumers) void consumer.serve(requests);
      await pause(DRAIN_CHECK_MS);
    }
    await Promise.all(consumers.map((consumer) => (void consumer.serve([]), consumer.flush())));
  }

  private async withinDeadline(work: (deadline: AbortSignal) => Promise<void>): Promise<boolean> {
    const deadline = new AbortController();
    const isDone = await within(this.runtime.settings.shutdownTimeoutMs, work(deadline.signal));
    deadline.abort();
    return isDone;
  }
}
