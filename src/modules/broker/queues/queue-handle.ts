import type { Acceptance } from '../flow/acceptance.js';
import type { Counters } from '../counters.js';
import type { Message } from '../message/message.js';
import type { Deferral } from './features/deferral.js';
import type { JobRequest } from './features/jobs/job-request.js';
import type { OperationName } from './queue-operation.js';
import type { FollowStatus } from './features/follow/follow-status.js';
import type { Limits } from './settings/limit-settings.js';
import type { QueueSettings } from './settings/queue-settings.js';
import type { StreamBounds, StreamPage, StreamRead, StreamSubscription } from './stream/stream-read.js';

export type { Acceptance };

/** What the headers of a client's publish ask for. They act once, and not again when the message is moved. */
export interface Directives {
  readonly delayMs?: number;
  /** This time is on the wall clock. */
  readonly deliverAtMs?: number;
  readonly dedupId?: string;
  readonly job?: JobRequest;
  /** It is a dead letter that returns to the queue in which it failed. */
  readonly isRedrive?: boolean;
  /** The broker is moving a stored message, so it is taken even while writes fail. */
  readonly isMove?: boolean;
  /** A full queue refuses it, whatever its overflow setting, and neither drops nor dead-letters anything. */
  readonly needsRoom?: boolean;
  /** A cluster has accepted it, in a transaction or on the queue's last owner, so the queue may not refuse it. */
  readonly isCommitted?: boolean;
  /** A queue of a cluster hands it to this, and takes it only when its transaction has committed. */
  readonly heldBy?: PublishHolder;
}

export interface PublishHolder {
  hold(queue: QueueHandle, message: Message, directives: Directives): Acceptance;
}

/** Where routing can send a message. */
export interface Target {
  readonly name: string;
  /** `directives` is given for a client's publish, and may be absent when the broker moves a message. */
  enqueue(message: Message, directives?: Directives): Acceptance;
  /**
   * Present if the target is in another store than the queue that found it, so that a move cannot be
   * atomic. Resolves with whether the message was stored or refused, or with `undefined` if unknown.
   */
  readonly transfer?: (message: Message, directives?: Directives) => Promise<boolean | undefined>;
}

export interface ConsumerOptions {
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly priority: number;
  readonly retryDelaysMs: readonly number[] | undefined;
  /** It holds messages that it has not started, so a timeout cannot be blamed on all that it holds. */
  readonly readsAhead?: boolean;
  /** These hold for the whole queue, for as long as it consumes. */
  readonly limits?: Limits;
  /** How many deliveries it can start at once. While its queue has a limit it gets no more, so that none waits with it. */
  readonly concurrency?: number;
  /** It wants the queue's rates spread evenly over their windows. */
  readonly isPaced?: boolean;
  /** Present if the queue is a stream. */
  readonly stream?: StreamSubscription;
}

/** A consumer, as its queue sees it. */
export interface Subscriber {
  readonly options: ConsumerOptions;
  /** How many deliveries it may hold, or 0 for any number. A queue on another node uses this in place of `ready`. */
  readonly prefetch?: number;
  /** How many deliveries it holds. Only one that has a `concurrency` must say. */
  readonly unsettledCount?: number;
  /** Its settlements are part of transactions, so none of them can wait for a message to be read back. */
  readonly settlesAtomically?: boolean;
  /** Says whether it has room for a delivery. After `false`, the queue does not ask again until `wake`. */
  ready(): boolean;
  /**
   * Says whether it can take a suspected poison message: it holds nothing, and no consumer of its connection
   * holds such a message. After `false`, it calls `wake` when that may have changed.
   */
  readyForIsolation(): boolean;
  /** Hears when it gets a suspected poison message, and when that is settled. */
  setIsolated(isolated: boolean): void;
  /** `sequence` is the queue's own number for the message, where `id` only names this delivery. */
  deliver(id: number, message: Message, redelivered: boolean, sequence?: number): void;
  /** Hears that the job of a delivery was cancelled. However that is then settled, it counts as an ack. */
  withdrawn?(id: number): void;
  /** Hears that the queue is gone. */
  cancelled(): void;
}

export interface Fetched {
  readonly id: number;
  /** The queue's own number for the message, if that is not `id`. */
  readonly sequence?: number;
  readonly message: Message;
  readonly redelivered: boolean;
  readonly remaining: number;
}

/** A consumer could not handle a message. */
export interface Refusal {
  readonly outcome: 'requeue' | 'discard';
  /** RabbitMQ's delayed retry treats a reject as a failure, and a nack as a mere return. */
  readonly by: 'nack' | 'reject' | 'settle';
  readonly afterMs?: number;
  readonly error?: string;
  /** Present if the message waits `afterMs` without using up an attempt. */
  readonly deferral?: Deferral;
}

/** A consumer ended, or asked for a recovery, without settling a message. */
export interface Abandonment {
  readonly outcome: 'abandon';
  readonly cause: 'closed' | 'lost' | 'timeout';
  /** Its session held no other delivery. */
  readonly sole?: boolean;
  /** Its consumer held so many older ones that it had probably not started on this one. */
  readonly queued?: boolean;
  /** Its consumer never started on it, or it was still on its way from another node. The delivery does not count. */
  readonly unseen?: boolean;
}

export interface Ack {
  readonly outcome: 'ack';
  /** What a job came to, as JSON. */
  readonly result?: string;
}

export type Settlement = (Ack | Refusal | Abandonment) & {
  /** It is one of so many that the queue should spread them over turns of the event loop. */
  readonly inBulk?: boolean;
};

export interface ScheduleFigures {
  readonly count: number;
  /** This and the next are totals since the queue opened. */
  readonly ticks: number;
  readonly skippedTicks: number;
}

/** How many records of jobs a queue keeps. */
export type JobCounts = Readonly<Record<'unfinished' | 'completed' | 'failed' | 'cancelled', number>>;

/** What can hold a whole queue back, and what a single fair key. */
export type QueueHold = 'rate-limit' | 'max-active' | 'deferral';
export type KeyHold = `key-${QueueHold}`;
export type Hold = QueueHold | KeyHold;

export interface QueueStatus {
  readonly ready: number;
  readonly readyBytes: number;
  readonly unsettled: number;
  readonly delayed: number;
  readonly retrying: number;
  readonly consumers: number;
  readonly paused: boolean;
  /** It is moving messages, or would be if its consumers had room. */
  readonly busy: boolean;
  /** A delayed message, a retry or a tick is due, and not in line yet. */
  readonly overdue: boolean;
  /** The age of the message that is next in line, or 0 if there is none. */
  readonly headAgeMs: number;
  readonly counters: Counters;
  /** The limit that keeps all of its ready messages from going out, if there is one. */
  readonly heldBy?: Hold;
  /** How many fair keys it has, and how many keys a limit holds back. A queue that never had any leaves it out. */
  readonly fairKeys?: { readonly count: number; readonly held: number };
  /** Present from the queue's first job on. */
  readonly jobs?: JobCounts;
  /** Present if it has schedules, or had some since it opened. */
  readonly schedules?: ScheduleFigures;
  /** Present for a stream, whose ready messages are all that it keeps. */
  readonly stream?: StreamBounds & { readonly sizeBytes: number };
  /** Present for a consumer group. */
  readonly following?: FollowStatus;
  /** Its node does not answer, so the figures say nothing. */
  readonly unavailable?: boolean;
}

export type MessageState = 'ready' | 'unsettled' | 'delayed' | 'retrying';

/** Selects the messages that match every field that is given. */
export interface MessageSelector {
  /** The queue's own numbers, as `browse` reports them. */
  readonly ids?: readonly number[];
  readonly messageId?: string;
  /** The `x-key` header. */
  readonly key?: string;
  /** The `x-error` header, or else the reason of the last dead-lettering. */
  readonly error?: string;
}

/** What takes real work to test, and so only a search asks for. */
export interface ContentQuery {
  /** The body holds these bytes, in UTF-8. */
  readonly text?: string;
  /** An SQL-92 condition on the headers. */
  readonly filter?: string;
  /** It is a dead letter of this queue. */
  readonly failedIn?: string;
}

export interface BrowseRequest extends MessageSelector {
  /** With this, one call searches less far, so that its caller can show progress. */
  readonly content?: ContentQuery;
  readonly state: MessageState;
  readonly afterId: number;
  readonly limit: number;
}

export interface BrowsedMessage {
  readonly id: number;
  readonly message: Message;
  /** This time and the next are on the wall clock. */
  readonly enqueuedAtMs: number;
  readonly dueAtMs: number | undefined;
  readonly deliveryCount: number;
  readonly failedAttempts: number;
  /** It is ready, but waits for another message that holds its order key. */
  readonly isParked?: boolean;
}

export interface BrowsedPage {
  readonly messages: readonly BrowsedMessage[];
  /** How many messages were tested. A node whose version cannot test a `ContentQuery` leaves it out. */
  readonly scanned?: number;
  /** The `afterId` of the next page. One call searches only so far, so even an empty page may have a next. */
  readonly nextAfterId: number | undefined;
}

/** `ack` deletes what was acked on the queue's last owner, which is no operator's doing. */
export type MessageAction = 'ack' | 'delete' | 'cancel' | 'release' | 'redrive';

export interface ActionResult {
  readonly done: number;
  /** How many were selected but left in place, such as dead letters whose queue is unknown, gone or full. */
  readonly skipped: number;
}

/** All that code outside a queue may do with it. Answers may come later, as from another node. */
export interface QueueHandle extends Target {
  /** Rejects with `ACCESS_REFUSED` if exclusive use conflicts. */
  subscribe(subscriber: Subscriber): Promise<void>;
  unsubscribe(subscriber: Subscriber): void;
  /** Resumes deliveries. It must follow `subscribe`, `unsubscribe`, and any run of `settle`. */
  wake(subscriber?: Subscriber): void;
  settle(id: number, settlement: Settlement): void;
  /** In a cluster, the owner's number for a delivery, or `undefined` once that has gone back to the queue. */
  ownerIdOf?(id: number): number | undefined;
  /** Takes the next message, which is then unsettled like any delivery. */
  get(): Promise<Fetched | undefined>;
  /** Reads a page of a stream, and counts as no consumer. A queue of another type rejects. */
  readStream(request: StreamRead): Promise<StreamPage>;

  status(): Promise<QueueStatus>;
  /**
   * In a cluster, says whether a client of any node consumes from it, also one that its owner has lost sight
   * of. Resolves with `undefined` if a node that may have one does not answer.
   */
  isConsumed?(): Promise<boolean | undefined>;
  /** Counts as use, for `x-expires`. */
  touch(): void;
  /** The first call also starts the queue, so it comes when every queue that it may dead-letter to is open. */
  configure(settings: QueueSettings, paused: boolean): void;
  /** Removes everything but unsettled deliveries, and says how many that was. */
  purge(): Promise<number>;
  browse(request: BrowseRequest): Promise<BrowsedPage>;
  act(action: MessageAction, selector: MessageSelector, limit: number): Promise<ActionResult>;
  /** Carries out an operation that a feature offers. It checks neither the request nor a permission. */
  call<Request, Answer>(operation: OperationName<Request, Answer>, request: Request): Promise<Answer>;

  /** Loads what must be known before the first publish. */
  open(): Promise<void>;
  /** Stops its timers, and leaves its messages stored. */
  close(): void;
  destroy(): Promise<void>;
  /** Throws if the queue's parts disagree. It walks all that is in memory, so only tests call it. */
  checkInvariants?(): void;
}
