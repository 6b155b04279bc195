import type { ReactNode } from 'react';
import { path } from '../../api/request';
import type { Channel } from '../../api/types';
import { ConnectionLink } from '../../components/links';
import { Listing } from '../../components/listing';
import { type Column, Quantity } from '../../components/table';
import { useVhostColumn } from '../../components/vhost';
import { useView } from '../../location';

export const CHANNEL_COLUMNS: ReadonlyArray<Column<Channel>> = [
  { title: 'Channel', sort: 'number', cell: ({ number }) => number },
  {
    title: 'Mode',
    cell: ({ confirm, transactional }) => (confirm ? 'confirms' : transactional ? 'transactions' : 'plain'),
  },
  {
    title: 'Consumers',
    kind: 'number',
    sort: 'consumer_count',
    cell: (channel) => <Quantity value={channel.consumer_count} />,
  },
  {
    title: 'Prefetch',
    kind: 'number',
    sort: 'prefetch_count',
    cell: (channel) => channel.prefetch_count || 'no limit',
  },
  {
    title: 'Unacked',
    kind: 'number',
    sort: 'messages_unacknowledged',
    cell: (channel) => <Quantity value={channel.messages_unacknowledged} />,
  },
];

export function Channels(): ReactNode {
  const { vhost } = useView().view;
  return (
    <Listing<Channel>
      label="Channels"
      search={{ by: 'name, user or client', fields: ['name', 'user', 'user_provided_name'] }}
      path={vhost === undefined ? 'channels' : path`vhosts/${vhost}/channels`}
      columns={[
        {
          title: 'Connection',
          kind: 'name',
          sort: 'name',
          cell: (channel) => (
            <ConnectionLink name={channel.connection_details.name} client={channel.user_provided_name} />
          ),
        },
        { title: 'User', sort: 'user', cell: ({ user }) => user },
        useVhostColumn(),
        ...CHANNEL_COLUMNS,
      ]}
      identify={({ name }) => name}
      empty="No channel is open."
    />
  );
}
