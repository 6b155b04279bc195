import { batched } from '../../../../../common/batched.js';
import { NO_ROW } from '../../../../../common/row-table.js';
import { KIB, MIB } from '../../../limits.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { SCAN_LIMIT } from '../../queue-storage.js';
import type { JobPage, JobState, JobStatus } from './job-operations.js';
import { isEnd, readChange, readDetails, readId } from './job-records.js';
import type { Jobs } from './jobs.js';

const MAX_PAGE_BYTES = 4 * MIB;
const MAX_SCANNED_PER_PAGE = 100_000;
const SHARED_READ = { jobs: 500, bytesEach: 4 * KIB };

/** What memory said of a job at one moment. Its records are read afterwards. */
interface Sighting {
  readonly id: string;
  readonly state: JobState;
  readonly run: number;
  readonly stateId: number;
  readonly bytes: number;
  /** These are newer than the state record of an unfinished job. */
  readonly latest?: { readonly attempt: number; readonly startedAtMs: number; readonly progress?: string };
}

/** The records that were found, by their numbers. */
interface Records {
  readonly starts: ReadonlyMap<number, StoredMessage>;
  readonly states: ReadonlyMap<number, StoredMessage>;
}

/** Answers questions about a queue's jobs from their records, and never reads a message. */
export class JobReader {
  /** The store reads a whole block for one small record, so the look-ups that overlap share their reads. */
  private readonly fetchTogether = batched((all: Sighting[]) => this.fetch(all), SHARED_READ.jobs);

  constructor(private readonly jobs: Jobs) {}

  async status(id: string): Promise<JobStatus | null> {
    for (;;) {
      const seen = this.sight(id);
      if (!seen) return null;
      const isSmall = seen.bytes <= SHARED_READ.bytesEach;
      const { starts, states } = await (isSmall ? this.fetchTogether(seen) : this.fetch([seen]));
      const [start, state] = [starts.get(seen.run), states.get(seen.stateId)];
      if ((!start || (!state && seen.stateId !== 0)) && this.hasChanged(seen)) continue;
      const status = this.describe(seen, start, state);
      await this.vouchFor([status]);
      return status;
    }
  }

  async awaitEnd(id: string, timeoutMs: number): Promise<JobStatus | null> {
    const seen = this.sight(id);
    if (seen && !isEnd(seen.state) && timeoutMs > 0) await this.jobs.waiters.wait(seen.run, timeoutMs);
    return this.status(id);
  }

  /** Lists jobs in the order in which they were enqueued. */
  async list(wanted: JobState | undefined, after: number, limit: number): Promise<JobPage> {
    const { store } = this.jobs;
    const { pager, context } = store.queue;
    const jobs: JobStatus[] = [];
    let [afterId, scanned, bytes] = [after, 0, 0];
    const isFull = (picked: number): boolean => jobs.length + picked >= limit || bytes >= MAX_PAGE_BYTES;
    while (!isFull(0) && scanned < MAX_SCANNED_PER_PAGE) {
      const page = await pager.read(SCAN_LIMIT.bytes, () => store.starts.read(afterId, SCAN_LIMIT));
      if (page.length === 0) return this.vouchFor(jobs).then(() => ({ jobs, next: null }));
      const picked: Array<[Sighting, StoredMessage]> = [];
      for (const start of page) {
        if (isFull(picked.length)) break;
        [afterId, scanned] = [start.id, scanned + 1];
        const seen = this.sight(readId(start));
        if (seen?.run !== start.id || (wanted && seen.state !== wanted)) continue;
        picked.push([seen, start]);
        bytes += seen.bytes;
      }
      const states = await store.fetch(
        store.states,
        picked.map(([seen]) => seen.stateId).filter(Boolean),
        bytes,
      );
      for (const [seen, start] of picked) {
        const state = states.get(seen.stateId);
        const status =
          state || seen.stateId === 0 ? this.describe(seen, start, state) : await this.status(seen.id);
        if (status && (!wanted || status.state === wanted)) jobs.push(status);
      }
      await new Promise<void>((turn) => context.clock.defer(turn));
    }
    await this.vouchFor(jobs);
    return { jobs, next: afterId };
  }

  private async fetch(all: readonly Sighting[]): Promise<Records> {
    const { store } = this.jobs;
    const runs = new Set(all.map(({ run }) => run));
    const stateIds = new Set(all.map(({ stateId }) => stateId).filter(Boolean));
    const bytes = all.reduce((sum, seen) => sum + seen.bytes, 0);
    const [starts, states] = await Promise.all([
      store.fetch(store.starts, [...runs], 0),
      store.fetch(store.states, [...stateIds], bytes),
    ]);
    return { starts, states };
  }

  /** A queue that has closed knows no jobs, which must not pass for an answer. */
  private sight(id: string): Sighting | undefined {
    const { index, queue } = this.jobs.store;
    queue.storage.refuseIfClosed();
    const row = this.jobs.find(id);
    if (row === NO_ROW) return undefined;
    const stored = {
      id,
      state: index.state(row),
      run: index.run(row),
      stateId: index.stateId(row),
      bytes: index.stateBytes(row),
    };
    if (index.hasEnded(row)) return stored;
    const messageId = index.messageId(row);
    const latest = {
      attempt: index.attempt(row),
      startedAtMs: index.startedAtMs(row),
      progress: this.jobs.progress.get(messageId),
    };
    return { ...stored, state: queue.unsettled.has(messageId) ? 'active' : stored.state, latest };
  }

  private hasChanged({ id, run, stateId }: Sighting): boolean {
    const now = this.sight(id);
    return now?.run !== run || now.stateId !== stateId;
  }

  /** Nobody hears of an end that a crash could undo. */
  private async vouchFor(jobs: readonly JobStatus[]): Promise<void> {
    const { storage } = this.jobs.store.queue;
    storage.refuseIfClosed();
    if (jobs.some(({ state }) => isEnd(state))) await storage.synced({ onlyRemoved: false });
  }

  /** A record is absent if it is damaged, and the job is then described as far as memory knows it. */
  private describe(
    seen: Sighting,
    start: StoredMessage | undefined,
    record: StoredMessage | undefined,
  ): JobStatus {
    const { id, state, run, latest } = seen;
    const { time } = this.jobs.store.queue.context;
    const { attempt = 0, startedAtMs = 0 } = latest ?? (record && readChange(record)) ?? {};
    const { progress, result, error } = record ? readDetails(record) : {};
    const isTimed = state === 'delayed' || state === 'retrying';
    const status: JobStatus = {
      id,
      state,
      attempt,
      progress: latest?.progress === undefined ? progress : JSON.parse(latest.progress),
      result,
      error,
      enqueuedAtMs: start ? time.toWallMs(start.enqueuedAtMs) : 0,
      dueAtMs: (isTimed && Math.round((record ?? start)?.dueAtMs ?? 0)) || undefined,
      startedAtMs: startedAtMs === 0 ? undefined : time.toWallMs(startedAtMs),
      endedAtMs: record && isEnd(state) ? time.toWallMs(record.enqueuedAtMs) : undefined,
      children: this.jobs.parents.tally(run),
    };
    // An answer from another node has lost its undefined fields, and one from this node should be the same.
    return Object.fromEntries(Object.entries(status).filter(([, value]) => value !== undefined)) as JobStatus;
  }
}
