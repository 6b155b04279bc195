import { NO_ROW } from '../../../../../common/row-table.js';
import type { ComponentKind, QueueComponent, QueueInternals } from '../../queue-component.js';
import { serve } from '../../queue-operation.js';
import { SERIES } from '../../queue-storage.js';
import { JobCanceller } from './job-canceller.js';
import {
  AWAIT_JOB,
  CANCEL_JOB,
  DESCRIBE_PARENT,
  JOB_STATUS,
  LIST_CHILDREN,
  LIST_JOBS,
  REPORT_CHILDREN,
  REPORT_PROGRESS,
} from './job-operations.js';
import { JobReader } from './job-reader.js';
import { Jobs } from './jobs.js';

/** Only a queue that is asked about its jobs needs these. */
const requests: ComponentKind<QueueComponent & { reader: JobReader; canceller: JobCanceller }> = {
  series: [],
  create: (queue) => {
    const own = queue.components.of(jobs);
    return { reader: new JobReader(own), canceller: new JobCanceller(queue, own) };
  },
};

export const jobs: ComponentKind<Jobs> = {
  // Every other record belongs to a job that has a start record.
  series: [SERIES.jobStarts, SERIES.jobPurge, SERIES.childReports],
  create: (queue) => new Jobs(queue),
  operations: [
    serve(JOB_STATUS, (queue: QueueInternals, { id }) => readerOf(queue)?.status(id) ?? null),
    serve(
      AWAIT_JOB,
      (queue: QueueInternals, { id, timeoutMs }) => readerOf(queue)?.awaitEnd(id, timeoutMs) ?? null,
    ),
    serve(
      LIST_JOBS,
      (queue: QueueInternals, request) => readerOf(queue)?.list(request) ?? { jobs: [], next: null },
    ),
    serve(CANCEL_JOB, async (queue: QueueInternals, { id }) => {
      if (!queue.components.find(jobs)) return null;
      const { canceller, reader } = queue.components.of(requests);
      await canceller.cancel(id);
      return reader.status(id);
    }),
    serve(DESCRIBE_PARENT, async (queue: QueueInternals, { id }) => {
      const parent = parentsOf(queue)?.describe(runOf(queue, id)) ?? null;
      // Children must not be published for a parent that a crash could undo.
      await queue.core.storage.synced({ onlyRemoved: false });
      return parent;
    }),
    serve(LIST_CHILDREN, async (queue: QueueInternals, { id, from, limit }) => {
      const page = await parentsOf(queue)?.page(runOf(queue, id), from, limit);
      queue.core.storage.refuseIfClosed();
      return page ?? null;
    }),
    serve(REPORT_CHILDREN, async (queue: QueueInternals, { fromQueueId, reports }) => {
      queue.core.atomically(() => parentsOf(queue)?.hear(fromQueueId, reports));
      await queue.core.storage.synced({ onlyRemoved: false });
      return null;
    }),
    serve(REPORT_PROGRESS, ({ components }: QueueInternals, { messageId, progress }) => {
      components.find(jobs)?.progress.report(messageId, progress);
      return null;
    }),
  ],
};

function readerOf({ components }: QueueInternals): JobReader | undefined {
  return components.find(jobs) && components.of(requests).reader;
}

function parentsOf({ components }: QueueInternals): Jobs['parents'] | undefined {
  return components.find(jobs)?.parents;
}

/** It is 0 if there is no such job. */
function runOf({ components }: QueueInternals, id: string): number {
  const own = components.of(jobs);
  const row = own.find(id);
  return row === NO_ROW ? 0 : own.store.index.run(row);
}
