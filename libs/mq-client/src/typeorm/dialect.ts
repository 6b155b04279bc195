import type { MqEventUpdate } from '../outbox/outbox-store.js';
import type { EntityManager, QueryRunner, Row } from './shapes.js';

/** Runs a statement whose values are marked with `?`. */
export type Query = (sql: string, ...values: unknown[]) => Promise<{ rows: Row[]; affected: number }>;

/** What the databases do differently. */
export interface Dialect {
  /** It sees only what is committed, and belongs to no transaction of the app. */
  readonly query: Query;
  queryOn(runner: QueryRunner): Query;
  transaction<Result>(work: (manager: EntityManager) => Promise<Result>): Promise<Result>;
  lockKey(query: Query, orderKey: string): Promise<void>;
  /** An `INSERT` that does nothing if the primary key is taken. `rest` is what follows `INTO`. */
  insertIfAbsent(rest: string): string;
  takeTurn(work: (query: Query) => Promise<void>): Promise<boolean>;
  apply(query: Query, removedIds: readonly number[], updates: readonly MqEventUpdate[]): Promise<void>;
  /** Deletes expired rows that nobody has locked, and says how many. */
  sweep(table: string, keyColumns: readonly string[], nowMs: number, limit: number): Promise<number>;
}

export function plainQueryOn(runner: QueryRunner): Query {
  return async (sql, ...values) => {
    const { records = [], affected = 0 } = await runner.query(sql, values, true);
    return { rows: records, affected };
  };
}

export function placeholders(values: readonly unknown[]): string {
  return values.map(() => '?').join(', ');
}
