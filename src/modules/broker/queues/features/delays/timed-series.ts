import assert from 'node:assert';
import { Deadline } from '../../../broker-time.js';
import type { MessageSeries, StoredMessage } from '../../../ports/message-store.js';
import { DueHeap } from './due-heap.js';
import { EarlyReads } from './early-reads.js';
import type { QueueCore } from '../../queue-core.js';
import type { PageSource } from '../../ready/lane.js';
import { fetchBatchSize, SCAN_LIMIT, SERIES } from '../../queue-storage.js';

/** No timer notices that the wall clock was set, so it is looked at this often. */
const WALL_CLOCK_CHECK_MS = 1000;
/** Messages that fall due this close together share their reads. */
const MIN_RELEASE_GAP_MS = 5;
/** Scattered messages are read up to this long before they are due. */
const READ_AHEAD_MS = 1000;
const FAIR_KEYS_CHECK_MS = 1000;
/** Each withdrawal clears a little of the heap, since rebuilding a large one would hold all clients up. */
const SWEPT_PER_WITHDRAWAL = 8;

export type TimedSeriesView = Pick<
  QueueCore,
  'context' | 'storage' | 'lanes' | 'closed' | 'throttle' | 'pager' | 'atomically' | 'exclusively' | 'pump'
>;

/** Messages that wait on disk for a time. Memory holds only their ids, negated for transient ones. */
export class TimedSeries {
  count = 0;
  private heap = new DueHeap();
  /** Ids in the heap whose messages were taken out early. */
  private readonly withdrawn = new Set<number>();
  private readonly stores = new Map<boolean, MessageSeries>();
  private readonly deadline: Deadline;
  private readonly early: EarlyReads;
  private largestBytes = 0;
  private releasing = false;
  private restsUntilMs = 0;

  constructor(
    private readonly queue: TimedSeriesView,
    readonly number: number,
    /** Puts a message that has left the series in line, within the same atomic change. */
    readonly fallDue: (stored: StoredMessage) => void,
    /** Hears of each message that stops waiting, other than by `clear`, even if it is damaged. */
    private readonly left?: (id: number) => void,
  ) {
    this.early = new EarlyReads(queue.context.memory);
    this.deadline = new Deadline(queue.context.clock, () => void this.release());
  }

  private get onWallClock(): boolean {
    return this.number === SERIES.delayedUntil;
  }

  /** A delayed message was confirmed and cannot be refused, so it waits while its key could be one too many. */
  private get waitsForFairKeys(): boolean {
    return this.number !== SERIES.retrying && this.queue.lanes.keys?.isFull === true;
  }

  toWallMs(dueAtMs: number): number {
    return this.onWallClock ? dueAtMs : this.queue.context.time.toWallMs(dueAtMs);
  }

  /** Reads what was stored. Nothing falls due before `arm`. */
  async recover(visit?: (stored: StoredMessage) => void): Promise<void> {
    for await (const page of this.queue.storage.scan(this.series(true))) {
      for (const stored of page) {
        this.index(stored, true);
        visit?.(stored);
      }
    }
  }

  add(stored: StoredMessage): void {
    const durable = this.queue.storage.isDurable(stored.message);
    this.series(durable).append(stored);
    this.index(stored, durable);
    this.arm();
  }

  /** Removes a message that one of `pageSources` gave. The caller must run within `QueueCore.exclusively`. */
  withdraw(stored: StoredMessage): void {
    const durable = this.queue.storage.isDurable(stored.message);
    this.series(durable).remove(stored.id, stored.message.bodySize);
    this.count--;
    this.left?.(stored.id);
    const id = durable ? stored.id : -stored.id;
    this.early.take(id);
    this.withdrawn.add(id);
    this.heap.sweep(SWEPT_PER_WITHDRAWAL, this.withdrawn);
  }

  pageSources(): PageSource[] {
    return [...this.stores.values()].map((series) => ({
      page: (afterId) => series.read(afterId, SCAN_LIMIT),
    }));
  }

  /** Removes every message. The caller must run within `QueueCore.exclusively`. */
  clear(): void {
    for (const series of this.stores.values()) series.clear();
    this.heap = new DueHeap();
    this.early.clear();
    this.withdrawn.clear();
    this.count = 0;
  }

  arm(): void {
    if (this.releasing || this.heap.size === 0 || this.queue.closed) return;
    const waitMs = this.heap.firstDueAtMs - this.nowMs();
    const nowMs = this.queue.context.time.nowMs();
    const atMs = this.onWallClock ? nowMs + Math.min(waitMs, WALL_CLOCK_CHECK_MS) : this.heap.firstDueAtMs;
    this.deadline.noLaterThan(Math.max(atMs, this.restsUntilMs), nowMs);
  }

  close(): void {
    this.deadline.cancel();
    this.early.clear();
  }

  /** Some message is due, and not in line yet. */
  get overdue(): boolean {
    return this.releasing || (this.heap.firstDueAtMs <= this.nowMs() && !this.waitsForFairKeys);
  }

  checkInvariants(): void {
    // Messages that are being released have left the heap, and are still counted.
    if (!this.releasing)
      assert.equal(this.count, this.heap.size - this.withdrawn.size, 'timed messages are miscounted');
  }

  private nowMs(): number {
    const { clock, time } = this.queue.context;
    return this.onWallClock ? clock.wallMs() : time.nowMs();
  }

  private series(durable: boolean): MessageSeries {
    if (!this.stores.has(durable)) this.stores.set(durable, this.queue.storage.series(this.number, durable));
    return this.stores.get(durable)!;
  }

  private index(stored: StoredMessage, durable: boolean): void {
    this.heap.push(stored.dueAtMs, durable ? stored.id : -stored.id);
    this.largestBytes = Math.max(this.largestBytes, stored.message.size);
    this.count++;
  }

  private async release(): Promise<void> {
    this.releasing = true;
    const startedAtMs = this.nowMs();
    this.restsUntilMs = this.queue.context.time.nowMs() + MIN_RELEASE_GAP_MS;
    while (!this.queue.closed && this.heap.firstDueAtMs <= startedAtMs) {
      if (this.waitsForFairKeys) {
        this.queue.lanes.keys!.warnOfLimit();
        this.restsUntilMs = this.queue.context.time.nowMs() + FAIR_KEYS_CHECK_MS;
        break;
      }
      await this.queue.exclusively(() => this.releaseInTurn());
      await (this.queue.throttle.wait ??
        new Promise<void>((resolve) => this.queue.context.clock.defer(resolve)));
      // A wall clock that was set back leaves nothing due.
      if (this.nowMs() < startedAtMs) break;
    }
    this.releasing = false;
    this.arm();
  }

  /** It does not wait for the disk here, since a purge needs the lock to free that. */
  private releaseInTurn(): Promise<void> {
    const { queue, largestBytes } = this;
    return queue.pager.turnToRead(
      Math.min(fetchBatchSize(largestBytes), this.count) * largestBytes,
      async () => {
        if (queue.throttle.admitsRead(largestBytes)) await this.releaseBatch();
        else queue.pump();
      },
    );
  }

  /**
   * Messages that fall due together may lie all over the series, where each costs a read of its own. So a
   * read of scattered messages also takes those that are due soon, which makes it one pass over the files.
   */
  private async fetch(ids: readonly number[]): Promise<StoredMessage[]> {
    const held: StoredMessage[] = [];
    const missing = ids.filter((id) => {
      const stored = this.early.take(id);
      return !stored || !held.push(stored);
    });
    if (missing.length === 0) return held;
    const room = isScattered(missing) ? this.early.roomFor(this.largestBytes) : 0;
    const soon = this.heap.earliest(room, this.nowMs() + READ_AHEAD_MS).filter((id) => !this.early.has(id));
    const wanted = [...missing, ...soon];
    const found = await this.queue.pager.read(wanted.length * this.largestBytes, async () => {
      const reads = [...this.stores].map(([durable, series]) =>
        series.fetch(wanted.filter((id) => id > 0 === durable).map(Math.abs)),
      );
      return (await Promise.all(reads)).flat();
    });
    const dueIds = new Set(missing);
    for (const stored of found) {
      const id = this.queue.storage.isDurable(stored.message) ? stored.id : -stored.id;
      if (dueIds.has(id)) held.push(stored);
      else if (!this.queue.closed) this.early.add(id, stored);
    }
    return held;
  }

  private async releaseBatch(): Promise<void> {
    const ids: number[] = [];
    const [nowMs, size] = [this.nowMs(), fetchBatchSize(this.largestBytes)];
    while (ids.length < size && this.heap.firstDueAtMs <= nowMs) {
      const id = this.heap.pop();
      if (!this.withdrawn.delete(id)) ids.push(id);
    }
    const due = await this.fetch(ids);
    if (this.queue.closed) return;
    this.count -= ids.length;
    for (const stored of due.sort((left, right) => left.dueAtMs - right.dueAtMs || left.id - right.id)) {
      this.queue.atomically(() => {
        this.series(this.queue.storage.isDurable(stored.message)).remove(stored.id, stored.message.bodySize);
        this.fallDue(stored);
      });
    }
    if (this.left) for (const id of ids) this.left(Math.abs(id));
    this.queue.pump();
  }
}

/** Says whether the ids are spread over a range that mostly holds other messages. */
function isScattered(ids: readonly number[]): boolean {
  const numbers = ids.map(Math.abs);
  return Math.max(...numbers) - Math.min(...numbers) > 4 * ids.length;
}
