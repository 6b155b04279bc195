import type { ReactNode } from 'react';
import { useApi } from '../../api/queries';
import { queuePath } from '../../api/request';
import type { Hold, QueueDetails } from '../../api/types';
import { Badge, Card } from '../../components/layout';
import { Listing, MAX_QUEUE_LIST_OFFSET } from '../../components/listing';
import { type Column, Quantity } from '../../components/table';
import { HOLDS } from './holds';

interface FairKey {
  key: string | null;
  messages_ready: number;
  messages_unacknowledged: number;
  held_by: Hold | null;
}

const counted = (title: string, field: 'messages_ready' | 'messages_unacknowledged'): Column<FairKey> => ({
  title,
  kind: 'number',
  sort: field,
  cell: (key) => <Quantity value={key[field]} />,
});

const COLUMNS: ReadonlyArray<Column<FairKey>> = [
  {
    title: 'Key',
    kind: 'name',
    sort: 'key',
    cell: ({ key }) =>
      key === null ? <em className="muted">without a key</em> : <span className="clamped">{key}</span>,
  },
  { title: 'Held by', cell: ({ held_by: hold }) => hold && <Badge tone="warn">{HOLDS[hold].label}</Badge> },
  counted('Ready', 'messages_ready'),
  counted('Unacked', 'messages_unacknowledged'),
];

export function FairKeys({ queue }: { queue: QueueDetails }): ReactNode {
  const path = `${queuePath(queue)}/fair-keys`;
  const isFinding = useApi<{ complete: boolean }>(path, { limit: 1 }).data?.complete === false;
  return (
    <Card title="Fair keys">
      {isFinding && (
        <p className="notice warn" role="status">
          The queue has just opened, and is still reading its messages to find their keys. Until then this
          list is incomplete, and nothing is delivered.
        </p>
      )}
      <Listing
        path={path}
        maxOffset={MAX_QUEUE_LIST_OFFSET}
        label="Fair keys"
        search={{ by: 'key', fields: ['key'] }}
        order={{ by: 'messages_ready', descending: true }}
        columns={COLUMNS}
        identify={({ key }) => key}
        empty="No key has ready or unacked messages."
      />
    </Card>
  );
}
