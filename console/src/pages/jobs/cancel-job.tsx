import type { ReactNode } from 'react';
import { request } from '../../api/request';
import type { QueueDetails } from '../../api/types';
import { Action } from '../../components/action';
import { hasEnded, type Job, jobPath } from './job';

interface Props {
  readonly queue: QueueDetails;
  readonly job: Job;
  readonly label?: string;
}

export function CancelJob({ queue, job, label = 'Cancel' }: Props): ReactNode {
  if (!queue.allowed.read || hasEnded(job)) return null;
  const { id, state, children } = job;
  const perform = async (): Promise<string> => {
    const after = await request<Job>('POST', `${jobPath(queue, id)}/cancel`);
    if (after.state === 'cancelled') return `The job ${id} is cancelled.`;
    throw new Error(
      hasEnded(after)
        ? `The job ${id} had ${after.state} already, so nothing was cancelled.`
        : `The job ${id} has been enqueued again, and its new run is ${after.state}.`,
    );
  };
  return (
    <Action label={label} title={`Cancel the job ${id}?`} verb="Cancel job" tone="danger" perform={perform}>
      <p>
        {state === 'active'
          ? 'It is with a worker, which is told to stop. What that has done stays done, and there is no retry.'
          : 'This deletes its message for good. If it has started by then, its worker is told to stop.'}
        {children && children.ended < children.total && ' Its children are not cancelled.'}
      </p>
    </Action>
  );
}
