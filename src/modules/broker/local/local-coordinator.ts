import pLimit from 'p-limit';
import { forEachInSlices } from '../../../common/slices.js';
import { type Acceptance, both } from '../flow/acceptance.js';
import type { Coordinator, Quota, TopologyCommit } from '../ports/coordinator.js';
import type { TopologyChange } from '../ports/topology-store.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { QueueStatus } from '../queues/queue-handle.js';

/** The coordinator of a broker that has no other nodes. */
export class LocalCoordinator implements Coordinator {
  readonly clientAddresses = undefined;
  readonly sharesTime = false;
  readonly replyTag = '';
  private readonly serially = pLimit(1);

  edit<Result>(task: () => Promise<Result> | Result): Promise<Result> {
    return this.serially(task);
  }

  inspect<Result>(task: () => Promise<Result> | Result): Promise<Result> {
    return this.serially(task);
  }

  async commit(commit: TopologyCommit): Promise<readonly TopologyChange[]> {
    await commit.write(commit.changes.filter((change) => commit.isDurable(change)));
    return commit.changes;
  }

  requireEverywhere(): void {}

  async spreadUsers(): Promise<void> {}

  /** All queues share one journal, so both changes are one entry of it, and `second` need not wait. */
  after(first: Acceptance, second: (accepted: boolean) => Acceptance): Acceptance {
    return both(first, second(first !== false));
  }

  beginCommit(): undefined {
    return undefined;
  }

  findReplyTarget(): undefined {
    return undefined;
  }

  async askOthers(): Promise<string[]> {
    return [];
  }

  readStatuses(
    queues: readonly DeclaredQueue[],
    take: (queue: DeclaredQueue, status: QueueStatus) => void,
  ): Promise<void> {
    return forEachInSlices(queues, async (queue) => take(queue, await queue.handle.status()));
  }

  /** `open` itself refuses when this broker's clients have used a quota up. */
  admit<Result>(_quotas: readonly Quota[], open: () => Result): Result {
    return open();
  }
}
