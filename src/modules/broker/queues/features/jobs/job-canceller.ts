import { batched } from '../../../../../common/batched.js';
import { NO_ROW } from '../../../../../common/row-table.js';
import { pause } from '../../../../../common/timers.js';
import { BrokerError } from '../../../broker-error.js';
import { DELETED } from '../../message-watcher.js';
import type { QueueInternals } from '../../queue-component.js';
import { Inspector } from '../inspector.js';
import type { Jobs } from './jobs.js';

const MAX_TRIES = 50;
const MAX_MISSES = 3;
const PAUSE_MS = 20;
const DELETED_AT_ONCE = 500;

/** Ends a queue's unfinished jobs as cancelled. */
export class JobCanceller {
  /** A search reads a whole page to find one message, so the cancellations that overlap share one. */
  private readonly deleteWaiting = batched((ids: number[]) => {
    const { core, delays } = this.internals;
    return new Inspector(core, delays).act('delete', { ids }, ids.length);
  }, DELETED_AT_ONCE);

  constructor(
    private readonly internals: QueueInternals,
    private readonly jobs: Jobs,
  ) {}

  /** The job's message may move while it is looked for, and is then looked for again. */
  async cancel(id: string): Promise<void> {
    const { core, deadLetters } = this.internals;
    const { index } = this.jobs.store;
    let row = this.unfinished(id);
    if (row === NO_ROW) return;
    const run = index.run(row);
    let missed = { messageId: 0, startedAtMs: 0, times: 0 };
    for (let tries = 0; row !== NO_ROW; tries++, row = this.unfinished(id, run)) {
      if (tries === MAX_TRIES)
        throw new BrokerError('RESOURCE_ERROR', 'the job is being moved, and could not be cancelled yet');
      const [messageId, startedAtMs] = [index.messageId(row), index.startedAtMs(row)];
      if (core.unsettled.has(messageId)) {
        // One that is on its way to a dead-letter queue is about to fail, or to come back.
        if (!deadLetters.heldIds?.has(messageId)) return core.withdraw(messageId);
      } else {
        const times = missed.messageId === messageId && missed.startedAtMs === startedAtMs ? missed.times : 0;
        // A message that is nowhere, though it has neither moved nor been delivered, was damaged on disk.
        if (times >= MAX_MISSES) return core.atomically(() => this.jobs.left(messageId, DELETED));
        const { skipped } = await this.deleteWaiting(messageId);
        if (this.unfinished(id, run) === NO_ROW) return;
        missed = { messageId, startedAtMs, times: skipped > 0 ? 0 : times + 1 };
      }
      await pause(core.context.clock, PAUSE_MS);
    }
  }

  /** Gives the job's row, unless it has ended. If `run` is given, a later run of the id does not count. */
  private unfinished(id: string, run?: number): number {
    const { index, queue } = this.jobs.store;
    queue.storage.refuseIfClosed();
    const row = this.jobs.find(id);
    if (row === NO_ROW || index.hasEnded(row)) return NO_ROW;
    return run === undefined || run === index.run(row) ? row : NO_ROW;
  }
}
