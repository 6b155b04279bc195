import type { Broker } from '../broker/broker.js';
import { BrokerError } from '../broker/broker-error.js';
import type { Target } from '../broker/queues/queue-handle.js';
import type { ClusterView } from './cluster-view.js';
import type { RequestHandler } from './links/inbound-peer.js';
import { agreeOnProtocol, type Hello, type NodeCommand } from './links/protocol.js';
import type { Membership } from './membership.js';
import type { Rebalancer } from './placement/rebalancer.js';
import type { OwnedQueue } from './queues/owned-queue.js';
import type { OwnedQueues } from './queues/owned-queues.js';
import type { QueueRegistry } from './queues/queue-registry.js';
import type { RecordStores } from './shared/record-stores.js';
import type { NodeStore } from './store/node-store.js';
import type { TopologyFeed } from './topology-feed.js';

/** Answers what other nodes ask of this one. */
export class PeerRequestHandler implements RequestHandler {
  private waitingForRoom: Promise<void> | undefined = undefined;

  constructor(
    private readonly view: ClusterView,
    private readonly membership: Pick<Membership, 'checkLease'>,
    private readonly feed: TopologyFeed,
    private readonly queues: QueueRegistry,
    private readonly ownedQueues: OwnedQueues,
    private readonly rebalancer: Rebalancer,
    private readonly messageStore: Pick<NodeStore, 'congested'>,
    private readonly recordStores: Pick<RecordStores, 'surrender' | 'synced'>,
    private readonly broker: () => Broker,
  ) {}

  async checkHello(
    { from, epoch, toEpoch, protocols }: Hello,
    admit: (protocol: number) => void,
  ): Promise<void> {
    const { view, feed } = this;
    if (!view.isLive(epoch)) await feed.refresh();
    if (!view.isLive(epoch))
      throw new BrokerError('CONNECTION_FORCED', `the node ${view.name} has dropped it`);
    if (toEpoch !== view.epoch) throw new BrokerError('NOT_FOUND', 'it has restarted');
    admit(agreeOnProtocol(view.protocols, protocols, from));
  }

  command(command: NodeCommand): Promise<unknown> {
    if (command === 'refresh') return this.refresh();
    if (command === 'revive') return this.rebalancer.setDraining(false);
    return command === 'drain' ? this.rebalancer.drain() : this.rebalancer.rebalance();
  }

  surrender(store: number, name: string, request: string): Promise<void> {
    return this.recordStores.surrender(store, name, request);
  }

  answer(topic: string, content: unknown, give: (item: unknown) => void): Promise<void> {
    return this.broker().context.hooks.answerers.answer(topic, content, give);
  }

  async ownedQueue(id: string): Promise<OwnedQueue> {
    if (!this.queues.all.has(id) || !this.view.isMine(id)) await this.feed.refresh();
    const queue = this.queues.all.get(id);
    if (!queue) throw new BrokerError('NOT_FOUND', 'the queue is deleted');
    return this.ownedQueues.provide(queue);
  }

  findReplyAddress(vhost: string, address: string): Target | undefined {
    return this.broker().topology.vhosts.get(vhost)?.pseudoQueues.get(address);
  }

  untilLeased(): Promise<void> | undefined {
    return this.membership.checkLease();
  }

  untilRoom(): Promise<void> | undefined {
    return this.waitingForRoom ?? (this.isFull() ? (this.waitingForRoom = this.waitForRoom()) : undefined);
  }

  /**
   * An MQTT message that was retained here before a new binding came must be stored when its subscriber
   * looks.
   */
  private async refresh(): Promise<void> {
    await this.feed.refresh();
    await this.recordStores.synced();
  }

  /** Congested links do not count, or two nodes could wait for each other. */
  private isFull(): boolean {
    return this.broker().context.flow.alarms.size > 0 || this.messageStore.congested;
  }

  private async waitForRoom(): Promise<void> {
    while (this.isFull()) await new Promise<void>((resolve) => this.broker().context.flow.onChange(resolve));
    this.waitingForRoom = undefined;
  }
}
