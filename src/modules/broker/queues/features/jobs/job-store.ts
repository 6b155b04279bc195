import { NO_ROW } from '../../../../../common/row-table.js';
import type { MessageSeries, StoredMessage } from '../../../ports/message-store.js';
import type { QueueCore } from '../../queue-core.js';
import { SERIES } from '../../queue-storage.js';
import { DIGEST_WORDS } from './id-digest.js';
import { JobIndex } from './job-index.js';
import {
  digestOf,
  isEnd,
  type JobStart,
  readChange,
  readStart,
  startRecord,
  stateRecord,
  type StoredState,
} from './job-records.js';

/** A queue's job records and their index, which it keeps in step. The caller makes each change atomic. */
export class JobStore {
  readonly index = new JobIndex((bytes) => this.charge(bytes));
  readonly starts: MessageSeries;
  readonly states: MessageSeries;
  private memoryBytes = 0;

  constructor(readonly queue: QueueCore) {
    this.starts = this.series(SERIES.jobStarts);
    this.states = this.series(SERIES.jobStates);
  }

  /** A job's message is always persistent, so its records last exactly as long as the queue's messages. */
  series(number: number): MessageSeries {
    const { storage } = this.queue;
    return storage.series(number, storage.survivesRestart);
  }

  /** Adds to what the queue's jobs have in the broker's account, all of which `close` gives back. */
  charge(bytes: number): void {
    if (this.queue.closed) return;
    this.memoryBytes += bytes;
    this.queue.context.memory.features += bytes;
  }

  /** Reads a series at the queue's start. Most queues have nothing in most of them. */
  async scan(number: number, visit: (record: StoredMessage) => void): Promise<void> {
    const { storage } = this.queue;
    if (!storage.recoveredSeries.includes(number)) return;
    for await (const page of storage.scan(this.series(number))) page.forEach(visit);
  }

  /** Reads records within the broker's account. Those that are gone or damaged are left out. */
  async fetch(
    series: MessageSeries,
    ids: readonly number[],
    bytes: number,
  ): Promise<Map<number, StoredMessage>> {
    const { pager } = this.queue;
    const found =
      ids.length === 0 ? [] : await pager.turnToRead(bytes, () => pager.read(bytes, () => series.fetch(ids)));
    return new Map(found.map((record) => [record.id, record]));
  }

  async recover(): Promise<void> {
    const { index } = this;
    const digest = new Int32Array(DIGEST_WORDS);
    await this.scan(SERIES.jobStarts, (record) => {
      const { state, parentTag } = readStart(record, digest);
      // Only damage to the files can bring back an earlier run of the same id.
      const earlier = index.find(digest);
      if (earlier !== NO_ROW) this.remove(earlier);
      index.add(digest, record.id, state, record.message.bodySize, parentTag);
    });
    await this.scan(SERIES.jobStates, (record) => {
      const { state, run, messageId, attempt, startedAtMs } = readChange(record);
      const row = index.findByMessage(run);
      if (row === NO_ROW) return this.states.remove(record.id, record.message.bodySize);
      index.setAttempt(row, attempt, startedAtMs);
      index.change(
        row,
        state,
        isEnd(state) ? record.enqueuedAtMs : messageId,
        record.id,
        record.message.bodySize,
      );
    });
  }

  find(id: string): number {
    return this.index.find(digestOf(id));
  }

  /** No job may have this id. The number of its message becomes its run. */
  add({ id: run, enqueuedAtMs }: StoredMessage, start: JobStart, dueAtMs: number): void {
    const record = startRecord(run, start, enqueuedAtMs, dueAtMs);
    this.starts.append(record);
    this.index.add(digestOf(start.id), run, start.state, record.message.bodySize, start.parentTag);
  }

  /** Replaces a job's state record, and returns the new one, which is valid until the next is made. */
  change(
    row: number,
    state: StoredState,
    messageId: number,
    details: string,
    dueAtMs: number = 0,
  ): StoredMessage {
    const { index, queue } = this;
    const isRunAgain = index.hasEnded(row);
    const change = {
      state,
      run: index.run(row),
      messageId,
      attempt: isRunAgain ? 0 : index.attempt(row),
      startedAtMs: isRunAgain ? 0 : index.startedAtMs(row),
    };
    const nowMs = queue.context.time.nowMs();
    const record = stateRecord(queue.nextId(), change, details, nowMs, dueAtMs);
    this.removeState(row);
    this.states.append(record);
    index.change(row, state, isEnd(state) ? nowMs : messageId, record.id, record.message.bodySize);
    return record;
  }

  remove(row: number): void {
    const { index } = this;
    this.starts.remove(index.run(row), index.startBytes(row));
    this.removeState(row);
    index.remove(row);
  }

  close(): void {
    this.queue.context.memory.features -= this.memoryBytes;
    this.memoryBytes = 0;
    this.index.clear();
  }

  private removeState(row: number): void {
    const stateId = this.index.stateId(row);
    if (stateId !== 0) this.states.remove(stateId, this.index.stateBytes(row));
  }
}
