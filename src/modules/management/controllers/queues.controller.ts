import { Body, Controller, Delete, Get, Param, Post, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { CurrentBroker } from '../../broker/current-broker.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import { followedStream } from '../../broker/queues/features/follow/follow-settings.js';
import type { SeekResult } from '../../broker/queues/features/follow/follow-status.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import { describeResource } from '../../broker/quote.js';
import { deadLetterQueuesFor } from '../../broker/topology/dead-letter-queues.js';
import {
  declareQueue,
  deleteQueue,
  readQueue,
  setQueuePaused,
} from '../../broker/topology/queue-operations.js';
import { seekQueue } from '../../broker/topology/seek-queue.js';
import { AllNodes } from '../all-nodes.js';
import { LIST_CLIENTS } from '../clients/local-clients.js';
import { QUEUE, queueRequest } from '../definitions/schemas.js';
import { Caller, Who } from '../http/caller.js';
import { Conditions, Expected } from '../http/conditions.js';
import { COLUMNS, LIST, listing, streamedView, withColumns } from '../http/listing.js';
import { answerPut, type Named, Operation } from '../http/operation.js';
import { flag, PLACE } from '../input.js';
import { Nodes } from '../nodes.js';
import { History } from '../observing/history.js';
import type { View } from '../views/fields.js';
import { QueueViews } from '../views/queues.js';
import { queueFields } from '../views/topology.js';
import { Samples, SAMPLING } from '../views/samples.js';

const ONE_QUEUE = COLUMNS.extend(SAMPLING.shape);
const QUEUE_LIST = LIST.extend({
  ...SAMPLING.shape,
  attention: flag.default(false),
  follows: z.string().optional(),
});
const DELETION = z.object({ 'if-unused': flag.default(false), 'if-empty': flag.default(false) });
const SEEK = z.strictObject({ from: PLACE });

@Controller('api/queues')
export class QueuesController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly nodes: Nodes,
    private readonly history: History,
    private readonly samples: Samples,
    private readonly allNodes: AllNodes,
  ) {}

  @Get(['', ':vhost'])
  @Operation('List queues', { query: QUEUE_LIST })
  async list(
    @Who() caller: Caller,
    @Param('vhost') name: string | undefined,
    @Query() query: z.output<typeof QUEUE_LIST>,
  ): Promise<StreamableFile> {
    const views = new QueueViews(this.history, this.nodes);
    const sampled = this.samples.samplerFor(query);
    // RabbitMQ's `queues/detailed` is every queue, but must not hide a virtual host of that name.
    const isAll = name === 'detailed' && !this.current.require().topology.vhosts.has(name);
    const queues = caller
      .vhosts(isAll ? undefined : name)
      .flatMap((vhost) => [...vhost.queues.values()].map((queue) => ({ vhost, queue })))
      .filter(
        ({ queue }) => query.follows === undefined || followedStream(queue.definition) === query.follows,
      );
    const keep = ({ attention }: View): boolean => !query.attention || (attention as string[]).length > 0;
    const statuses = await this.statusesOf(queues.map(({ queue }) => queue));
    const left = queues.filter(({ vhost, queue }) => vhost.queues.get(queue.name) === queue);
    return listing(left, query, ({ vhost, queue }) => views.of(vhost, queue, statuses.get(queue)), {
      keep,
      expand: (view, { queue }) => sampled(view, [queue]),
    });
  }

  @Get(':vhost/:name')
  @Operation('A queue, with its consumers', { query: ONE_QUEUE })
  async one(
    @Who() caller: Caller,
    @Param() path: Named,
    @Query() query: z.output<typeof ONE_QUEUE>,
  ): Promise<StreamableFile> {
    const vhost = caller.vhost(path.vhost);
    const queue = vhost.queue(path.name);
    const [statuses, consumers] = await Promise.all([
      this.statusesOf([queue]),
      this.allNodes.ask(LIST_CLIENTS, { kind: 'consumers', vhosts: [vhost.name], queue: queue.name }),
    ]);
    const view = {
      ...new QueueViews(this.history, this.nodes).of(vhost, queue, statuses.get(queue)),
      consumer_details: consumers.items,
      dead_letter_queues: deadLetterQueuesFor(vhost, queue),
      allowed: caller.allowedOn(vhost.name, 'queue', queue.name),
    };
    return streamedView(withColumns(this.samples.samplerFor(query)(view, [queue]), query));
  }

  @Put(':vhost/:name')
  @Operation('Declare a queue', { body: QUEUE, status: 201 })
  async declare(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() body: z.output<typeof QUEUE>,
    @Expected() conditions: Conditions,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const actor = caller.actor(vhost);
    const existed = actor.vhost.queues.has(name);
    await declareQueue(actor, queueRequest(name, body), () => {
      const current = actor.vhost.queues.get(name);
      conditions.check(describeResource('queue', name, vhost), current && queueFields(current.definition));
    });
    answerPut(reply, existed);
  }

  @Delete(':vhost/:name')
  @Operation('Delete a queue', { query: DELETION, status: 204 })
  async delete(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof DELETION>,
  ): Promise<void> {
    const actor = caller.actor(vhost);
    await deleteQueue(actor, actor.vhost.queue(name).name, {
      ifUnused: query['if-unused'],
      ifEmpty: query['if-empty'],
    });
  }

  @Delete(':vhost/:name/contents')
  @Operation('Purge a queue', { status: 204 })
  async purge(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<void> {
    await readQueue(caller.actor(vhost), name).handle.purge();
  }

  @Post(':vhost/:name/pause')
  @Operation("Stop a queue's deliveries", { status: 204 })
  pause(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<void> {
    return setQueuePaused(caller.actor(vhost), name, true);
  }

  @Post(':vhost/:name/resume')
  @Operation('Let a paused queue deliver again', { status: 204 })
  resume(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<void> {
    return setQueuePaused(caller.actor(vhost), name, false);
  }

  @Post(':vhost/:name/seek')
  @Operation('Move a consumer group in its stream', { body: SEEK })
  seek(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() body: z.output<typeof SEEK>,
  ): Promise<SeekResult> {
    return seekQueue(caller.actor(vhost), name, body.from);
  }

  private async statusesOf(queues: readonly DeclaredQueue[]): Promise<Map<DeclaredQueue, QueueStatus>> {
    const statuses = new Map<DeclaredQueue, QueueStatus>();
    const { coordinator } = this.current.require().context;
    await coordinator.readStatuses(queues, (queue, status) => statuses.set(queue, status));
    return statuses;
  }
}
