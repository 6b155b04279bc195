import { Body, Controller, Delete, Get, Param, Post, Put, Query, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import {
  DELETE_SCHEDULE,
  GET_SCHEDULE,
  LIST_SCHEDULES,
  MAX_LISTED,
  RUN_SCHEDULE,
  type ScheduleSummary,
  SEARCH_SCHEDULES,
} from '../../broker/queues/features/schedules/schedule-operations.js';
import { declareSchedule, TICK_PROPERTIES } from '../../broker/sessions/schedule-calls.js';
import { callOperation } from '../../broker/topology/call-operation.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { answerPut, type Named, Operation } from '../http/operation.js';
import { pageAnswer, pageRequest, QUEUE_LIST } from '../http/queue-lists.js';
import { decodePayload, oneOf, optional, table, whole, withDefault } from '../input.js';
import { snakeCase, type View } from '../views/fields.js';

const SORTS = {
  id: 'id',
  next_tick_at: 'nextAtMs',
  last_tick_at: 'lastAtMs',
  skipped_ticks: 'skipped',
} as const;
const PAGE = QUEUE_LIST.extend({
  after: whole(0).optional(),
  limit: whole(1, MAX_LISTED).optional(),
  sort: oneOf('id', 'next_tick_at', 'last_tick_at', 'skipped_ticks').optional(),
}).refine(
  (query) => !isSearch(query) || (query.after ?? query.limit) === undefined,
  'after and limit do not go with page, search or sort',
);
const SCHEDULE = z.strictObject({
  cron: optional(z.string()),
  time_zone: optional(z.string()),
  every_ms: optional(whole(1)),
  missed: optional(oneOf('latest', 'none', 'all')),
  overlap: optional(oneOf('skip', 'allow')),
  properties: table,
  payload: withDefault(z.string(), ''),
  payload_encoding: withDefault(oneOf('string', 'base64'), 'string'),
});
const PROPERTY_NAMES = new Map(Object.keys(TICK_PROPERTIES.shape).map((name) => [snakeCase(name), name]));

type Path = Named & { readonly id: string };

@Controller('api/queues/:vhost/:name/schedules')
export class SchedulesController {
  @Get()
  @Operation("List a queue's schedules, with their next and last ticks", { query: PAGE })
  async list(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof PAGE>,
  ): Promise<View> {
    const { after, limit = query.page_size, sort } = query;
    if (isSearch(query)) {
      const request = { ...pageRequest(query), sort: sort && SORTS[sort] };
      const list = await callOperation(caller.actor(vhost), name, SEARCH_SCHEDULES, request);
      return pageAnswer(query, list.schedules.map(scheduleView), list);
    }
    const { schedules, nextAfter } = await callOperation(caller.actor(vhost), name, LIST_SCHEDULES, {
      after,
      limit,
    });
    return { items: schedules.map(scheduleView), next_after: nextAfter };
  }

  @Get(':id')
  @Operation('Show a schedule')
  async show(@Who() caller: Caller, @Param() { vhost, name, id }: Path): Promise<View> {
    const schedule = await callOperation(caller.actor(vhost), name, GET_SCHEDULE, { id });
    return scheduleView(found(schedule ?? undefined, 'schedule', id));
  }

  @Put(':id')
  @Operation('Create or replace a schedule', {
    body: SCHEDULE,
    carries: 'message',
    exactIntegers: true,
    status: 201,
  })
  async put(
    @Who() caller: Caller,
    @Param() { vhost, name, id }: Path,
    @Body() body: z.output<typeof SCHEDULE>,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const { cron, time_zone: timeZone, every_ms: everyMs, missed, overlap } = body;
    const properties = Object.fromEntries(
      Object.entries(body.properties).map(([key, value]) => [PROPERTY_NAMES.get(key) ?? key, value]),
    );
    const declaration = { id, cron, timeZone, everyMs, missed, overlap };
    const { created } = await declareSchedule(
      caller.actor(vhost),
      name,
      declaration,
      properties,
      decodePayload(body),
    );
    answerPut(reply, !created);
  }

  @Post(':id/run')
  @Operation('Add a tick of a schedule now, beside its regular ones')
  async run(@Who() caller: Caller, @Param() { vhost, name, id }: Path): Promise<View> {
    const tick = await callOperation(caller.actor(vhost), name, RUN_SCHEDULE, { id });
    return { message_id: found(tick?.messageId, 'schedule', id) };
  }

  @Delete(':id')
  @Operation('Delete a schedule', { status: 204 })
  async delete(@Who() caller: Caller, @Param() { vhost, name, id }: Path): Promise<void> {
    const { deleted } = await callOperation(caller.actor(vhost), name, DELETE_SCHEDULE, { id });
    found(deleted || undefined, 'schedule', id);
  }
}

function isSearch({
  page,
  search,
  sort,
  sort_reverse,
}: z.output<typeof QUEUE_LIST> & { sort?: string }): boolean {
  return (page ?? search ?? sort ?? sort_reverse) !== undefined;
}

function scheduleView(schedule: ScheduleSummary): View {
  return {
    id: schedule.id,
    cron: schedule.cron ?? null,
    time_zone: schedule.timeZone ?? null,
    every_ms: schedule.everyMs ?? null,
    missed: schedule.missed,
    overlap: schedule.overlap,
    by_decorator: schedule.byDecorator,
    next_tick_at: schedule.nextAtMs,
    last_tick_at: schedule.lastAtMs,
    unfinished: schedule.unfinished,
    skipped_ticks: schedule.skipped,
  };
}
