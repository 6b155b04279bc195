import { TURN_LIMIT_MS } from '../outbox/outbox-store.js';
import { type Dialect, placeholders, plainQueryOn, type Query } from './dialect.js';
import { ServerDialect } from './server-dialect.js';
import type { EntityManager, QueryRunner } from './shapes.js';

/** The first half of the advisory lock's key, which spells `nmqo`. The second is the table's oid. */
const LOCK_CLASS = 0x6e6d716f;

/** The table is nearly always empty, so when a backlog comes, its statistics would choose a plan that reads it all. */
const TAKE_TURN = `SELECT pg_try_advisory_xact_lock(${LOCK_CLASS}, CAST(? AS regclass)::oid::int) AS taken,
  set_config('idle_in_transaction_session_timeout', '${TURN_LIMIT_MS}', true),
  set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
  set_config('jit', 'off', true)`;

export class PostgresDialect extends ServerDialect implements Dialect {
  /** The row is locked even though it is not written, so a transaction with a snapshot of its own meets no conflict. */
  protected readonly orLockExisting = 'ON CONFLICT (name) DO UPDATE SET expires_at = 0 WHERE false';

  override queryOn(runner: QueryRunner): Query {
    const query = plainQueryOn(runner);
    return (sql, ...values) => {
      let count = 0;
      // A question mark within a quoted name is left alone.
      const numbered = sql.replace(/"[^"]*"|\?/g, (found) => (found === '?' ? `$${++count}` : found));
      return query(numbered, ...values);
    };
  }

  override transaction<Result>(work: (manager: EntityManager) => Promise<Result>): Promise<Result> {
    return super.transaction(async (manager) => {
      const result = await work(manager);
      // If `work` caught a statement's error, COMMIT would roll back and report success. This fails instead.
      await this.queryOn(manager.queryRunner!)('SELECT 1');
      return result;
    });
  }

  insertIfAbsent(rest: string): string {
    return `INSERT INTO ${rest} ON CONFLICT DO NOTHING`;
  }

  takeTurn(work: (query: Query) => Promise<void>): Promise<boolean> {
    return this.withRunner((runner) =>
      this.inTransaction(runner, async (query) => {
        const isTaken = (await query(TAKE_TURN, this.tables.outbox)).rows[0]!.taken === true;
        if (isTaken) await work(query);
        return isTaken;
      }),
    );
  }

  protected deleteRows(table: string, keyColumns: readonly string[], count: number): string {
    const listed = Array<string>(count).fill(`(${placeholders(keyColumns)})`);
    return `DELETE FROM ${table} WHERE (${keyColumns.join()}) IN (${listed.join()})`;
  }
}
