import type { MqEventUpdate } from '../outbox/outbox-store.js';
import { plainQueryOn, type Query } from './dialect.js';
import type { TableNames } from './schema.js';
import type { DataSource, EntityManager, QueryRunner } from './shapes.js';

/** A key's lock is a row, since the databases limit other locks, or do not end them with the transaction. */
const LOCK_ROW_LIFE_MS = 86_400_000;
/** From 1,000 values on, MariaDB turns a list into a join, which may scan and lock other rows. */
const MAX_LISTED_IDS = 500;

/** What PostgreSQL and MariaDB have in common: a pool of connections, and locks on rows. */
export abstract class ServerDialect {
  /** Makes an `INSERT` into the table of locks lock the row that is there already. */
  protected abstract readonly orLockExisting: string;

  constructor(
    protected readonly dataSource: DataSource,
    protected readonly tables: TableNames,
  ) {}

  readonly query: Query = (...statement) => this.withRunner((runner) => this.queryOn(runner)(...statement));

  queryOn(runner: QueryRunner): Query {
    return plainQueryOn(runner);
  }

  transaction<Result>(work: (manager: EntityManager) => Promise<Result>): Promise<Result> {
    return this.dataSource.transaction(work);
  }

  async lockKey(query: Query, orderKey: string): Promise<void> {
    const sql = `INSERT INTO ${this.tables.locks} (name, expires_at) VALUES (?, ?) ${this.orLockExisting}`;
    await query(sql, orderKey, Date.now() + LOCK_ROW_LIFE_MS);
  }

  async apply(query: Query, removedIds: readonly number[], updates: readonly MqEventUpdate[]): Promise<void> {
    const { outbox } = this.tables;
    for (const ids of slicesOf(removedIds)) await query(this.deleteRows(outbox, ['id'], ids.length), ...ids);
    for (const { ids: all, dueAtMs, attempts, error } of updates) {
      for (const ids of slicesOf(all)) {
        const change = `SET due_at = ?, attempts = ?, error = ? WHERE id IN (${ids.join()})`;
        await query(`UPDATE ${this.byPrimaryKey(outbox)} ${change}`, dueAtMs, attempts, error);
      }
    }
  }

  sweep(table: string, keyColumns: readonly string[], nowMs: number, limit: number): Promise<number> {
    const expired = `SELECT ${keyColumns.join()} FROM ${table} WHERE expires_at < ? ORDER BY expires_at LIMIT ?`;
    return this.withRunner((runner) =>
      this.inTransaction(runner, async (query) => {
        const { rows } = await query(`${expired} FOR UPDATE SKIP LOCKED`, nowMs, limit);
        const keys = rows.flatMap((row) => keyColumns.map((column) => row[column]));
        if (rows.length > 0) await query(this.deleteRows(table, keyColumns, rows.length), ...keys);
        return rows.length;
      }),
    );
  }

  protected byPrimaryKey(table: string): string {
    return table;
  }

  /** A statement that deletes `count` rows, whose primary keys are its values. */
  protected abstract deleteRows(table: string, keyColumns: readonly string[], count: number): string;

  protected async withRunner<Result>(work: (runner: QueryRunner) => Promise<Result>): Promise<Result> {
    const runner = this.dataSource.createQueryRunner();
    try {
      return await work(runner);
    } finally {
      await runner.release();
    }
  }

  /** Whatever the app's default is, each statement sees the latest commits, and locks no gaps. */
  protected async inTransaction<Result>(
    runner: QueryRunner,
    work: (query: Query) => Promise<Result>,
  ): Promise<Result> {
    try {
      await runner.startTransaction('READ COMMITTED');
      const result = await work(this.queryOn(runner));
      await runner.commitTransaction();
      return result;
    } catch (error) {
      // A rollback fails only if the connection is lost, which ends the transaction too.
      await runner.rollbackTransaction().catch(() => undefined);
      throw error;
    }
  }
}

function* slicesOf(ids: readonly number[]): Iterable<number[]> {
  for (let start = 0; start < ids.length; start += MAX_LISTED_IDS)
    yield ids.slice(start, start + MAX_LISTED_IDS);
}
