import pLimit from 'p-limit';
import { batched } from '../../../common/batched.js';
import type { Clock } from '../../../common/clock.js';
import type { Log } from '../../../common/log.js';
import { retry } from '../../../common/retry.js';
import { BrokerError } from '../../broker/broker-error.js';
import { MIB } from '../../broker/limits.js';
import { CONNECTIONS } from '../database/connections.js';
import { databaseProblem, isDiskFull, type Query, UNSYNCED } from '../database/database.js';
import { DURABILITY_PROBLEM, problemOfCommit } from '../database/durability.js';
import type { TransactionId } from './commit-endpoint.js';
import type { Part } from './parts.js';

const RETRY_MS = 250;
/** A refused transaction is not tried again, so the database counts as full for this long. */
const FULL_MS = 5000;
const STATEMENT = { bytes: 4 * MIB, parts: 1000 };
const PAGE = { bytes: 4 * MIB, parts: 8 };

export interface Staged extends TransactionId {
  readonly partCount: number;
}

type Outcome = 'committed' | 'aborted' | 'full';

export type StoredPart = Omit<Part, 'queue'> & { readonly id: string };

const STAGE = `
  INSERT INTO transaction_parts (staged_by, number, queue, content, data)
  SELECT $1, $2, queue, content, substr($4::bytea, at + 1, size) FROM (
    SELECT * FROM jsonb_to_recordset($3) AS p (place int, queue text, content text, at int, size int) ORDER BY place
  ) AS parts WHERE ${UNSYNCED}`;

// The lock on the leases makes a takeover wait for the commit, so the next owner finds its parts. The count
// notices parts that a crash of the database has lost. The update makes a repeat wait for the standby.
const COMMIT = `
  WITH held AS (SELECT FROM leases WHERE epoch = ANY ($3::bigint[]) FOR KEY SHARE),
  decision AS (
    INSERT INTO decisions SELECT $1, $2, (SELECT count(*) FROM held) = cardinality($3::bigint[])
      AND (SELECT count(*) FROM transaction_parts WHERE staged_by = $1 AND number = $2) = $4
    ON CONFLICT (epoch, number) DO UPDATE SET committed = decisions.committed RETURNING committed
  ),
  released AS (
    UPDATE transaction_parts SET staged_by = NULL
    WHERE staged_by = $1 AND number = $2 AND (SELECT committed FROM decision)
  )
  SELECT committed, ${DURABILITY_PROBLEM} AS problem FROM decision`;

const ABORT = `
  INSERT INTO decisions SELECT epoch, $2, false FROM leases WHERE epoch = $1 FOR KEY SHARE
  ON CONFLICT DO NOTHING`;

const READ = `
  SELECT id, content, data FROM transaction_parts JOIN (
    SELECT id, sum(length(data)) OVER (ORDER BY id) - length(data) AS bytes_before FROM transaction_parts
    WHERE staged_by IS NULL AND queue = $1 AND id <> ALL ($2::bigint[]) ORDER BY id LIMIT $3
  ) AS page USING (id) WHERE bytes_before < $4 ORDER BY id`;

const WAITING = 'SELECT DISTINCT queue FROM transaction_parts WHERE staged_by IS NULL';

const CLEAN_UP = `
  WITH decided AS (DELETE FROM decisions WHERE epoch = $1 AND number < $2)
  DELETE FROM transaction_parts p WHERE ${UNSYNCED} AND (staged_by = $1 AND number < $2
    OR staged_by IS NULL AND NOT EXISTS (SELECT FROM placements WHERE queue = p.queue))`;

/**
 * The database's side of transactions. A node stages a transaction's parts, and one statement then commits them
 * all. From there each queue's owner takes its own, so the commit holds whichever nodes fail.
 */
export class TransactionLog {
  private lastNumber = 0;
  /** The numbers of this node's transactions that are under way, the lowest first. */
  private readonly open = new Set<number>();
  /**
   * A decision that waits for the standby keeps its server process even after its timeout. So it keeps its place
   * here too, or an outage would cost a connection for each open transaction.
   */
  private readonly deciding = pLimit(CONNECTIONS.shared);
  /** An abort does the same, but must not wait behind decisions, as consumers wait for it. */
  private readonly aborting = pLimit(1);
  private fullUntilMs = -Infinity;

  constructor(
    private readonly write: Query,
    /** Decisions may wait for the standby, and must not keep a queue that is opening from reading its parts. */
    private readonly read: Query,
    readonly epoch: number,
    private readonly needsStandby: boolean,
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly stopping: AbortSignal,
  ) {}

  get isFull(): boolean {
    return this.clock.monotonicMs() < this.fullUntilMs;
  }

  /** Each attempt takes a new number, so that nothing comes of one that is still on its way. Call `end` afterwards. */
  stage(parts: () => Iterable<Part>): Promise<Staged> {
    return this.persist(async () => {
      const id = { epoch: this.epoch, number: ++this.lastNumber };
      this.open.add(id.number);
      try {
        let partCount = 0;
        for (const group of groupsOf(parts())) {
          await this.write(STAGE, [id.epoch, id.number, ...valuesOf(group)]);
          partCount += group.length;
        }
        return { ...id, partCount };
      } catch (error) {
        this.end(id);
        throw this.noteIfFull(error) ? databaseIsFull() : error;
      }
    });
  }

  /** It is `aborted` if an owner has decided so, or one of the leases has ended. */
  commit({ epoch, number, partCount }: Staged, ownerEpochs: readonly number[]): Promise<Outcome> {
    const values = [epoch, number, [...new Set([epoch, ...ownerEpochs])], partCount];
    let attempts = 0;
    const attempt = (): Promise<Outcome> => {
      const isFirst = attempts++ === 0;
      // After an earlier attempt, a refusal does not show that nothing is committed.
      return this.decide(values).catch((error: unknown) => {
        if (isFirst && this.noteIfFull(error)) return 'full';
        throw error;
      });
    };
    return this.deciding(() => this.persist(attempt));
  }

  /** Once this resolves, the transaction is either committed or never will be. */
  async abortUnlessCommitted({ epoch, number }: TransactionId): Promise<void> {
    await this.aborting(() => this.persist(() => this.write(ABORT, [epoch, number])));
  }

  end({ number }: TransactionId): void {
    this.open.delete(number);
  }

  /** The next committed parts of a queue, in order. */
  async partsOf(
    queue: string,
    exceptIds: readonly string[],
  ): Promise<{ parts: StoredPart[]; isLast: boolean }> {
    const parts = await this.read<StoredPart>(READ, [queue, exceptIds, PAGE.parts, PAGE.bytes]);
    const bytes = parts.reduce((sum, { data }) => sum + data.length, 0);
    return { parts, isLast: parts.length < PAGE.parts && bytes < PAGE.bytes };
  }

  /** The queues that have committed parts. All who ask before the statement starts share it, as in a takeover. */
  readonly queuesWithParts: () => Promise<Set<string>> = batched(
    async () => new Set((await this.read<{ queue: string }>(WAITING)).map(({ queue }) => queue)),
  );

  /** Deletes what this node's past transactions have left, and the parts of deleted queues. */
  async cleanUp(): Promise<void> {
    const [lowestOpen = this.lastNumber + 1] = this.open;
    await this.write(CLEAN_UP, [this.epoch, lowestOpen]);
  }

  /** Repeats `attempt` while the database is away. It rejects with a `BrokerError` only. */
  async persist<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const outcome = await retry(async () => ({ result: await attempt() }), {
      clock: this.clock,
      pauseMs: RETRY_MS,
      wanted: () => !this.stopping.aborted,
      failed: (error, earlierFailures) => {
        if (error instanceof BrokerError) throw error;
        this.noteIfFull(error);
        if (earlierFailures === 0 && !this.stopping.aborted)
          this.log.warn(`A transaction waits for the database: ${databaseProblem(error)}`);
      },
    });
    if (!outcome) throw new BrokerError('CONNECTION_FORCED', 'the broker is shutting down');
    return outcome.result;
  }

  private async decide(values: unknown[]): Promise<Outcome> {
    const [row] = await this.write<{ committed: boolean; problem: string | null }>(COMMIT, values);
    if (!row!.committed) return 'aborted';
    const problem = this.needsStandby ? await problemOfCommit(this.read, row!.problem) : null;
    if (problem !== null) throw new Error(problem);
    return 'committed';
  }

  private noteIfFull(error: unknown): boolean {
    if (isDiskFull(error)) this.fullUntilMs = this.clock.monotonicMs() + FULL_MS;
    return isDiskFull(error);
  }
}

export function databaseIsFull(): BrokerError {
  return new BrokerError('RESOURCE_ERROR', "the cluster's database is full");
}

function* groupsOf(parts: Iterable<Part>): Generator<Part[]> {
  let [group, bytes]: [Part[], number] = [[], 0];
  for (const part of parts) {
    group.push(part);
    bytes += part.content.length + part.data.length;
    if (bytes < STATEMENT.bytes && group.length < STATEMENT.parts) continue;
    yield group;
    [group, bytes] = [[], 0];
  }
  if (group.length > 0) yield group;
}

function valuesOf(parts: readonly Part[]): [rows: string, bytes: Buffer] {
  let end = 0;
  const rows = parts.map(({ queue, content, data: { length: size } }, place) => ({
    place,
    queue,
    content,
    at: (end += size) - size,
    size,
  }));
  return [JSON.stringify(rows), Buffer.concat(parts.map(({ data }) => data))];
}
