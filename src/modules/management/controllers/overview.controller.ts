import { Controller, Get, Param, Query, StreamableFile } from '@nestjs/common';
import { z } from 'zod';
import { VERSION } from '../../../version.js';
import { AllNodes } from '../all-nodes.js';
import { COUNT_CLIENTS } from '../clients/local-clients.js';
import { RABBITMQ_VERSION } from '../definitions/export-definitions.js';
import { fromPairs } from '../definitions/file-format.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { COLUMNS, LIST, listing, type ListQuery, withColumns } from '../http/listing.js';
import { OpenApi } from '../http/openapi.js';
import { type Named, Operation } from '../http/operation.js';
import { whole } from '../input.js';
import { sumOf } from '../observing/series.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { Lifecycle } from '../../broker/ports/lifecycle.js';
import { DEFAULT_QUEUE_TYPE } from '../../broker/queues/types/queue-types.js';
import { GLOBAL } from '../../broker/topology/global-parameters.js';
import { Nodes } from '../nodes.js';
import { History } from '../observing/history.js';
import type { View } from '../views/fields.js';
import { depthView, sampleView, statsView } from '../views/figures.js';
import { Samples, SAMPLING } from '../views/samples.js';

const OVERVIEW = COLUMNS.extend(SAMPLING.shape);
const HISTORY = z.object({ age: whole(1, 3600).default(3600) });

const total = <Item>(items: readonly Item[], count: (item: Item) => number): number =>
  items.reduce((sum, item) => sum + count(item), 0);

@Controller()
export class OverviewController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly lifecycle: Lifecycle,
    private readonly nodes: Nodes,
    private readonly history: History,
    private readonly rateSamples: Samples,
    private readonly openApi: OpenApi,
    private readonly allNodes: AllNodes,
  ) {}

  @Get('api/overview')
  @Operation('Versions, totals and rates', { query: OVERVIEW })
  async overview(@Who() caller: Caller, @Query() query: z.output<typeof OVERVIEW>): Promise<View> {
    const { history } = this;
    const { context, topology } = this.current.require();
    const { hooks, flow } = context;
    const node = this.nodes.name;
    const vhosts = caller.vhosts();
    const [readings, clients, alarmsElsewhere] = await Promise.all([
      history.read(vhosts),
      this.allNodes.ask(COUNT_CLIENTS, {
        connections: caller.clients(),
        channels: caller.clients(),
        consumers: { vhosts: vhosts.map(({ name }) => name) },
      }),
      this.nodes.alarmsElsewhere(),
    ]);
    const now = sumOf(readings);
    const rates = history.rates(vhosts);
    const listeners = this.lifecycle.addresses.map(({ protocol, host, port }) => ({
      node,
      protocol,
      ip_address: host,
      port,
    }));
    const overview = {
      product_name: 'NestMQ',
      product_version: VERSION,
      rabbitmq_version: RABBITMQ_VERSION,
      management_version: RABBITMQ_VERSION,
      cluster_name: this.nodes.clusterName,
      // An export of RabbitMQ's has them as a list of pairs.
      cluster_tags: fromPairs(topology.globalParameters.find(GLOBAL.component, 'cluster_tags')?.value ?? {}),
      node,
      rates_mode: 'basic',
      disable_stats: false,
      is_op_policy_updating_enabled: true,
      default_queue_type: DEFAULT_QUEUE_TYPE.name,
      exchange_types: [...hooks.exchangeTypes.keys()].map((name) => ({ name, enabled: true })),
      alarms: [...flow.alarms],
      alarm_reason: flow.alarmReason ?? null,
      alarms_elsewhere: alarmsElsewhere,
      unreachable_nodes: clients.unreachable,
      unreachable_queues: total(readings, ({ unreachableQueues }) => unreachableQueues),
      message_stats: statsView(now, rates),
      queue_totals: depthView(now, rates),
      object_totals: {
        connections: total(clients.items, ({ connections }) => connections),
        channels: total(clients.items, ({ channels }) => channels),
        consumers: total(clients.items, ({ consumers }) => consumers),
        exchanges: total(vhosts, ({ exchanges }) => exchanges.size),
        queues: total(vhosts, ({ queues }) => queues.size),
      },
      ...(caller.is('monitoring') && { listeners }),
    };
    return withColumns(await this.rateSamples.withTotals(overview, vhosts, query), query);
  }

  @Get('api/nodes')
  @Operation('List the nodes', { role: 'monitoring', query: LIST })
  listNodes(@Query() query: ListQuery): Promise<StreamableFile> {
    return listing(this.nodes.views(), query, (node) => node);
  }

  @Get('api/nodes/:name')
  @Operation("A node's memory, disk and alarms", { role: 'monitoring', query: COLUMNS })
  node(@Param('name') name: string, @Query() query: z.output<typeof COLUMNS>): View {
    return withColumns(
      found(
        this.nodes.views().find((node) => node.name === name),
        'node',
        name,
      ),
      query,
    );
  }

  @Get(['api/history', 'api/history/:vhost', 'api/history/:vhost/:name'])
  @Operation('Depth and rates over the last hour', { query: HISTORY })
  samples(
    @Who() caller: Caller,
    @Param() { vhost, name }: Partial<Named>,
    @Query() { age }: z.output<typeof HISTORY>,
  ): View {
    const vhosts = caller.vhosts(vhost);
    const { intervalMs, samples } = this.history.samples(
      name === undefined ? vhosts : [vhosts[0]!.queue(name)],
      1000 * age,
    );
    return { interval_ms: intervalMs, samples: samples.map(sampleView) };
  }

  @Get('api/openapi.json')
  @Operation('This description')
  description(): View {
    return this.openApi.document();
  }
}
