import type { Clock } from '../../../common/clock.js';
import { atMost } from '../../../common/timers.js';
import type { BrokerContext } from '../../broker/context.js';
import type { QueueDefinition, TopologyChange } from '../../broker/ports/topology-store.js';
import type { QueueHost } from '../../broker/queues/queue-host.js';
import type { QueueSettings } from '../../broker/queues/settings/queue-settings.js';
import type { ClusterView } from '../cluster-view.js';
import { UnreachableError } from '../links/peer.js';
import type { Peers } from '../links/peers.js';
import type { Membership } from '../membership.js';
import type { Backpressure } from '../backpressure.js';
import { isConsumedElsewhere } from '../questions/consumer-census.js';
import type { Inquiries } from '../questions/inquiries.js';
import type { CommitEndpoint } from '../transactions/commit-endpoint.js';
import type { QueueEndpoint } from './queue-endpoint.js';
import { ClusterQueue, type Locator } from './cluster-queue.js';
import type { OwnedQueues } from './owned-queues.js';
import { RemoteQueue } from './remote-queue.js';

const REFRESH_WAIT_MS = 2000;

/** Every queue of the cluster as one node knows it, by id. */
export class QueueRegistry implements Locator {
  readonly all = new Map<string, ClusterQueue>();

  constructor(
    private readonly ownedQueues: OwnedQueues,
    private readonly view: ClusterView,
    private readonly membership: Pick<Membership, 'checkLease'>,
    private readonly peers: Peers,
    private readonly inquiries: Inquiries,
    private readonly backpressure: Backpressure,
    private readonly clock: Clock,
  ) {}

  open(
    context: BrokerContext,
    host: QueueHost,
    definition: QueueDefinition,
    settings: QueueSettings,
  ): ClusterQueue {
    const queue =
      this.all.get(definition.id) ?? new ClusterQueue(this, this.clock, context, host, definition, settings);
    this.all.set(definition.id, queue);
    return queue;
  }

  /** Ends the queues that a change removes. */
  follow(change: TopologyChange): void {
    if (change.action !== 'remove') return;
    if ('queue' in change) this.remove(change.queue.id);
    if (!('vhost' in change)) return;
    for (const [id, { definition }] of this.all) if (definition.vhost === change.vhost.name) this.remove(id);
  }

  /** Opens the queue if it is placed here, since its timers must run whether or not anyone uses it. */
  openIfOwned(id: string): void {
    const queue = this.all.get(id);
    if (!queue || !this.view.isMine(id)) return;
    this.ownedQueues.provide(queue).then(
      () => queue.connect(),
      () => undefined,
    );
  }

  async connect(queue: ClusterQueue, onEnd: (endpoint: QueueEndpoint) => void): Promise<QueueEndpoint> {
    const { id } = queue.definition;
    const owner = this.view.ownerOf(id);
    if (!owner) throw new UnreachableError('the queue has no owner');
    if (owner.epoch !== this.view.epoch) return RemoteQueue.open(await this.peers.reach(owner), id, onEnd);
    const owned = await this.ownedQueues.provide(queue);
    if (owned.closing) throw new UnreachableError('the queue is moving');
    owned.users.add({ disconnect: () => onEnd(owned.queue) });
    return owned.queue;
  }

  isDown({ definition: { id } }: ClusterQueue): boolean {
    return this.view.placements.get(id)?.storage === 'local' && !this.view.ownerOf(id);
  }

  async refreshOwner({ definition: { id } }: ClusterQueue): Promise<void> {
    const owner = this.view.ownerOf(id);
    if (!owner) return;
    const asked = this.peers
      .reach(owner)
      .then((peer) => peer.ask((request) => ['command', request, 'refresh']));
    await atMost(this.clock, REFRESH_WAIT_MS, asked).catch(() => undefined);
  }

  isConsumedElsewhere({ definition }: ClusterQueue): Promise<boolean | undefined> {
    return isConsumedElsewhere(this.inquiries, definition.id);
  }

  untilLeased(): Promise<void> | undefined {
    return this.membership.checkLease();
  }

  participantOf(queue: ClusterQueue): CommitEndpoint {
    return this.ownedQueues.opened(queue)!.participant;
  }

  configured(queue: ClusterQueue): void {
    this.ownedQueues.configure(queue);
    this.openIfOwned(queue.definition.id);
  }

  congested(queue: ClusterQueue, active: boolean): void {
    this.backpressure.set(queue, active);
  }

  private remove(id: string): void {
    const queue = this.all.get(id);
    if (!queue) return;
    this.all.delete(id);
    this.view.placements.delete(id);
    queue.close('deleted');
    this.ownedQueues.destroy(queue);
  }
}
