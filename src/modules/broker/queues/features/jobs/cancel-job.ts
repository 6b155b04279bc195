import { NO_ROW } from '../../../../../common/row-table.js';
import { pause } from '../../../../../common/timers.js';
import { BrokerError } from '../../../broker-error.js';
import { DELETED } from '../../message-watcher.js';
import type { QueueInternals } from '../../queue-component.js';
import { Inspector } from '../inspector.js';
import type { Jobs } from './jobs.js';

const MAX_TRIES = 50;
const PAUSE_MS = 20;

/** Ends an unfinished job as cancelled. Its message may move while it is looked for, and is then looked for again. */
export async function cancelJob(
  { core, delays, deadLetters }: QueueInternals,
  jobs: Jobs,
  id: string,
): Promise<void> {
  const { index } = jobs.store;
  let run: number | undefined;
  let missed = { messageId: 0, startedAtMs: 0, times: 0 };
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    core.storage.refuseIfClosed();
    const row = jobs.find(id);
    if (row === NO_ROW || index.hasEnded(row) || (run ??= index.run(row)) !== index.run(row)) return;
    const [messageId, startedAtMs] = [index.messageId(row), index.startedAtMs(row)];
    if (core.unsettled.has(messageId)) {
      // One that is on its way to a dead-letter queue is about to fail, or to come back.
      if (!deadLetters.heldIds?.has(messageId)) return core.withdraw(messageId);
    } else {
      const times = missed.messageId === messageId && missed.startedAtMs === startedAtMs ? missed.times : 0;
      // A message that is nowhere, though it has neither moved nor been delivered, was damaged on disk.
      if (times >= 3) return core.atomically(() => jobs.left(messageId, DELETED));
      const { done, skipped } = await new Inspector(core, delays).act('delete', { ids: [messageId] }, 1);
      if (done > 0) return;
      missed = { messageId, startedAtMs, times: skipped > 0 ? 0 : times + 1 };
    }
    await pause(core.context.clock, PAUSE_MS);
  }
  throw new BrokerError('RESOURCE_ERROR', 'the job is being moved, and could not be cancelled yet');
}
