import { NO_ROW } from '../../../../../common/row-table.js';
import { Deadline } from '../../../broker-time.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { SERIES } from '../../queue-storage.js';
import type { EndState } from './job-operations.js';
import { bodyOf, recordOf } from './job-records.js';
import type { JobStore } from './job-store.js';

const ROWS_PER_TURN = 2000;
const DISK_BEHIND_PAUSE_MS = 50;

interface Purge {
  /** Its record's number. Every message with a lower one is gone, unless it is spared. */
  readonly id: number;
  readonly bodySize: number;
  readonly spared: ReadonlySet<number>;
  /** Nobody purged the messages. They were found to be missing. */
  readonly isLoss: boolean;
}

/**
 * A purge removes millions of messages in one step, and their jobs cannot all be ended in it. So it stores one
 * record that says which are gone, and they are ended over later turns, also after a restart.
 */
export class PurgedJobs {
  private purge: Purge | undefined = undefined;
  /** The rows below this one are yet to be looked at. A removal only ever moves a row down. */
  private cursor = 0;
  private readonly deadline: Deadline;

  constructor(
    private readonly store: JobStore,
    private readonly end: (row: number, state: EndState, error: string) => void,
  ) {
    this.deadline = new Deadline(store.queue.context.clock, () => this.sweep());
  }

  get isUnderWay(): boolean {
    return this.purge !== undefined;
  }

  recover(): Promise<void> {
    return this.store.scan(SERIES.jobPurge, (record) => {
      const body = bodyOf(record).subarray(1);
      this.follow(
        record,
        Array.from({ length: body.length / 8 }, (_, at) => body.readDoubleLE(8 * at)),
      );
    });
  }

  /** Stores that the queue has just been purged. That covers whatever an earlier purge has left to do. */
  begin({ isLoss }: { isLoss: boolean }): void {
    const { queue, index } = this.store;
    if (index.unfinishedCount === 0) return;
    const spared = queue.unsettled.ids().filter((id) => index.findByMessage(id) !== NO_ROW);
    if (spared.length === index.unfinishedCount) return;
    const body = Buffer.alloc(8 * spared.length);
    spared.forEach((id, at) => body.writeDoubleLE(id, 8 * at));
    const record = recordOf(queue.nextId(), queue.context.time.nowMs(), Buffer.of(Number(isLoss)), body);
    this.store.series(SERIES.jobPurge).append(record);
    this.follow(record, spared);
    this.resume();
  }

  /** Says whether the job is unfinished, and its message gone. */
  covers(row: number): boolean {
    const { purge } = this;
    if (!purge || this.store.index.hasEnded(row)) return false;
    const messageId = this.store.index.messageId(row);
    return messageId < purge.id && !purge.spared.has(messageId);
  }

  /** The job must be one that it `covers`. */
  endJob(row: number): void {
    if (this.purge!.isLoss) this.end(row, 'failed', 'its message is missing from the store');
    else this.end(row, 'cancelled', 'its queue was purged');
  }

  resume(afterMs: number = 0): void {
    if (this.purge) this.deadline.noLaterThan(afterMs, 0);
  }

  close(): void {
    this.deadline.cancel();
  }

  private follow(record: StoredMessage, spared: readonly number[]): void {
    const { id, message } = record;
    this.finish();
    this.purge = { id, bodySize: message.bodySize, spared: new Set(spared), isLoss: bodyOf(record)[0] === 1 };
    this.cursor = this.store.index.size;
  }

  private sweep(): void {
    const { queue, index } = this.store;
    const { flow, memory } = queue.context;
    if (flow.congested || memory.journalIsOverdrawn) return this.resume(DISK_BEHIND_PAUSE_MS);
    this.cursor = Math.min(this.cursor, index.size);
    queue.atomically(() => {
      for (let left = ROWS_PER_TURN; left > 0 && this.cursor > 0; left--)
        if (this.covers(--this.cursor)) this.endJob(this.cursor);
      if (this.cursor === 0) this.finish();
    });
    this.resume();
  }

  private finish(): void {
    if (this.purge) this.store.series(SERIES.jobPurge).remove(this.purge.id, this.purge.bodySize);
    this.purge = undefined;
  }
}
