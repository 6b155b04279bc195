import type { ConfigurableModuleAsyncOptions, InjectionToken } from '@nestjs/common';
import { checkDuration, MAX_DELAY_MS } from '../checks.js';
import type { MqOutboxStore } from './outbox-store.js';

const DEFAULT_INBOX_RETENTION_MS = 7 * 86_400_000;

export interface MqOutboxOptions {
  /** Which broker the events go to. @default the one whose `MqModule` has no `connection` */
  connection?: string;
  /** The token of the data source, such as `getDataSourceToken('orders')`. @default the class `DataSource` */
  dataSource?: InjectionToken;
  /** Takes the place of TypeORM. */
  store?: MqOutboxStore;
  /** How long the inbox remembers a message. @default seven days */
  inboxRetentionMs?: number;
}

export type MqOutboxAsyncOptions = ConfigurableModuleAsyncOptions<MqOutboxOptions> &
  Pick<MqOutboxOptions, 'connection'>;

export class OutboxSettings {
  readonly connection: string | undefined;
  readonly inboxRetentionMs: number;
  private opened: MqOutboxStore | undefined;

  constructor(
    { connection, inboxRetentionMs = DEFAULT_INBOX_RETENTION_MS }: MqOutboxOptions,
    private readonly openStore: () => MqOutboxStore,
  ) {
    this.connection = connection;
    this.inboxRetentionMs = checkDuration(
      "MqOutboxModule's inboxRetentionMs",
      inboxRetentionMs,
      1,
      MAX_DELAY_MS,
    );
  }

  /** It is opened at first use, since the data source can be looked up only once Nest has created every provider. */
  get store(): MqOutboxStore {
    return (this.opened ??= this.openStore());
  }
}
