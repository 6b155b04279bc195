import { Inject, Injectable } from '@nestjs/common';
import pLimit from 'p-limit';
import { Clock } from './common/clock.js';
import { urlOf } from './common/endpoint.js';
import { errorMessage } from './common/error-message.js';
import { keepingProcessAlive } from './common/keep-alive.js';
import type { ListenAddress } from './common/listener.js';
import { Log } from './common/log.js';
import { retry } from './common/retry.js';
import { runAll, runTogether } from './common/run-all.js';
import { type BrokerSettings, SETTINGS } from './environment.js';
import { UserDirectory } from './modules/auth/user-directory.js';
import type { Broker } from './modules/broker/broker.js';
import { BrokerError, preconditionFailed } from './modules/broker/broker-error.js';
import { BrokerFactory } from './modules/broker/broker.factory.js';
import { CurrentBroker } from './modules/broker/current-broker.js';
import { MemoryWatch } from './modules/broker/flow/memory-watch.js';
import { Backend, JoinLaterError, type Node } from './modules/broker/ports/backend.js';
import type { Lifecycle } from './modules/broker/ports/lifecycle.js';
import { resetTopology } from './modules/broker/topology/vhost-operations.js';
import { StartupDefinitions } from './modules/management/definitions/startup-definitions.js';
import { ManagementServer } from './modules/management/management-server.js';
import { Tracing } from './modules/management/tracing/tracing.js';
import { PluginExplorer } from './modules/plugins/plugin-explorer.js';
import { Shovels } from './modules/shovels/shovels.js';
import { Listeners } from './modules/transport/listeners.js';

const REJOIN_MS = 1000;

/** The order in which the broker's parts start and stop, and nothing else. */
@Injectable()
export class BrokerLifecycleService implements Lifecycle {
  /** What lasts from a start to the next stop. */
  private run: { readonly node: Node; readonly broker: Broker } | undefined = undefined;
  private opening: Promise<void> | undefined = undefined;
  private closed = false;
  private readonly inTurn = pLimit(1);

  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly backend: Backend,
    private readonly users: UserDirectory,
    private readonly brokers: BrokerFactory,
    private readonly current: CurrentBroker,
    private readonly memory: MemoryWatch,
    private readonly plugins: PluginExplorer,
    private readonly listeners: Listeners,
    private readonly definitions: StartupDefinitions,
    private readonly tracing: Tracing,
    private readonly shovels: Shovels,
    private readonly management: ManagementServer,
  ) {}

  get addresses(): ListenAddress[] {
    return [...this.listeners.addresses, ...this.management.addresses];
  }

  async close(): Promise<void> {
    await (this.opening ??= Promise.resolve()).catch(() => undefined);
    await this.closeAll();
  }

  open(): Promise<void> {
    return (this.opening ??= this.openAll().catch(async (error: unknown) => {
      await runAll(
        () => Promise.reject(error),
        () => this.closeAll(),
      );
    }));
  }

  start(): Promise<void> {
    return this.inTurn(async () => {
      if (this.run) return;
      const { node, broker } = await this.beginRun();
      try {
        await node.serve(broker);
        this.tracing.start(broker);
        this.memory.start(broker.context.flow);
        await this.definitions.import(broker.topology);
        await this.listeners.open(broker);
        await node.announce(this.addresses);
        this.shovels.start(broker);
        this.current.running = broker;
      } catch (error) {
        await runAll(
          () => Promise.reject(error),
          () => this.endRun(),
        );
      }
    });
  }

  stop(): Promise<void> {
    return this.inTurn(() => this.endRun());
  }

  reset(): Promise<void> {
    return this.inTurn(async () => {
      if (this.run) throw preconditionFailed('the broker is running; stop_app comes before reset');
      this.backend.checkReset();
      const { node, broker } = await this.beginRun();
      try {
        await node.serve(broker);
        await resetTopology(broker.topology);
        await this.users.reset();
      } finally {
        await this.endRun();
      }
    });
  }

  private async openAll(): Promise<void> {
    await this.backend.open(() => this.users.open());
    await this.listeners.registerProtocols();
    await this.plugins.registerAll();
    if (this.settings.clusterUrl !== undefined) {
      // Loading code blocks a slow machine for seconds, which would cost a node its lease.
      await this.management.preload();
      await this.definitions.preload();
    }
    await this.start().catch((error: unknown) => {
      if (!(error instanceof JoinLaterError)) throw error;
      this.log.error(`Cannot join the cluster, and will try again: ${error.message}`);
      void keepingProcessAlive(() => this.rejoin());
    });
    await this.management.listen();
    await this.run?.node.announce(this.addresses);
    const urls = this.addresses.map(urlOf).join(', ') || 'no port';
    this.log.log(`Listening on ${urls}, with data in ${this.settings.dataDir}`);
  }

  private async closeAll(): Promise<void> {
    this.closed = true;
    await runAll(
      () => this.stop(),
      () => this.backend.close(),
      // This comes last, so that `nestmq stop` knows by the closed port that the data directory is free.
      () => this.management.close(),
    );
  }

  private async beginRun(): Promise<{ node: Node; broker: Broker }> {
    if (this.closed) throw new BrokerError('CONNECTION_FORCED', 'the broker has stopped');
    // No port is open during a rejoin, so nothing else would keep the process alive.
    const node = await this.backend.join(() => void keepingProcessAlive(() => this.rejoin()));
    return (this.run = { node, broker: this.brokers.create(node) });
  }

  private async endRun(): Promise<void> {
    if (!this.run) return;
    const { node, broker } = this.run;
    this.current.running = undefined;
    await runAll(
      () => this.shovels.stop(),
      () => this.memory.stop(),
      () => this.tracing.stop(),
      () => this.listeners.stopAccepting(),
      () => node.quiesce(),
      () => broker.quiesce(),
      () => runTogether(broker.close(), this.listeners.close()),
      () => node.leave(),
      () => (this.run = undefined),
    );
  }

  /** A node that has lost its lease starts over, as it would after a restart. */
  private async rejoin(): Promise<void> {
    let reported: string | undefined;
    const attempt = async (): Promise<void> => {
      await this.stop();
      await this.start();
      this.log.log('This node is in the cluster again.');
    };
    await retry(attempt, {
      clock: this.clock,
      pauseMs: REJOIN_MS,
      wanted: () => !this.closed,
      failed: (error) => {
        if (errorMessage(error) === reported || this.closed) return;
        this.log.error(`Cannot join the cluster, and will try again: ${(reported = errorMessage(error))}`);
      },
    });
  }
}
