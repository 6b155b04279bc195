import type { ReactNode } from 'react';
import { within } from '../../api/request';
import type { Consumer } from '../../api/types';
import { FieldTable } from '../../components/layout';
import { ConnectionLink, QueueLink } from '../../components/links';
import { Listing, LocalListing } from '../../components/listing';
import type { Column } from '../../components/table';
import { useView } from '../../location';

const COLUMNS: ReadonlyArray<Column<Consumer>> = [
  { title: 'Tag', kind: 'name', sort: 'consumer_tag', cell: (consumer) => consumer.consumer_tag },
  {
    title: 'Connection',
    kind: 'name',
    sort: 'channel_details.connection_name',
    cell: ({ channel_details: { connection_name: name, user_provided_name: client } }) =>
      name && <ConnectionLink name={name} client={client} />,
  },
  {
    title: 'Acks',
    sort: 'ack_required',
    cell: (consumer) => (consumer.ack_required ? 'manual' : 'automatic'),
  },
  { title: 'Arguments', cell: (consumer) => <FieldTable table={consumer.arguments} /> },
  {
    title: 'Prefetch',
    kind: 'number',
    sort: 'prefetch_count',
    cell: (consumer) => consumer.prefetch_count || 'no limit',
  },
];
const FIELDS = [
  'consumer_tag',
  'channel_details.connection_name',
  'channel_details.user_provided_name',
  'channel_details.user',
];
const TABLE = {
  label: 'Consumers',
  identify: (consumer: Consumer) => [consumer.channel_details.name, consumer.consumer_tag],
  empty: 'There are no consumers.',
};

export function Consumers(): ReactNode {
  return (
    <Listing<Consumer>
      {...TABLE}
      path={within('consumers', useView().view.vhost)}
      search={{ by: 'queue, tag, user or client', fields: ['queue.name', ...FIELDS] }}
      columns={[
        { title: 'Queue', kind: 'name', sort: 'queue.name', cell: ({ queue }) => <QueueLink {...queue} /> },
        ...COLUMNS,
      ]}
    />
  );
}

export function QueueConsumers({ consumers }: { consumers: Consumer[] }): ReactNode {
  return (
    <LocalListing
      {...TABLE}
      id="consumers"
      rows={consumers}
      search={{ by: 'tag, user or client', fields: FIELDS }}
      columns={COLUMNS}
    />
  );
}
