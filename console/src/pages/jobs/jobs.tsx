import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import { queuePath, statusOf } from '../../api/request';
import type { QueueDetails } from '../../api/types';
import { Card, Facts } from '../../components/layout';
import { queueUrl } from '../../components/links';
import { Empty, Loaded } from '../../components/loaded';
import { LinkedPager } from '../../components/pagers';
import { RelativeTime } from '../../components/relative-time';
import { type Column, PAGE_SIZE, Quantity, Table, type TableProps } from '../../components/table';
import { ViewInput } from '../../components/view-input';
import { count } from '../../format';
import { useView } from '../../location';
import { CancelJob } from './cancel-job';
import { type Job, JOB_STATES, jobPath, RESULT_CHARS } from './job';
import { JobProgress, OutcomeText, StateBadge } from './job-cells';
import { JobDialog, noSuchJob } from './job-dialog';
import { emptyText, StateFilter } from './list-controls';

export function Jobs({ queue }: { queue: QueueDetails }): ReactNode {
  const { find, job } = useView().view;
  const { jobs } = queue;
  return (
    <>
      {jobs && (
        <Facts
          as="figures"
          entries={[
            ['Unfinished', count(jobs.unfinished)],
            ['Completed', count(jobs.completed)],
            ['Failed', count(jobs.failed)],
            ['Cancelled', count(jobs.cancelled)],
          ]}
        />
      )}
      <Card title="Jobs">
        <div className="heading">
          <ViewInput
            parameter="find"
            resets="after"
            type="search"
            aria-label="Find by id"
            placeholder="Find by its whole id"
          />
          {!find && <StateFilter parameter="state" resets="after" states={JOB_STATES} />}
        </div>
        {find ? <FoundJob queue={queue} id={find} /> : <JobList queue={queue} />}
      </Card>
      {job && <JobDialog queue={queue} id={job} />}
    </>
  );
}

function FoundJob({ queue, id }: { queue: QueueDetails; id: string }): ReactNode {
  const query = useApi<Job>(jobPath(queue, id));
  if (statusOf(query.error) === 404) return <Empty>{noSuchJob(id)}</Empty>;
  return <Loaded query={query}>{(job) => <JobTable queue={queue} rows={[job]} empty="" />}</Loaded>;
}

function JobList({ queue }: { queue: QueueDetails }): ReactNode {
  const { view, change } = useView();
  const { state, after } = view;
  const descending = view.descending !== 'false';
  const query = useApi<{ items: Job[]; next_after: number | null }>(
    `${queuePath(queue)}/jobs`,
    { state, after, limit: PAGE_SIZE, newest_first: descending, truncate: RESULT_CHARS },
    { smooth: true },
  );
  return (
    <Loaded query={query}>
      {({ items, next_after: next }) => (
        <>
          <JobTable
            queue={queue}
            rows={items}
            empty={
              query.isPlaceholderData
                ? 'Loading…'
                : emptyText(state ? `${state} jobs` : 'jobs', after === undefined, next)
            }
            sorting={{
              order: { by: 'enqueued_at', descending },
              change: (order) => change({ descending: order.descending, after: undefined }),
            }}
          />
          <LinkedPager parameter="after" next={query.isPlaceholderData ? null : next} />
        </>
      )}
    </Loaded>
  );
}

function JobTable({
  queue,
  ...table
}: { queue: QueueDetails } & Pick<TableProps<Job>, 'rows' | 'empty' | 'sorting'>): ReactNode {
  const { view } = useView();
  const columns: Array<Column<Job>> = [
    {
      title: 'Job',
      kind: 'name',
      cell: ({ id }) => (
        <Link to={queueUrl(queue, { ...view, job: id })} replace>
          {id}
        </Link>
      ),
    },
    { title: 'State', cell: ({ state }) => <StateBadge state={state} /> },
    { title: 'Progress', kind: 'name', cell: (job) => <JobProgress job={job} /> },
    { title: 'Result or error', kind: 'name', cell: (job) => <OutcomeText outcome={job} /> },
    { title: 'Attempt', kind: 'number', cell: ({ attempt }) => <Quantity value={attempt} /> },
    {
      title: 'Enqueued',
      kind: 'number',
      sort: 'enqueued_at',
      cell: (job) => <RelativeTime epochMs={job.enqueued_at} />,
    },
    {
      title: 'Actions',
      kind: 'actions',
      hidden: !queue.allowed.read,
      cell: (job) => <CancelJob queue={queue} job={job} />,
    },
  ];
  return <Table label="Jobs" columns={columns} identify={({ id }) => id} {...table} />;
}
