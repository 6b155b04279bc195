import { Activity } from './activity.js';
import { BrokerTime } from './broker-time.js';
import type { BrokerContext } from './context.js';
import { errorMessage } from '../../common/error-message.js';
import { Pacer, runAtOnce } from '../../common/pacer.js';
import { runAll } from '../../common/run-all.js';
import { type AlarmSource, Flow } from './flow/flow.js';
import { MemoryAccount } from './flow/memory-account.js';
import { type BrokerEvent, Hooks } from './hooks.js';
import { type BrokerLimits, DEFAULT_LIMITS } from './limits.js';
import { MessageNumbers } from './message-numbers.js';
import type { AccessControl, Purpose, User } from './ports/access-control.js';
import type { Clock, Timer } from '../../common/clock.js';
import type { Coordinator } from './ports/coordinator.js';
import type { Log } from '../../common/log.js';
import type { MessageStore } from './ports/message-store.js';
import type { SharedStores } from './ports/shared-store.js';
import type { TopologyStore } from './ports/topology-store.js';
import { DeadLetterPace } from './queues/features/dead-letters/dead-letter-pace.js';
import { DecoratedSchedules, FIND_DECORATED } from './queues/features/schedules/decorated-schedules.js';
import { quote } from './quote.js';
import type { Connection } from './sessions/connection.js';
import type { ConnectionPeer } from './sessions/connection-peer.js';
import { Connections } from './sessions/connections.js';
import { LongCommits } from './sessions/long-commits.js';
import { type Actor, trustedActor } from './topology/actor.js';
import { Topology } from './topology/topology.js';
import type { OpenQueue } from './topology/virtual-host.js';

const CLOCK_CHECK_MS = 1000;

/** What differs between a single broker and a node of a cluster. */
export interface NodePorts extends AlarmSource {
  readonly topologyStore: TopologyStore;
  readonly messageStore: MessageStore;
  readonly coordinator: Coordinator;
  openQueue(context: BrokerContext, ...queue: Parameters<OpenQueue>): ReturnType<OpenQueue>;
  openStores(topology: Topology): SharedStores;
}

export interface BrokerPorts {
  readonly clock: Clock;
  readonly log: Log;
  readonly node: NodePorts;
  readonly access: AccessControl;
  readonly limits?: Partial<BrokerLimits>;
  readonly hooks?: Hooks;
}

/** The broker without sockets or files: virtual hosts, and the connections that work in them. */
export class Broker {
  readonly context: BrokerContext;
  readonly topology: Topology;
  readonly connections: Connections;
  readonly access: AccessControl;
  readonly stores: SharedStores;
  /** Why nothing more is confirmed, once that is so. */
  failure: Error | undefined = undefined;
  private clockCheck: Timer | undefined = undefined;

  constructor(private readonly ports: BrokerPorts) {
    const { clock, log, node, hooks = new Hooks() } = ports;
    const limits = { ...DEFAULT_LIMITS, ...ports.limits };
    const context = {
      clock,
      log,
      store: node.messageStore,
      deadLetterPace: new DeadLetterPace(clock),
      decoratedSchedules: new DecoratedSchedules(),
      longCommits: new LongCommits(clock),
      numbers: new MessageNumbers(node.topologyStore, clock, log),
      hooks,
      activity: new Activity(),
      limits,
      time: new BrokerTime(clock),
      flow: new Flow(hooks, node),
      memory: new MemoryAccount(limits.messageMemoryBytes, limits.maxMessageBytes),
      coordinator: node.coordinator,
    };
    this.context = context;
    hooks.answerers.set(FIND_DECORATED, (search, give) => context.decoratedSchedules.find(search, give));
    this.access = ports.access;
    this.topology = new Topology(context, node.topologyStore, (...queue) =>
      node.openQueue(context, ...queue),
    );
    this.stores = node.openStores(this.topology);
    this.connections = new Connections(hooks, context.activity);
  }

  async open(): Promise<void> {
    const { store, time, flow, hooks } = this.context;
    const stored = await this.ports.node.topologyStore.load();
    time.resume(stored.clockOffsetMs);
    await store.open(stored.queues, {
      congested: (active) => flow.setCongested(active),
      holds: (bytes) => (this.context.memory.journal = bytes),
      diskAlarm: (active) => flow.setAlarm('disk', active),
      failed: (error) => hooks.emit({ type: 'store.failed', error: (this.failure = error) }),
    });
    await this.context.numbers.open();
    hooks.observers.push(this.observe);
    await this.topology.restore(stored);
    this.followWallClock();
  }

  /** Stops deliveries, and resolves once what was published so far is confirmed or refused. */
  async quiesce(): Promise<void> {
    this.topology.frozen = true;
    await this.context.longCommits.close();
    await this.context.store.synced();
  }

  async close(): Promise<void> {
    this.topology.frozen = true;
    this.clockCheck?.cancel();
    this.storeClockStep();
    const { observers } = this.context.hooks;
    if (observers.includes(this.observe)) observers.splice(observers.indexOf(this.observe), 1);
    runAtOnce(
      this.connections.evictAll(() => true, "broker forced connection closure with reason 'shutdown'"),
    );
    const closeQueues = (): void => {
      for (const { handle } of this.topology.allQueues()) handle.close();
    };
    await runAll(
      () => this.context.longCommits.close(),
      () => this.topology.inspect(closeQueues),
      () => this.context.numbers.close(),
      () => this.context.store.close(),
    );
  }

  /** Throws `NOT_ALLOWED` if the virtual host is missing, or closed to the user. */
  actor(user: User, vhostName: string, purpose?: Purpose): Actor {
    return {
      vhost: this.topology.vhost(vhostName),
      user,
      grant: this.access.grant(user, vhostName, purpose),
    };
  }

  /** The broker itself or the app that embeds it, which has every permission. */
  trustedActor(vhostName: string): Actor {
    return trustedActor(this.topology.vhost(vhostName));
  }

  /** Every client connects here: those of the protocols, an HTTP request, a plugin and `BrokerService`. */
  connect(actor: Actor, peer: ConnectionPeer): Connection {
    return this.connections.open(actor, peer);
  }

  /** Applies changed users and permissions to open connections. */
  reviewAccess(): Promise<void> {
    return this.topology.pacer.run(this.connections.review(this.access));
  }

  private readonly observe = (event: BrokerEvent): void => {
    if (event.type !== 'vhost.deleted') return;
    const eviction = this.connections.evictAll(
      ({ vhost }) => vhost.name === event.vhost,
      `vhost ${quote(event.vhost)} is deleted`,
    );
    void new Pacer(this.context.clock).run(eviction);
  };

  private followWallClock(): void {
    this.storeClockStep();
    this.clockCheck = this.context.clock.setTimer(CLOCK_CHECK_MS, () => this.followWallClock());
  }

  private storeClockStep(): void {
    const { time, log } = this.context;
    const offsetMs = time.detectStep();
    if (offsetMs !== undefined) {
      log.warn(
        'The wall clock was set. Delays and TTLs keep their length; x-deliver-at follows the new time.',
      );
      this.topology
        .edit(() => this.ports.node.topologyStore.saveClockOffset(offsetMs))
        .catch((error: unknown) => log.error(`Cannot store the clock's offset: ${errorMessage(error)}`));
    }
  }
}
