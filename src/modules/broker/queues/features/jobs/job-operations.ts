import { z } from 'zod';
import { operation, type OperationName } from '../../queue-operation.js';

export const MAX_JOB_ID_BYTES = 255;
export const MAX_CHILDREN = 10_000;
export const MAX_JOBS_LISTED = 1000;
export const MAX_JOB_WAIT_MS = 60_000;

export const JOB_STATES = [
  'delayed',
  'ready',
  'active',
  'retrying',
  'completed',
  'failed',
  'cancelled',
] as const;
export type JobState = (typeof JOB_STATES)[number];
export type EndState = Extract<JobState, 'completed' | 'failed' | 'cancelled'>;

/** What a queue knows of a job. Times are milliseconds since 1970. */
export interface JobStatus {
  readonly id: string;
  readonly state: JobState;
  /** The number of its latest attempt, or 0 before the first. */
  readonly attempt: number;
  readonly progress?: unknown;
  readonly result?: unknown;
  /** Why it failed, or why it is retried. */
  readonly error?: string;
  readonly enqueuedAtMs: number;
  readonly dueAtMs?: number;
  /** When its latest attempt was delivered. */
  readonly startedAtMs?: number;
  readonly endedAtMs?: number;
  /** Present for a job that runs after others. */
  readonly children?: { readonly total: number; readonly ended: number };
}

export interface JobPage {
  readonly jobs: readonly JobStatus[];
  /** The `after` of the next page. One call searches only so far, so even an empty page may have a next. */
  readonly next: number | null;
}

/** How one child of a job ended. One that was lost with its queue has no `queue` and no `id`. */
export interface ChildOutcome {
  readonly position: number;
  readonly queue?: string;
  readonly id?: string;
  readonly state: EndState;
  readonly result?: unknown;
  readonly error?: string;
}

export interface ChildPage {
  readonly children: readonly ChildOutcome[];
  /** The `from` of the next page. */
  readonly next: number | null;
}

/** What a publisher has to know to add a job's missing children. */
export interface ParentState {
  /** Each child carries it in the header `x-nestmq-parent-token`. */
  readonly token: string;
  /** It has been neither started nor cancelled. */
  readonly isWaiting: boolean;
  readonly queues: ReadonlyArray<{
    readonly name: string;
    readonly count: number;
    readonly isDeleted: boolean;
  }>;
  /** The positions of the children that have ended. */
  readonly ended: readonly number[];
}

const id = z
  .string()
  .min(1)
  .refine(
    (text) => Buffer.byteLength(text) <= MAX_JOB_ID_BYTES,
    `a job's id may have ${MAX_JOB_ID_BYTES} bytes`,
  );
const limit = z.int().min(1).max(MAX_JOBS_LISTED);

export const JOB_STATUS = operation<JobStatus | null>()({
  name: 'job.status',
  permission: 'read',
  request: z.strictObject({ id }),
});

/** Answers as soon as the job has ended, or else when the time is up. */
export const AWAIT_JOB = operation<JobStatus | null>()({
  name: 'job.wait',
  permission: 'read',
  request: z.strictObject({ id, timeoutMs: z.int().min(0).max(MAX_JOB_WAIT_MS).default(MAX_JOB_WAIT_MS) }),
});

/** It needs the permission that a purge does, and answers with the job's status afterwards. */
export const CANCEL_JOB = operation<JobStatus | null>()({
  name: 'job.cancel',
  permission: 'read',
  request: z.strictObject({ id }),
});

export const LIST_JOBS = operation<JobPage>()({
  name: 'job.list',
  permission: 'read',
  request: z.strictObject({
    state: z.enum(JOB_STATES).optional(),
    after: z.int().min(0).default(0),
    limit: limit.default(100),
    newestFirst: z.boolean().default(false),
  }),
});
export type JobListRequest = z.output<typeof LIST_JOBS.request>;

export const LIST_CHILDREN = operation<ChildPage | null>()({
  name: 'job.children',
  permission: 'read',
  request: z.strictObject({ id, from: z.int().min(0).default(0), limit: limit.default(MAX_JOBS_LISTED) }),
});

export const DESCRIBE_PARENT = operation<ParentState | null>()({
  name: 'job.parent',
  permission: 'read',
  request: z.strictObject({ id }),
});

/** A child's end, on its way to the queue of its parent. `run` is the number of the parent's first message. */
export interface ChildReport {
  readonly run: number;
  readonly outcome: ChildOutcome;
}

/** One queue tells another. It is answered once the reports are on disk, and a repeat changes nothing. */
export const REPORT_CHILDREN: OperationName<{ fromQueueId: string; reports: ChildReport[] }, null> = {
  name: 'job.report-children',
};

/** A session tells the queue of one of its deliveries. `progress` is JSON. */
export const REPORT_PROGRESS: OperationName<{ messageId: number; progress: string }, null> = {
  name: 'job.report-progress',
};
