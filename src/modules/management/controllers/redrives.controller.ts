import { Body, Controller, Delete, Get, Param, Post } from '@nestjs/common';
import { z } from 'zod';
import {
  LIST_REDRIVES,
  REDRIVE_EDITED,
  type RedriveReport,
  START_REDRIVE,
  STOP_REDRIVE,
} from '../../broker/queues/features/dead-letters/redrive-operations.js';
import type { ActionResult } from '../../broker/queues/queue-handle.js';
import { checkMessageSize } from '../../broker/sessions/publication.js';
import { callOperation } from '../../broker/topology/call-operation.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { type Named, Operation } from '../http/operation.js';
import { decodePayload, MESSAGE_MATCH, oneOf, validate, whole, withDefault } from '../input.js';
import type { View } from '../views/fields.js';

/** Unknown fields are refused, since a misspelt selector would select everything. */
const START = z.strictObject({
  ...MESSAGE_MATCH,
  limit: whole(0).optional(),
  through_id: whole(0).optional(),
});
const EDIT = z.strictObject({
  payload: z.string(),
  payload_encoding: withDefault(oneOf('string', 'base64'), 'string'),
});

type Path = Named & { readonly id: string };

@Controller('api/queues/:vhost/:name')
export class RedrivesController {
  @Post('redrives')
  @Operation('Start to redrive the dead letters that are there now', { body: START, status: 202 })
  async start(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() { message_id: messageId, through_id: throughId, ...rest }: z.output<typeof START>,
  ): Promise<View> {
    const actor = caller.actor(vhost);
    actor.grant.require('write', 'exchange', '');
    return redriveView(await callOperation(actor, name, START_REDRIVE, { ...rest, messageId, throughId }));
  }

  @Get('redrives')
  @Operation('List the running redrives, and the latest that have ended')
  async list(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<View[]> {
    return (await callOperation(caller.actor(vhost), name, LIST_REDRIVES, {})).map(redriveView);
  }

  @Delete('redrives/:id')
  @Operation('Stop a redrive; what it has moved stays moved')
  async stop(@Who() caller: Caller, @Param() { vhost, name, id }: Path): Promise<View> {
    const report = await callOperation(caller.actor(vhost), name, STOP_REDRIVE, { id });
    return redriveView(found(report ?? undefined, 'redrive', id));
  }

  @Post('messages/:id/redrive')
  @Operation('Redrive one dead letter with another body', { body: EDIT, carries: 'message' })
  edit(
    @Who() caller: Caller,
    @Param() { vhost, name, id }: Path,
    @Body() edit: z.output<typeof EDIT>,
  ): Promise<ActionResult> {
    const actor = caller.actor(vhost);
    const body = decodePayload(edit);
    checkMessageSize(body.length, actor.vhost.context.limits.maxMessageBytes);
    const request = {
      id: validate(whole(0), id),
      bodyBase64: body.toString('base64'),
      editor: actor.user.name,
    };
    return callOperation(actor, name, REDRIVE_EDITED, request);
  }
}

function redriveView(report: RedriveReport): View {
  const { id, state, key, error, limit, done, skipped, scanned, total } = report;
  return {
    id,
    state,
    selection: { message_id: report.messageId, key, error, limit, through_id: report.throughId },
    done,
    skipped,
    scanned,
    total,
    started_at: report.startedAtMs,
    ended_at: report.endedAtMs ?? null,
    failure: report.failure ?? null,
  };
}
