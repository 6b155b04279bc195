import {
  FIRST,
  HELD,
  type MqEventEntry,
  type MqFailedEntry,
  type MqInboxRecord,
  type MqNewEvent,
  type MqOutboxStore,
  type MqRelayTurn,
  NEW,
} from '../outbox/outbox-store.js';
import { type Dialect, placeholders, type Query } from './dialect.js';
import { MariaDbDialect } from './mariadb-dialect.js';
import { PostgresDialect } from './postgres-dialect.js';
import { familyOf, type TableNames, tableNamesOf } from './schema.js';
import type { DataSource, EntityManager, Row } from './shapes.js';
import { SqliteDialect } from './sqlite-dialect.js';
import { TransactionWatch } from './transaction-watch.js';

const DIALECTS = { postgres: PostgresDialect, mariadb: MariaDbDialect, sqlite: SqliteDialect };
/** That of both `pg` and `mysql2`. */
const DEFAULT_POOL_SIZE = 10;
const ENTRY_COLUMNS = 'id, order_key, due_at, attempts, size';

/** The outbox and the inbox, on the app's own data source. */
export class TypeOrmStore implements MqOutboxStore<EntityManager> {
  readonly poolSize: number | undefined;
  private readonly tables: TableNames;
  private readonly dialect: Dialect;
  private readonly watch: TransactionWatch;

  constructor(private readonly dataSource: DataSource) {
    if (!dataSource.isInitialized) throw new Error("MqOutboxModule's data source is not initialised");
    this.tables = tableNamesOf(dataSource);
    const family = familyOf(dataSource.options.type);
    this.dialect = new DIALECTS[family](dataSource, this.tables);
    this.watch = new TransactionWatch(dataSource);
    const { extra, poolSize = DEFAULT_POOL_SIZE } = dataSource.options;
    if (family !== 'sqlite')
      this.poolSize = Number(extra?.max ?? extra?.connectionLimit ?? poolSize) || undefined;
  }

  transaction<Result>(work: (manager: EntityManager) => Promise<Result>): Promise<Result> {
    return this.dialect.transaction(work);
  }

  enlist<Result>({ queryRunner }: EntityManager, write: () => Promise<Result>): Promise<Result> {
    const runner = this.watch.checkOpen(queryRunner);
    if (runner.connection !== this.dataSource)
      throw new Error("MqOutbox.publish was given a manager of another data source than MqOutboxModule's");
    const writing = write();
    this.watch.waitFor(runner, writing);
    return writing;
  }

  async add(manager: EntityManager, { orderKey, envelope, body, createdAtMs }: MqNewEvent): Promise<void> {
    const query = this.dialect.queryOn(this.watch.checkOpen(manager.queryRunner));
    if (orderKey !== null) await this.dialect.lockKey(query, orderKey);
    const sql = `INSERT INTO ${this.tables.outbox} (order_key, due_at, attempts, created_at, size, envelope, body)
      VALUES (?, ${NEW}, 0, ?, ?, ?, ?)`;
    await query(sql, orderKey, createdAtMs, body.length, envelope, body);
  }

  onCommit(listener: () => void): void {
    this.watch.onCommit = listener;
  }

  async hasDue(nowMs: number): Promise<boolean> {
    return (await this.due(this.dialect.query, nowMs, 1)).length > 0;
  }

  takeTurn(work: (turn: MqRelayTurn) => Promise<void>): Promise<boolean> {
    return this.dialect.takeTurn((query) => work(this.turnOn(query)));
  }

  async failed(afterId: number, limit: number): Promise<MqFailedEntry[]> {
    const { rows } = await this.dialect.query(
      `SELECT ${ENTRY_COLUMNS}, envelope, error, created_at FROM ${this.tables.outbox}
       WHERE due_at > ${FIRST} AND id > ? ORDER BY id LIMIT ?`,
      afterId,
      limit,
    );
    return rows.map((row) => ({
      ...entryOf(row),
      envelope: row.envelope as string,
      error: row.error as string,
      createdAtMs: Number(row.created_at),
    }));
  }

  async backlog(limit: number): ReturnType<MqOutboxStore['backlog']> {
    const { outbox } = this.tables;
    const countFrom = (dueAtMs: number): string =>
      `(SELECT count(*) FROM (SELECT 1 FROM ${outbox} WHERE due_at >= ${dueAtMs} LIMIT ${limit}) counted)`;
    const { rows } = await this.dialect.query(
      `SELECT ${countFrom(HELD)} AS total, ${countFrom(FIRST + 1)} AS failed,
       (SELECT created_at FROM ${outbox} ORDER BY id LIMIT 1) AS oldest`,
    );
    const { total, failed, oldest } = rows[0]!;
    // On SQLite, a row that is not counted has been sent, and waits to be deleted.
    const oldestAtMs = Number(total) === 0 ? undefined : Number(oldest);
    return { count: Number(total), failed: Number(failed), oldestAtMs };
  }

  async record(manager: EntityManager, { queue, messageId, expiresAtMs }: MqInboxRecord): Promise<boolean> {
    const { dialect, tables } = this;
    const sql = dialect.insertIfAbsent(`${tables.inbox} (queue, message_id, expires_at) VALUES (?, ?, ?)`);
    return (await dialect.queryOn(manager.queryRunner!)(sql, queue, messageId, expiresAtMs)).affected > 0;
  }

  async sweep(nowMs: number, limit: number): Promise<boolean> {
    const records = await this.dialect.sweep(this.tables.inbox, ['queue', 'message_id'], nowMs, limit);
    const locks = await this.dialect.sweep(this.tables.locks, ['name'], nowMs, limit);
    return Math.max(records, locks) === limit;
  }

  private async due(query: Query, nowMs: number, limit: number): Promise<MqEventEntry[]> {
    const sql = `SELECT ${ENTRY_COLUMNS} FROM ${this.tables.outbox}
      WHERE due_at BETWEEN ${NEW} AND ? ORDER BY due_at, id LIMIT ?`;
    return (await query(sql, nowMs, limit)).rows.map(entryOf);
  }

  private turnOn(query: Query): MqRelayTurn {
    const { outbox } = this.tables;
    return {
      due: (nowMs, limit) => this.due(query, nowMs, limit),
      async blockedKeys(keys) {
        const sql = `SELECT order_key FROM ${outbox} WHERE due_at > ${NEW} AND order_key IN (${placeholders(keys)})`;
        return (await query(sql, ...keys)).rows.map((row) => row.order_key as string);
      },
      async held(key, limit) {
        const sql = `SELECT ${ENTRY_COLUMNS} FROM ${outbox} WHERE order_key = ? AND due_at = ${HELD} ORDER BY id LIMIT ?`;
        return (await query(sql, key, limit)).rows.map(entryOf);
      },
      async load(ids) {
        const { rows } = await query(`SELECT id, envelope, body FROM ${outbox} WHERE id IN (${ids.join()})`);
        return rows.map(({ id, envelope, body }) => ({
          id: Number(id),
          envelope: envelope as string,
          body: Buffer.isBuffer(body) ? body : Buffer.from(body as Uint8Array),
        }));
      },
      apply: (removedIds, updates) => this.dialect.apply(query, removedIds, updates),
    };
  }
}

/** Some drivers give a `bigint` as text. */
function entryOf({ id, order_key, due_at, attempts, size }: Row): MqEventEntry {
  return {
    id: Number(id),
    orderKey: order_key as string | null,
    dueAtMs: Number(due_at),
    attempts: Number(attempts),
    size: Number(size),
  };
}
