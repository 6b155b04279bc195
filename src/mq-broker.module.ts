import { hostname } from 'node:os';
import { resolve } from 'node:path';
import {
  ConfigurableModuleBuilder,
  type DynamicModule,
  Global,
  Logger,
  Module,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { BrokerLifecycleService } from './broker-lifecycle.service.js';
import { Certificates } from './common/certificates.js';
import { Clock } from './common/clock.js';
import { Log } from './common/log.js';
import { SystemClock } from './common/system-clock.js';
import { type BrokerSettings, Owner, SETTINGS } from './environment.js';
import { AuthModule } from './modules/auth/auth.module.js';
import { BrokerModule } from './modules/broker/broker.module.js';
import { defaultMemoryLimitBytes } from './modules/broker/flow/memory-watch.js';
import { Lifecycle } from './modules/broker/ports/lifecycle.js';
import { ClusterModule, ClusterStandIns } from './modules/cluster/cluster.module.js';
import { ManagementModule } from './modules/management/management.module.js';
import { PluginsModule } from './modules/plugins/plugins.module.js';
import { ShovelsModule } from './modules/shovels/shovels.module.js';
import { Disk } from './modules/storage/messages/disk/disk.js';
import { NodeDisk } from './modules/storage/messages/disk/node-disk.js';
import { StorageModule } from './modules/storage/storage.module.js';
import { TransportModule } from './modules/transport/transport.module.js';
import { type MqBrokerSettings, resolveSettings } from './settings.js';

/** @internal What a test hands in, in place of the machine's own. */
export interface StandIns {
  readonly clock?: Clock;
  readonly log?: Log;
  readonly disk?: Disk;
  readonly cluster?: ClusterStandIns;
  readonly variables?: NodeJS.ProcessEnv;
}

export interface MqBrokerOptions extends MqBrokerSettings {
  /** A sync failed, so the broker confirms nothing more until the process is restarted. */
  onFailure?: (error: Error) => void;
  /** @internal `nestmq stop` was run. Only the standalone broker obeys it. */
  onStopRequest?: () => void;
  /** @internal */
  standIns?: StandIns;
}

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<MqBrokerOptions>()
  .setClassMethodName('forRoot')
  .build();

function settingsOf(options: MqBrokerOptions): BrokerSettings {
  const { onFailure: _onFailure, onStopRequest: _onStopRequest, standIns, ...given } = options;
  const settings = resolveSettings(given, standIns?.variables ?? process.env);
  return {
    ...settings,
    dataDir: resolve(settings.dataDir),
    nodeName: settings.nodeName ?? `nestmq@${hostname()}`,
    memoryLimitBytes: settings.memoryLimitBytes ?? defaultMemoryLimitBytes(),
  };
}

const FROM_OPTIONS = [
  { provide: SETTINGS, useFactory: settingsOf },
  {
    provide: Owner,
    useFactory: ({ onFailure, onStopRequest }: MqBrokerOptions) => ({ onFailure, onStopRequest }),
  },
  { provide: Clock, useFactory: ({ standIns }: MqBrokerOptions) => standIns?.clock ?? new SystemClock() },
  { provide: Log, useFactory: ({ standIns }: MqBrokerOptions) => standIns?.log ?? new Logger('NestMQ') },
  { provide: Disk, useFactory: ({ standIns }: MqBrokerOptions) => standIns?.disk ?? new NodeDisk() },
  { provide: ClusterStandIns, useFactory: ({ standIns }: MqBrokerOptions) => standIns?.cluster ?? {} },
].map((provider) => ({ ...provider, inject: [MODULE_OPTIONS_TOKEN] }));

/**
 * The broker, inside a Nest app. It installs no signal handler, and never exits the process.
 *
 * It is global, so what it exports reaches both the app and the modules below. That is how a module gets
 * the ports that it declares without importing the module that implements them.
 */
@Global()
@Module({
  imports: [
    StorageModule,
    AuthModule,
    ClusterModule,
    BrokerModule,
    PluginsModule,
    TransportModule,
    ShovelsModule,
    ManagementModule,
  ],
  providers: [
    ...FROM_OPTIONS,
    {
      provide: Certificates,
      inject: [SETTINGS, Clock, Log],
      useFactory: (...parts: ConstructorParameters<typeof Certificates>) => new Certificates(...parts),
    },
    { provide: Lifecycle, useClass: BrokerLifecycleService },
  ],
  exports: [
    // For the app: `BrokerService` and `ManagementHandler`.
    BrokerModule,
    ManagementModule,
    // For every module: its surroundings.
    SETTINGS,
    Owner,
    Clock,
    Log,
    Disk,
    Certificates,
    ClusterStandIns,
    // For the modules that declare them: the ports `Lifecycle`, `UserStore`, `AccessControl` and `Backend`.
    Lifecycle,
    StorageModule,
    AuthModule,
    ClusterModule,
  ],
})
export class MqBrokerModule extends ConfigurableModuleClass implements OnModuleInit, OnApplicationShutdown {
  /** @internal */
  constructor(
    private readonly lifecycle: Lifecycle,
    modules: ModulesContainer,
  ) {
    super();
    if ([...modules.values()].filter(({ metatype }) => metatype === MqBrokerModule).length > 1)
      throw new Error('MqBrokerModule is registered twice, but one app has one broker');
  }

  static override forRoot = (options: MqBrokerOptions = {}): DynamicModule => super.forRoot(options);

  onModuleInit(): Promise<void> {
    return this.lifecycle.open();
  }

  onApplicationShutdown(): Promise<void> {
    return this.lifecycle.close();
  }
}
