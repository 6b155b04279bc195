import pLimit from 'p-limit';
import type { Clock } from '../../../common/clock.js';
import { errorMessage } from '../../../common/error-message.js';
import { atMost } from '../../../common/timers.js';
import { BrokerError, preconditionFailed } from '../../broker/broker-error.js';
import {
  type ClusterView,
  type LiveNode,
  type Placement,
  type Storage,
  takeLeastLoaded,
} from '../cluster-view.js';
import type { DatabaseHealth } from '../database-health.js';
import type { Membership } from '../membership.js';
import type { Questions, Unready } from '../questions/questions.js';
import type { OwnedQueues } from '../queues/owned-queues.js';
import type { QueueRegistry } from '../queues/queue-registry.js';
import type { ReplicatedStore } from '../store/replicated-store.js';
import type { TopologyFeed } from '../topology-feed.js';
import type { TopologyLock } from '../topology-lock.js';
import type { QueuePlacer } from './queue-placer.js';

/** A queue stays closed until its last changes are written, so none moves while writes are this far behind. */
const MAX_PENDING_MS = 5000;
const ALARM_CHECK_MS = 3000;

/** Gives this node's queues to other nodes, when an operator drains it or rebalances the cluster. */
export class Rebalancer {
  private readonly moving = pLimit(1);
  /** The kind of queues that the latest move is of. */
  private movingStorage: Storage = 'replicated';

  constructor(
    private readonly view: ClusterView,
    private readonly membership: Pick<Membership, 'report' | 'beat'>,
    private readonly feed: TopologyFeed,
    private readonly lock: TopologyLock,
    private readonly placer: QueuePlacer,
    private readonly queues: QueueRegistry,
    private readonly ownedQueues: OwnedQueues,
    private readonly replicated: Pick<ReplicatedStore, 'synced' | 'backlog'>,
    private readonly health: Pick<DatabaseHealth, 'alarm'>,
    private readonly questions: Pick<Questions, 'findUnready'>,
    private readonly clock: Clock,
    private readonly abandonLease: (reason: string) => void,
  ) {}

  /** Resolves with the number of queues that it gave away. */
  async drain(): Promise<number> {
    const { membership, view, feed } = this;
    await feed.refresh();
    // A node that has just died still has its lease, and a transient queue would be deleted with it.
    const unready = await this.questions.findUnready();
    if (this.loadsOfOthers('replicated', unready).size === 0) {
      const reasons = describe(unready);
      throw preconditionFailed(
        `the node ${view.name} cannot be drained: no other node takes queues${reasons && ` (${reasons})`}`,
      );
    }
    this.requireWrites();
    await this.setDraining(true);
    // An edit that began before the others knew of the drain may still place a queue here, so this waits for
    // it.
    await this.lock.hold(() => undefined);
    const all = (): number => (membership.report.draining ? Infinity : 0);
    return (
      (await this.handOver('replicated', unready, all)) + (await this.handOver('transient', unready, all))
    );
  }

  async setDraining(draining: boolean): Promise<void> {
    this.membership.report.draining = draining;
    await this.membership.beat();
  }

  /** Gives away queues until no other node has two fewer. */
  async rebalance(): Promise<number> {
    await this.feed.refresh();
    const unready = await this.questions.findUnready();
    return this.handOver('replicated', unready, (owned) => {
      if (this.membership.report.draining) return owned;
      const loads = this.loadsOfOthers('replicated', unready);
      let count = 0;
      for (; owned - count - Math.min(...loads.values()) > 1; count++) takeLeastLoaded(loads);
      return count;
    });
  }

  /**
   * A node under an alarm confirms no messages, so those of a transient queue may wait for ever. The request
   * ends then, but the move goes on, since the messages are nowhere else.
   */
  private async handOver(
    storage: Storage,
    unready: Unready,
    howMany: (owned: number) => number,
  ): Promise<number> {
    const moved = this.moveInTurn(storage, unready, howMany);
    for (;;) {
      const count = await atMost(this.clock, ALARM_CHECK_MS, moved);
      if (count !== undefined) return count;
      if (this.movingStorage !== 'transient') continue;
      const { alarms } = await this.questions.findUnready();
      if (alarms.size === 0) continue;
      throw new BrokerError(
        'RESOURCE_ERROR',
        `the node ${this.view.name} is still sending the messages of its transient queues ` +
          `(${describe({ silent: [], alarms })}); keep it running, and drain it again later`,
      );
    }
  }

  private moveInTurn(
    storage: Storage,
    unready: Unready,
    howMany: (owned: number) => number,
  ): Promise<number> {
    const { view, lock, replicated } = this;
    return this.moving(async () => {
      this.movingStorage = storage;
      const owned = [...this.queues.all].filter(
        ([id, { definition }]) => this.ownPlacement(id)?.storage === storage && !definition.exclusive,
      );
      const leaving = owned.slice(0, howMany(owned.length));
      if (leaving.length === 0) return 0;
      this.requireWrites();
      const move = (): Promise<void> => {
        const loads = this.loadsOfOthers(storage, unready);
        const placements = leaving.flatMap(([id]) => this.ownPlacement(id) ?? []);
        return this.placer.move(placements, () => takeLeastLoaded(loads) ?? view);
      };
      try {
        await this.ownedQueues.release(
          leaving.map(([, queue]) => queue),
          async () => {
            if (!(await replicated.synced())) throw new Error('their last changes were not written');
            await lock.hold(move);
          },
        );
      } catch (error) {
        // The move may yet be committed, so only the end of the lease settles who owns them.
        this.abandonLease(`it could not hand over its queues (${errorMessage(error)})`);
        throw error;
      }
      for (const [id] of leaving) this.queues.openIfOwned(id);
      await lock.propagate();
      return leaving.filter(([id]) => !view.isMine(id)).length;
    });
  }

  /** A move that fails halfway costs the node its lease, and its clients their connections. */
  private requireWrites(): void {
    const [{ isFull, pendingMs }, { alarm }] = [this.replicated.backlog, this.health];
    if (!alarm && !isFull && pendingMs <= MAX_PENDING_MS) return;
    throw preconditionFailed(
      `the node ${this.view.name} cannot move queues: the database does not take its writes${alarm ? ` (${alarm})` : ''}`,
    );
  }

  private ownPlacement(queue: string): Placement | undefined {
    const placement = this.view.placements.get(queue);
    return placement && this.view.isMine(queue) ? placement : undefined;
  }

  private loadsOfOthers(storage: Storage, unready: Unready): Map<LiveNode, number> {
    const { view } = this;
    return new Map(
      [...view.loads((placement) => placement.storage === storage)].filter(
        ([{ epoch, name }]) =>
          epoch !== view.epoch && !unready.silent.includes(name) && !unready.alarms.has(name),
      ),
    );
  }
}

function describe({ silent, alarms }: Unready): string {
  const reasons = [...alarms].map(([name, resource]) => `${name} has a ${resource} alarm`);
  return [...(silent.length > 0 ? [`no answer from ${silent.join(', ')}`] : []), ...reasons].join('; ');
}
