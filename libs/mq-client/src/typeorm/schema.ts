import { invalid } from '../checks.js';
import type { DataSource, QueryRunner } from './shapes.js';

export type Family = 'postgres' | 'mariadb' | 'sqlite';

/** By the `type` of a data source. */
const FAMILIES = {
  postgres: 'postgres',
  mariadb: 'mariadb',
  mysql: 'mariadb',
  sqlite: 'sqlite',
  'better-sqlite3': 'sqlite',
  sqljs: 'sqlite',
} as const;

/** In MariaDB, names are bytes, since its collations take `a`, `A` and `a ` for the same. */
const TYPES = {
  postgres: { id: 'bigint', name: 'varchar', text: 'text', bytes: 'bytea' },
  mariadb: { id: 'bigint', name: 'varbinary', text: 'mediumtext', bytes: 'longblob' },
  sqlite: { id: 'integer', name: 'varchar', text: 'text', bytes: 'blob' },
} as const;

const SERIAL_ID = {
  postgres: 'bigserial NOT NULL PRIMARY KEY',
  mariadb: 'bigint NOT NULL AUTO_INCREMENT PRIMARY KEY',
  sqlite: 'integer PRIMARY KEY AUTOINCREMENT NOT NULL',
};

interface Column {
  readonly type: string;
  readonly length?: number;
  readonly primary?: true;
  readonly generated?: 'increment';
  readonly nullable?: true;
}

interface Table {
  readonly name: string;
  readonly columns: Record<string, Column>;
  readonly indices: string[][];
}

/** Each table's name, as it stands in a query. */
export interface TableNames {
  readonly outbox: string;
  readonly locks: string;
  readonly inbox: string;
}

export function familyOf(type: string): Family {
  if (Object.hasOwn(FAMILIES, type)) return FAMILIES[type as keyof typeof FAMILIES];
  throw invalid("the type of the outbox's data source", `one of ${Object.keys(FAMILIES).join(', ')}`, type);
}

/** Users have run the migration that creates these, so a change to them needs a further one. */
function tablesOf(family: Family): Table[] {
  const types = TYPES[family];
  const outbox: Table = {
    name: 'mq_outbox',
    columns: {
      id: { type: types.id, primary: true, generated: 'increment' },
      order_key: { type: 'varchar', length: 32, nullable: true },
      due_at: { type: 'bigint' },
      attempts: { type: 'int' },
      error: { type: types.text, nullable: true },
      created_at: { type: 'bigint' },
      size: { type: 'int' },
      envelope: { type: types.text },
      body: { type: types.bytes },
    },
    indices: [
      ['due_at', 'id'],
      ['order_key', 'due_at', 'id'],
    ],
  };
  const locks: Table = {
    name: 'mq_outbox_lock',
    columns: { name: { type: types.name, length: 32, primary: true }, expires_at: { type: 'bigint' } },
    indices: [['expires_at']],
  };
  const inbox: Table = {
    name: 'mq_inbox',
    columns: {
      queue: { type: types.name, length: 255, primary: true },
      message_id: { type: types.name, length: 255, primary: true },
      expires_at: { type: 'bigint' },
    },
    indices: [['expires_at']],
  };
  return [outbox, locks, inbox];
}

function prefixed({ options: { entityPrefix }, namingStrategy }: DataSource, table: string): string {
  return entityPrefix ? namingStrategy.prefixTableName(entityPrefix, table) : table;
}

function pathOf(dataSource: DataSource, table: string): string {
  const { options, driver } = dataSource;
  const name = driver.escape(prefixed(dataSource, table));
  return options.schema && options.type === 'postgres' ? `${driver.escape(options.schema)}.${name}` : name;
}

export function tableNamesOf(dataSource: DataSource): TableNames {
  const [outbox, locks, inbox] = tablesOf(familyOf(dataSource.options.type));
  return {
    outbox: pathOf(dataSource, outbox!.name),
    locks: pathOf(dataSource, locks!.name),
    inbox: pathOf(dataSource, inbox!.name),
  };
}

/**
 * The three tables as entities, for `synchronize` and `migration:generate`. `EntitySchema` is the class from the app's
 * own TypeORM, and `type` that of its data source.
 */
export function mqOutboxEntities<Entity>(
  EntitySchema: new (options: never) => Entity,
  type: keyof typeof FAMILIES,
): Entity[] {
  return tablesOf(familyOf(type)).map(({ name, columns, indices }) => {
    const named = Object.entries(columns).map(([column, options]) => [column, { ...options, name: column }]);
    const options = {
      name,
      tableName: name,
      columns: Object.fromEntries(named),
      indices: indices.map((columns) => ({ columns })),
    };
    return new EntitySchema(options as never);
  });
}

/** Creates the tables that `mqOutboxEntities` describes. List it in the data source's `migrations`. */
export class MqOutboxMigration {
  readonly name: string = 'MqOutboxMigration1798588800000';

  async up(queryRunner: object): Promise<void> {
    const runner = queryRunner as QueryRunner;
    const dataSource = runner.connection;
    const { driver, namingStrategy, options } = dataSource;
    const family = familyOf(options.type);
    const list = (columns: string[]): string => columns.map((column) => driver.escape(column)).join(', ');
    for (const { name, columns, indices } of tablesOf(family)) {
      const path = pathOf(dataSource, name);
      const entries = Object.entries(columns);
      const parts = entries.map(([column, each]) => `${driver.escape(column)} ${definitionOf(each, family)}`);
      const key = entries.filter(([, each]) => each.primary && !each.generated).map(([column]) => column);
      if (key.length > 0) parts.push(`PRIMARY KEY (${list(key)})`);
      const engine = family === 'mariadb' ? ' ENGINE=InnoDB' : '';
      await runner.query(`CREATE TABLE ${path} (${parts.join(', ')})${engine}`, [], true);
      for (const index of indices) {
        // With TypeORM's own name for it, the entities find nothing to change.
        const indexName = driver.escape(namingStrategy.indexName(prefixed(dataSource, name), index));
        await runner.query(`CREATE INDEX ${indexName} ON ${path} (${list(index)})`, [], true);
      }
    }
  }

  /** It refuses while events are waiting, which it would destroy. */
  async down(queryRunner: object): Promise<void> {
    const runner = queryRunner as QueryRunner;
    const tables = tableNamesOf(runner.connection);
    const { records } = await runner.query(`SELECT id FROM ${tables.outbox} LIMIT 1`, [], true);
    if (records?.length) throw new Error(`${tables.outbox} has events that were not sent, so it is kept`);
    for (const path of Object.values(tables) as string[]) await runner.query(`DROP TABLE ${path}`, [], true);
  }
}

function definitionOf({ type, length, generated, nullable }: Column, family: Family): string {
  if (generated) return SERIAL_ID[family];
  const name = type === 'int' && family === 'sqlite' ? 'integer' : type;
  return `${name}${length ? `(${length})` : ''}${nullable ? '' : ' NOT NULL'}`;
}
