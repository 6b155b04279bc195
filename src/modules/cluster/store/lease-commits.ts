import type { Clock } from '../../../common/clock.js';
import type { Log } from '../../../common/log.js';
import { retry } from '../../../common/retry.js';
import { type ConnectionPool, databaseProblem, isDiskFull, type Query } from '../database/database.js';
import { DURABILITY_PROBLEM, problemOfCommit } from '../database/durability.js';
import type { Payload } from './batch.js';

const RETRY_MS = 250;

const WRITE = `SELECT write_messages($1, $2, $3, $4, $5) AS tail, ${DURABILITY_PROBLEM} AS problem`;
/** A part is deleted only by the call that writes its messages, so a queue takes it exactly once. */
const WRITE_TAKING_PARTS = `
  WITH written AS (${WRITE}),
  taken AS (DELETE FROM transaction_parts WHERE id = ANY ($6::bigint[]) AND (SELECT tail FROM written) = $2 - 1)
  SELECT * FROM written`;
/** Moves the tail past the steps of a commit, so that an attempt which is still on its way does nothing. */
const WITHDRAW = 'UPDATE leases SET tail = $3 WHERE epoch = $1 AND tail = $2';

/** An `unreplicated` commit is written, but a failover may lose it. Of a `full` one nothing is, or will be. */
export type CommitOutcome = 'safe' | 'unreplicated' | 'full' | { readonly refusal: string };

/** The numbered commits of messages under one lease. Each is repeated until its outcome is known. */
export class LeaseCommits {
  stopped = false;
  private step = 0;

  constructor(
    private readonly pool: ConnectionPool,
    private readonly epoch: number,
    private readonly needsStandby: boolean,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** Resolves with `undefined` if it is stopped first. */
  async commit(payloads: readonly Payload[]): Promise<CommitOutcome | undefined> {
    const { pool, log, step: before } = this;
    const withdrawn = before + payloads.length + 1;
    let hasFailed = false;
    const write = (): Promise<CommitOutcome> =>
      pool.session((query) => this.write(query, payloads, before, withdrawn));
    const attempt = (): Promise<CommitOutcome> =>
      write().catch(async (error: unknown) => {
        if (!isDiskFull(error)) throw error;
        if (!hasFailed) return 'full';
        await pool.query(WITHDRAW, [this.epoch, before, withdrawn]);
        return write();
      });
    const outcome = await retry(attempt, {
      clock: this.clock,
      pauseMs: RETRY_MS,
      wanted: () => !this.stopped,
      failed: (error) => {
        if (!hasFailed && !this.stopped)
          log.warn(`Confirms wait, as messages cannot be written to the database: ${databaseProblem(error)}`);
        hasFailed = true;
      },
    });
    if (hasFailed && outcome === 'safe') log.log('The database takes messages again.');
    return this.stopped ? undefined : outcome;
  }

  private async write(
    query: Query,
    payloads: readonly Payload[],
    before: number,
    withdrawn: number,
  ): Promise<CommitOutcome> {
    let [step, outcome]: [number, CommitOutcome] = [before, 'safe'];
    let problem: string | null = null;
    if (payloads.length > 1) await query('BEGIN');
    for (const payload of payloads) {
      const values = [this.epoch, ++step, ...payload];
      const [row] = await query<{ tail: string | null; problem: string | null }>(
        payload[3] ? WRITE_TAKING_PARTS : WRITE,
        values,
      );
      if (row!.tail === null) outcome = { refusal: 'its lease has expired' };
      else if (Number(row!.tail) < step - 1) outcome = { refusal: 'the database has lost commits' };
      else if (Number(row!.tail) === withdrawn) outcome = 'full';
      problem ??= row!.problem;
    }
    if (payloads.length > 1) await query('COMMIT');
    if (outcome === 'safe' && this.needsStandby && (await problemOfCommit(query, problem)) !== null)
      outcome = 'unreplicated';
    this.step = outcome === 'full' ? withdrawn : step;
    return outcome;
  }
}
