import type { ClientProxy } from '@nestjs/microservices';
import type { Observable } from 'rxjs';
import { invalid } from './checks.js';
import type { MqStatus } from './connection/connector.js';
import { handleOf, type MqConsumerHandle, type MqSubscription } from './consuming/consumer-handle.js';
import type { MqMessage } from './consuming/mq-context.js';
import type { MqContract } from './contracts/contract.js';
import type { HandlerResult, SubscribedContract } from './contracts/handler-types.js';
import { readByContract } from './contracts/stream.js';
import { enqueue, jobNamed } from './jobs/enqueue.js';
import { enqueueAll, type MqJobs } from './jobs/enqueue-all.js';
import type { MqJob } from './jobs/job.js';
import type {
  AfterQueue,
  JobQueue,
  MqEnqueueAllOptions,
  MqEnqueueOptions,
  MqJobSpec,
  ResultOf,
} from './jobs/job-types.js';
import { isPending } from './maybe-promise.js';
import type { MqRuntime } from './mq-runtime.js';
import { ConsumerRecipient } from './nest/consumer-recipient.js';
import { FunctionHandler, type MqHandler } from './nest/function-handler.js';
import { CONSUMER_OPTIONS, READ_OPTIONS } from './option-tables.js';
import type {
  MqConsumerOptions,
  MqPublishOptions,
  MqReadOptions,
  MqRequestOptions,
  MqTarget,
  MqTickOptions,
} from './options.js';
import { PatternProxy } from './publishing/pattern-proxy.js';
import { preparePublish } from './publishing/prepare.js';
import { request } from './publishing/request.js';
import { send } from './publishing/send.js';
import type { Registration } from './registration.js';
import { deleteSchedule, setSchedule } from './schedules/schedule-calls.js';
import type { MqSchedule } from './schedules/schedule-options.js';
import { queueNameOf } from './settings.js';
import { type MqStreamMessage, StreamReader } from './streams/stream-reader.js';

/** Publishes, requests and pulls. It connects on first use. */
export class MqClient {
  /** @internal */
  readonly runtime: MqRuntime;

  /** @internal */
  constructor(private readonly registration: Registration) {
    this.runtime = registration.runtime;
  }

  /** The status of the publishing connection. */
  get status(): Observable<MqStatus> {
    return this.runtime.publishing.status.asObservable();
  }

  /**
   * Resolves after the broker's confirm, or rejects with `MqPublishError`.
   * Within a handler that has `inbox: true`, it writes to the outbox of the handler's transaction.
   */
  async publish<Input = unknown>(
    target: MqTarget | MqContract<Input>,
    payload: NoInfer<Input>,
    options: MqPublishOptions = {},
  ): Promise<{ messageId: string }> {
    const prepared = preparePublish(this.runtime, 'MqClient.publish', target, payload, options);
    await send(this.runtime, prepared);
    const message = isPending(prepared) ? await prepared : prepared;
    return { messageId: message.properties.messageId! };
  }

  /** Resolves with what the handler returns. Rejects with `MqRemoteError`, `MqRequestError` or `MqPublishError`. */
  request<Reply = unknown, Input = unknown>(
    target: MqTarget | MqContract<Input, unknown, unknown, Reply>,
    payload: NoInfer<Input>,
    options: MqRequestOptions = {},
  ): Promise<Reply> {
    return request(this.runtime, target, payload, options) as Promise<Reply>;
  }

  /**
   * Has the broker put `payload` into the queue at each tick, until `unschedule`. It replaces the queue's schedule
   * of this id, and keeps its next time if the timing is the same. Rejects with `MqOperationError`.
   */
  schedule<Input = unknown>(
    queue: string | MqContract<Input>,
    id: string,
    schedule: MqSchedule,
    payload?: NoInfer<Input>,
    options: MqTickOptions = {},
  ): Promise<{ nextAt: Date }> {
    return setSchedule(this.runtime, queue, id, schedule, payload, options);
  }

  /** Says whether there was such a schedule. A tick that is in the queue stays. */
  unschedule(queue: string | MqContract, id: string): Promise<boolean> {
    return deleteSchedule(this.runtime, queue, id);
  }

  /** Publishes a message whose state, progress and result the broker keeps. It resolves and rejects as `publish` does. */
  enqueue<Result = unknown, Input = unknown>(
    queue: string | MqContract<Input, unknown, unknown, Result>,
    payload: NoInfer<Input>,
    options: MqEnqueueOptions = {},
  ): Promise<MqJob<Result>> {
    return enqueue(this.runtime, queue, payload, options);
  }

  /** Enqueues up to 10,000 jobs, and with `after` one more, which runs when they have all ended. */
  enqueueAll<
    Queues extends readonly JobQueue[] | [],
    Options extends MqEnqueueAllOptions = MqEnqueueAllOptions,
  >(
    children: { readonly [Position in keyof Queues]: MqJobSpec<Queues[Position]> },
    options?: Options & { after?: MqJobSpec<AfterQueue<Options>> },
  ): Promise<MqJobs<Options, ResultOf<Queues[number]>>> {
    return enqueueAll(this.runtime, children as readonly MqJobSpec[], options ?? {}) as Promise<never>;
  }

  /** Names a job that was enqueued elsewhere. It asks the broker nothing. */
  job<Result = unknown>(
    queue: string | MqContract<unknown, unknown, unknown, Result>,
    jobId: string | number,
  ): MqJob<Result> {
    return jobNamed(this.runtime, queue, jobId);
  }

  /** Takes one message, which the caller acks or nacks. Resolves with `undefined` if the queue has none. */
  get<Payload = unknown>(queue: string): Promise<MqMessage<Payload> | undefined> {
    return this.registration.pullConsumer.get<Payload>(queueNameOf(this.runtime.settings, queue));
  }

  /** Reads a range of a stream in order, and leaves no trace in the broker. */
  read<Payload = unknown>(
    stream: string,
    options: MqReadOptions & { message?: MqContract<unknown, Payload> } = {},
  ): AsyncGenerator<MqStreamMessage<Payload>, void> {
    this.runtime.unknownOptions.check('MqClient.read', options, READ_OPTIONS);
    const messages = new StreamReader<Payload>(this.runtime, stream).read(options);
    return 'message' in options ? readByContract(messages, options.message, this.runtime.settings) : messages;
  }

  /** Consumes a queue that is known only at run time, as `@MqConsumer` would, but outside Nest's pipeline. */
  async subscribe<Payload = unknown, Reply = unknown>(
    queue: string,
    handler: MqHandler<Payload, HandlerResult<NoInfer<Reply>>>,
    options: Omit<MqConsumerOptions, 'connection' | 'inbox' | 'schedule'> &
      SubscribedContract<Payload, Reply> = {},
  ): Promise<MqSubscription> {
    if (typeof handler !== 'function') throw invalid('the handler', 'a function', handler);
    const { settings } = this.runtime;
    const { consumers } = this.registration;
    this.runtime.unknownOptions.check('MqClient.subscribe', options, CONSUMER_OPTIONS);
    const recipient = new ConsumerRecipient(new FunctionHandler(handler), queue, options, this.runtime);
    if (recipient.options.inbox) throw new Error('inbox: true needs an @MqConsumer method');
    const consumer = await consumers.add(queueNameOf(settings, queue), recipient);
    return Object.assign(handleOf(consumer), { unsubscribe: () => consumers.remove(consumer) });
  }

  /** The consumer of a queue in this process, to pause or resume. Throws if the app has none. */
  consumer(queue: string): MqConsumerHandle {
    return handleOf(this.registration.consumers.find(queueNameOf(this.runtime.settings, queue)));
  }

  /** A Nest `ClientProxy` that talks to `@EventPattern` and `@MessagePattern` handlers on this queue. */
  proxy(queue: string): ClientProxy {
    return new PatternProxy(this.runtime, queue);
  }
}
