import type { BrokerError } from '../broker-error.js';
import type { Acceptance } from '../flow/acceptance.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { PublishHolder, QueueHandle, QueueStatus, Target } from '../queues/queue-handle.js';
import type { Question } from './questions.js';
import type { TopologyChange } from './topology-store.js';

/** Changes to the topology, on their way to the store. */
export interface TopologyCommit {
  readonly changes: readonly TopologyChange[];
  /** Whether a change has to survive a restart. */
  isDurable(change: TopologyChange): boolean;
  /** Stores these of the changes. */
  write(changes: readonly TopologyChange[]): Promise<void>;
}

/** A limit on the connections or channels of one virtual host or user. */
export interface Quota {
  /** Names what is counted, in the same way on every node. */
  readonly key: string;
  readonly limit: number;
  refusal(): BrokerError;
}

/** The commit of a transaction over queues that several nodes may own. It holds the publishes until it is decided. */
export interface SharedCommit extends PublishHolder {
  ack(queue: QueueHandle, deliveryId: number): void;
  /** Resolves with the error if its deliveries go back to their queues, and rejects if that is unknown. */
  decide(): Promise<BrokerError | undefined>;
  /** Follows the settlements, whichever way it was decided, and resolves when the queues have their messages. */
  finish(): Promise<void>;
}

/** What a node of an earlier version would ignore, so that the nodes of one cluster would act differently. */
export type NewFeature = 'topic permissions' | 'default queue types' | 'deletion protection';

/** What the nodes of one broker have to agree on. A single broker agrees with itself, in `LocalCoordinator`. */
export interface Coordinator {
  /** `host:port` of every node that takes AMQP clients, where clients have a choice. */
  readonly clientAddresses: readonly string[] | undefined;
  /** Starts the last part of a direct reply-to address, so that other nodes know where it leads. */
  readonly replyTag: string;
  /** `BrokerTime` is the same on all nodes, whose wall clocks may differ. */
  readonly sharesTime: boolean;

  /** Runs `task` when nobody else edits the topology, and resolves once its changes hold on every node. */
  edit<Result>(task: () => Promise<Result> | Result): Promise<Result>;
  /** Runs `task` after this node's earlier edits. */
  inspect<Result>(task: () => Promise<Result> | Result): Promise<Result>;
  /** Stores the changes, and resolves with those that this node's memory has yet to follow. */
  commit(commit: TopologyCommit): Promise<readonly TopologyChange[]>;
  /** Throws `PRECONDITION_FAILED` until every node has been upgraded to a version with that feature. */
  requireEverywhere(feature: NewFeature): void;
  /** Resolves once every node has the users as they are stored. */
  spreadUsers(): Promise<void>;

  /**
   * Calls `second` with the outcome of `first`, in such a way that no crash keeps what `second` stores and
   * loses what `first` stored. The caller holds both between the message store's `begin` and `commit`.
   */
  after(first: Acceptance, second: (accepted: boolean) => Acceptance): Acceptance;
  /** Returns nothing where the message store's atomic changes cover every queue. */
  beginCommit(): SharedCommit | undefined;
  /** Finds a direct reply-to address on another node. */
  findReplyTarget(vhost: string, name: string): Target | undefined;

  /** Hands on the items of the other nodes' answers, and resolves with the names of those that gave none in time. */
  askOthers<Request, Item>(
    question: Question<Request, Item>,
    request: Request,
    take: (item: Item, node: string) => void,
  ): Promise<string[]>;
  /** Hands on each status as it comes. A queue that cannot be reached in time is left out. */
  readStatuses(
    queues: readonly DeclaredQueue[],
    take: (queue: DeclaredQueue, status: QueueStatus) => void,
  ): Promise<void>;
  /**
   * Calls `open`, which takes one place of each quota, unless the clients of all nodes have used one of them up.
   * It answers at once if no other node has to be asked.
   */
  admit<Result>(quotas: readonly Quota[], open: () => Result): Result | Promise<Result>;
}
