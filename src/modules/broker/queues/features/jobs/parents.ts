import { errorMessage } from '../../../../../common/error-message.js';
import { NO_ROW } from '../../../../../common/row-table.js';
import { retry } from '../../../../../common/retry.js';
import { Deadline } from '../../../broker-time.js';
import { MIB } from '../../../limits.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { SERIES } from '../../queue-storage.js';
import { isDeleted, seemsDeleted } from './deleted-queues.js';
import type { ChildOutcome, ChildPage, ChildReport, ParentState } from './job-operations.js';
import { bodyOf, recordOf } from './job-records.js';
import { type ChildQueue, tokenOf } from './job-request.js';
import type { JobStore } from './job-store.js';

/** A deleted queue reports nothing, so those with unfinished children are looked for this often. */
const CHECK_QUEUES_MS = 1000;
const RETRY_MS = 1000;
const RELEASED_AT_ONCE = 1000;
const MAX_PAGE_BYTES = 4 * MIB;
const MEMORY_BYTES = { parent: 400, queue: 200, child: 16 };
const OUTCOME = { run: 0, position: 8, queue: 10, json: 12 };
const LOST = { state: 'cancelled', error: 'its queue was deleted' } as const;

/** A job that runs after others, for as long as its record stays. */
class Parent {
  /** The number and the size of each child's outcome record, by position. The number is 0 until it has ended. */
  readonly outcomeIds: number[];
  readonly outcomeSizes: number[];
  /** How many children of each queue may still report. */
  readonly pending: number[];
  endedCount = 0;

  constructor(
    readonly run: number,
    readonly queues: readonly ChildQueue[],
    readonly recordSize: number,
  ) {
    this.pending = queues.map(({ count }) => count);
    this.outcomeIds = Array.from({ length: this.pending.reduce((sum, count) => sum + count, 0) }, () => 0);
    this.outcomeSizes = [...this.outcomeIds];
  }

  get isComplete(): boolean {
    return this.pending.every((count) => count === 0);
  }

  get memoryBytes(): number {
    return (
      MEMORY_BYTES.parent +
      this.queues.length * MEMORY_BYTES.queue +
      this.outcomeIds.length * MEMORY_BYTES.child
    );
  }
}

/**
 * The jobs of one queue that run after others. Such a job's message waits as a delayed one, so that whatever can
 * be done to those applies to it. Each child's outcome is stored here, and the last one releases the message.
 */
export class Parents {
  private readonly byRun = new Map<number, Parent>();
  /** The queues from which reports are awaited, by their ids. */
  private readonly awaited = new Map<string, { name: string; parents: Set<Parent> }>();
  private readonly due = new Set<number>();
  private isChecking = false;
  private isReleasing = false;
  private readonly deadline: Deadline;

  constructor(
    private readonly store: JobStore,
    /** Makes delayed messages ready. */
    private readonly release: (ids: number[]) => Promise<unknown>,
  ) {
    this.deadline = new Deadline(store.queue.context.clock, () => void this.checkQueues());
  }

  get isBusy(): boolean {
    return this.isChecking || this.isReleasing;
  }

  has(run: number): boolean {
    return this.byRun.has(run);
  }

  async recover(): Promise<void> {
    const { store } = this;
    await store.scan(SERIES.parents, (record) =>
      this.follow(record, JSON.parse(bodyOf(record).toString()) as ChildQueue[]),
    );
    await store.scan(SERIES.childOutcomes, (record) => {
      const body = bodyOf(record);
      const parent = this.byRun.get(body.readDoubleLE(OUTCOME.run));
      if (parent)
        this.count(parent, body.readUInt16LE(OUTCOME.position), body.readUInt16LE(OUTCOME.queue), record);
      else store.series(SERIES.childOutcomes).remove(record.id, record.message.bodySize);
    });
  }

  /** Goes on where the queue's last run stopped. Every other queue is open by now. */
  resume(): void {
    void this.checkQueues();
  }

  add(run: number, queues: readonly ChildQueue[]): void {
    const record = recordOf(run, this.store.queue.context.time.nowMs(), Buffer.from(JSON.stringify(queues)));
    this.store.series(SERIES.parents).append(record);
    this.follow(record, queues);
    this.arm();
  }

  /** Removes what is stored of a job's children, if it has any, and says how many records that was. */
  remove(run: number): number {
    const parent = this.byRun.size === 0 ? undefined : this.byRun.get(run);
    if (!parent) return 0;
    const outcomes = this.store.series(SERIES.childOutcomes);
    parent.outcomeIds.forEach(
      (id, position) => id === 0 || outcomes.remove(id, parent.outcomeSizes[position]!),
    );
    this.store.series(SERIES.parents).remove(run, parent.recordSize);
    for (const { id } of parent.queues) this.stopAwaiting(id, parent);
    this.byRun.delete(run);
    this.store.charge(-parent.memoryBytes);
    return 1 + parent.endedCount;
  }

  /** Stores the outcomes that are news. A copy of a child that went to another queue does not count. */
  hear(fromQueueId: string, reports: readonly ChildReport[]): void {
    const { queue } = this.store;
    for (const { run, outcome } of reports) {
      const parent = this.byRun.get(run);
      const queueIndex = parent?.queues.findIndex(({ id }) => id === fromQueueId) ?? -1;
      if (!parent?.pending[queueIndex] || parent.outcomeIds[outcome.position] !== 0) continue;
      const head = Buffer.alloc(OUTCOME.json);
      head.writeDoubleLE(run, OUTCOME.run);
      head.writeUInt16LE(outcome.position, OUTCOME.position);
      head.writeUInt16LE(queueIndex, OUTCOME.queue);
      const record = recordOf(
        queue.nextId(),
        queue.context.time.nowMs(),
        head,
        Buffer.from(JSON.stringify(outcome)),
      );
      this.store.series(SERIES.childOutcomes).append(record);
      this.count(parent, outcome.position, queueIndex, record);
    }
    void this.releaseDue();
  }

  tally(run: number): { total: number; ended: number } | undefined {
    const parent = this.byRun.get(run);
    const total = parent?.outcomeIds.length ?? 0;
    return parent && { total, ended: parent.isComplete ? total : parent.endedCount };
  }

  describe(run: number): ParentState | null {
    const { definition } = this.store.queue;
    const parent = this.byRun.get(run);
    if (!parent) return null;
    return {
      token: tokenOf({ queueId: definition.id, run, queue: definition.name }),
      isWaiting: this.isWaiting(run),
      queues: parent.queues.map(({ name, id, count }) => ({
        name,
        count,
        isDeleted: seemsDeleted(this.store.queue, name, id),
      })),
      ended: parent.outcomeIds.flatMap((id, position) => (id === 0 ? [] : position)),
    };
  }

  /** Lists the children that have ended. Which ones went with a queue is known once all others have reported. */
  async page(run: number, from: number, limit: number): Promise<ChildPage | null> {
    const parent = this.byRun.get(run);
    if (!parent) return null;
    const { outcomeIds, outcomeSizes, isComplete } = parent;
    let [end, bytes] = [from, 0];
    while (end < outcomeIds.length && end - from < limit && bytes < MAX_PAGE_BYTES)
      bytes += outcomeSizes[end++]!;
    const ids = outcomeIds.slice(from, end);
    const records = await this.store.fetch(
      this.store.series(SERIES.childOutcomes),
      ids.filter(Boolean),
      bytes,
    );
    if (!this.byRun.has(run)) return null;
    const children = ids.flatMap((id, at): ChildOutcome | [] => {
      const [record, position] = [records.get(id), from + at];
      if (record) return JSON.parse(bodyOf(record).toString('utf8', OUTCOME.json)) as ChildOutcome;
      if (id !== 0) return { position, state: 'failed', error: 'its outcome was damaged on disk' };
      return isComplete ? { position, ...LOST } : [];
    });
    return { children, next: end < outcomeIds.length ? end : null };
  }

  close(): void {
    this.deadline.cancel();
  }

  private follow(record: StoredMessage, queues: readonly ChildQueue[]): void {
    const parent = new Parent(record.id, queues, record.message.bodySize);
    this.byRun.set(parent.run, parent);
    this.store.charge(parent.memoryBytes);
    for (const { id, name } of queues) {
      if (!this.awaited.has(id)) this.awaited.set(id, { name, parents: new Set() });
      this.awaited.get(id)!.parents.add(parent);
    }
  }

  private count(parent: Parent, position: number, queueIndex: number, record: StoredMessage): void {
    parent.outcomeIds[position] = record.id;
    parent.outcomeSizes[position] = record.message.bodySize;
    parent.endedCount++;
    if (parent.pending[queueIndex] === 1) this.finishQueue(parent, queueIndex);
    else parent.pending[queueIndex]!--;
  }

  private finishQueue(parent: Parent, queueIndex: number): void {
    parent.pending[queueIndex] = 0;
    this.stopAwaiting(parent.queues[queueIndex]!.id, parent);
    if (parent.isComplete && this.isWaiting(parent.run)) this.due.add(parent.run);
  }

  private stopAwaiting(queueId: string, parent: Parent): void {
    const parents = this.awaited.get(queueId)?.parents;
    if (parents?.delete(parent) && parents.size === 0) this.awaited.delete(queueId);
  }

  /** Any move gives a message a new number, so one that still has its first was never released. */
  private isWaiting(run: number): boolean {
    const { index } = this.store;
    const row = index.findByMessage(run);
    return row !== NO_ROW && index.state(row) === 'delayed';
  }

  private arm(): void {
    const nowMs = this.store.queue.context.time.nowMs();
    if (this.awaited.size > 0) this.deadline.noLaterThan(nowMs + CHECK_QUEUES_MS, nowMs);
  }

  /** What this finds is not stored, since the next owner would find the same. */
  private async checkQueues(): Promise<void> {
    const { queue } = this.store;
    if (this.isChecking) return;
    this.isChecking = true;
    for (const [queueId, { name, parents }] of this.awaited) {
      if (!seemsDeleted(queue, name, queueId) || !(await isDeleted(queue, name, queueId)) || queue.closed)
        continue;
      for (const parent of parents)
        this.finishQueue(
          parent,
          parent.queues.findIndex(({ id }) => id === queueId),
        );
    }
    this.isChecking = false;
    if (!queue.closed) this.arm();
    await this.releaseDue();
  }

  private async releaseDue(): Promise<void> {
    const { queue } = this.store;
    if (this.isReleasing) return;
    this.isReleasing = true;
    while (this.due.size > 0 && !queue.closed) {
      const runs: number[] = [];
      for (const run of this.due) if (this.due.delete(run) && runs.push(run) === RELEASED_AT_ONCE) break;
      await retry(() => this.release(runs), {
        clock: queue.context.clock,
        pauseMs: RETRY_MS,
        wanted: () => !queue.closed,
        failed: (error) => {
          if (!queue.closed)
            queue.context.log.error(
              `Cannot start a job whose children have ended, and will try again: ${errorMessage(error)}`,
            );
        },
      });
    }
    this.isReleasing = false;
  }
}
