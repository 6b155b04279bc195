import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import { queuePath } from '../../api/request';
import type { ErrorGroups, QueueDetails } from '../../api/types';
import { Card } from '../../components/layout';
import { queueUrl } from '../../components/links';
import { LocalListing } from '../../components/listing';
import { Loaded } from '../../components/loaded';
import type { Column } from '../../components/table';
import { count, plural } from '../../format';
import { mayRedrive } from './message-actions';
import { errorLabel, Redrives, StartRedrive } from './redrives';
import { useCatchUp } from './use-catch-up';

/** Grouping reads the queue, so the more that has, the more seldom it is repeated. */
const PAUSE_MS_PER_MESSAGE = 0.5;

export function DeadLetters({ queue }: { queue: QueueDetails }): ReactNode {
  const query = useApi<ErrorGroups>(`${queuePath(queue)}/errors`, {}, { refreshMs: false });
  const { groups = [], scanned = 0, complete } = query.data ?? {};
  const ready = queue.messages_ready ?? 0;
  useCatchUp(query, complete ? ready !== scanned : ready < scanned, scanned * PAUSE_MS_PER_MESSAGE);
  const columns: Array<Column<ErrorGroups['groups'][number]>> = [
    {
      title: 'Error',
      kind: 'name',
      sort: 'error',
      cell: ({ error }) => (
        <Link className="clamped" to={queueUrl(queue, { tab: 'ready', error })}>
          {errorLabel(error)}
        </Link>
      ),
    },
    { title: 'Messages', kind: 'number', sort: 'count', cell: (group) => count(group.count) },
    {
      title: 'Actions',
      kind: 'actions',
      hidden: !mayRedrive(queue),
      cell: (group) => (
        <StartRedrive queue={queue} error={group.error} total={group.count} isAtLeast={!complete} />
      ),
    },
  ];
  return (
    <Card
      title="By error"
      actions={mayRedrive(queue) && ready > 0 && <StartRedrive queue={queue} total={ready} />}
    >
      {queue.type !== 'stream' && <Redrives queue={queue} />}
      <Loaded query={query}>
        {() => (
          <>
            <LocalListing
              id="errors"
              label="Errors"
              columns={columns}
              rows={groups}
              identify={({ error }) => error}
              search={{ by: 'error', fields: ['error'] }}
              order={{ by: 'count', descending: true }}
              empty={ready > 0 ? 'Reading the dead letters…' : 'There are no dead letters.'}
            />
            {!complete && (
              <p className="muted">There are more: these are from the first {plural(scanned, 'message')}.</p>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
