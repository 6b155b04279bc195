import type { HandlerOptions } from './contracts/contract.js';
import type {
  MqAddress,
  MqConsumerOptions,
  MqConsumerOverrides,
  MqModuleAsyncOptions,
  MqModuleOptions,
  MqPublishOptions,
  MqPublishProperties,
  MqRate,
  MqReadOptions,
  MqRequestOptions,
  MqTickOptions,
  MqStreamOptions,
} from './options.js';
import type { MqSchedule } from './schedules/schedule-options.js';
import type { OptionTable } from './unknown-options.js';

type KeyOfAny<Union> = Union extends unknown ? keyof Union : never;
type Entry<Named> = NonNullable<Named>[keyof NonNullable<Named>];
type Names<Options> = Record<KeyOfAny<NonNullable<Options>>, true | OptionTable>;

/** The compiler refuses a table that lacks one of the type's options, or has one that the type lacks. */
function tableOf<Options>(
  names: NoInfer<Names<Options>>,
  advice?: OptionTable['advice'],
): OptionTable & { names: Names<Options> } {
  return { names, advice };
}

const keyed = (table: OptionTable): OptionTable => ({ ...table, keyed: true });
const meant = (name: string): string => `Did you mean "${name}"?`;
const RETRY_ADVICE = 'Retries are set by the consumer\'s "retry", as { delaysMs: [1_000, 10_000] }.';
const QUEUES_ADVICE = 'A queue\'s arguments go in MqModule\'s "queues".';

export const SCHEDULE = tableOf<MqSchedule>(
  { cron: true, timeZone: true, everyMs: true, missed: true, overlap: true },
  { pattern: meant('cron'), tz: meant('timeZone'), every: meant('everyMs') },
);

export const TICK_OPTIONS = tableOf<MqTickOptions>({
  orderKey: true,
  fairKey: true,
  tag: true,
  key: true,
  priority: true,
  ttlMs: true,
  headers: true,
});

const RATE = tableOf<MqRate>({ max: true, perMs: true }, { duration: meant('perMs') });

export const CONSUMER_OPTIONS = tableOf<HandlerOptions>(
  {
    connection: true,
    message: true,
    exchange: true,
    stream: true,
    from: true,
    routingKey: true,
    tags: true,
    filter: true,
    broadcast: true,
    concurrency: true,
    rate: RATE,
    maxActive: true,
    perKey: tableOf<MqConsumerOptions['perKey']>({ rate: RATE, maxActive: true }),
    prefetch: true,
    timeoutMs: true,
    unmatchedGraceMs: true,
    ack: true,
    retry: tableOf<MqConsumerOptions['retry']>({ delaysMs: true }),
    batch: tableOf<MqConsumerOptions['batch']>({ size: true, maxWaitMs: true, type: true }),
    inbox: true,
    schedule: tableOf<MqConsumerOptions['schedule']>(
      { ...SCHEDULE.names, id: true, payload: true },
      SCHEDULE.advice,
    ),
    declare: true,
  },
  {
    attempts: RETRY_ADVICE,
    backoff: RETRY_ADVICE,
    retries: RETRY_ADVICE,
    limiter: 'It is "rate", as { max: 10, perMs: 1_000 }.',
    group: meant('perKey'),
    noAck: meant('ack'),
    noAssert: meant('declare'),
    lockDuration: meant('timeoutMs'),
    queueOptions: QUEUES_ADVICE,
    queue: 'The queue is the first argument, and MqModule\'s "consumers" can rename it.',
  },
);

const { connection: _chosenByModule, message: _tiedToHandler, ...overridable } = CONSUMER_OPTIONS.names;

/** A queue's options reach amqplib, so these take effect although the type leaves them out. */
const AMQPLIB_QUEUE_OPTIONS = {
  messageTtl: true,
  expires: true,
  deadLetterExchange: true,
  deadLetterRoutingKey: true,
  maxLength: true,
  overflow: true,
  queueMode: true,
  exclusive: true,
  autoDelete: true,
} as const;
const QUEUE_OPTIONS = tableOf<Entry<MqModuleOptions['queues']>>({ maxPriority: true, arguments: true });

export const MODULE_OPTIONS = tableOf<MqModuleOptions>(
  {
    url: true,
    connection: true,
    queues: keyed({ names: { ...QUEUE_OPTIONS.names, ...AMQPLIB_QUEUE_OPTIONS } }),
    exchanges: keyed(
      tableOf<Entry<MqModuleOptions['exchanges']>>({ type: true, arguments: true, declare: true }),
    ),
    streams: keyed(
      tableOf<MqStreamOptions>({
        exchange: true,
        routingKey: true,
        maxAgeMs: true,
        maxBytes: true,
        arguments: true,
      }),
    ),
    consumers: keyed(tableOf<MqConsumerOverrides>({ ...overridable, queue: true }, CONSUMER_OPTIONS.advice)),
    patternQueue: true,
    serializer: true,
    classSerializer: true,
    tls: true,
    name: true,
    waitForBroker: true,
    connectTimeoutMs: true,
    publishTimeoutMs: true,
    requestTimeoutMs: true,
    shutdownTimeoutMs: true,
    maxPendingMessages: true,
    maxPendingBytes: true,
    maxMessageBytes: true,
  },
  {
    queue: 'Did you mean "patternQueue", or "queues"?',
    queueOptions: QUEUES_ADVICE,
    socketOptions: meant('tls'),
    prefetchCount: 'It is "prefetch" or "concurrency", of a queue in "consumers".',
    isGlobal: 'The module is always global.',
  },
);

export const ASYNC_MODULE_OPTIONS = tableOf<MqModuleAsyncOptions>({
  connection: true,
  imports: true,
  inject: true,
  useFactory: true,
  useClass: true,
  useExisting: true,
  provideInjectionTokensFrom: true,
});

const PROPERTIES = tableOf<MqPublishProperties>(
  {
    correlationId: true,
    replyTo: true,
    type: true,
    appId: true,
    userId: true,
    contentType: true,
    contentEncoding: true,
    timestamp: true,
    deliveryMode: true,
    messageId: true,
    priority: true,
    expiration: true,
    headers: true,
  },
  { persistent: meant('deliveryMode') },
);

const MESSAGE_OPTIONS = {
  messageId: true,
  orderKey: true,
  fairKey: true,
  tag: true,
  key: true,
  priority: true,
  headers: true,
} as const;

const MESSAGE_ADVICE = {
  ...Object.fromEntries(Object.keys(PROPERTIES.names).map((name) => [name, meant(`properties.${name}`)])),
  jobId: 'Only enqueue makes a job. Did you mean "dedupId", which drops a repeat, or "messageId"?',
  group: meant('fairKey'),
  attempts: RETRY_ADVICE,
  backoff: RETRY_ADVICE,
};

export const READ_OPTIONS = tableOf<MqReadOptions & Pick<HandlerOptions, 'message'>>({
  from: true,
  to: true,
  message: true,
});

export const TARGET = tableOf<MqAddress>({ queue: true, exchange: true, routingKey: true });

export const PUBLISH_OPTIONS = tableOf<MqPublishOptions>(
  {
    ...MESSAGE_OPTIONS,
    properties: PROPERTIES,
    delayMs: true,
    deliverAt: true,
    dedupId: true,
    ttlMs: true,
    allowUnrouted: true,
  },
  {
    ...MESSAGE_ADVICE,
    expiration: meant('ttlMs'),
    mandatory: meant('allowUnrouted'),
    deduplication: meant('dedupId'),
    persistent: 'Messages are persistent, unless "properties.deliveryMode" is 1.',
  },
);

const {
  replyTo: _replyTo,
  expiration: _expiration,
  deliveryMode: _mode,
  ...requestProperties
} = PROPERTIES.names;

export const REQUEST_OPTIONS = tableOf<MqRequestOptions>(
  {
    ...MESSAGE_OPTIONS,
    properties: tableOf<MqRequestOptions['properties']>(requestProperties),
    timeoutMs: true,
  },
  { ...MESSAGE_ADVICE, expiration: meant('timeoutMs') },
);

/** The argument of `@MqPublish`, which holds a target and its options. */
export const PUBLISH_DECORATOR_OPTIONS: OptionTable = {
  names: { connection: true, ...TARGET.names, ...PUBLISH_OPTIONS.names },
  advice: PUBLISH_OPTIONS.advice,
};
