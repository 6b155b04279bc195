import { z } from 'zod';
import { TEN_YEARS_MS } from '../../../limits.js';
import { operation } from '../../queue-operation.js';
import { LIST_REQUEST } from '../list-request.js';

/** A tick's message id begins with it, and may have 255 bytes. */
const MAX_ID_BYTES = 200;
const MIN_INTERVAL_MS = 10;
const MAX_APP_LENGTH = 255;
export const MAX_LISTED = 1000;

const ID = z
  .string()
  .min(1)
  .refine((id) => Buffer.byteLength(id) <= MAX_ID_BYTES, `expected at most ${MAX_ID_BYTES} bytes`)
  .refine((id) => !/\p{Surrogate}/u.test(id), 'expected well-formed text');

/** What a declaration says, apart from its message. */
export const DECLARATION = {
  id: ID,
  cron: z.string().max(1000).optional(),
  timeZone: z
    .string()
    .regex(/^[A-Za-z][\w+/-]{0,63}$/, "expected the name of a time zone, such as 'Europe/Berlin'")
    .optional(),
  everyMs: z.int().min(MIN_INTERVAL_MS).max(TEN_YEARS_MS).optional(),
  missed: z.enum(['latest', 'none', 'all']).default('latest'),
  overlap: z.enum(['skip', 'allow']).default('skip'),
  /** An app's code names it, so the app can tell when it no longer does. */
  byDecorator: z.boolean().default(false),
  /** The name of that app. */
  app: z.string().max(MAX_APP_LENGTH).optional(),
  /** A schedule that has this id stays as it is. */
  ifAbsent: z.boolean().default(false),
};

/** Either a cron expression with its time zone, or an interval. */
export interface Timing {
  readonly cron?: string;
  readonly timeZone?: string;
  readonly everyMs?: number;
}

export interface ScheduleDefinition extends Timing {
  readonly id: string;
  readonly missed: 'latest' | 'none' | 'all';
  readonly overlap: 'skip' | 'allow';
  readonly byDecorator: boolean;
  readonly app?: string;
}

export interface ScheduleSummary extends ScheduleDefinition {
  /** It is in the past while missed ticks wait for their turn. */
  readonly nextAtMs: number;
  /** The time of the last tick that entered the queue. */
  readonly lastAtMs: number | null;
  /** That tick is still in the queue, or with a consumer. */
  readonly unfinished: boolean;
  readonly skipped: number;
}

export interface Declared {
  readonly created: boolean;
  readonly schedule: ScheduleSummary;
}

export interface SchedulePage {
  readonly schedules: ScheduleSummary[];
  /** The `after` of the next page. */
  readonly nextAfter: number | null;
}

/** Clients reach it through `declareSchedule`, which checks the message. Its parts are in Base64. */
export const PUT_SCHEDULE = operation<Declared>()({
  name: 'schedule.put',
  permission: 'write',
  request: z
    .object({ ...DECLARATION, properties: z.string(), body: z.string() })
    .refine(({ cron, everyMs }) => (cron === undefined) !== (everyMs === undefined), {
      error: 'give either cron or everyMs',
    })
    .refine(({ cron, timeZone }) => cron !== undefined || timeZone === undefined, {
      error: 'timeZone needs cron, since an interval is the same everywhere',
    }),
});
export type PutRequest = z.output<typeof PUT_SCHEDULE.request>;

export const DELETE_SCHEDULE = operation<{ deleted: boolean }>()({
  name: 'schedule.delete',
  permission: 'write',
  request: z.strictObject({ id: ID }),
});

/** It answers `null` if there is no such schedule, as does the next. */
export const GET_SCHEDULE = operation<ScheduleSummary | null>()({
  name: 'schedule.get',
  permission: 'read',
  request: z.strictObject({ id: ID }),
});

export const RUN_SCHEDULE = operation<{ messageId: string } | null>()({
  name: 'schedule.run',
  permission: 'write',
  publishes: true,
  request: z.strictObject({ id: ID }),
});

export const LIST_SCHEDULES = operation<SchedulePage>()({
  name: 'schedule.list',
  permission: 'read',
  request: z.strictObject({
    after: z.int().min(0).default(0),
    limit: z.int().min(1).max(MAX_LISTED).default(100),
  }),
});

export interface FoundSchedules {
  readonly schedules: ScheduleSummary[];
  readonly matching: number;
  readonly total: number;
}

/** It looks at every schedule for each page, so `LIST_SCHEDULES` is the one for reading them all. */
export const SEARCH_SCHEDULES = operation<FoundSchedules>()({
  name: 'schedule.search',
  permission: 'read',
  request: z.strictObject({
    ...LIST_REQUEST,
    limit: z.int().min(1).max(MAX_LISTED),
    sort: z.enum(['id', 'nextAtMs', 'lastAtMs', 'skipped']).default('id'),
    descending: z.boolean().default(false),
  }),
});
export type SearchRequest = z.output<typeof SEARCH_SCHEDULES.request>;
