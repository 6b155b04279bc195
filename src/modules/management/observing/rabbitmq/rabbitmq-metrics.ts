import { Inject, Injectable } from '@nestjs/common';
import { forEachInSlices } from '../../../../common/slices.js';
import { type BrokerSettings, SETTINGS } from '../../../../environment.js';
import type { Broker } from '../../../broker/broker.js';
import { CurrentBroker } from '../../../broker/current-broker.js';
import type { DeclaredQueue } from '../../../broker/queues/declared-queue.js';
import type { Cluster } from '../../../cluster/cluster.js';
import { CLUSTER } from '../../../cluster/cluster.module.js';
import { MessageFiles } from '../../../storage/messages/message-files.js';
import { RABBITMQ_VERSION } from '../../definitions/export-definitions.js';
import { Nodes } from '../../nodes.js';
import { label } from '../prometheus-text.js';
import { Vitals } from '../vitals.js';
import { activityMetrics } from './activity-metrics.js';
import { figure, untyped } from './families.js';
import { fileDescriptorMetrics } from './file-descriptors.js';
import { DETAILED, eachObject, type NodeObjects, summedObjects } from './object-metrics.js';

/**
 * The metrics that RabbitMQ's dashboards and alerts read. Those add up the figures of all nodes, so a node tells
 * only of its own clients, and of the queues that it owns.
 */
@Injectable()
export class RabbitmqMetrics {
  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    @Inject(CLUSTER) private readonly cluster: Cluster | null,
    private readonly current: CurrentBroker,
    private readonly files: MessageFiles,
    private readonly nodes: Nodes,
    private readonly vitals: Vitals,
  ) {}

  async *text(endpoint: 'aggregated' | 'per-object'): AsyncGenerator<string> {
    yield this.identity(endpoint) + this.process() + (await fileDescriptorMetrics());
    const broker = this.current.running;
    if (!broker) return;
    yield this.resources(broker);
    yield* activityMetrics(broker.context.activity);
    const owned = await this.ownedQueues(broker);
    yield figure('queues', 'The queues that this node owns.', owned.length);
    const objects = await objectsOf(broker, owned);
    yield* endpoint === 'aggregated' ? summedObjects(objects) : eachObject(objects);
  }

  /** Without `vhosts`, it tells of all. */
  async *detailed(families: readonly string[], vhosts?: ReadonlySet<string>): AsyncGenerator<string> {
    yield this.identity('detailed');
    // A refusal would cost a scrape that was written for RabbitMQ the families that are served.
    for (const name of families) if (!DETAILED.has(name)) yield `# NestMQ has no family ${label(name)}.\n`;
    const broker = this.current.running;
    if (!broker) return;
    const chosen = families.flatMap((name) => DETAILED.get(name) ?? []);
    const selection = {
      queues: [...new Set(chosen.flatMap(({ queues = [] }) => queues))],
      channels: [...new Set(chosen.flatMap(({ channels = [] }) => channels))],
    };
    const owned = selection.queues.length > 0 ? await this.ownedQueues(broker, vhosts) : [];
    yield* eachObject(await objectsOf(broker, owned), selection, 'rabbitmq_detailed_');
  }

  private identity(endpoint: string): string {
    const { name, clusterName } = this.nodes;
    const identity = `{rabbitmq_node=${label(name)},rabbitmq_cluster=${label(clusterName)},rabbitmq_endpoint="${endpoint}"}`;
    return (
      untyped('identity_info', 'Always 1. Its labels name this node and its cluster.', 1, identity) +
      untyped(
        'build_info',
        'Always 1. Its label gives the version of RabbitMQ that NestMQ follows.',
        1,
        `{rabbitmq_version="${RABBITMQ_VERSION}"}`,
      )
    );
  }

  private process(): string {
    return [
      figure('erlang_uptime_seconds', 'Time since the start.', this.vitals.uptimeMs / 1000),
      figure('process_resident_memory_bytes', 'The resident size of the process.', process.memoryUsage.rss()),
      figure(
        'resident_memory_limit_bytes',
        'The size above which publishers are blocked.',
        this.settings.memoryLimitBytes,
      ),
      figure(
        'disk_space_available_limit_bytes',
        'The space below which publishers are blocked.',
        this.settings.minFreeDiskBytes,
      ),
    ].join('');
  }

  private resources({ context: { flow } }: Broker): string {
    const view = this.cluster?.node?.view;
    const freeBytes = this.files.store?.health.freeBytes;
    return [
      untyped(
        'alarms_memory_used_watermark',
        '1 during the memory alarm.',
        Number(flow.alarms.has('memory')),
      ),
      untyped(
        'alarms_free_disk_space_watermark',
        '1 during the disk alarm.',
        Number(flow.alarms.has('disk')),
      ),
      figure(
        'unreachable_cluster_peers_count',
        'The nodes that the cluster knows, and that hold no lease.',
        view ? view.nodes.length - view.live.length : 0,
      ),
      freeBytes === undefined
        ? ''
        : figure('disk_space_available_bytes', 'Free space for the data directory.', freeBytes),
    ].join('');
  }

  private async ownedQueues({ topology }: Broker, vhosts?: ReadonlySet<string>): Promise<DeclaredQueue[]> {
    const owned: DeclaredQueue[] = [];
    await forEachInSlices([...topology.allQueues()], (queue) => {
      const { id, vhost } = queue.definition;
      if ((vhosts?.has(vhost) ?? true) && (!this.cluster || this.cluster.node?.view.isMine(id)))
        owned.push(queue);
    });
    return owned;
  }
}

async function objectsOf(
  { context, connections }: Broker,
  owned: readonly DeclaredQueue[],
): Promise<NodeObjects> {
  const queues: Array<NodeObjects['queues'][number]> = [];
  await context.coordinator.readStatuses(owned, (queue, status) => queues.push({ queue, status }));
  return { queues, connections: [...connections.all] };
}
