import { VERSIONS, type Versions } from '../versions.js';
import { type Database, databaseProblem, type Query } from './database.js';
import { readDurabilityProblem } from './durability.js';
import { beginUpgrade, migrate } from './migrations.js';
import { FIRST_SCHEMA } from './schema.js';
import { takeSetupLock } from './setup-lock.js';

/** This is the first version that has multiranges, in which chunks list their messages. */
const MIN_SERVER_VERSION = 14;

/**
 * Checks the database, and makes or migrates its tables. `openMetadata` does so for those that a single
 * broker has too. A format that this version can serve is left to the `FormatSwitch`.
 * Resolves with the cluster's id.
 */
export async function prepareDatabase(
  database: Database,
  trustDurability: boolean,
  openMetadata: () => Promise<void>,
  nodeName?: string,
  { formats, migrations }: Versions = VERSIONS,
): Promise<string> {
  const pool = database.openPool(1);
  try {
    await database.checkConnections?.();
    return await pool.session(async (query) => {
      await checkServer(query);
      await takeSetupLock(query);
      const [existing] = await query(`SELECT WHERE to_regclass('cluster') IS NOT NULL`);
      const found = existing && (await identify(query, formats.newest));
      // A node that comes back stays up under an alarm, as those do that kept running.
      const [member] = found ? await query('SELECT FROM nodes WHERE name = $1', [nodeName]) : [];
      if (!trustDurability && !member) await checkDurability(query);
      if (found && found.format < formats.oldest) await beginUpgrade(query, found.format, formats.oldest);
      await openMetadata();
      if (!found) await query(FIRST_SCHEMA);
      const { id, format } = found ?? (await identify(query, formats.newest));
      const target = found ? formats.oldest : formats.newest;
      if (format < target) await migrate(query, migrations, format, target);
      return id;
    });
  } catch (cause) {
    throw new Error(`cannot use the database ${database.displayName}: ${databaseProblem(cause)}`, { cause });
  } finally {
    pool.close();
  }
}

async function identify(query: Query, newest: number): Promise<{ id: string; format: number }> {
  const [cluster] = await query<{ id: string; format: number }>('SELECT id, format FROM cluster');
  if (cluster && cluster.format <= newest) return cluster;
  throw new Error(`it has the format ${cluster?.format}, and this version of NestMQ reads up to ${newest}`);
}

async function checkServer(query: Query): Promise<void> {
  const setting = async (name: string): Promise<string> =>
    (await query<{ value: string }>('SELECT current_setting($1) AS value', [name]))[0]!.value;
  if (Number(await setting('server_version_num')) < MIN_SERVER_VERSION * 10_000)
    throw new Error(`it must be PostgreSQL ${MIN_SERVER_VERSION} or later`);
  if ((await setting('server_encoding')) !== 'UTF8') throw new Error('its encoding must be UTF8');
  if ((await setting('transaction_read_only')) === 'on') throw new Error('it is read-only; name the primary');
}

async function checkDurability(query: Query): Promise<void> {
  const problem = await readDurabilityProblem(query);
  if (problem === null) return;
  throw new Error(
    `${problem}, so a failure of its machine would lose confirmed messages. ` +
      'If its storage is replicated in another way, set NESTMQ_CLUSTER_TRUST_DURABILITY=true',
  );
}
