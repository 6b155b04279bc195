import { Controller, Get, Param, Post, Query } from '@nestjs/common';
import { z } from 'zod';
import {
  AWAIT_JOB,
  CANCEL_JOB,
  type ChildOutcome,
  DESCRIBE_PARENT,
  JOB_STATES,
  type JobStatus,
  LIST_CHILDREN,
  LIST_JOBS,
  MAX_JOB_WAIT_MS,
  MAX_JOBS_LISTED,
} from '../../broker/queues/features/jobs/job-operations.js';
import { MAX_SEARCH_LENGTH, nameSearch } from '../../broker/queues/features/list-request.js';
import { callOperation } from '../../broker/topology/call-operation.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { type Named, Operation } from '../http/operation.js';
import { flag, oneOf, whole } from '../input.js';
import type { View } from '../views/fields.js';

const LIMIT = whole(1, MAX_JOBS_LISTED).default(100);
const TRUNCATE = whole(1).optional();
const PAGE = z.object({
  state: oneOf(...JOB_STATES).optional(),
  after: whole(0).default(0),
  limit: LIMIT,
  newest_first: flag.default(false),
  truncate: TRUNCATE,
});
const CHILD_PAGE = z.object({
  from: whole(0).default(0),
  limit: LIMIT,
  state: oneOf('completed', 'failed', 'cancelled').optional(),
  search: z.string().max(MAX_SEARCH_LENGTH).default(''),
  truncate: TRUNCATE,
});
/** That covers the most children that a job can have, unless their results are large. */
const MAX_READS_PER_SEARCH = 10;
const WAIT = z.object({ wait_ms: whole(0, MAX_JOB_WAIT_MS).default(0) });

type Path = Named & { readonly id: string };

@Controller('api/queues/:vhost/:name/jobs')
export class JobsController {
  @Get()
  @Operation("List a queue's jobs, in the order in which they were enqueued", { query: PAGE })
  async list(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() { newest_first: newestFirst, truncate, ...page }: z.output<typeof PAGE>,
  ): Promise<View> {
    const { jobs, next } = await callOperation(caller.actor(vhost), name, LIST_JOBS, {
      ...page,
      newestFirst,
    });
    return { items: jobs.map((job) => truncated(jobView(job), truncate)), next_after: next };
  }

  @Get(':id')
  @Operation('Show a job, at once or when it has ended', { query: WAIT })
  async show(
    @Who() caller: Caller,
    @Param() { vhost, name, id }: Path,
    @Query() query: z.output<typeof WAIT>,
  ): Promise<View> {
    const job = await callOperation(caller.actor(vhost), name, AWAIT_JOB, { id, timeoutMs: query.wait_ms });
    return jobView(found(job ?? undefined, 'job', id));
  }

  @Get(':id/children')
  @Operation("List the outcomes of a job's children that have ended", { query: CHILD_PAGE })
  async children(
    @Who() caller: Caller,
    @Param() { vhost, name, id }: Path,
    @Query() { from, limit, state, search, truncate }: z.output<typeof CHILD_PAGE>,
  ): Promise<View> {
    const [actor, matches] = [caller.actor(vhost), nameSearch(search)];
    const ofParent = <Answer>(answer: Answer | null): Answer =>
      found(answer ?? undefined, 'job with children', id);
    const isWanted = (child: ChildOutcome): boolean =>
      (!state || child.state === state) && [child.id, child.error].some((text = '') => matches(text));
    const [reads, readLimit] = state || search ? [MAX_READS_PER_SEARCH, MAX_JOBS_LISTED] : [1, limit];
    const kept: ChildOutcome[] = [];
    let next: number | null = from;
    for (let left = reads; left > 0 && next !== null && kept.length <= limit; left--) {
      const request: object = { id, from: next, limit: readLimit };
      const page = ofParent(await callOperation(actor, name, LIST_CHILDREN, request));
      kept.push(...page.children.filter(isWanted));
      next = page.next;
    }
    const { queues } = ofParent(await callOperation(actor, name, DESCRIBE_PARENT, { id }));
    return {
      items: kept.slice(0, limit).map((child) => truncated({ ...child }, truncate)),
      next_from: kept[limit]?.position ?? next,
      queues: queues.map((queue) => ({ name: queue.name, children: queue.count })),
    };
  }

  @Post(':id/cancel')
  @Operation('Cancel a job, unless it has ended, and show it')
  async cancel(@Who() caller: Caller, @Param() { vhost, name, id }: Path): Promise<View> {
    const job = await callOperation(caller.actor(vhost), name, CANCEL_JOB, { id });
    return jobView(found(job ?? undefined, 'job', id));
  }
}

/** A result whose JSON is longer gives way to the start of that. */
function truncated(view: View, maxLength: number | undefined): View {
  if (maxLength === undefined) return view;
  const json = JSON.stringify(view.result ?? null);
  return json.length <= maxLength ? view : { ...view, result: null, result_start: json.slice(0, maxLength) };
}

function jobView(job: JobStatus): View {
  return {
    id: job.id,
    state: job.state,
    attempt: job.attempt,
    progress: job.progress ?? null,
    result: job.result ?? null,
    error: job.error ?? null,
    enqueued_at: job.enqueuedAtMs,
    due_at: job.dueAtMs ?? null,
    started_at: job.startedAtMs ?? null,
    ended_at: job.endedAtMs ?? null,
    children: job.children ?? null,
  };
}
