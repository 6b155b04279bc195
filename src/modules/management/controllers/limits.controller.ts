import { Controller, Get, Param, Query } from '@nestjs/common';
import { z } from 'zod';
import {
  LIST_FAIR_KEYS,
  MAX_LISTED_KEYS,
  READ_LIMITS,
} from '../../broker/queues/features/limits/limit-operations.js';
import type { Rate } from '../../broker/queues/settings/limit-settings.js';
import { callOperation } from '../../broker/topology/call-operation.js';
import { Caller, Who } from '../http/caller.js';
import { type Named, Operation } from '../http/operation.js';
import { pageAnswer, pageRequest, QUEUE_LIST } from '../http/queue-lists.js';
import { oneOf, whole } from '../input.js';
import type { View } from '../views/fields.js';

const SORTS = { key: 'key', messages_ready: 'ready', messages_unacknowledged: 'unsettled' } as const;
const KEYS = QUEUE_LIST.extend({
  limit: whole(1, MAX_LISTED_KEYS).optional(),
  sort: oneOf('key', 'messages_ready', 'messages_unacknowledged').optional(),
});

@Controller('api/queues/:vhost/:name')
export class LimitsController {
  @Get('limits')
  @Operation("The limits in force on a queue's deliveries, and the one that holds it back")
  async limits(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<View> {
    const limits = await callOperation(caller.actor(vhost), name, READ_LIMITS, {});
    return {
      rates: limits.rates.map(rateView),
      max_active: limits.maxActive,
      key_rates: limits.keyRates.map(rateView),
      key_max_active: limits.keyMaxActive,
      held_by: limits.heldBy,
    };
  }

  @Get('fair-keys')
  @Operation("A queue's fair keys, the longest backlog first", { query: KEYS })
  async fairKeys(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof KEYS>,
  ): Promise<View> {
    const { limit = query.page_size, sort, sort_reverse = sort === undefined } = query;
    const request = {
      ...pageRequest({ ...query, page_size: limit, sort_reverse }),
      sort: sort && SORTS[sort],
    };
    const list = await callOperation(caller.actor(vhost), name, LIST_FAIR_KEYS, request);
    const items = list.keys.map(({ key, ready, unsettled, heldBy }) => ({
      key,
      messages_ready: ready,
      messages_unacknowledged: unsettled,
      held_by: heldBy,
    }));
    return { ...pageAnswer(query, items, list), total: list.total, complete: list.complete };
  }
}

function rateView({ limit, windowMs }: Rate): View {
  return { limit, window_ms: windowMs };
}
