import type { NewFeature } from '../../broker/ports/coordinator.js';
import { HEARTBEAT_MS, LEASE_MS, SILENT_MS } from '../leases.js';
import type { Query } from './database.js';
import { EDITOR_SCHEMA } from './editor-schema.js';
import { LOGINS_SCHEMA } from './logins-schema.js';
import { RESERVE_SCHEMA } from './space-reclaimer.js';
import { TRANSACTIONS_SCHEMA } from './transactions-schema.js';

/**
 * The statements that take the cluster's own tables from each format to the next, beginning with format 1.
 * A new database runs them too. The tables that a single broker also has are migrated with `meta.db`'s.
 * All but the first run while nodes serve; docs/storage-format.md says what they may do.
 */
export const MIGRATIONS: readonly string[] = [
  // A node checks the format only at its start, so one that slept through the upgrade is refused here.
  `ALTER TABLE nodes ADD CONSTRAINT reads_format_2 CHECK (epoch IS NULL OR protocol >= 2) NOT VALID;
  ALTER TABLE nodes ADD oldest_protocol int NOT NULL DEFAULT 1, ADD newest_format int NOT NULL DEFAULT 1;
  ${LOGINS_SCHEMA};
  ${RESERVE_SCHEMA};
  ${TRANSACTIONS_SCHEMA};
  ${EDITOR_SCHEMA}`,
  `CREATE TRIGGER shared AFTER INSERT OR UPDATE OR DELETE ON parameters FOR EACH ROW EXECUTE FUNCTION record_change()`,
  `CREATE TRIGGER shared BEFORE INSERT OR UPDATE OR DELETE ON topic_permissions EXECUTE FUNCTION record_user_change()`,
];

/** Nodes of an earlier format cannot follow a change of a parameter. */
export const PARAMETERS_FORMAT = 3;

export const FEATURE_FORMATS: Readonly<Record<NewFeature, number>> = {
  'topic permissions': 4,
  'default queue types': 4,
  'deletion protection': 4,
};

/**
 * Refuses while a node of the earlier format runs, and waits out the lease of one that was just killed.
 * It then takes the right to change the topology, which migrations of the shared tables need.
 */
export async function beginUpgrade(query: Query, format: number, target: number): Promise<void> {
  for (let waitedMs = 0; ; waitedMs += HEARTBEAT_MS) {
    const running = await query<{ name: string }>(
      `SELECT name FROM nodes WHERE epoch IS NOT NULL AND ${SILENT_MS} <= $1 ORDER BY name`,
      [LEASE_MS],
    );
    if (running.length === 0) break;
    if (waitedMs > LEASE_MS) {
      const names = running.map(({ name }) => name).join(', ');
      throw new Error(
        `it has the format ${format}; to upgrade it to ${target}, first stop the nodes ${names}`,
      );
    }
    await query('SELECT pg_sleep($1)', [HEARTBEAT_MS / 1000]);
  }
  await query(`UPDATE cluster SET editor = current_setting('application_name')`);
}

/** Statements that are sent together form one transaction. */
export async function migrate(
  query: Query,
  migrations: readonly string[],
  format: number,
  target: number,
): Promise<void> {
  await query(
    [...migrations.slice(format - 1, target - 1), `UPDATE cluster SET format = ${target}`].join(';\n'),
  );
}
