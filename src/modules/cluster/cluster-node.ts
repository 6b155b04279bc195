import { hostAndPort, urlOf } from '../../common/endpoint.js';
import type { ListenAddress } from '../../common/listener.js';
import { atMost, pause } from '../../common/timers.js';
import type { Broker } from '../broker/broker.js';
import { BrokerError } from '../broker/broker-error.js';
import type { Node } from '../broker/ports/backend.js';
import type { MessageStore } from '../broker/ports/message-store.js';
import type { TopologyStore } from '../broker/ports/topology-store.js';
import type { QueueHandle } from '../broker/queues/queue-handle.js';
import { quote } from '../broker/quote.js';
import type { ClusterCoordinator } from './cluster-coordinator.js';
import type { ClusterView } from './cluster-view.js';
import { CONNECTIONS, warnOfTooFewConnections } from './database/connections.js';
import type { ConnectionPool } from './database/database.js';
import { awaitStandby } from './database/standby.js';
import type { DatabaseHealth } from './database-health.js';
import { acquireLease } from './joining.js';
import { endLease, HEARTBEAT_MS } from './leases.js';
import { listenForLinks } from './links/link-server.js';
import type { NetworkListener } from './links/network.js';
import type { NodeCommand } from './links/protocol.js';
import { buildParts, type NodeOptions, type NodeParts } from './node-parts.js';
import type { Unready } from './questions/questions.js';
import type { RecordStores } from './shared/record-stores.js';
import type { NodeStore } from './store/node-store.js';

const WATCH_MS = 1000;
const FORMAT_CHECK_MS = 2000;
const MISSED_PARTS_MS = 1000;
const CLEANUP_MS = 10_000;
const STOP_WAIT_MS = 3000;
const IDLE_CHECK_MS = 10;

/** A broker as a member of the cluster, for the length of one lease. It starts and stops the parts. */
export class ClusterNode implements Node {
  readonly view: ClusterView;
  readonly coordinator: ClusterCoordinator;
  readonly topologyStore: TopologyStore;
  readonly messageStore: NodeStore;
  readonly health: DatabaseHealth;
  private readonly parts: NodeParts;
  private readonly stopping = new AbortController();
  /** The broker is made from this node's ports, so it comes later, with `serve`. */
  private broker: Broker | undefined = undefined;

  private constructor(
    private readonly options: NodeOptions,
    epoch: number,
    private readonly pool: ConnectionPool,
    private readonly listener: NetworkListener,
    files: MessageStore,
    private readonly onLeaseLost: () => void,
  ) {
    const parts = (this.parts = buildParts(options, files, {
      epoch,
      pool,
      stopping: this.stopping.signal,
      broker: () => this.broker,
      leaseLost: (reason) => this.abandonLease(reason),
      nodesChanged: () => this.followNodes(),
    }));
    this.view = parts.view;
    this.coordinator = parts.coordinator;
    this.topologyStore = parts.topologyStore;
    this.messageStore = parts.messageStore;
    this.health = parts.health;
  }

  /** `onLeaseLost` is called if the node cannot go on, and has to stop and join again. */
  static async join(
    options: NodeOptions,
    files: MessageStore,
    onLeaseLost: () => void,
  ): Promise<ClusterNode> {
    const { name, directory, verifier, listen, advertise, clock, log, database, transport } = options;
    let node: ClusterNode | undefined;
    // The port opens first, because the lease records its number.
    const listener = await listenForLinks(transport, listen, clock, log, (socket) =>
      node ? node.parts.inboundPeers.accept(socket) : socket.destroy(),
    );
    const pool = database.openPool(CONNECTIONS.control);
    try {
      const address = { host: advertise.host, port: advertise.port ?? listener.port };
      const joining = {
        name,
        instance: database.instance,
        directory,
        verifier,
        versions: options.versions,
        ...address,
      };
      if (options.needsStandby) await awaitStandby(pool.query, clock);
      const epoch = await acquireLease(pool.query, joining, clock, log);
      node = new ClusterNode(options, epoch, pool, listener, files, onLeaseLost);
    } catch (error) {
      pool.close();
      await listener.close();
      throw error;
    }
    node.parts.membership.start();
    return node;
  }

  /** An operator's drain outlasts the loss of a lease. */
  keepDrainOf(earlier: ClusterNode | undefined): void {
    this.parts.membership.report.draining = earlier?.parts.membership.report.draining ?? false;
  }

  openQueue(...queue: Parameters<Node['openQueue']>): QueueHandle {
    return this.parts.queues.open(...queue);
  }

  openStores(): RecordStores {
    return this.parts.recordStores;
  }

  findUnready(): Promise<Unready> {
    return this.parts.questions.findUnready();
  }

  raiseOverdueAlarms(): void {
    void this.parts.membership.checkLease();
  }

  /** Opens the broker, which was made with this node's ports, and starts to take queues. */
  async serve(broker: Broker): Promise<void> {
    const {
      membership,
      questions,
      inboundPeers,
      feed,
      recordStores,
      failover,
      formatSwitch,
      ownedQueues,
      transactions,
      cleanup,
    } = this.parts;
    this.broker = broker;
    await broker.open();
    questions.startAnswering();
    inboundPeers.startAccepting();
    membership.report.serving = true;
    await membership.beat();
    await feed.refresh();
    await this.health.watch();
    await warnOfTooFewConnections(this.pool.query, this.options.log);
    await Promise.all([recordStores.poll(), questions.introduce()]);
    void this.runEvery(HEARTBEAT_MS, () => failover.dropSilentNodes());
    void this.runEvery(HEARTBEAT_MS, () => recordStores.poll());
    void this.runEvery(HEARTBEAT_MS, async () => this.health.update());
    void this.runEvery(WATCH_MS, () => this.health.watch());
    void this.runEvery(FORMAT_CHECK_MS, () => formatSwitch.run());
    void this.runEvery(MISSED_PARTS_MS, () => ownedQueues.takeMissedParts());
    void this.runEvery(CLEANUP_MS, () => transactions.cleanUp());
    void this.runEvery(CLEANUP_MS, () => cleanup.run());
    void this.runEvery(CLEANUP_MS, () => recordStores.cleanUp());
    await failover.adoptOrphans();
  }

  /** Publishes where clients and operators reach this node. */
  async announce(addresses: readonly ListenAddress[]): Promise<void> {
    const { membership, feed } = this.parts;
    const reach = (...protocols: string[]): ListenAddress | undefined => {
      const address = addresses.find(({ protocol }) => protocols.includes(protocol));
      return address && { ...address, host: this.options.advertise.host };
    };
    const [client, management] = [reach('amqp', 'amqps'), reach('http', 'https')];
    membership.report.clientAddress = client && hostAndPort(client.host, client.port);
    membership.report.managementUrl = management && urlOf(management);
    await membership.beat();
    await feed.refresh();
  }

  /** Runs a command on a node, which may be this one. */
  async command(name: string, command: NodeCommand): Promise<unknown> {
    const { feed, peers } = this.parts;
    await feed.refresh();
    const node = this.view.live.find((each) => each.name === name);
    if (!node) throw new BrokerError('NOT_FOUND', `no running node ${quote(name)}`);
    const answer = await (await peers.reach(node)).ask((request) => ['command', request, command]);
    await feed.refresh();
    return answer;
  }

  forget(name: string): Promise<void> {
    return this.parts.failover.forget(name);
  }

  /** Closes its queues, and resolves once what was published so far is confirmed or refused. */
  async quiesce(): Promise<void> {
    const { ownedQueues, replicated, recordStores, peers } = this.parts;
    const { clock } = this.options;
    if (this.stopping.signal.aborted) return;
    this.beginStopping();
    await ownedQueues.closeGracefully();
    await Promise.all([replicated.flush(), atMost(clock, STOP_WAIT_MS, recordStores.synced())]);
    const untilMs = clock.monotonicMs() + STOP_WAIT_MS;
    while (!peers.idle && clock.monotonicMs() < untilMs) await pause(clock, IDLE_CHECK_MS);
  }

  /** Gives up the lease, so that the others take over at once. */
  async leave(): Promise<void> {
    const { membership, inboundPeers } = this.parts;
    membership.stop();
    // If the database is away, the lease runs out by itself.
    const ended = endLease(this.pool.query, this.view.epoch).catch(() => undefined);
    await atMost(this.options.clock, STOP_WAIT_MS, ended);
    this.disconnect();
    inboundPeers.close();
    // This comes last, since the open port is what keeps the process alive through the waits of a stop.
    await this.listener.close();
  }

  private followNodes(): void {
    const { peers, inboundPeers, failover } = this.parts;
    const { view } = this;
    if (!view.isLive(view.epoch)) return this.abandonLease('its lease has expired');
    peers.keep((epoch) => view.isLive(epoch), 'it has left the cluster');
    inboundPeers.disconnect((epoch) => epoch !== undefined && !view.isLive(epoch), 'it has left the cluster');
    void failover.adoptOrphans();
  }

  /** Stops at once all that is done under the lease, which is lost or cannot be trusted. */
  private abandonLease(reason: string): void {
    const { membership, ownedQueues, inboundPeers } = this.parts;
    if (this.stopping.signal.aborted) return;
    this.options.log.error(`This node closes its connections and joins the cluster again: ${reason}.`);
    this.beginStopping();
    membership.stop();
    this.disconnect();
    ownedQueues.close();
    inboundPeers.disconnect(() => true, 'this node is stopping');
    this.onLeaseLost();
  }

  /** Ends its use of the database and of other nodes. */
  private disconnect(): void {
    const { replicated, sharedPool, recordStores, peers, editorRole } = this.parts;
    replicated.abandon();
    for (const part of [sharedPool, recordStores, peers, editorRole, this.pool]) part.close();
  }

  private beginStopping(): void {
    this.stopping.abort();
    this.parts.membership.report.serving = false;
    if (this.broker) this.broker.topology.frozen = true;
  }

  /** A failure means that the database is away, which the heartbeat reports. */
  private async runEvery(intervalMs: number, task: () => Promise<void>): Promise<void> {
    for (;;) {
      await pause(this.options.clock, intervalMs);
      if (this.stopping.signal.aborted) return;
      await task().catch(() => undefined);
    }
  }
}
