import { TURN_LIMIT_MS } from '../outbox/outbox-store.js';
import type { Dialect, Query } from './dialect.js';
import { ServerDialect } from './server-dialect.js';

/** Named locks are shared by all databases of a server, and their names are short. */
const LOCK_NAME = 'MD5(CONCAT(DATABASE(), ?))';

export class MariaDbDialect extends ServerDialect implements Dialect {
  protected readonly orLockExisting = 'ON DUPLICATE KEY UPDATE expires_at = expires_at';

  insertIfAbsent(rest: string): string {
    return `INSERT IGNORE INTO ${rest}`;
  }

  /** The lock and the timeout belong to the connection, so both are undone before it returns to the pool. */
  takeTurn(work: (query: Query) => Promise<void>): Promise<boolean> {
    const { outbox } = this.tables;
    return this.withRunner(async (runner) => {
      const query = this.queryOn(runner);
      const take = `SELECT GET_LOCK(${LOCK_NAME}, 0) AS taken, @@SESSION.wait_timeout AS seconds`;
      const { taken, seconds } = (await query(take, outbox)).rows[0]!;
      if (Number(taken) !== 1) return false;
      try {
        await query('SET SESSION wait_timeout = ?', TURN_LIMIT_MS / 1000);
        await this.inTransaction(runner, work);
        return true;
      } finally {
        await query(`DO RELEASE_LOCK(${LOCK_NAME})`, outbox);
        await query('SET SESSION wait_timeout = ?', Number(seconds));
      }
    });
  }

  /** InnoDB would rather scan a small table, and would then wait for each row that an open transaction has added. */
  protected override byPrimaryKey(table: string): string {
    return `${table} FORCE INDEX (PRIMARY)`;
  }

  /** A `DELETE` scans in spite of that hint, unless it is a join. */
  protected deleteRows(table: string, keyColumns: readonly string[], count: number): string {
    const row = `SELECT ${keyColumns.map((column) => `? AS ${column}`).join()}`;
    const listed = Array<string>(count).fill(row).join(' UNION ALL ');
    const isListed = keyColumns.map((column) => `${table}.${column} = listed.${column}`).join(' AND ');
    return `DELETE ${table} FROM (${listed}) listed STRAIGHT_JOIN ${this.byPrimaryKey(table)} ON ${isListed}`;
  }
}
