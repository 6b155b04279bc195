import type { Query } from './database.js';

/** The SQL for what keeps a commit from outliving the database's machine. It is NULL if nothing does. */
export const DURABILITY_PROBLEM = `CASE
  WHEN current_setting('fsync') <> 'on' THEN 'fsync is off'
  WHEN current_setting('synchronous_standby_names') = '' THEN 'it has no synchronous standby'
  WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
    THEN 'synchronous_commit is ' || current_setting('synchronous_commit')
END`;

export async function readDurabilityProblem(query: Query): Promise<string | null> {
  const [row] = await query<{ problem: string | null }>(`SELECT ${DURABILITY_PROBLEM} AS problem`);
  return row!.problem;
}

/**
 * Says why a failover may lose a commit, whose own statement found `problemBefore`. The settings are read again,
 * since a commit that waits for the standby succeeds without a warning when the standby is taken out of them.
 */
export async function problemOfCommit(query: Query, problemBefore: string | null): Promise<string | null> {
  return problemBefore ?? readDurabilityProblem(query);
}
