import type { Clock } from '../../../common/clock.js';
import { Pacer } from '../../../common/pacer.js';
import { atMost } from '../../../common/timers.js';
import { Counters } from '../../broker/counters.js';
import type { Question } from '../../broker/ports/questions.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import { followedStream } from '../../broker/queues/features/follow/follow-settings.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import type { ClusterView, LiveNode } from '../cluster-view.js';
import type { ClusterQueue } from '../queues/cluster-queue.js';
import type { Inquiries } from './inquiries.js';

/** An owner waits this long for queues that are opening or moving, which is less than the asking node waits. */
const OPENING_WAIT_MS = 1000;

/** A status, after the position of its queue in the request. */
type Item = [index: number, status: QueueStatus];

export const STATUSES: Question<readonly string[], Item> = { topic: 'statuses' };

/** Reads the statuses of many queues, with one call to each of their owners. */
export class QueueStatuses {
  private readonly pacer: Pacer;

  constructor(
    private readonly view: ClusterView,
    private readonly queues: ReadonlyMap<string, ClusterQueue>,
    private readonly inquiries: Inquiries,
    private readonly clock: Clock,
  ) {
    this.pacer = new Pacer(clock);
  }

  async read(
    queues: readonly DeclaredQueue[],
    take: (queue: DeclaredQueue, status: QueueStatus) => void,
  ): Promise<void> {
    const { view, pacer } = this;
    const byOwner = new Map<number, { owner: LiveNode; owned: DeclaredQueue[] }>();
    for (const queue of queues) {
      if (pacer.isDue) await pacer.nextTurn();
      const owner = view.ownerOf(queue.definition.id);
      if (!owner) continue;
      if (!byOwner.has(owner.epoch)) byOwner.set(owner.epoch, { owner, owned: [] });
      byOwner.get(owner.epoch)!.owned.push(queue);
    }
    await Promise.all(
      [...byOwner.values()].map(({ owner, owned }) => {
        const ids = owned.map(({ definition }) => definition.id);
        const receive = ([index, status]: Item): void =>
          take(owned[index]!, { ...status, counters: Object.assign(new Counters(), status.counters) });
        return owner.epoch === view.epoch
          ? this.answer(ids, receive)
          : this.inquiries.ask(owner, STATUSES, ids, receive);
      }),
    );
  }

  /** Leaves out the queues that cannot say in time. */
  async answer(ids: readonly string[], give: (item: Item) => void): Promise<void> {
    const { pacer } = this;
    const opening: Array<Promise<void>> = [];
    let isOver = false;
    for (const [index, id] of ids.entries()) {
      if (pacer.isDue) await pacer.nextTurn();
      const queue = this.queues.get(id);
      if (!queue) continue;
      const given = queue.status().then((status) => {
        if (!status.unavailable && !isOver) give([index, status]);
      });
      // A consumer group asks its stream, which may be on another node.
      if (queue.isHere && followedStream(queue.definition) === undefined) await given;
      else opening.push(given);
    }
    await atMost(this.clock, OPENING_WAIT_MS, Promise.all(opening));
    isOver = true;
  }
}
