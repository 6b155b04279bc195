import { availableParallelism } from 'node:os';
import { Inject, Injectable } from '@nestjs/common';
import { type BrokerSettings, SETTINGS } from '../../environment.js';
import { preconditionFailed } from '../broker/broker-error.js';
import { CurrentBroker } from '../broker/current-broker.js';
import type { Cluster } from '../cluster/cluster.js';
import { CLUSTER } from '../cluster/cluster.module.js';
import type { ClusterNode } from '../cluster/cluster-node.js';
import type { Placement } from '../cluster/cluster-view.js';
import { MessageFiles } from '../storage/messages/message-files.js';
import { Vitals } from './observing/vitals.js';
import type { View } from './views/fields.js';

/** This node and, in a cluster, the others, as operators see them. */
@Injectable()
export class Nodes {
  /** The name of this node. */
  readonly name: string;
  private givenClusterName: string | undefined = undefined;

  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    @Inject(CLUSTER) private readonly cluster: Cluster | null,
    private readonly current: CurrentBroker,
    private readonly files: MessageFiles,
    private readonly vitals: Vitals,
  ) {
    this.name = settings.nodeName;
  }

  /** It is the same on every node, also before an operator has given one. A stopped broker keeps the last. */
  get clusterName(): string {
    const { running } = this.current;
    if (running) this.givenClusterName = running.topology.clusterName;
    return this.givenClusterName ?? (this.cluster?.id ? `nestmq@${this.cluster.id.slice(0, 8)}` : this.name);
  }

  get isDrained(): boolean {
    return this.member?.view.live.some(({ name, report }) => name === this.name && report.draining) ?? false;
  }

  /** Throws unless this broker runs as a member of a cluster. */
  requireMember(): ClusterNode {
    this.current.require();
    if (!this.member) throw preconditionFailed('this broker is in no cluster');
    return this.member;
  }

  placementOf(queueId: string): Placement | undefined {
    return this.member?.view.placements.get(queueId);
  }

  /** The memory and disk alarms of the other nodes that answer. */
  async alarmsElsewhere(): Promise<View[]> {
    const unready = await this.member?.findUnready();
    return [...(unready?.alarms ?? [])].map(([node, resource]) => ({ node, resource }));
  }

  /** Each node knows its own memory and disk, and of the others only what the cluster's table says. */
  views(): View[] {
    const { member } = this;
    if (!member) return [this.ownView()];
    const counts = new Map<string, number>();
    for (const { node } of member.view.placements.values()) counts.set(node, (counts.get(node) ?? 0) + 1);
    return member.view.nodes.map(({ name, epoch, report, newestFormat }) => ({
      ...(name === this.name
        ? this.ownView()
        : { name, type: 'disc', running: epoch !== null, partitions: [] }),
      being_drained: epoch !== null && report.draining,
      cluster_format: member.view.format,
      newest_format: newestFormat,
      queue_count: counts.get(name) ?? 0,
      client_address: report.clientAddress ?? null,
      management_url: report.managementUrl ?? null,
    }));
  }

  private get member(): ClusterNode | undefined {
    return this.current.running && this.cluster?.node;
  }

  private ownView(): View {
    const { running } = this.current;
    const alarms = running?.context.flow.alarms;
    const memory = running?.context.memory;
    return {
      name: this.name,
      type: 'disc',
      running: running !== undefined,
      os_pid: String(process.pid),
      uptime: this.vitals.uptimeMs,
      processors: availableParallelism(),
      db_dir: this.settings.dataDir,
      partitions: [],
      being_drained: false,
      rates_mode: 'basic',
      mem_used: process.memoryUsage.rss(),
      mem_limit: this.settings.memoryLimitBytes,
      message_memory: memory
        ? { limit: memory.limitBytes, used: memory.usedBytes, holders: memory.byHolder() }
        : null,
      mem_alarm: alarms?.has('memory') ?? false,
      disk_free: (running && this.files.store?.health.freeBytes) ?? null,
      disk_free_limit: this.settings.minFreeDiskBytes,
      disk_free_alarm: alarms?.has('disk') ?? false,
      ...(this.cluster && { database_alarm: alarms?.has('database') ?? false }),
    };
  }
}
