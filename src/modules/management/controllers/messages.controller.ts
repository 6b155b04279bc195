import { Body, Controller, Get, Param, Post, Query } from '@nestjs/common';
import { z } from 'zod';
import { preconditionFailed } from '../../broker/broker-error.js';
import { KIB, MIB } from '../../broker/limits.js';
import { failureOf } from '../../broker/queues/features/dead-letters/death-headers.js';
import type { ActionResult, MessageAction, Settlement } from '../../broker/queues/queue-handle.js';
import { locate } from '../../broker/queues/stream/locate.js';
import { checkStart } from '../../broker/queues/stream/stream-start.js';
import { ACK } from '../../broker/sessions/session.js';
import { readQueue } from '../../broker/topology/queue-operations.js';
import { MAX_SEARCHED_TEXT_CHARS, searchMessages } from '../../broker/topology/search-messages.js';
import { Caller, Who } from '../http/caller.js';
import { type Named, Operation } from '../http/operation.js';
import { MESSAGE_MATCH, oneOf, optional, PLACE, whole, withDefault } from '../input.js';
import { mapInSlices } from '../../../common/slices.js';
import type { View } from '../views/fields.js';
import { browsedView, messageView } from '../views/messages.js';
import { timelineView } from '../views/timeline.js';

const MAX_GOT_BYTES = 64 * MIB;
const MAX_GROUPED = 100_000;
const MAX_GROUPS = 1000;

const BROWSE = z.object({
  ...MESSAGE_MATCH,
  id: whole(0).optional(),
  state: oneOf('ready', 'unacked', 'delayed', 'retrying').default('ready'),
  after: whole(0).default(0),
  from: PLACE.optional(),
  limit: whole(1, 500).default(50),
  truncate: whole(0).default(64 * KIB),
});
const SEARCH = z.strictObject({
  ...BROWSE.pick({ id: true, from: true, limit: true, truncate: true }).shape,
  ...MESSAGE_MATCH,
  text: z.string().max(MAX_SEARCHED_TEXT_CHARS).optional(),
  filter: z.string().optional(),
  states: z
    .array(oneOf('ready', 'unacked', 'delayed', 'retrying', 'dead'))
    .min(1)
    .optional(),
  cursor: optional(z.string()),
});
/** Unknown fields are refused, since a misspelt selector would select everything. */
const SELECTION = z.strictObject({
  ...MESSAGE_MATCH,
  ids: z.array(whole(0)).max(10_000).optional(),
  limit: whole(1).optional(),
});
type Selection = z.output<typeof SELECTION>;

const GET = z.object({
  count: whole(0),
  ackmode: oneOf('ack_requeue_true', 'ack_requeue_false', 'reject_requeue_true', 'reject_requeue_false'),
  encoding: withDefault(oneOf('auto', 'base64'), 'auto'),
  truncate: optional(whole(0)),
});

/** A look at a message is no failed attempt, so it does not start a retry. */
const PUT_BACK: Settlement = { outcome: 'abandon', cause: 'closed' };
const SETTLEMENTS: Readonly<Record<z.output<typeof GET>['ackmode'], Settlement>> = {
  ack_requeue_true: PUT_BACK,
  reject_requeue_true: PUT_BACK,
  ack_requeue_false: ACK,
  reject_requeue_false: { outcome: 'discard', by: 'reject' },
};

@Controller('api/queues/:vhost/:name')
export class MessagesController {
  @Post('get')
  @Operation('Take messages as a consumer would, up to 64 MiB of them', { body: GET })
  get(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() body: z.output<typeof GET>,
  ): Promise<View[]> {
    return caller.withSession(vhost, async (session) => {
      const views: View[] = [];
      for (let bytes = 0; views.length < body.count && bytes < MAX_GOT_BYTES;) {
        const fetched = await session.get(name, false);
        if (!fetched) break;
        const { message, redelivered, remaining } = fetched;
        views.push({
          ...messageView(message, body.truncate ?? Infinity, body.encoding),
          redelivered,
          message_count: remaining,
        });
        bytes += message.size + KIB;
      }
      await session.settleThrough(0, SETTLEMENTS[body.ackmode]);
      return views;
    });
  }

  @Get('messages')
  @Operation('Look at messages without disturbing them', { query: BROWSE })
  async browse(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof BROWSE>,
  ): Promise<View> {
    const { state, after, limit, id, message_id: messageId, key, error, truncate } = query;
    const queue = readQueue(caller.actor(vhost), name);
    const { handle } = queue;
    if (query.from !== undefined && state !== 'ready')
      throw preconditionFailed("'from' needs the state ready");
    const fromOffset =
      query.from === undefined ? 0 : (await locate(handle, checkStart(query.from))).fromOffset;
    const { messages, nextAfterId } = await handle.browse({
      state: state === 'unacked' ? 'unsettled' : state,
      afterId: Math.max(after, fromOffset),
      ids: id === undefined ? undefined : [id],
      limit,
      messageId,
      key,
      error,
    });
    return {
      items: await mapInSlices(messages, (each) => browsedView(each, queue, state, truncate)),
      next_after: nextAfterId ?? null,
    };
  }

  @Post('messages/search')
  @Operation('Take a step of a search through all states', { body: SEARCH, onlyLooks: true })
  async search(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() { id, message_id: messageId, states, from, truncate, ...query }: z.output<typeof SEARCH>,
  ): Promise<View> {
    const { matches, scanned, total, next, unsearched } = await searchMessages(caller.actor(vhost), name, {
      ...query,
      messageId,
      from: from === undefined ? undefined : checkStart(from),
      ids: id === undefined ? undefined : [id],
      states: states?.map((state) => (state === 'unacked' ? 'unsettled' : state)),
    });
    const items = await mapInSlices(matches, ({ queue, state, message }) => ({
      queue: queue.name,
      ...browsedView(message, queue, state === 'unsettled' ? 'unacked' : state, truncate),
    }));
    return { items, scanned, total, cursor: next ?? null, unsearched_queues: unsearched };
  }

  @Get('timeline')
  @Operation("Count a stream's messages by the time at which it took them")
  timeline(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<View> {
    return timelineView(readQueue(caller.actor(vhost), name).handle);
  }

  @Get('errors')
  @Operation('Count the dead letters by their error')
  async errors(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<View> {
    const { handle } = readQueue(caller.actor(vhost), name);
    const counts = new Map<string, number>();
    let [scanned, overflowed] = [0, false];
    let afterId: number | undefined = 0;
    while (afterId !== undefined && scanned < MAX_GROUPED) {
      const page = await handle.browse({ state: 'ready', afterId, limit: 2000 });
      for (const { message } of page.messages) {
        const error = failureOf(message) ?? '';
        if (counts.has(error) || counts.size < MAX_GROUPS) counts.set(error, (counts.get(error) ?? 0) + 1);
        else overflowed = true;
      }
      scanned += page.messages.length;
      afterId = page.nextAfterId;
    }
    const groups = [...counts]
      .map(([error, count]) => ({ error, count }))
      .sort((left, right) => right.count - left.count);
    return { groups, scanned, complete: afterId === undefined && !overflowed };
  }

  @Post('messages/delete')
  @Operation('Delete the selected messages', { body: SELECTION })
  delete(@Who() caller: Caller, @Param() path: Named, @Body() selection: Selection): Promise<ActionResult> {
    if (Object.keys(selection).every((field) => field === 'limit')) {
      throw preconditionFailed('select messages by ids, message_id, key or error; a purge deletes all');
    }
    return act('delete', caller, path, selection);
  }

  @Post('messages/cancel')
  @Operation('Delete the selected delayed messages', { body: SELECTION })
  cancel(@Who() caller: Caller, @Param() path: Named, @Body() selection: Selection): Promise<ActionResult> {
    return act('cancel', caller, path, selection);
  }

  @Post('messages/release')
  @Operation('Make the selected delayed or retrying messages ready now', { body: SELECTION })
  release(@Who() caller: Caller, @Param() path: Named, @Body() selection: Selection): Promise<ActionResult> {
    return act('release', caller, path, selection);
  }

  @Post('messages/redrive')
  @Operation('Return the selected dead letters to the queues in which they failed', { body: SELECTION })
  redrive(@Who() caller: Caller, @Param() path: Named, @Body() selection: Selection): Promise<ActionResult> {
    // Headers name the queue, and anyone can publish those, so a redrive can reach what the default exchange can.
    caller.actor(path.vhost).grant.require('write', 'exchange', '');
    return act('redrive', caller, path, selection);
  }
}

function act(
  action: MessageAction,
  caller: Caller,
  { vhost, name }: Named,
  selection: Selection,
): Promise<ActionResult> {
  const { message_id: messageId, limit = Infinity, ...selector } = selection;
  return readQueue(caller.actor(vhost), name).handle.act(action, { ...selector, messageId }, limit);
}
