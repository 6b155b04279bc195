import { batched } from '../../../../../common/batched.js';
import { Pacer } from '../../../../../common/pacer.js';
import { NO_ROW } from '../../../../../common/row-table.js';
import { selectPage } from '../../../../../common/select-page.js';
import { KIB, MIB } from '../../../limits.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { SCAN_LIMIT } from '../../queue-storage.js';
import type { JobListRequest, JobPage, JobState, JobStatus } from './job-operations.js';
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

  /** Lists jobs by the order in which they were enqueued. */
  async list(request: JobListRequest): Promise<JobPage> {
    const { state: wanted, limit } = request;
    const { store } = this.jobs;
    const jobs: JobStatus[] = [];
    let [afterId, scanned, bytes, hasMore] = [request.after, 0, 0, false];
    while (!hasMore && scanned < MAX_SCANNED_PER_PAGE) {
      const page = await this.startsAfter(afterId, request);
      if (page.length === 0) return this.vouchFor(jobs).then(() => ({ jobs, next: null }));
      const picked: Array<[Sighting, StoredMessage]> = [];
      for (const start of page) {
        const seen = this.sight(readId(start));
        if (seen?.run === start.id && (!wanted || seen.state === wanted)) {
          hasMore = jobs.length + picked.length >= limit || bytes >= MAX_PAGE_BYTES;
          if (hasMore) break;
          picked.push([seen, start]);
          bytes += seen.bytes;
        }
        [afterId, scanned] = [start.id, scanned + 1];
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
      await new Promise<void>((turn) => store.queue.context.clock.defer(turn));
    }
    await this.vouchFor(jobs);
    return { jobs, next: afterId };
  }

  /**
   * The next start records that a list may want. The store reads only forwards, and would read all to find the few
   * jobs of a rare state, so the index chooses those.
   */
  private async startsAfter(afterId: number, request: JobListRequest): Promise<StoredMessage[]> {
    const { store } = this.jobs;
    const { state, limit, newestFirst } = request;
    if (!newestFirst && (!state || state === 'completed'))
      return store.queue.pager.read(SCAN_LIMIT.bytes, () => store.starts.read(afterId, SCAN_LIMIT));
    const compare = (left: number, right: number): number => (newestFirst ? right - left : left - right);
    const pick = (row: number): number | undefined => {
      const run = store.index.run(row);
      const isAhead = afterId === 0 || compare(afterId, run) < 0;
      return isAhead && (!state || this.stateOf(row) === state) ? run : undefined;
    };
    const choosing = selectPage(store.index.rowsDownwards(), { pick, compare, offset: 0, limit: limit + 1 });
    const runs = [...new Set((await new Pacer(store.queue.context.clock).run(choosing)).items)];
    const found = await store.fetch(store.starts, runs, 0);
    if (found.size === 0 && runs.length > 0) return this.startsAfter(runs.at(-1)!, request);
    return runs.flatMap((run) => found.get(run) ?? []);
  }

  private stateOf(row: number): JobState {
    const { index, queue } = this.jobs.store;
    return !index.hasEnded(row) && queue.unsettled.has(index.messageId(row)) ? 'active' : index.state(row);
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
      state: this.stateOf(row),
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
    return { ...stored, latest };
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
