import type { ReactNode } from 'react';
import { useApi } from '../../api/queries';
import { statusOf } from '../../api/request';
import type { QueueDetails } from '../../api/types';
import { Modal } from '../../components/dialogs';
import { Facts } from '../../components/layout';
import { Empty, Loaded } from '../../components/loaded';
import { DatedTime } from '../../components/relative-time';
import { count } from '../../format';
import { useView } from '../../location';
import { CancelJob } from './cancel-job';
import { type Job, jobPath } from './job';
import { JobProgress, percentOf, StateBadge } from './job-cells';
import { JobChildren, NO_CHILD_VIEW } from './job-children';

export const noSuchJob = (id: string): string => `No job has the id “${id}”, or its record has expired.`;

export function JobDialog({ queue, id }: { queue: QueueDetails; id: string }): ReactNode {
  const { change } = useView();
  const query = useApi<Job>(jobPath(queue, id));
  const close = (): void => change({ job: undefined, ...NO_CHILD_VIEW });
  return (
    <Modal title={`Job ${id}`} close={close} wide>
      <div className="row">
        <button onClick={close}>Close</button>
        {query.isSuccess && <CancelJob queue={queue} job={query.data} label="Cancel job" />}
      </div>
      {statusOf(query.error) === 404 ? (
        <Empty>{noSuchJob(id)}</Empty>
      ) : (
        <Loaded query={query}>{(job) => <Details queue={queue} job={job} />}</Loaded>
      )}
    </Modal>
  );
}

function Details({ queue, job }: { queue: QueueDetails; job: Job }): ReactNode {
  const { state, error, attempt, progress, result, children } = job;
  const time = (epochMs: number | null): ReactNode => (epochMs ? <DatedTime epochMs={epochMs} /> : undefined);
  return (
    <>
      {error && <p className={`notice ${state === 'failed' ? 'bad' : 'warn'}`}>{error}</p>}
      <Facts
        entries={[
          ['State', <StateBadge state={state} />],
          ['Progress', percentOf(job) === undefined ? undefined : <JobProgress job={job} />],
          ['Attempt', attempt === 0 ? 'none yet' : count(attempt)],
          ['Enqueued', time(job.enqueued_at)],
          ['Due', time(job.due_at)],
          ['Started', time(job.started_at)],
          ['Ended', time(job.ended_at)],
          ['Result', state === 'completed' && result === null ? 'none' : undefined],
        ]}
      />
      <Json title="Result" value={result} />
      <Json title="Last reported progress" value={progress} />
      {children && <JobChildren queue={queue} id={job.id} {...children} />}
    </>
  );
}

function Json({ title, value }: { title: string; value: unknown }): ReactNode {
  if (value === null) return null;
  return (
    <>
      <h3>{title}</h3>
      <pre className="body JSON" role="group" aria-label={title} tabIndex={0}>
        {JSON.stringify(value, undefined, 2)}
      </pre>
    </>
  );
}
