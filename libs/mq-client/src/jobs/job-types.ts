import type { MqContract } from '../contracts/contract.js';
import type { MqPublishOptions } from '../options.js';

export type MqJobState = 'delayed' | 'ready' | 'active' | 'retrying' | 'completed' | 'failed' | 'cancelled';

/** What the broker knows of a job. Times are epoch milliseconds. */
export interface MqJobStatus<Result = unknown> {
  readonly id: string;
  readonly state: MqJobState;
  /** The number of its latest attempt, or 0 before the first. */
  readonly attempt: number;
  /** What its handler last gave to `context.progress`. */
  readonly progress?: unknown;
  /** What its handler returned. */
  readonly result?: Result;
  /** Why it failed, or why it is retried. */
  readonly error?: string;
  readonly enqueuedAtMs: number;
  /** Present while it is delayed or retrying. */
  readonly dueAtMs?: number;
  /** When its latest attempt was delivered. */
  readonly startedAtMs?: number;
  readonly endedAtMs?: number;
  /** Present for the `after` job of `enqueueAll`. */
  readonly children?: { readonly total: number; readonly ended: number };
}

/** How one child of `enqueueAll` ended. One that was lost with its queue has no `queue` and no `id`. */
export interface MqChildOutcome<Result = unknown> {
  /** Its index in the list that `enqueueAll` got. */
  readonly position: number;
  readonly queue?: string;
  readonly id?: string;
  readonly state: 'completed' | 'failed' | 'cancelled';
  readonly result?: Result;
  readonly error?: string;
}

export interface MqEnqueueOptions extends Omit<MqPublishOptions, 'allowUnrouted'> {
  /** While a job of this id is unfinished, the call gives that one and adds none. @default the message's id */
  jobId?: string | number;
}

/** A queue's name, or a contract that names one. */
export type JobQueue = string | MqContract;

export type ResultOf<Queue> =
  Queue extends MqContract<unknown, unknown, unknown, infer Result> ? Result : unknown;

export interface MqJobSpec<Queue = JobQueue> {
  queue: Queue;
  payload: Queue extends MqContract<infer Input> ? Input : unknown;
  options?: Omit<MqPublishOptions, 'allowUnrouted' | 'dedupId'>;
}

export interface MqEnqueueAllOptions {
  /** A job that runs once, when every child has ended. */
  after?: MqJobSpec;
  /** The id of `after`. A child's id is this, a colon and its position, so a second call adds only what is missing. */
  jobId?: string | number;
}

export type AfterQueue<Options> = Options extends { after?: { queue: infer Queue } } ? Queue : JobQueue;
