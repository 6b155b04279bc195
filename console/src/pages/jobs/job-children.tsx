import { Fragment, type ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import type { QueueDetails } from '../../api/types';
import { queueUrl } from '../../components/links';
import { Loaded } from '../../components/loaded';
import { LinkedPager } from '../../components/pagers';
import { type Column, PAGE_SIZE, Table } from '../../components/table';
import { ViewInput } from '../../components/view-input';
import { count } from '../../format';
import { useView } from '../../location';
import { END_STATES, jobPath, type Outcome, RESULT_CHARS } from './job';
import { OutcomeText, StateBadge } from './job-cells';
import { emptyText, StateFilter } from './list-controls';

const [SEARCH, STATE, FROM] = ['children.search', 'children.state', 'children.from'];
export const NO_CHILD_VIEW = { [SEARCH]: undefined, [STATE]: undefined, [FROM]: undefined };

/** One that was lost with its queue has no `queue` and no `id`. */
interface Child extends Outcome {
  position: number;
  queue?: string;
  id?: string;
}

interface ChildPage {
  items: Child[];
  next_from: number | null;
  queues: Array<{ name: string; children: number }>;
}

interface Props {
  readonly queue: QueueDetails;
  readonly id: string;
  readonly total: number;
  readonly ended: number;
}

export function JobChildren({ queue, id, total, ended }: Props): ReactNode {
  const { [SEARCH]: search, [STATE]: state, [FROM]: from } = useView().view;
  const query = useApi<ChildPage>(`${jobPath(queue, id)}/children`, {
    search,
    state,
    from,
    limit: PAGE_SIZE,
    truncate: RESULT_CHARS,
  });
  const jobsUrl = (name: string, job?: string): string =>
    queueUrl({ vhost: queue.vhost, name }, { tab: 'jobs', job });
  const columns: Array<Column<Child>> = [
    {
      title: 'Child',
      kind: 'name',
      cell: (child) =>
        child.queue === undefined ? (
          `At position ${child.position}`
        ) : (
          <Link to={jobsUrl(child.queue, child.id)}>{child.id}</Link>
        ),
    },
    { title: 'Queue', kind: 'name', cell: (child) => child.queue },
    { title: 'State', cell: (child) => <StateBadge state={child.state} /> },
    { title: 'Result or error', kind: 'name', cell: (child) => <OutcomeText outcome={child} /> },
  ];
  const nouns = `${state ?? 'ended'} children${search ? ` with “${search}”` : ''}`;
  return (
    <>
      <h3>
        Children{' '}
        <small>
          {count(ended)} of {count(total)} ended
        </small>
      </h3>
      <div className="heading">
        <ViewInput
          parameter={SEARCH}
          resets={FROM}
          type="search"
          aria-label="Search by id or error"
          placeholder="Search by id or error"
        />
        <StateFilter parameter={STATE} resets={FROM} states={END_STATES} />
      </div>
      <Loaded query={query}>
        {({ items, next_from: next, queues }) => (
          <>
            {ended < total && (
              <p className="muted">
                Those that have not ended are among the jobs of{' '}
                {queues.map(({ name }, index) => (
                  <Fragment key={name}>
                    {index > 0 && ', '}
                    <Link to={jobsUrl(name)}>{name}</Link>
                  </Fragment>
                ))}
                , if they have been enqueued.
              </p>
            )}
            <Table
              label="Children"
              columns={columns}
              rows={items}
              identify={({ position }) => position}
              empty={emptyText(nouns, from === undefined, next)}
            />
            <LinkedPager parameter={FROM} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
