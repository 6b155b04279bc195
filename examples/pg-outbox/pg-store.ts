import type { MqFailedEntry, MqInboxRecord, MqNewEvent, MqOutboxStore, MqRelayTurn } from 'nestmq/typeorm';
import type { Pool, PoolClient } from 'pg';

/** `pg` gives a `bigint` as text, and a `float8` as a number. */
const ENTRY = `e.id::float8, order_key AS "orderKey", due_at::float8 AS "dueAtMs", attempts, length(body) AS size`;
const DUE = `SELECT ${ENTRY} FROM mq_outbox e WHERE due_at BETWEEN 0 AND $1 ORDER BY due_at, e.id LIMIT $2`;

/** The outbox and the inbox on plain `pg`, in the tables of `schema.sql`. */
export class PgStore implements MqOutboxStore<PoolClient> {
  private readonly open = new Set<PoolClient>();

  constructor(private readonly pool: Pool) {}

  get poolSize(): number {
    return this.pool.options.max;
  }

  async transaction<Result>(work: (client: PoolClient) => Promise<Result>): Promise<Result> {
    const client = await this.pool.connect();
    // A connection that is lost between two queries emits an error, which would end the process. The next query fails.
    const ignore = (): void => undefined;
    client.on('error', ignore);
    try {
      await client.query('BEGIN ISOLATION LEVEL READ COMMITTED');
      this.open.add(client);
      const result = await work(client).finally(() => this.open.delete(client));
      const { command } = await client.query('COMMIT');
      if (command !== 'COMMIT')
        throw new Error('the transaction is aborted, because a statement in it failed');
      return result;
    } catch (error) {
      await client.query('ROLLBACK').catch(ignore);
      throw error;
    } finally {
      client.off('error', ignore).release();
    }
  }

  async add(client: PoolClient, { orderKey, createdAtMs, envelope, body }: MqNewEvent): Promise<void> {
    if (!this.open.has(client)) throw new Error('MqOutbox.publish needs the client of an open transaction');
    if (orderKey !== null)
      await client.query('SELECT pg_advisory_xact_lock(hashtextextended($1, 0))', [orderKey]);
    const sql = 'INSERT INTO mq_outbox (order_key, created_at, envelope, body) VALUES ($1, $2, $3, $4)';
    await client.query(sql, [orderKey, createdAtMs, envelope, body]);
  }

  async hasDue(nowMs: number): Promise<boolean> {
    return (await this.pool.query(DUE, [nowMs, 1])).rows.length > 0;
  }

  takeTurn(work: (turn: MqRelayTurn) => Promise<void>): Promise<boolean> {
    return this.transaction(async (client) => {
      // The timeout takes the turn from a process that is frozen.
      const { rows } = await client.query<{ taken: boolean }>(
        `SELECT pg_try_advisory_xact_lock(hashtext('mq_outbox'), 0) AS taken,
         set_config('idle_in_transaction_session_timeout', '15s', true)`,
      );
      if (rows[0]!.taken) await work(turnOn(client));
      return rows[0]!.taken;
    });
  }

  async failed(afterId: number, limit: number): Promise<MqFailedEntry[]> {
    const sql = `SELECT ${ENTRY}, envelope, error, created_at::float8 AS "createdAtMs"
      FROM mq_outbox e WHERE due_at > 1 AND id > $1 ORDER BY e.id LIMIT $2`;
    return (await this.pool.query<MqFailedEntry>(sql, [afterId, limit])).rows;
  }

  async backlog(limit: number): ReturnType<MqOutboxStore['backlog']> {
    const { rows } = await this.pool.query<{ count: number; failed: number; oldest: number | null }>(
      `SELECT (SELECT count(*)::int FROM (SELECT FROM mq_outbox LIMIT $1) e) AS count,
       (SELECT count(*)::int FROM (SELECT FROM mq_outbox WHERE due_at > 1 LIMIT $1) e) AS failed,
       (SELECT created_at::float8 FROM mq_outbox ORDER BY id LIMIT 1) AS oldest`,
      [limit],
    );
    const { count, failed, oldest } = rows[0]!;
    return { count, failed, oldestAtMs: oldest ?? undefined };
  }

  async record(client: PoolClient, { queue, messageId, expiresAtMs }: MqInboxRecord): Promise<boolean> {
    const sql = 'INSERT INTO mq_inbox VALUES ($1, $2, $3) ON CONFLICT DO NOTHING';
    return (await client.query(sql, [queue, messageId, expiresAtMs])).rowCount === 1;
  }

  async sweep(nowMs: number, limit: number): Promise<boolean> {
    const sql = `DELETE FROM mq_inbox WHERE (queue, message_id) IN
      (SELECT queue, message_id FROM mq_inbox WHERE expires_at < $1 LIMIT $2 FOR UPDATE SKIP LOCKED)`;
    return (await this.pool.query(sql, [nowMs, limit])).rowCount === limit;
  }
}

/** The turn is one transaction, so its changes are made together. */
function turnOn(client: PoolClient): MqRelayTurn {
  const rowsOf = async <Row>(sql: string, ...values: unknown[]): Promise<Row[]> =>
    (await client.query(sql, values)).rows as Row[];
  return {
    due: (nowMs, limit) => rowsOf(DUE, nowMs, limit),
    async blockedKeys(keys) {
      const sql = 'SELECT order_key AS key FROM mq_outbox WHERE due_at > 0 AND order_key = ANY ($1)';
      return (await rowsOf<{ key: string }>(sql, keys)).map(({ key }) => key);
    },
    held: (key, limit) =>
      rowsOf(
        `SELECT ${ENTRY} FROM mq_outbox e WHERE order_key = $1 AND due_at = -1 ORDER BY e.id LIMIT $2`,
        key,
        limit,
      ),
    load: (ids) => rowsOf('SELECT id::float8, envelope, body FROM mq_outbox WHERE id = ANY ($1)', ids),
    async apply(removedIds, updates) {
      await client.query('DELETE FROM mq_outbox WHERE id = ANY ($1)', [removedIds]);
      for (const { ids, dueAtMs, attempts, error } of updates) {
        const sql = 'UPDATE mq_outbox SET due_at = $2, attempts = $3, error = $4 WHERE id = ANY ($1)';
        await client.query(sql, [ids, dueAtMs, attempts, error]);
      }
    },
  };
}
