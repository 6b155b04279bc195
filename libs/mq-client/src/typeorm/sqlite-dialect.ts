import { randomBytes } from 'node:crypto';
import { type MqEventUpdate, TURN_LIMIT_MS } from '../outbox/outbox-store.js';
import { type Dialect, plainQueryOn, type Query } from './dialect.js';
import type { TableNames } from './schema.js';
import type { DataSource, EntityManager, QueryRunner } from './shapes.js';
import { SharedConnection } from './shared-connection.js';

/** The `due_at` of a sent event, between the statement that says so and the one that deletes it. */
const SENT = -2;

/** The relay opens no transaction here, since the app's statements would fall into it. A turn is a lease instead. */
export class SqliteDialect implements Dialect {
  readonly query: Query;
  private readonly connection: SharedConnection;
  /** The name of this process's row in the table of locks, while it has the turn. */
  private lease: string | undefined;

  constructor(
    private readonly dataSource: DataSource,
    private readonly tables: TableNames,
  ) {
    this.connection = new SharedConnection(dataSource);
    this.query = this.connection.query;
  }

  queryOn(runner: QueryRunner): Query {
    return plainQueryOn(runner);
  }

  transaction<Result>(work: (manager: EntityManager) => Promise<Result>): Promise<Result> {
    return this.connection.whenFree(() => this.dataSource.transaction(work));
  }

  /** One transaction writes at a time, so ids are in the order of the commits already. */
  async lockKey(): Promise<void> {}

  insertIfAbsent(rest: string): string {
    return `INSERT OR IGNORE INTO ${rest}`;
  }

  async takeTurn(work: (query: Query) => Promise<void>): Promise<boolean> {
    if (this.lease) return false;
    const { locks } = this.tables;
    const lease = (this.lease = randomBytes(16).toString('hex'));
    const nowMs = Date.now();
    try {
      // There is one row for the turn. Taking it replaces the lease of a process that let it run out.
      const isFree = `NOT EXISTS (SELECT 1 FROM ${locks} WHERE name <> ? AND expires_at > ?)`;
      const take = `INSERT OR REPLACE INTO ${locks} (rowid, name, expires_at) SELECT 1, ?, ? WHERE ${isFree}`;
      if ((await this.query(take, lease, nowMs + TURN_LIMIT_MS, lease, nowMs)).affected === 0) return false;
      await work(this.query).finally(() => this.query(`DELETE FROM ${locks} WHERE name = ?`, lease));
      return true;
    } finally {
      this.lease = undefined;
    }
  }

  /** One statement makes all of the changes, unless another process has taken the turn since. */
  async apply(query: Query, removedIds: readonly number[], updates: readonly MqEventUpdate[]): Promise<void> {
    const { outbox, locks } = this.tables;
    const changes = [{ ids: removedIds, dueAtMs: SENT, attempts: 0, error: null }, ...updates];
    const field = (name: keyof MqEventUpdate): string => `json_extract(change.value, '$.${name}')`;
    const isMine = `SELECT 1 FROM ${locks} WHERE name = ?`;
    await query(
      `UPDATE ${outbox} SET due_at = ${field('dueAtMs')}, attempts = ${field('attempts')}, error = ${field('error')}
       FROM json_each(?) change WHERE ${outbox}.id = json_extract(change.value, '$.id')
       AND EXISTS (${isMine})`,
      JSON.stringify(changes.flatMap(({ ids, ...change }) => ids.map((id) => ({ id, ...change })))),
      this.lease,
    );
    if ((await query(isMine, this.lease)).rows.length === 0)
      throw new Error(`the relay's turn took over ${TURN_LIMIT_MS} ms`);
    if (removedIds.length > 0) await this.deleteSent();
  }

  async sweep(table: string, _keyColumns: readonly string[], nowMs: number, limit: number): Promise<number> {
    // A process may have ended between the two statements of `apply`.
    await this.deleteSent();
    const expired = `SELECT rowid FROM ${table} WHERE expires_at < ? LIMIT ?`;
    return (await this.query(`DELETE FROM ${table} WHERE rowid IN (${expired})`, nowMs, limit)).affected;
  }

  private async deleteSent(): Promise<void> {
    await this.query(`DELETE FROM ${this.tables.outbox} WHERE due_at = ${SENT}`);
  }
}
