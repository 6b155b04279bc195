import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { DataSource, type DataSourceOptions, type EntityManager } from 'typeorm';
import { errorMessage } from '../../../common/error-message.js';
import { BindingEntity } from './binding.entity.js';
import { schemaOf } from './entity-decorators.js';
import { ExchangeEntity } from './exchange.entity.js';
import { FactEntity } from './fact.entity.js';
import { FirstSchemaMigration } from './migrations/first-schema.migration.js';
import { LookPermissionMigration } from './migrations/look-permission.migration.js';
import { ParametersMigration } from './migrations/parameters.migration.js';
import { SecondFormatMigration } from './migrations/second-format.migration.js';
import { TopicPermissionsMigration } from './migrations/topic-permissions.migration.js';
import { VhostMetadataMigration } from './migrations/vhost-metadata.migration.js';
import { ParameterEntity } from './parameter.entity.js';
import { PermissionEntity } from './permission.entity.js';
import { PolicyEntity } from './policy.entity.js';
import { QueueEntity } from './queue.entity.js';
import { isLocked, SQLITE_SETUP, sqliteSource } from './sqlite.js';
import { TopicPermissionEntity } from './topic-permission.entity.js';
import { UserEntity } from './user.entity.js';
import { VhostEntity } from './vhost.entity.js';

export const METADATA_FILE = 'meta.db';
const ENTITIES = [
  VhostEntity,
  ExchangeEntity,
  QueueEntity,
  BindingEntity,
  PolicyEntity,
  ParameterEntity,
  UserEntity,
  PermissionEntity,
  TopicPermissionEntity,
  FactEntity,
].map(schemaOf);
const MIGRATIONS = [
  FirstSchemaMigration,
  SecondFormatMigration,
  ParametersMigration,
  LookPermissionMigration,
  TopicPermissionsMigration,
  VhostMetadataMigration,
];

/** `meta.db`, through a data source of our own that the embedding app never sees. */
export class MetadataDatabase {
  readonly path: string;
  private source!: DataSource;
  /** SQLite has one connection, on which overlapping transactions would lose committed rows. */
  private readonly serially = pLimit(1);

  constructor(dataDir: string) {
    this.path = join(dataDir, METADATA_FILE);
  }

  async open(): Promise<void> {
    this.source = sqliteSource(this.path, { entities: ENTITIES, migrations: MIGRATIONS });
    const dataDir = dirname(this.path);
    try {
      await mkdir(dataDir, { recursive: true, mode: 0o700 });
      await this.source.initialize();
      for (const statement of SQLITE_SETUP) await this.source.query(statement);
      await this.refuseNewerSchema();
      await this.source.runMigrations({ transaction: 'all' });
    } catch (cause) {
      await this.close();
      if (isLocked(cause))
        throw new Error(`the data directory ${dataDir} is in use by another broker`, { cause });
      throw new Error(`cannot use the data directory ${dataDir}: ${errorMessage(cause)}`, { cause });
    }
  }

  /**
   * Opens the same tables on a database server instead, where several nodes share them. A newer node may have
   * added to them, so it is the cluster's format that says whether this version can use them.
   */
  async openOn(server: DataSourceOptions): Promise<void> {
    this.source = new DataSource({ ...server, entities: ENTITIES, migrations: MIGRATIONS });
    await this.source.initialize();
    await this.source.runMigrations({ transaction: 'all' });
  }

  transaction<Result>(work: (manager: EntityManager) => Promise<Result>): Promise<Result> {
    return this.serially(() => this.source.transaction(work));
  }

  /** Writes a consistent copy to a new file. */
  async copyTo(path: string): Promise<void> {
    await this.serially(() => this.source.query('VACUUM INTO ?', [path]));
  }

  async close(): Promise<void> {
    await this.serially(() => (this.source?.isInitialized ? this.source.destroy() : undefined));
  }

  private async refuseNewerSchema(): Promise<void> {
    const runner = this.source.createQueryRunner();
    if (!(await runner.hasTable('migrations').finally(() => runner.release()))) return;
    const applied = await this.source.query<Array<{ name: string }>>('SELECT name FROM migrations');
    const unknown = applied.find(
      ({ name }) => !this.source.migrations.some((migration) => migration.name === name),
    );
    if (unknown)
      throw new Error(
        `${METADATA_FILE} has a newer format (${unknown.name}); start the NestMQ that wrote it`,
      );
  }
}
