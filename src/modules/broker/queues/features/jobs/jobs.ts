import assert from 'node:assert';
import { crc32 } from 'node:zlib';
import { NO_ROW } from '../../../../../common/row-table.js';
import { Deadline } from '../../../broker-time.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { describeResource } from '../../../quote.js';
import { identifierHeader } from '../../entry.js';
import type { Ending, MessageWatcher, WaitingState } from '../../message-watcher.js';
import type { QueueComponent, QueueInternals } from '../../queue-component.js';
import type { QueueCore } from '../../queue-core.js';
import type { Directives, JobCounts } from '../../queue-handle.js';
import { failureOf } from '../dead-letters/death-headers.js';
import { Inspector } from '../inspector.js';
import { ChildReports } from './child-reports.js';
import type { JobIndex } from './job-index.js';
import { type EndState, MAX_JOB_ID_BYTES } from './job-operations.js';
import { JobProgress } from './job-progress.js';
import { detailsText } from './job-records.js';
import { JOB_ID_HEADER, type JobRequest } from './job-request.js';
import { DEFAULT_JOB_RETENTION_MS, JOB_RETENTION } from './job-settings.js';
import { JobStore } from './job-store.js';
import { JobWaiters } from './job-waiters.js';
import { Parents } from './parents.js';
import { PurgedJobs } from './purged-jobs.js';

const FORGOTTEN_PER_TURN = 2000;
/** Old records are removed in batches, since a look-up checks the time itself. */
const SWEEP_SLACK_MS = 1000;
const ORPHAN_CHECK_MS = 10_000;
const MAX_ERROR_CHARS = 4096;
const WARNING_INTERVAL_MS = 60_000;

/** Keeps the records of one queue's jobs in step with their messages, from the publish until the retention ends. */
export class Jobs implements QueueComponent, MessageWatcher {
  readonly store: JobStore;
  readonly progress: JobProgress;
  readonly parents: Parents;
  readonly waiters: JobWaiters;
  private readonly queue: QueueCore;
  private readonly index: JobIndex;
  private readonly purges: PurgedJobs;
  private readonly reports: ChildReports;
  private readonly deadline: Deadline;
  private readonly orphanCheck: Deadline;
  private retentionMs: number;
  private warnedAtMs = -Infinity;

  constructor(private readonly internals: QueueInternals) {
    const { core, delays } = internals;
    this.queue = core;
    this.store = new JobStore(core);
    this.index = this.store.index;
    this.progress = new JobProgress(this.store);
    this.parents = new Parents(this.store, (ids) =>
      new Inspector(core, delays).act('release', { ids }, Infinity),
    );
    this.waiters = new JobWaiters(core.context.clock);
    this.purges = new PurgedJobs(this.store, (row, state, error) => this.end(row, state, undefined, error));
    this.reports = new ChildReports(this.store, () => this.retentionMs);
    this.deadline = new Deadline(core.context.clock, () => this.sweep());
    this.orphanCheck = new Deadline(core.context.clock, () => this.endOrphans());
    this.retentionMs = this.wantedRetentionMs;
    core.watch(this);
  }

  get counts(): JobCounts {
    const { index } = this;
    return {
      unfinished: index.unfinishedCount,
      completed: index.count('completed'),
      failed: index.count('failed'),
      cancelled: index.count('cancelled'),
    };
  }

  /** It is working towards ending or starting a job. */
  get isBusy(): boolean {
    return this.purges.isUnderWay || this.reports.isSending || this.parents.isBusy;
  }

  private get messageCount(): number {
    const { core, delays } = this.internals;
    return core.readyCount + core.unsettled.size + delays.count('delayed') + delays.count('retrying');
  }

  private get wantedRetentionMs(): number {
    return this.queue.settings.get(JOB_RETENTION) ?? DEFAULT_JOB_RETENTION_MS;
  }

  async recover(): Promise<void> {
    await this.store.recover();
    await this.purges.recover();
    await this.parents.recover();
  }

  configure(): void {
    this.retentionMs = this.wantedRetentionMs;
    this.arm(SWEEP_SLACK_MS);
    this.purges.resume();
    this.reports.resume();
    this.parents.resume();
    if (this.index.unfinishedCount > 0) this.orphanCheck.noLaterThan(ORPHAN_CHECK_MS, 0);
  }

  /** Gives a job's row, after doing for it what the sweeps have yet to. */
  find(id: string): number {
    const row = this.store.find(id);
    if (row === NO_ROW) return row;
    if (this.purges.covers(row)) this.queue.atomically(() => this.purges.endJob(row));
    if (!this.index.hasEnded(row) || !this.isSpent(row)) return row;
    this.queue.atomically(() => this.forget(row));
    return NO_ROW;
  }

  /** Says whether a publish starts a job, is one that the queue has, or has to be refused. */
  examine(request: JobRequest): 'new' | 'repeat' | 'refused' {
    const { index } = this;
    const row = this.find(request.id);
    if (row === NO_ROW) return this.hasRoom() ? 'new' : 'refused';
    const isSame =
      (!request.parent || index.parentTag(row) === parentTagOf(request)) &&
      (!request.children || this.parents.has(index.run(row)));
    // Another job that has the id cannot stand in for a child or a parent, since it would tell or await nobody.
    if (!index.hasEnded(row)) return isSame ? 'repeat' : 'refused';
    return isSame && (request.once || request.parent || request.children) ? 'repeat' : 'new';
  }

  admitted(stored: StoredMessage, state: WaitingState, directives: Directives | undefined): void {
    if (directives?.job) this.start(stored, state, directives, directives.job);
    else if (directives?.isRedrive) this.runAgain(stored);
  }

  delivered({ id, failedAttempts }: StoredMessage): void {
    const row = this.index.findByMessage(id);
    if (row === NO_ROW) return;
    this.index.setAttempt(row, failedAttempts + 1, this.queue.context.time.nowMs());
    this.progress.reset(row);
  }

  moved(fromId: number, to: StoredMessage, state: WaitingState): void {
    const row = this.index.findByMessage(fromId);
    if (row === NO_ROW) return;
    const progress = this.progress.take(fromId);
    if (state === 'ready') return void this.store.change(row, state, to.id, '');
    const error = to.failedAttempts > 0 ? failureOf(to.message)?.slice(0, MAX_ERROR_CHARS) : undefined;
    const dueAtMs = this.queue.context.time.toWallMs(to.dueAtMs);
    this.store.change(row, state, to.id, detailsText(progress, undefined, error), dueAtMs);
  }

  left(id: number, ending: Ending): void {
    const row = this.index.findByMessage(id);
    if (row === NO_ROW) return;
    if (ending.kind === 'consumed') this.end(row, 'completed', ending.result, undefined);
    else if (ending.kind === 'failed')
      this.end(row, 'failed', undefined, ending.error.slice(0, MAX_ERROR_CHARS));
    else this.end(row, 'cancelled', undefined, undefined);
  }

  purged(): void {
    this.purges.begin({ isLoss: false });
  }

  close(): void {
    this.deadline.cancel();
    this.orphanCheck.cancel();
    for (const part of [this.progress, this.parents, this.purges, this.waiters, this.store]) part.close();
  }

  checkInvariants(): void {
    this.index.checkInvariants();
    if (!this.purges.isUnderWay)
      assert(this.index.unfinishedCount <= this.messageCount, 'an unfinished job has no message');
  }

  private start(
    stored: StoredMessage,
    state: WaitingState,
    { delayMs }: Directives,
    request: JobRequest,
  ): void {
    const { id, parent, children } = request;
    const earlier = this.store.find(id);
    // A committed transaction cannot be refused, and its message then goes without a record.
    if (earlier !== NO_ROW && !this.index.hasEnded(earlier)) return;
    if (earlier !== NO_ROW) this.forget(earlier);
    const dueAtMs = children
      ? 0
      : delayMs
        ? this.queue.context.time.toWallMs(stored.dueAtMs)
        : stored.dueAtMs;
    this.store.add(stored, { id, state, parentTag: parentTagOf(request) }, dueAtMs);
    if (parent) this.reports.link(stored.id, request);
    if (children) this.parents.add(stored.id, children);
  }

  /** A dead letter that is redriven takes up the record of its failed job. It makes none if that is gone. */
  private runAgain(stored: StoredMessage): void {
    const id = identifierHeader(stored.message, JOB_ID_HEADER);
    if (id === undefined || Buffer.byteLength(id) > MAX_JOB_ID_BYTES) return;
    const { storage } = this.queue;
    // A record must not outlive its message, as it would a transient one that some client gave these headers.
    if (storage.isDurable(stored.message) !== storage.survivesRestart) return;
    const row = this.find(id);
    if (row !== NO_ROW && this.index.state(row) === 'failed') this.store.change(row, 'ready', stored.id, '');
  }

  private end(row: number, state: EndState, result: string | undefined, error: string | undefined): void {
    const { index } = this;
    const details = detailsText(this.progress.take(index.messageId(row)), result, error);
    const record = this.store.change(row, state, 0, details);
    if (index.parentTag(row) !== 0) this.reports.add(record);
    this.waiters.wake(index.run(row));
    if (index.oldestEnded === row) this.arm(SWEEP_SLACK_MS);
  }

  /**
   * Damage to a file takes messages unseen, and so can a crash after a purge on a full disk. Which ones is known
   * only when the queue is empty.
   */
  private endOrphans(): void {
    if (this.index.unfinishedCount === 0) return;
    if (this.messageCount === 0 && !this.purges.isUnderWay) this.purges.begin({ isLoss: true });
    this.orphanCheck.noLaterThan(ORPHAN_CHECK_MS, 0);
  }

  private isSpent(row: number): boolean {
    const { index } = this;
    if (index.endedAtMs(row) + this.retentionMs > this.queue.context.time.nowMs()) return false;
    return index.parentTag(row) === 0 || !this.reports.needsRecord(index.stateId(row));
  }

  /** Says how many records it removed. */
  private forget(row: number): number {
    const ofChildren = this.parents.remove(this.index.run(row));
    this.store.remove(row);
    return 1 + ofChildren;
  }

  private arm(slackMs: number): void {
    const { index } = this;
    if (index.oldestEnded === NO_ROW) return;
    const nowMs = this.queue.context.time.nowMs();
    this.deadline.noLaterThan(
      Math.max(index.endedAtMs(index.oldestEnded) + this.retentionMs, nowMs) + slackMs,
      nowMs,
    );
  }

  private sweep(): void {
    const { index } = this;
    let left = FORGOTTEN_PER_TURN;
    this.queue.atomically(() => {
      while (left > 0 && index.oldestEnded !== NO_ROW && this.isSpent(index.oldestEnded))
        left -= this.forget(index.oldestEnded);
    });
    this.arm(left <= 0 ? 0 : SWEEP_SLACK_MS);
  }

  private hasRoom(): boolean {
    const { context, definition } = this.queue;
    if (context.memory.hasRoomForFeatures) return true;
    if (context.clock.monotonicMs() < this.warnedAtMs + WARNING_INTERVAL_MS) return false;
    this.warnedAtMs = context.clock.monotonicMs();
    context.log.warn(
      `The ${describeResource('queue', definition.name, definition.vhost)} refuses new jobs, since the broker has no ` +
        `memory for more records. It holds ${this.index.size}. Shorten x-job-retention, or raise memoryLimitBytes.`,
    );
    return false;
  }
}

function parentTagOf({ parent }: JobRequest): number {
  return parent ? crc32(parent.token) | 0 || 1 : 0;
}
