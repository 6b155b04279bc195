import {
  ConfigurableModuleBuilder,
  type DynamicModule,
  Global,
  type InjectionToken,
  Logger,
  Module,
} from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { MqClient } from '../mq-client.js';
import { MqRuntime } from '../mq-runtime.js';
import { getMqClientToken } from '../nest/inject-mq-client.decorator.js';
import { Inbox } from '../outbox/inbox.js';
import { MqOutbox } from '../outbox/mq-outbox.js';
import {
  type MqOutboxAsyncOptions,
  type MqOutboxOptions,
  OutboxSettings,
} from '../outbox/outbox-settings.js';
import type { MqOutboxStore } from '../outbox/outbox-store.js';
import { OutboxWriter } from '../outbox/outbox-writer.js';
import { BACKLOG, INBOX } from '../outbox/ports.js';
import { Relay } from '../outbox/relay.js';
import { Sweeper } from '../outbox/sweeper.js';
import { quote } from '../text.js';
import { UnknownOptions } from '../unknown-options.js';
import type { DataSource } from './shapes.js';
import { TypeOrmStore } from './typeorm-store.js';

const OPTION_NAMES: Record<keyof MqOutboxOptions, true> = {
  connection: true,
  dataSource: true,
  store: true,
  inboxRetentionMs: true,
};

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<MqOutboxOptions>()
  .setClassMethodName('forRoot')
  .build();

/** Import it once, beside `MqModule` and the app's data source. It is global. */
@Global()
@Module({
  providers: [
    OutboxWriter,
    Relay,
    Sweeper,
    MqOutbox,
    { provide: INBOX, useClass: Inbox },
    { provide: BACKLOG, useExisting: MqOutbox },
  ],
  exports: [MqOutbox, INBOX, BACKLOG],
})
export class MqOutboxModule extends ConfigurableModuleClass {
  static override forRoot(options: MqOutboxOptions = {}): DynamicModule {
    return withConnection(super.forRoot(options), options.connection);
  }

  /** `connection` goes beside `useFactory`, because Nest needs the client's token before any factory runs. */
  static override forRootAsync(options: MqOutboxAsyncOptions): DynamicModule {
    return withConnection(super.forRootAsync(options), options.connection);
  }
}

function withConnection(module: DynamicModule, connection: string | undefined): DynamicModule {
  const runtime = {
    provide: MqRuntime,
    useFactory: (client: MqClient): MqRuntime => client.runtime,
    inject: [getMqClientToken(connection)],
  };
  const settings = {
    provide: OutboxSettings,
    useFactory(options: MqOutboxOptions, providers: ModuleRef, modules: ModulesContainer): OutboxSettings {
      checkOptions(options, connection);
      const findDataSource = (): DataSource =>
        providers.get(options.dataSource ?? dataSourceClassIn(modules), { strict: false });
      const openStore = (): MqOutboxStore => options.store ?? new TypeOrmStore(findDataSource());
      return new OutboxSettings({ ...options, connection }, openStore);
    },
    inject: [MODULE_OPTIONS_TOKEN, ModuleRef, ModulesContainer],
  };
  return { ...module, providers: [...(module.providers ?? []), runtime, settings] };
}

function checkOptions(options: MqOutboxOptions, connection: string | undefined): void {
  new UnknownOptions(new Logger('MqOutbox')).check('MqOutboxModule', options, { names: OPTION_NAMES });
  if (options.store && options.dataSource)
    throw new Error('Give MqOutboxModule a store or a dataSource, not both');
  if (options.connection === undefined || options.connection === connection) return;
  throw new Error(
    `MqOutboxModule's options name the connection ${quote(options.connection)} too late. ` +
      'Give connection to forRootAsync itself, beside useFactory.',
  );
}

/** The class is told by its shape, since the TypeORM that this package could import may be another than the app's. */
function dataSourceClassIn(modules: ModulesContainer): InjectionToken {
  const tokens = [...modules.values()].flatMap((module) => [...module.providers.keys()]);
  const token = tokens.find((each) => typeof each === 'function' && each.prototype?.createQueryRunner);
  if (token) return token;
  throw new Error(
    "MqOutboxModule finds no DataSource among the app's providers. Import TypeOrmModule.forRoot, " +
      'or give the token of a named data source as its "dataSource".',
  );
}
