import { preconditionFailed } from '../broker/broker-error.js';
import type { Acceptance } from '../broker/flow/acceptance.js';
import type { Coordinator, NewFeature, Quota, TopologyCommit } from '../broker/ports/coordinator.js';
import type { Question } from '../broker/ports/questions.js';
import type { TopologyChange } from '../broker/ports/topology-store.js';
import type { DeclaredQueue } from '../broker/queues/declared-queue.js';
import type { QueueStatus, Target } from '../broker/queues/queue-handle.js';
import { DIRECT_REPLY_QUEUE } from '../broker/sessions/direct-reply.js';
import type { ClusterView } from './cluster-view.js';
import { FEATURE_FORMATS, PARAMETERS_FORMAT } from './database/migrations.js';
import type { Peers } from './links/peers.js';
import type { Membership } from './membership.js';
import type { QueuePlacer } from './placement/queue-placer.js';
import type { Questions } from './questions/questions.js';
import type { TopologyFeed } from './topology-feed.js';
import type { TopologyLock } from './topology-lock.js';
import { ClusterCommit } from './transactions/cluster-commit.js';
import type { TransactionLog } from './transactions/transaction-log.js';

/** The coordinator of a broker that is a node: it agrees with the others through the database. */
export class ClusterCoordinator implements Coordinator {
  readonly sharesTime = true;
  constructor(
    private readonly view: ClusterView,
    private readonly membership: Pick<Membership, 'report' | 'checkLease'>,
    private readonly feed: TopologyFeed,
    private readonly lock: TopologyLock,
    private readonly placer: QueuePlacer,
    private readonly peers: Peers,
    private readonly questions: Questions,
    private readonly transactions: TransactionLog,
  ) {}

  get clientAddresses(): string[] {
    return this.view.live.flatMap(({ report }) => (report.serving && report.clientAddress) || []);
  }

  get replyTag(): string {
    return `${this.view.epoch}.`;
  }

  edit<Result>(task: () => Promise<Result> | Result): Promise<Result> {
    return this.lock.edit(async () => {
      // The queues that were lost with a node are deleted first. Otherwise a client that has just failed over
      // could redeclare one of them, and then lose it.
      if (this.membership.report.serving) await this.placer.deleteLostQueues();
      return task();
    });
  }

  inspect<Result>(task: () => Promise<Result> | Result): Promise<Result> {
    return this.lock.inspect(task);
  }

  /** Nodes learn of a change from the database, this one too, so the transient changes are stored as well. */
  async commit(commit: TopologyCommit): Promise<TopologyChange[]> {
    if (this.view.format < PARAMETERS_FORMAT && commit.changes.some((change) => 'parameter' in change))
      throw new Error(`it needs the cluster's format ${PARAMETERS_FORMAT}, so upgrade every node first`);
    await this.placer.placeNew(commit.changes);
    await commit.write(commit.changes);
    await this.feed.refresh();
    return [];
  }

  /** No change is atomic across nodes, so `second` waits until `first` is safe. */
  after(first: Acceptance, second: (accepted: boolean) => Acceptance): Acceptance {
    return typeof first === 'boolean' ? second(first) : first.then(second);
  }

  beginCommit(): ClusterCommit {
    return new ClusterCommit(this.view, this.membership, this.transactions);
  }

  requireEverywhere(feature: NewFeature): void {
    const format = FEATURE_FORMATS[feature];
    if (this.view.format < format)
      throw preconditionFailed(
        `the cluster needs the format ${format} for ${feature}, so upgrade every node first`,
      );
  }

  async spreadUsers(): Promise<void> {
    await this.feed.refresh();
    await this.lock.propagate();
  }

  askOthers<Request, Item>(
    question: Question<Request, Item>,
    request: Request,
    take: (item: Item, node: string) => void,
  ): Promise<string[]> {
    return this.questions.inquiries.askOthers(question, request, take);
  }

  readStatuses(
    queues: readonly DeclaredQueue[],
    take: (queue: DeclaredQueue, status: QueueStatus) => void,
  ): Promise<void> {
    return this.questions.statuses.read(queues, take);
  }

  admit<Result>(quotas: readonly Quota[], open: () => Result): Result | Promise<Result> {
    const limited = quotas.filter(({ limit }) => limit < Infinity);
    return limited.length === 0 ? open() : this.questions.admissions.admit(limited, open);
  }

  findReplyTarget(vhost: string, name: string): Target | undefined {
    const node = this.view.others.find(({ epoch }) => name.startsWith(`${DIRECT_REPLY_QUEUE}.${epoch}.`));
    return (
      node && {
        name,
        enqueue: (message) => {
          message.retain();
          return this.peers.reach(node).then(
            (peer) => peer.publish(message, (request, at) => ['reply', request, vhost, name, at]),
            () => false,
          );
        },
      }
    );
  }
}
