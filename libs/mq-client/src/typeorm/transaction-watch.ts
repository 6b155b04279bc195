import type { DataSource, QueryRunner } from './shapes.js';

/**
 * Keeps each write within the transaction, and the savepoint, in which it was asked for. A publish may still be under
 * way when they end, as when `Promise.all` rejects, and an insert that followed the end would commit by itself.
 */
export class TransactionWatch {
  onCommit: (() => void) | undefined;
  /** By the runner of each transaction that has events, the end of their writes. */
  private readonly writes = new WeakMap<QueryRunner, Promise<unknown>>();
  /** TypeORM calls a transaction active until its commit or rollback is answered. */
  private readonly ending = new WeakSet<QueryRunner>();

  constructor(dataSource: DataSource) {
    const { writes, ending } = this;
    dataSource.subscribers.push({
      beforeTransactionStart: ({ queryRunner }) => {
        ending.delete(queryRunner);
        return writes.get(queryRunner);
      },
      beforeTransactionCommit: ({ queryRunner }) => writes.get(queryRunner),
      // The app's own subscribers may publish until the commit is sent.
      beforeQuery: ({ queryRunner, query }) => (query === 'COMMIT' ? this.end(queryRunner) : undefined),
      beforeTransactionRollback: ({ queryRunner }) => this.end(queryRunner),
      afterTransactionRollback: ({ queryRunner }) => void ending.delete(queryRunner),
      afterTransactionCommit: ({ queryRunner }) => {
        ending.delete(queryRunner);
        if (writes.has(queryRunner)) this.onCommit?.();
      },
    });
  }

  /** Throws unless the runner's transaction is open. */
  checkOpen(runner: QueryRunner | undefined): QueryRunner {
    if (runner?.isTransactionActive && !this.ending.has(runner)) return runner;
    throw new Error(
      'MqOutbox.publish needs the manager of an open transaction, such as dataSource.transaction hands to its callback',
    );
  }

  waitFor(runner: QueryRunner, writing: Promise<unknown>): void {
    const ended = Promise.allSettled([writing, this.writes.get(runner)]).then(() => undefined);
    this.writes.set(runner, ended);
  }

  private end(runner: QueryRunner): Promise<unknown> | undefined {
    this.ending.add(runner);
    return this.writes.get(runner);
  }
}
