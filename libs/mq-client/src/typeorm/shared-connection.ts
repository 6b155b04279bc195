import { AsyncResource } from 'node:async_hooks';
import { within } from '../within.js';
import { plainQueryOn, type Query } from './dialect.js';
import type { DataSource, QueryRunner } from './shapes.js';

const MAX_WAIT_MS = 30_000;

/**
 * TypeORM gives all users of an SQLite database one connection. A query sees the rows of whichever transaction is open,
 * and a second transaction becomes part of the first. So the outbox works only between the app's transactions.
 */
export class SharedConnection {
  private readonly runner: QueryRunner;
  private readonly waiting = new Set<() => Promise<unknown>>();
  private isBusy = false;
  private transactionsStarted = 0;

  constructor(dataSource: DataSource) {
    this.runner = dataSource.createQueryRunner();
    // The caller of a transaction that ends waits for our next piece of work. Otherwise a loop of them would leave no gap.
    const next = (): Promise<unknown> | undefined => this.startNext();
    dataSource.subscribers.push({
      beforeTransactionStart: () => {
        this.transactionsStarted++;
      },
      afterTransactionCommit: next,
      afterTransactionRollback: next,
    });
  }

  /** The statement is repeated if a transaction began meanwhile, so running it twice must do no harm. */
  readonly query: Query = async (...statement) => {
    for (;;) {
      const result = await this.whenFree(async () => {
        const before = this.transactionsStarted;
        const answer = await plainQueryOn(this.runner)(...statement);
        return this.transactionsStarted === before && answer;
      });
      if (result) return result;
    }
  };

  /** Calls `work` at a moment when no transaction is open, after all earlier work has ended. */
  async whenFree<Result>(work: () => Promise<Result>): Promise<Result> {
    let start!: () => Promise<unknown>;
    // Another caller may be the one to start it, whose trace and transaction are not this one's.
    const bound = AsyncResource.bind(work);
    const result = new Promise<Result>((resolve, reject) => (start = () => bound().then(resolve, reject)));
    this.waiting.add(start);
    void this.startNext();
    if (this.waiting.has(start) && !(await within(MAX_WAIT_MS, result)) && this.waiting.delete(start))
      throw new Error(`SQLite's one connection was in other transactions for ${MAX_WAIT_MS} ms`);
    return result;
  }

  private startNext(): Promise<unknown> | undefined {
    const [start] = this.waiting;
    if (!start || this.isBusy || this.runner.isTransactionActive) return undefined;
    this.waiting.delete(start);
    this.isBusy = true;
    return start().finally(() => {
      this.isBusy = false;
      void this.startNext();
    });
  }
}
