import type { FieldTable } from '../../../codec/field-table.js';
import type { MessageProperties } from '../../../codec/properties.js';
import type { Acceptance } from '../flow/acceptance.js';

export type {
  KeyList as FairKeyList,
  LimitsInForce as QueueLimits,
} from '../queues/features/limits/limit-operations.js';
import type { FollowStatus } from '../queues/features/follow/follow-status.js';

export interface InVhost {
  /** @default '/' */
  vhost?: string;
}

export interface ExchangeOptions {
  /** @default true */
  durable?: boolean;
  autoDelete?: boolean;
  internal?: boolean;
  arguments?: FieldTable;
}

export interface QueueOptions {
  /** @default true */
  durable?: boolean;
  /** Only its declarer may use it, and it ends with that one. */
  exclusive?: boolean;
  autoDelete?: boolean;
  arguments?: FieldTable;
}

export interface QueueInfo {
  readonly name: string;
  /** The messages that are ready. */
  readonly messageCount: number;
  readonly unackedCount: number;
  readonly delayedCount: number;
  readonly retryingCount: number;
  readonly consumerCount: number;
  readonly paused: boolean;
  /** For a consumer group: how it stands in its stream. */
  readonly following?: FollowStatus;
  /** A stream has these two: the offsets of its oldest message, and of the one to come. */
  readonly firstOffset?: number;
  readonly nextOffset?: number;
  /** Set if the queue's node in a cluster does not answer. The counts are then 0, whatever it holds. */
  readonly unreachable?: true;
}

export interface BindOptions {
  arguments?: FieldTable;
  /** The destination is an exchange, not a queue. */
  toExchange?: boolean;
}

/** A message is persistent unless `deliveryMode` is 1. */
export interface PublishOptions extends MessageProperties {
  /** Rejects with `NOT_FOUND` if the message reaches no queue. */
  mandatory?: boolean;
}

export interface PublishResult {
  /** Some queue took the message. */
  readonly routed: boolean;
}

export type { Acceptance };

export interface Offer extends PublishResult {
  readonly accepted: Acceptance;
  /** What was published, after the interceptors. */
  message(): BrokerMessage;
}

export interface BrokerMessage {
  readonly exchange: string;
  readonly routingKey: string;
  readonly properties: MessageProperties;
  readonly body: Buffer;
}

export interface Delivery extends BrokerMessage {
  readonly redelivered: boolean;
  /** The queue's own number for it, which a redelivery keeps. */
  readonly sequence: number;
}

/** A throw or a rejection puts the message back after a second, or as `x-retry-delays` says. */
export type DeliveryHandler = (delivery: Delivery) => unknown;

export interface ConsumeOptions {
  /** How many deliveries may be unsettled at once; 0 is no limit. @default 100 */
  prefetch?: number;
  /** The broker forgets a message when it hands it over. */
  noAck?: boolean;
  exclusive?: boolean;
  arguments?: FieldTable;
  /** The broker ended the consumer: its queue was deleted, or a delivery timed out. */
  onCancel?: (reason: string) => void;
}

export interface AckOptions {
  /** What a job came to. It is stored as JSON, of which it may have 256 KiB. */
  result?: unknown;
}

export interface NackOptions {
  /** With `false` the message is dead-lettered or dropped. @default true */
  requeue?: boolean;
}

export interface BrowseOptions {
  /** @default 'ready' */
  state?: 'ready' | 'unsettled' | 'delayed' | 'retrying';
  /** At most 10,000. @default 100 */
  limit?: number;
  /** Only messages with a higher `sequence`, for paging. */
  after?: number;
  messageId?: string;
  /** The `x-key` header. */
  key?: string;
}

export interface QueuedMessage extends BrokerMessage {
  /** The queue's own number for it. In a stream, that is its offset plus one. */
  readonly sequence: number;
  readonly enqueuedAt: Date;
  /** For a message that is delayed or waits for a retry. */
  readonly dueAt: Date | undefined;
}

/** A message has to match every field that is given. */
export interface SearchOptions extends Pick<BrowseOptions, 'limit' | 'messageId' | 'key'> {
  /** The body holds this text, in the same case. White space around it is ignored. */
  text?: string;
  /** A condition on the headers, as in `x-filter`. */
  filter?: string;
  sequence?: number;
  /** The `x-error` header. */
  error?: string;
  /** Hears after each step how many messages have been searched, of about how many. */
  onProgress?: (scanned: number, total: number) => void;
  /** Ends the search, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface FoundMessage extends QueuedMessage {
  /** The queue that was searched, or for a dead letter the one that holds it. */
  readonly queue: string;
  readonly state: 'ready' | 'unsettled' | 'delayed' | 'retrying';
}

/** Without a field, every dead letter is redriven. */
export interface RedriveOptions {
  messageId?: string;
  /** The `x-error` header. */
  error?: string;
  limit?: number;
}

export interface RedriveResult {
  readonly redriven: number;
  /** Left in place, because their queue is unknown, gone or full. */
  readonly skipped: number;
}

/** When a schedule ticks. It has either `cron` or `everyMs`. */
export interface ScheduleTiming {
  /** Five fields, or six with the seconds first. */
  cron?: string;
  /** That of the cron expression. @default 'UTC' */
  timeZone?: string;
  everyMs?: number;
  /** Which of the ticks that passed while the broker was down still run. @default 'latest' */
  missed?: 'latest' | 'none' | 'all';
  /** What becomes of a tick whose predecessor is unfinished. @default 'skip' */
  overlap?: 'skip' | 'allow';
}

/** The properties of a schedule's ticks. */
export type TickOptions = Omit<
  MessageProperties,
  'messageId' | 'timestamp' | 'deliveryMode' | 'userId' | 'clusterId'
>;

export interface ScheduleInfo extends Readonly<ScheduleTiming> {
  readonly id: string;
  readonly nextAt: Date;
  /** The time of the last tick that entered the queue. */
  readonly lastAt: Date | undefined;
  /** That tick is still in the queue, or with a consumer. */
  readonly unfinished: boolean;
  readonly skippedTicks: number;
}

export type {
  ChildOutcome,
  ChildPage,
  JobPage,
  JobState,
  JobStatus,
} from '../queues/features/jobs/job-operations.js';
