import assert from 'node:assert';
import pLimit from 'p-limit';
import type { Clock } from '../../common/clock.js';
import type { Log } from '../../common/log.js';
import type { Broker } from '../broker/broker.js';
import type { MessageStore } from '../broker/ports/message-store.js';
import type { TopologyChange, TopologyStore } from '../broker/ports/topology-store.js';
import { GLOBAL } from '../broker/topology/global-parameters.js';
import type { Topology } from '../broker/topology/topology.js';
import { Backpressure } from './backpressure.js';
import { ClusterCoordinator } from './cluster-coordinator.js';
import { ClusterView } from './cluster-view.js';
import { CONNECTIONS } from './database/connections.js';
import type { ConnectionPool, Database, Query } from './database/database.js';
import { EditorRole } from './database/editor-role.js';
import { DatabaseHealth } from './database-health.js';
import { FormatSwitch } from './format-switch.js';
import { InboundPeers } from './links/inbound-peers.js';
import type { LinkTransport } from './links/link-transport.js';
import type { NodeAddress } from './links/network.js';
import { Peers } from './links/peers.js';
import { Membership } from './membership.js';
import { PeerRequestHandler } from './peer-request-handler.js';
import { Failover } from './placement/failover.js';
import { PlacementCleanup } from './placement/placement-cleanup.js';
import { QueuePlacer } from './placement/queue-placer.js';
import { Rebalancer } from './placement/rebalancer.js';
import { Inquiries } from './questions/inquiries.js';
import { Questions } from './questions/questions.js';
import { OwnedQueues } from './queues/owned-queues.js';
import { QueueRegistry } from './queues/queue-registry.js';
import { Retirements } from './queues/retirements.js';
import { RecordStores } from './shared/record-stores.js';
import type { WriterObserver } from './store/batch-writer.js';
import { NodeStore } from './store/node-store.js';
import { ReplicatedStore } from './store/replicated-store.js';
import { TopologyFeed } from './topology-feed.js';
import { TopologyLock } from './topology-lock.js';
import { TransactionLog } from './transactions/transaction-log.js';
import type { Versions } from './versions.js';

/** What stays the same from one lease of a process to the next. */
export interface NodeOptions {
  readonly name: string;
  /** The id of its data directory. */
  readonly directory: string;
  readonly verifier: string;
  readonly versions: Versions;
  readonly listen: NodeAddress;
  /** Where others reach it. The port defaults to the one that it listens on. */
  readonly advertise: { readonly host: string; readonly port: number | undefined };
  readonly clock: Clock;
  readonly log: Log;
  readonly database: Database;
  /** It is `false` if the database's storage is trusted to be replicated in another way. */
  readonly needsStandby: boolean;
  readonly transport: LinkTransport;
  readonly definitions: Omit<TopologyStore, 'load' | 'saveClockOffset'>;
  reloadUsers(): Promise<void>;
}

/** What the parts need of the node that runs them. */
export interface NodeLife {
  readonly epoch: number;
  /** The connections with which it joined. */
  readonly pool: ConnectionPool;
  readonly stopping: AbortSignal;
  /** The broker is made from the parts, and so comes after them. */
  readonly broker: () => Broker | undefined;
  readonly leaseLost: (reason: string) => void;
  readonly nodesChanged: () => void;
}

/** The parts that a node starts, stops or offers. */
export interface NodeParts {
  readonly view: ClusterView;
  readonly coordinator: ClusterCoordinator;
  readonly topologyStore: TopologyStore;
  readonly messageStore: NodeStore;
  readonly health: DatabaseHealth;
  readonly membership: Membership;
  readonly peers: Peers;
  readonly inboundPeers: InboundPeers;
  readonly feed: TopologyFeed;
  readonly editorRole: EditorRole;
  readonly replicated: ReplicatedStore;
  readonly sharedPool: ConnectionPool;
  readonly recordStores: RecordStores;
  readonly transactions: TransactionLog;
  readonly ownedQueues: OwnedQueues;
  readonly queues: QueueRegistry;
  readonly questions: Questions;
  readonly failover: Failover;
  readonly formatSwitch: FormatSwitch;
  readonly cleanup: PlacementCleanup;
}

/** Builds the parts of a node for one lease, and starts none of them. */
export function buildParts(options: NodeOptions, files: MessageStore, life: NodeLife): NodeParts {
  const { name, clock, log, database, needsStandby, transport, definitions } = options;
  const { epoch, pool, stopping, leaseLost } = life;
  const broker = (): Broker => life.broker() ?? assert.fail('this node serves no broker yet');
  const topology = (): Topology => broker().topology;

  const view = new ClusterView(name, epoch, options.versions.protocols);
  const membership = new Membership(database, epoch, clock, log, {
    leaseUncertain: (active) => health.setLeaseUncertain(active),
    leaseLost,
  });
  const { report } = membership;
  const backpressure = new Backpressure((active) => life.broker()?.context.flow.setCongested(active));
  const peers = new Peers(view, transport, backpressure, clock, log, { leaseLost });

  const writes: WriterObserver = {
    congested: (active) => backpressure.set(replicated, active),
    fenced: leaseLost,
    committed: (durationMs) => health.commitMs.add(durationMs),
  };
  const replicated = new ReplicatedStore(database, epoch, files, clock, log, writes, needsStandby);
  const messageStore = new NodeStore(files, replicated, backpressure, ({ id }) => view.isMine(id));
  const sharedPool = database.openPool(CONNECTIONS.shared);
  // The pool itself would fail a statement that has waited a few seconds for its turn.
  const inTurn = pLimit(CONNECTIONS.shared);
  const shared: Query = (text, values) => inTurn(() => sharedPool.query(text, values));
  const recordStores = new RecordStores(shared, view, peers, clock, () => broker().context.memory);
  const transactions = new TransactionLog(shared, replicated.read, epoch, needsStandby, clock, log, stopping);
  const health: DatabaseHealth = new DatabaseHealth(
    pool.query,
    options,
    view,
    report,
    replicated,
    transactions,
    life.broker,
  );
  const retirements = new Retirements(view, topology, clock, log);
  const ownedQueues = new OwnedQueues(messageStore, view, retirements, transactions, replicated, clock, log);
  const inquiries = new Inquiries(view, peers, clock);
  const queues = new QueueRegistry(ownedQueues, view, membership, peers, inquiries, backpressure, clock);

  const feed = new TopologyFeed(pool, view, report, clock, {
    changed: (changes) => topology().follow(followable(changes, queues, topology())),
    placed: (queue) => queues.openIfOwned(queue),
    usersChanged: () => options.reloadUsers(),
    nodesChanged: life.nodesChanged,
    diverged: leaseLost,
  });
  const editorRole = new EditorRole(database, epoch);
  const lock = new TopologyLock(editorRole, view, feed, peers, report, clock, stopping);
  const placer = new QueuePlacer(pool, view, feed, topology);
  const questions = new Questions(view, inquiries, queues.all, feed, clock, broker);
  const coordinator = new ClusterCoordinator(
    view,
    membership,
    feed,
    lock,
    placer,
    peers,
    questions,
    transactions,
  );
  const topologyStore: TopologyStore = {
    load: () => feed.load(),
    apply: (changes) => definitions.apply(changes),
    reservedNumbers: () => definitions.reservedNumbers(),
    reserveNumbers: (givenId, count) => definitions.reserveNumbers(givenId, count),
    // Each start takes the time from the database.
    saveClockOffset: async () => undefined,
  };

  const failover = new Failover(pool.query, view, membership, feed, lock, placer, log, stopping);
  const formatSwitch = new FormatSwitch(pool, view, lock, options.versions, log);
  const cleanup = new PlacementCleanup(view, report, lock, placer, topology);
  const rebalancer = new Rebalancer(
    view,
    membership,
    feed,
    lock,
    placer,
    queues,
    ownedQueues,
    replicated,
    health,
    questions,
    clock,
    leaseLost,
  );
  const inboundPeers = new InboundPeers(
    clock,
    new PeerRequestHandler(
      view,
      membership,
      feed,
      queues,
      ownedQueues,
      rebalancer,
      messageStore,
      recordStores,
      broker,
    ),
  );
  return {
    view,
    coordinator,
    topologyStore,
    messageStore,
    health,
    membership,
    peers,
    inboundPeers,
    feed,
    editorRole,
    replicated,
    sharedPool,
    recordStores,
    transactions,
    ownedQueues,
    queues,
    questions,
    failover,
    formatSwitch,
    cleanup,
  };
}

/** Each change is looked at only when its turn has come, as that depends on those before it. */
function* followable(
  changes: Iterable<TopologyChange>,
  queues: QueueRegistry,
  topology: Topology,
): Generator<TopologyChange> {
  for (const change of changes) {
    queues.follow(change);
    const { action: _, ...subject } = change;
    const [definition] = Object.values<{ name?: string; vhost?: string }>(subject);
    // The removals of what a deleted virtual host held come after its own, and have nothing left to change.
    const { vhost } = definition!;
    if ('vhost' in change || vhost === GLOBAL.vhost || topology.vhosts.has(vhost!)) yield change;
  }
}
