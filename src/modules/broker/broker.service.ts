import { Injectable } from '@nestjs/common';
import { urlOf } from '../../common/endpoint.js';
import { listMessages, listSchedules } from './api/listings.js';
import { search } from './api/search.js';
import { ServiceClients } from './api/service-clients.js';
import { ackOf, nackOf, reportProgress, settleDelivery } from './api/settling.js';
import type {
  AckOptions,
  BindOptions,
  BrowseOptions,
  ConsumeOptions,
  Delivery,
  DeliveryHandler,
  ExchangeOptions,
  FairKeyList,
  FoundMessage,
  InVhost,
  ChildPage,
  JobPage,
  JobState,
  JobStatus,
  NackOptions,
  PublishOptions,
  PublishResult,
  QueuedMessage,
  QueueInfo,
  QueueLimits,
  QueueOptions,
  RedriveOptions,
  RedriveResult,
  ScheduleInfo,
  ScheduleTiming,
  SearchOptions,
  TickOptions,
} from './api/types.js';
import { toScheduleInfo } from './api/views.js';
import { BrokerError, preconditionFailed } from './broker-error.js';
import type { Broker } from './broker.js';
import { CurrentBroker } from './current-broker.js';
import { checkField, integer } from './message/field-checks.js';
import { AccessControl } from './ports/access-control.js';
import { Lifecycle } from './ports/lifecycle.js';
import { AWAIT_JOB, CANCEL_JOB, LIST_CHILDREN, LIST_JOBS } from './queues/features/jobs/job-operations.js';
import { LIST_FAIR_KEYS, READ_LIMITS } from './queues/features/limits/limit-operations.js';
import {
  DELETE_SCHEDULE,
  GET_SCHEDULE,
  RUN_SCHEDULE,
} from './queues/features/schedules/schedule-operations.js';
import type { SeekResult } from './queues/features/follow/follow-status.js';
import type { MessageAction, QueueHandle } from './queues/queue-handle.js';
import type { QueueOperation } from './queues/queue-operation.js';
import { quote } from './quote.js';
import { declareSchedule } from './sessions/schedule-calls.js';
import { callOperation } from './topology/call-operation.js';
import { setQueuePaused } from './topology/queue-operations.js';
import { seekQueue } from './topology/seek-queue.js';
import { deleteVhost, putVhost } from './topology/vhost-operations.js';
import type { VirtualHost } from './topology/virtual-host.js';

/** The broker, in process. It has every permission, and refuses with `BrokerError`. */
@Injectable()
export class BrokerService {
  private readonly byVhost = new WeakMap<VirtualHost, ServiceClients>();

  /** @internal */
  constructor(
    private readonly current: CurrentBroker,
    private readonly lifecycle: Lifecycle,
    private readonly access: AccessControl,
  ) {}

  /** Where AMQP really listens, such as `amqp://127.0.0.1:5672`. It is known from `onModuleInit` on. */
  get url(): string {
    const address = this.lifecycle.addresses.find(
      ({ protocol }) => protocol === 'amqp' || protocol === 'amqps',
    );
    if (!address)
      throw new Error('The broker is not listening for AMQP. Its url is known from onModuleInit on.');
    return urlOf(address);
  }

  /** Administrators get every permission in it. */
  async createVhost(name: string): Promise<void> {
    const { topology } = await this.opened();
    if (topology.vhosts.has(name)) return;
    await putVhost(topology, name, {}, (creation) => this.access.admitAdministrators(name, creation));
  }

  async deleteVhost(name: string): Promise<void> {
    await deleteVhost((await this.opened()).topology, name);
  }

  declareExchange(name: string, type: string, options: ExchangeOptions & InVhost = {}): Promise<void> {
    return this.within(options, ({ client }) => client.declareExchange(name, type, options));
  }

  deleteExchange(name: string, options: { ifUnused?: boolean } & InVhost = {}): Promise<void> {
    return this.within(options, ({ client }) => client.deleteExchange(name, options));
  }

  /** With an empty name the broker picks one. */
  declareQueue(name: string, options: QueueOptions & InVhost = {}): Promise<QueueInfo> {
    return this.within(options, ({ client }) => client.declareQueue(name, options));
  }

  /** Rejects with `NOT_FOUND` if there is no such queue. */
  checkQueue(name: string, options: InVhost = {}): Promise<QueueInfo> {
    return this.within(options, ({ client }) => client.checkQueue(name));
  }

  /** Resolves with the number of ready messages that it held. */
  deleteQueue(
    name: string,
    options: { ifUnused?: boolean; ifEmpty?: boolean } & InVhost = {},
  ): Promise<number> {
    return this.within(options, ({ client }) => client.deleteQueue(name, options));
  }

  bind(
    queue: string,
    exchange: string,
    routingKey: string = '',
    options: BindOptions & InVhost = {},
  ): Promise<void> {
    return this.within(options, ({ client }) => client.bind(queue, exchange, routingKey, options));
  }

  unbind(
    queue: string,
    exchange: string,
    routingKey: string = '',
    options: BindOptions & InVhost = {},
  ): Promise<void> {
    return this.within(options, ({ client }) => client.unbind(queue, exchange, routingKey, options));
  }

  /** Resolves once the message is on disk. The exchange `''` leads to the queue that the key names. */
  publish(
    exchange: string,
    routingKey: string,
    body: Uint8Array | string,
    options: PublishOptions & InVhost = {},
  ): Promise<PublishResult> {
    return this.within(options, (clients) =>
      clients.whenUnblocked(() => clients.client.publish(exchange, routingKey, body, options)),
    );
  }

  /** Resolves with the consumer's tag. Unless `noAck` is set, each delivery needs an `ack` or a `nack`. */
  consume(queue: string, handler: DeliveryHandler, options: ConsumeOptions & InVhost = {}): Promise<string> {
    return this.within(options, (clients) => clients.consume(queue, handler, options));
  }

  /** Its unsettled deliveries can still be acked. */
  cancel(consumerTag: string, options: InVhost = {}): Promise<void> {
    return this.within(options, (clients) => clients.cancel(consumerTag));
  }

  get(queue: string, options: { noAck?: boolean } & InVhost = {}): Promise<Delivery | undefined> {
    return this.within(options, ({ client }) => client.get(queue, options));
  }

  /** Says whether the delivery was still unsettled. A delivery knows its virtual host. */
  ack(delivery: Delivery, options: AckOptions = {}): boolean {
    return settleDelivery(delivery, ackOf(options));
  }

  /** Records how far a job has come, and starts its delivery's timeout again. Says whether that was still unsettled. */
  progress(delivery: Delivery, progress: unknown): boolean {
    return reportProgress(delivery, progress);
  }

  nack(delivery: Delivery, options: NackOptions = {}): boolean {
    return settleDelivery(delivery, nackOf(options));
  }

  /** Removes all but the unsettled messages, and resolves with their number. */
  purge(queue: string, options: InVhost = {}): Promise<number> {
    return this.within(options, ({ client }) => client.purge(queue));
  }

  /** Lists messages in the order of their arrival, without disturbing them. It stops past 256 MiB. */
  browse(queue: string, options: BrowseOptions & InVhost = {}): Promise<QueuedMessage[]> {
    return this.onQueue(queue, options, (handle) => listMessages(handle, options));
  }

  /** Finds messages in any state, and among the queue's dead letters. It stops past 256 MiB. */
  search(queue: string, options: SearchOptions & InVhost): Promise<FoundMessage[]> {
    return this.within(options, ({ connection }) => search(connection, queue, options));
  }

  listDelayed(queue: string, options: Omit<BrowseOptions, 'state'> & InVhost = {}): Promise<QueuedMessage[]> {
    return this.browse(queue, { ...options, state: 'delayed' });
  }

  /** This and the next two resolve with the number of messages that had the id. */
  cancelDelayed(queue: string, messageId: string, options: InVhost = {}): Promise<number> {
    return this.actOn('cancel', queue, messageId, options);
  }

  /** Makes a delayed message, or one that waits for a retry, ready now. */
  releaseDelayed(queue: string, messageId: string, options: InVhost = {}): Promise<number> {
    return this.actOn('release', queue, messageId, options);
  }

  /** Deletes a message, unless a consumer holds it. */
  deleteMessage(queue: string, messageId: string, options: InVhost = {}): Promise<number> {
    return this.actOn('delete', queue, messageId, options);
  }

  /** Moves dead letters back to the queues in which they failed, where their attempts start over. */
  async redrive(deadLetterQueue: string, options: RedriveOptions & InVhost = {}): Promise<RedriveResult> {
    const { messageId, error, limit = Infinity } = options;
    if (limit !== Infinity) checkField(limit, integer(0), "option 'limit'");
    const { done, skipped } = await this.onQueue(deadLetterQueue, options, (handle) =>
      handle.act('redrive', { messageId, error }, limit),
    );
    return { redriven: done, skipped };
  }

  /** Stops a queue's deliveries, also over a restart. It still takes messages. */
  pause(queue: string, options: InVhost = {}): Promise<void> {
    return this.within(options, ({ connection }) => setQueuePaused(connection, queue, true));
  }

  resume(queue: string, options: InVhost = {}): Promise<void> {
    return this.within(options, ({ connection }) => setQueuePaused(connection, queue, false));
  }

  /** With `waitMs`, of up to a minute, it resolves as soon as the job has ended, or else after that time. */
  async getJob(
    queue: string,
    id: string,
    options: { waitMs?: number } & InVhost = {},
  ): Promise<JobStatus | undefined> {
    return (await this.call(queue, options, AWAIT_JOB, { id, timeoutMs: options.waitMs ?? 0 })) ?? undefined;
  }

  /** Gives a page of a queue's jobs, the oldest first. Its `next` is the `after` of the next page. */
  listJobs(
    queue: string,
    options: { state?: JobState; after?: number; limit?: number } & InVhost = {},
  ): Promise<JobPage> {
    const { state, after, limit } = options;
    return this.call(queue, options, LIST_JOBS, { state, after, limit });
  }

  /** Gives a page of the outcomes of a job's children. Its `next` is the `from` of the next page. */
  async listJobChildren(
    queue: string,
    id: string,
    options: { from?: number; limit?: number } & InVhost = {},
  ): Promise<ChildPage | undefined> {
    const { from, limit } = options;
    return (await this.call(queue, options, LIST_CHILDREN, { id, from, limit })) ?? undefined;
  }

  /** Says whether the job is now cancelled, which one that had completed or failed is not. */
  async cancelJob(queue: string, id: string, options: InVhost = {}): Promise<boolean> {
    return (await this.call(queue, options, CANCEL_JOB, { id }))?.state === 'cancelled';
  }

  /** The strictest of the limits on a queue's deliveries, and the one that holds it back. */
  getLimits(queue: string, options: InVhost = {}): Promise<QueueLimits> {
    return this.call(queue, options, READ_LIMITS, {});
  }

  /** Lists a queue's fair keys by backlog. `limit` is 100 by default, and at most 1,000. */
  listFairKeys(queue: string, options: { limit?: number } & InVhost = {}): Promise<FairKeyList> {
    return this.call(queue, options, LIST_FAIR_KEYS, { limit: options.limit });
  }

  /** Creates or replaces a schedule, each tick of which puts this message into the queue. */
  async schedule(
    queue: string,
    id: string,
    timing: ScheduleTiming,
    body: Uint8Array | string,
    options: TickOptions & InVhost = {},
  ): Promise<ScheduleInfo> {
    const { vhost, ...properties } = options;
    const { schedule } = await this.within({ vhost }, ({ connection }) =>
      declareSchedule(connection, queue, { ...timing, id }, properties, body),
    );
    return toScheduleInfo(schedule);
  }

  /** Says whether there was such a schedule. A tick that is in the queue stays. */
  async unschedule(queue: string, id: string, options: InVhost = {}): Promise<boolean> {
    return (await this.call(queue, options, DELETE_SCHEDULE, { id })).deleted;
  }

  async getSchedule(queue: string, id: string, options: InVhost = {}): Promise<ScheduleInfo | undefined> {
    const schedule = await this.call(queue, options, GET_SCHEDULE, { id });
    return schedule ? toScheduleInfo(schedule) : undefined;
  }

  /** Lists all of a queue's schedules, or the first `limit`, in the order in which they were last changed. */
  listSchedules(queue: string, options: { limit?: number } & InVhost = {}): Promise<ScheduleInfo[]> {
    return this.within(options, ({ connection }) => listSchedules(connection, queue, options.limit));
  }

  /** Adds a tick now, beside the regular ones. */
  async runSchedule(queue: string, id: string, options: InVhost = {}): Promise<{ messageId: string }> {
    const tick = await this.call(queue, options, RUN_SCHEDULE, { id });
    if (!tick) throw new BrokerError('NOT_FOUND', `no schedule ${quote(id)}`);
    return tick;
  }

  private call<Request, Answer>(
    queue: string,
    options: InVhost,
    operation: QueueOperation<Request, Answer>,
    request: object,
  ): Promise<Answer> {
    return this.within(options, ({ connection }) => callOperation(connection, queue, operation, request));
  }

  /**
   * Moves a consumer group to an offset, a time, an age such as `'1h'`, or `'first'`, `'last'` or `'next'`.
   * Its waiting messages are discarded, and unsettled ones finish.
   */
  seek(queue: string, from: number | Date | string, options: InVhost = {}): Promise<SeekResult> {
    return this.within(options, ({ connection }) => seekQueue(connection, queue, from));
  }

  private async opened(): Promise<Broker> {
    await this.lifecycle.open();
    if (!this.current.running) throw new BrokerError('CONNECTION_FORCED', 'the broker has stopped');
    return this.current.running;
  }

  private async actOn(
    action: MessageAction,
    queue: string,
    messageId: string,
    options: InVhost,
  ): Promise<number> {
    // Without an id the selector would match every message.
    if (typeof messageId !== 'string') throw preconditionFailed('a message id is needed');
    return (await this.onQueue(queue, options, (handle) => handle.act(action, { messageId }, Infinity))).done;
  }

  private onQueue<Result>(
    name: string,
    options: InVhost,
    use: (handle: QueueHandle) => Promise<Result>,
  ): Promise<Result> {
    return this.within(options, ({ connection }) => use(connection.vhost.queue(name).handle));
  }

  private async within<Result>(
    { vhost: name = '/' }: InVhost,
    use: (clients: ServiceClients) => Promise<Result> | Result,
  ): Promise<Result> {
    const broker = this.current.running ?? (await this.opened());
    const vhost = broker.topology.vhost(name);
    if (!this.byVhost.has(vhost)) this.byVhost.set(vhost, new ServiceClients(broker, name));
    return use(this.byVhost.get(vhost)!);
  }
}
