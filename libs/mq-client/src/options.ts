import type { ConnectionOptions } from 'node:tls';
import type { ConfigurableModuleAsyncOptions, Type } from '@nestjs/common';
import type { MqStreamPosition } from './streams/position.js';
import type { MqConsumerSchedule } from './schedules/schedule-options.js';

export interface MqModuleOptions {
  /** `amqp://` or `amqps://`. A list is tried in turn. */
  url: string | readonly string[];
  /** Names this broker, in an app that uses several. The decorators and `@InjectMqClient` choose by it. */
  connection?: string;
  /** Queues that have arguments, or that a publisher should declare. */
  queues?: Record<string, { maxPriority?: number; arguments?: Record<string, unknown> }>;
  /** Any other exchange is a durable topic exchange. */
  exchanges?: Record<string, { type?: string; arguments?: Record<string, unknown>; declare?: boolean }>;
  /** Streams, which keep what is published to their exchange. They are declared when the app boots. */
  streams?: Record<string, MqStreamOptions>;
  /** By the queue's name in the code: settings that replace those in its `@MqConsumer` decorators. */
  consumers?: Record<string, MqConsumerOverrides>;
  /** The queue from which `@EventPattern` and `@MessagePattern` handlers are served. */
  patternQueue?: string;
  /** @default JSON, and a `Buffer` as it is */
  serializer?: MqSerializer;
  /**
   * `true` passes what the app sends through class-transformer, so that `@Exclude()` hides a field.
   * @default such a field is sent, with a warning that `false` turns off
   */
  classSerializer?: boolean;
  /** For an `amqps://` URL: `ca`, `cert`, `key` and the rest of `tls.connect`. */
  tls?: ConnectionOptions;
  /** The name of this app's connections in the broker, by which it also knows its own schedules. @default 'nestmq-client' */
  name?: string;
  /** `false` lets the app boot while the broker is down. Consumers start once it is back. @default true */
  waitForBroker?: boolean;
  /** How long boot waits for the broker. May be `Infinity`. @default 60_000 */
  connectTimeoutMs?: number;
  /** How long a publish waits for its confirm, outages included. @default 10_000 */
  publishTimeoutMs?: number;
  /** @default 30_000 */
  requestTimeoutMs?: number;
  /** How long shutdown waits for running handlers and pending publishes. @default 25_000 */
  shutdownTimeoutMs?: number;
  /** How many publishes may await their confirm. @default 100_000 */
  maxPendingMessages?: number;
  /** How large their bodies may be in all. @default 256 MiB */
  maxPendingBytes?: number;
  /** The largest body. @default what NestMQ announces, and 16 MiB on other brokers */
  maxMessageBytes?: number;
}

export type MqModuleAsyncOptions = ConfigurableModuleAsyncOptions<MqModuleOptions> &
  Pick<MqModuleOptions, 'connection'>;

export interface MqStreamOptions {
  /** Binds the stream to this exchange. */
  exchange?: string;
  /** @default '#' */
  routingKey?: string | readonly string[];
  /** How long it keeps a message at least, in whole seconds rounded up. @default for ever */
  maxAgeMs?: number;
  /** The size past which it drops its oldest messages. @default no limit */
  maxBytes?: number;
  arguments?: Record<string, unknown>;
}

export interface MqReadOptions {
  /** The first message to read. @default 'first' */
  from?: MqStreamPosition;
  /** The first message to leave out. With `Infinity`, the read waits for new ones. @default the stream's present end */
  to?: MqStreamPosition;
}

export interface MqSerializer {
  serialize(payload: unknown): { body: Buffer; contentType: string };
  /** A throw sends the message to the dead-letter queue. */
  deserialize(body: Buffer, contentType: string | undefined): unknown;
}

export interface MqConsumerOptions {
  /** Which broker the queue is on. @default the one whose `MqModule` has no `connection` */
  connection?: string;
  /** Binds the queue to this exchange. */
  exchange?: string;
  /** Makes the queue a consumer group, which follows this stream in place of an exchange. */
  stream?: string;
  /** Where a new group starts in its stream. A group that exists goes on from where it is. @default 'next' */
  from?: MqStreamPosition;
  /** @default '#' */
  routingKey?: string | readonly string[];
  /** Only messages published with one of these tags. */
  tags?: readonly string[];
  /** Only messages whose headers meet this SQL-92 condition. */
  filter?: string;
  /** Every instance gets every message, in place of a share. @default false */
  broadcast?: boolean;
  /** How many calls run at once in this process, over all handlers of the queue. @default 1 */
  concurrency?: number;
  /** How many messages all consumers of the queue get in a time, retries included. Calls start at an even pace. */
  rate?: MqRate;
  /** How many messages all consumers of the queue work on at once. */
  maxActive?: number;
  /** The same limits, for each `fairKey` by itself. Messages without one count as one key. */
  perKey?: { rate?: MqRate; maxActive?: number };
  /** A fixed number of unacknowledged messages to hold. @default a number that follows the handler's speed */
  prefetch?: number;
  /** How long one attempt may take, from its start. May be `Infinity`. @default the queue's consumer timeout */
  timeoutMs?: number;
  /** How long a message that fits no handler is offered to other instances. @default 600_000 */
  unmatchedGraceMs?: number;
  /** @default 'auto' */
  ack?: 'auto' | 'manual' | 'none';
  /** The wait before each retry. @default { delaysMs: [1_000, 10_000, 60_000] } */
  retry?: { delaysMs: readonly number[] };
  /** Hands over an array of up to `size` payloads, which pipes see one by one, as `type`. */
  batch?: { size: number; /** @default 100 */ maxWaitMs?: number; type?: Type };
  /** Runs the handler in one transaction with the record of the message's id. It needs `MqOutboxModule`. @default false */
  inbox?: boolean;
  /** Has the broker call the handler at these times, once for all instances. It lasts until `unschedule`. */
  schedule?: MqConsumerSchedule;
  /** `false` uses the queue and bindings that exist. @default true */
  declare?: boolean;
}

export interface MqRate {
  max: number;
  /** @default 1_000 */
  perMs?: number;
}

export interface MqConsumerOverrides extends Omit<MqConsumerOptions, 'connection'> {
  /** The queue's name in the broker. Publishes and requests to its name in the code go there too. */
  queue?: string;
}

export type MqAddress = { queue: string } | { exchange: string; routingKey?: string };

/** A string is a queue's name. */
export type MqTarget = string | MqAddress;

export interface MqPublishOptions {
  /** @default a random UUID */
  messageId?: string;
  /** Delivers it this much later. */
  delayMs?: number;
  /** Delivers it at this time, as a date or in epoch milliseconds. */
  deliverAt?: Date | number;
  /** Messages with one key are handled one at a time, in order. */
  orderKey?: string | number;
  /** Keys, such as tenants, are served in turn, so that the backlog of one holds up no other. */
  fairKey?: string | number;
  /** A queue drops a repeat of this id within its window. */
  dedupId?: string | number;
  /** A label that consumers select with `tags`. */
  tag?: string;
  /** A business key to search and trace by. */
  key?: string | number;
  /** From 0 to the queue's `maxPriority`. */
  priority?: number;
  /** Expires it, if no consumer has taken it in this time. */
  ttlMs?: number;
  headers?: Record<string, unknown>;
  properties?: MqPublishProperties;
  /** Resolves even if no queue takes it. @default false */
  allowUnrouted?: boolean;
}

/** AMQP's properties of a message. Where a publish option means the same, that option wins. */
export interface MqPublishProperties {
  correlationId?: string;
  /** The queue that gets the handler's result. A message that has one is a request, and is not retried. */
  replyTo?: string;
  type?: string;
  appId?: string;
  /** The broker refuses any but the connection's own user. */
  userId?: string;
  /** A label only, which does not change how the payload is written. @default the serializer's */
  contentType?: string;
  contentEncoding?: string;
  /** A date, or epoch seconds. @default the time of the publish */
  timestamp?: Date | number;
  /** 1 lets the broker keep the message in memory only. @default 2 */
  deliveryMode?: number;
  messageId?: string;
  priority?: number;
  /** In milliseconds, as `ttlMs`. */
  expiration?: string | number;
  headers?: Record<string, unknown>;
}

export interface MqRequestOptions extends Pick<
  MqPublishOptions,
  'messageId' | 'orderKey' | 'fairKey' | 'tag' | 'key' | 'priority' | 'headers'
> {
  /** The library sets a request's reply address, expiry and delivery mode. */
  properties?: Omit<MqPublishProperties, 'replyTo' | 'expiration' | 'deliveryMode'>;
  /** @default the module's `requestTimeoutMs` */
  timeoutMs?: number;
}

/** What each tick has, beside its payload. Headers must be JSON. */
export type MqTickOptions = Pick<
  MqPublishOptions,
  'orderKey' | 'fairKey' | 'tag' | 'key' | 'priority' | 'ttlMs' | 'headers'
>;
