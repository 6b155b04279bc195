// The public members of TypeORM that the outbox uses, which 0.3 and 1 share. The package itself is never imported:
// the broker depends on 0.3, so in an app on 1 an import would find other classes and types than the app's.

export type Row = Record<string, unknown>;

export interface QueryRunner {
  readonly connection: DataSource;
  readonly isTransactionActive: boolean;
  query(sql: string, values: unknown[], structured: true): Promise<{ records?: Row[]; affected?: number }>;
  startTransaction(isolation: 'READ COMMITTED'): Promise<void>;
  commitTransaction(): Promise<void>;
  rollbackTransaction(): Promise<void>;
  release(): Promise<void>;
}

export interface EntityManager {
  readonly queryRunner?: QueryRunner;
}

type TransactionHook<Details = unknown> = (
  event: Details & { queryRunner: QueryRunner },
) => Promise<unknown> | void;

/** TypeORM waits for the promise that a hook returns. A transaction's hooks also run for a savepoint. */
export interface Subscriber {
  beforeQuery?: TransactionHook<{ query: string }>;
  beforeTransactionStart?: TransactionHook;
  beforeTransactionCommit?: TransactionHook;
  afterTransactionCommit?: TransactionHook;
  beforeTransactionRollback?: TransactionHook;
  afterTransactionRollback?: TransactionHook;
}

export interface DataSource {
  readonly isInitialized: boolean;
  readonly options: {
    readonly type: string;
    readonly schema?: string;
    readonly entityPrefix?: string;
    readonly poolSize?: number;
    /** The driver's own options, which win over `poolSize`. */
    readonly extra?: { readonly max?: unknown; readonly connectionLimit?: unknown };
  };
  readonly driver: { escape(name: string): string };
  readonly namingStrategy: {
    prefixTableName(prefix: string, table: string): string;
    indexName(table: string, columns: string[]): string;
  };
  readonly subscribers: Subscriber[];
  createQueryRunner(): QueryRunner;
  transaction<Result>(work: (manager: EntityManager) => Promise<Result>): Promise<Result>;
}
