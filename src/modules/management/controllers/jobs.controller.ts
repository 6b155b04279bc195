import { Controller, Get, Param, Post, Query } from '@nestjs/common';
import { z } from 'zod';
import {
  AWAIT_JOB,
  CANCEL_JOB,
  JOB_STATES,
  type JobStatus,
  LIST_CHILDREN,
  LIST_JOBS,
  MAX_JOB_WAIT_MS,
  MAX_JOBS_LISTED,
} from '../../broker/queues/features/jobs/job-operations.js';
import { callOperation } from '../../broker/topology/call-operation.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { type Named, Operation } from '../http/operation.js';
import { oneOf, whole } from '../input.js';
import type { View } from '../views/fields.js';

const LIMIT = whole(1, MAX_JOBS_LISTED).default(100);
const PAGE = z.object({ state: oneOf(...JOB_STATES).optional(), after: whole(0).default(0), limit: LIMIT });
const CHILD_PAGE = z.object({ from: whole(0).default(0), limit: LIMIT });
const WAIT = z.object({ wait_ms: whole(0, MAX_JOB_WAIT_MS).default(0) });

type Path = Named & { readonly id: string };

@Controller('api/queues/:vhost/:name/jobs')
export class JobsController {
  @Get()
  @Operation("List a queue's jobs, in the order in which they were enqueued", { query: PAGE })
  async list(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() page: z.output<typeof PAGE>,
  ): Promise<View> {
    const { jobs, next } = await callOperation(caller.actor(vhost), name, LIST_JOBS, page);
    return { items: jobs.map(jobView), next_after: next };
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
    @Query() query: z.output<typeof CHILD_PAGE>,
  ): Promise<View> {
    const page = await callOperation(caller.actor(vhost), name, LIST_CHILDREN, { id, ...query });
    const { children, next } = found(page ?? undefined, 'job with children', id);
    return { items: children, next_from: next };
  }

  @Post(':id/cancel')
  @Operation('Cancel a job, unless it has ended, and show it')
  async cancel(@Who() caller: Caller, @Param() { vhost, name, id }: Path): Promise<View> {
    const job = await callOperation(caller.actor(vhost), name, CANCEL_JOB, { id });
    return jobView(found(job ?? undefined, 'job', id));
  }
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
