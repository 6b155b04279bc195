import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import * as typeorm1 from 'typeorm';
import * as typeorm03 from 'typeorm-0.3';
import { PgStore } from '../../../examples/pg-outbox/dist/pg-store.js';
import { LocalPostgres } from '../../../scripts/local-cluster/postgres.mjs';
import { MqOutboxMigration } from './app.mjs';
import { LocalMariaDb } from './local-mariadb.mjs';

const servers = {};
const folder = mkdtempSync(join(tmpdir(), 'nestmq-outbox-'));
let databases = 0;

export async function stopServers() {
  // A server that could not start has already failed its tests.
  const starts = await Promise.allSettled(Object.values(servers));
  await Promise.all(starts.map(({ value: server }) => server?.stop()));
  rmSync(folder, { recursive: true, force: true });
}

/** The options of a data source for a new, empty database. */
async function createDatabase(type) {
  const name = `test_${++databases}`;
  if (type === 'sqljs') return { type };
  if (type.includes('sqlite'))
    return { type, database: join(folder, name), enableWAL: true, busyTimeout: 5_000 };
  servers[type] ??=
    type === 'postgres'
      ? LocalPostgres.start({ standby: false, settings: { fsync: 'off' } })
      : LocalMariaDb.start();
  const server = await servers[type];
  await server.query(`CREATE DATABASE ${name}`);
  return { type, url: server.url(name) };
}

function onTypeOrm(version, typeorm, type) {
  const isServer = type === 'postgres' || type === 'mariadb';
  return {
    name: `${type} on TypeORM ${version}`,
    type,
    typeorm,
    isServer,
    // Two synchronous connections to one file would wait for each other in one process.
    hasReplicas: isServer || type === 'sqlite',
    create: () => createDatabase(type),
    async connect(options) {
      const dataSource = new typeorm.DataSource({ ...options, migrations: [MqOutboxMigration] });
      await dataSource.initialize();
      await dataSource.runMigrations();
      return {
        dataSource,
        outside: dataSource.manager,
        query: (sql) => dataSource.query(sql),
        close: () => dataSource.destroy(),
      };
    },
  };
}

const onPg = {
  name: 'the sample store on pg',
  type: 'postgres',
  isServer: true,
  hasReplicas: true,
  async create() {
    const options = await createDatabase('postgres');
    const schema = readFileSync(new URL('../../../examples/pg-outbox/schema.sql', import.meta.url), 'utf8');
    await (await servers.postgres).query(schema, undefined, new URL(options.url).pathname.slice(1));
    return options;
  },
  async connect({ url, poolSize }) {
    const pool = new pg.Pool({ connectionString: url, max: poolSize }).on('error', () => undefined);
    const query = async (sql) => (await pool.query(sql)).rows;
    return { store: new PgStore(pool), outside: pool, query, close: () => pool.end() };
  },
};

/** TypeORM 1 has dropped `sqlite3`, and the `better-sqlite3` that comes ready built needs Node 22. */
export const DATABASES = [
  ...['postgres', 'mariadb', 'sqlite'].map((type) => onTypeOrm('0.3', typeorm03, type)),
  ...['postgres', 'mariadb', 'sqljs'].map((type) => onTypeOrm('1', typeorm1, type)),
  ...(Number.parseInt(process.versions.node) >= 22 ? [onTypeOrm('1', typeorm1, 'better-sqlite3')] : []),
  onPg,
];
