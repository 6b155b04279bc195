import { NO_ROW } from '../../../../../common/row-table.js';
import { Deadline } from '../../../broker-time.js';
import { detailsText, hasDetails } from './job-records.js';
import type { JobStore } from './job-store.js';

/** A consumer may report as often as it likes, and no alarm holds it back, so reports are stored only this often. */
const STORE_EVERY_MS = 1000;
const STORED_PER_TURN = 1000;
const ENTRY_BYTES = 100;

/** The latest progress of the jobs that are being worked on, as JSON, by their messages' numbers. */
export class JobProgress {
  private readonly latest = new Map<number, string>();
  private readonly unstored = new Set<number>();
  private readonly deadline: Deadline;

  constructor(private readonly store: JobStore) {
    this.deadline = new Deadline(store.queue.context.clock, () => this.storeSome());
  }

  get(messageId: number): string | undefined {
    return this.latest.get(messageId);
  }

  /** A report for a message that is no job, or no longer with a consumer, has nothing to change. */
  report(messageId: number, progress: string): void {
    const { queue, index } = this.store;
    if (index.findByMessage(messageId) === NO_ROW || !queue.unsettled.has(messageId)) return;
    const earlier = this.latest.get(messageId);
    this.store.charge(progress.length - (earlier?.length ?? -ENTRY_BYTES));
    this.latest.set(messageId, progress);
    this.unstored.add(messageId);
    this.arm(STORE_EVERY_MS);
  }

  take(messageId: number): string | undefined {
    const progress = this.latest.size === 0 ? undefined : this.latest.get(messageId);
    if (progress === undefined) return undefined;
    this.latest.delete(messageId);
    this.unstored.delete(messageId);
    this.store.charge(-progress.length - ENTRY_BYTES);
    return progress;
  }

  /** A message that comes back from a consumer keeps its number, and so its progress, until it is delivered again. */
  reset(row: number): void {
    const { store } = this;
    const messageId = store.index.messageId(row);
    this.take(messageId);
    if (hasDetails(store.index.stateBytes(row)))
      store.queue.atomically(() => store.change(row, 'ready', messageId, ''));
  }

  close(): void {
    this.deadline.cancel();
  }

  private arm(afterMs: number): void {
    const nowMs = this.store.queue.context.time.nowMs();
    if (this.unstored.size > 0) this.deadline.noLaterThan(nowMs + afterMs, nowMs);
  }

  private storeSome(): void {
    const { store, unstored } = this;
    const { flow, memory } = store.queue.context;
    if (flow.alarms.size > 0 || memory.journalIsOverdrawn) return this.arm(STORE_EVERY_MS);
    let left = STORED_PER_TURN;
    for (const messageId of unstored) {
      if (left-- === 0) break;
      unstored.delete(messageId);
      const details = detailsText(this.latest.get(messageId), undefined, undefined);
      store.queue.atomically(() =>
        store.change(store.index.findByMessage(messageId), 'ready', messageId, details),
      );
    }
    this.arm(0);
  }
}
