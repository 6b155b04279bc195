import { type ReactNode, use } from 'react';
import { Link, useNavigate } from 'react-router';
import { useApi } from '../../api/queries';
import { path, request } from '../../api/request';
import type { Channel, Connection } from '../../api/types';
import { Action } from '../../components/action';
import { Badge, Card, Facts, FieldTable, Page } from '../../components/layout';
import { ConnectionLink } from '../../components/links';
import { Listing, LocalListing } from '../../components/listing';
import { Loaded } from '../../components/loaded';
import { Quantity } from '../../components/table';
import { useVhostColumn } from '../../components/vhost';
import { RelativeTime } from '../../components/relative-time';
import { moment, plural, valueText, yesNo } from '../../format';
import { useView } from '../../location';
import { hasTag, useIsCluster, UserContext } from '../../shell/session';
import { CHANNEL_COLUMNS } from './channels';

export function Connections(): ReactNode {
  const { vhost } = useView().view;
  return (
    <Listing<Connection>
      label="Connections"
      search={{
        by: 'name, user or client',
        fields: ['name', 'user', 'user_provided_name', 'client_properties.product'],
      }}
      path={vhost === undefined ? 'connections' : path`vhosts/${vhost}/connections`}
      columns={[
        {
          title: 'Name',
          kind: 'name',
          sort: 'name',
          cell: ({ name, client_properties: client }) => (
            <ConnectionLink
              name={name}
              client={valueText(client?.connection_name ?? client?.product ?? '')}
            />
          ),
        },
        {
          title: 'State',
          sort: 'state',
          cell: ({ state }) => <Badge tone={state === 'running' ? 'good' : 'warn'}>{state}</Badge>,
        },
        { title: 'User', sort: 'user', cell: ({ user }) => user },
        useVhostColumn(),
        { title: 'Node', sort: 'node', cell: ({ node }) => node, hidden: !useIsCluster() },
        {
          title: 'Protocol',
          sort: 'protocol',
          cell: ({ protocol }) => <span className="unbroken">{protocol}</span>,
        },
        {
          title: 'Channels',
          kind: 'number',
          sort: 'channels',
          cell: ({ channels }) => <Quantity value={channels} />,
        },
        {
          title: 'Unacked',
          kind: 'number',
          sort: 'messages_unacknowledged',
          cell: (connection) => <Quantity value={connection.messages_unacknowledged} />,
        },
        {
          title: 'Opened',
          kind: 'number',
          sort: 'connected_at',
          cell: ({ connected_at }) => <RelativeTime epochMs={connected_at} />,
        },
      ]}
      identify={({ name }) => name}
      empty="No client is connected."
    />
  );
}

export function ConnectionPage(): ReactNode {
  const { name = '' } = useView().view;
  const navigate = useNavigate();
  const connection = useApi<Connection>(path`connections/${name}`);
  const channels = useApi<Channel[]>(path`connections/${name}/channels`);
  const close = async (): Promise<string> => {
    await request('DELETE', path`connections/${name}`);
    await navigate('/connections');
    return `Closed ${name}.`;
  };
  const held = (channels.data ?? []).reduce((sum, channel) => sum + channel.messages_unacknowledged, 0);
  const me = use(UserContext);
  const mayClose = hasTag(me, 'administrator') || connection.data?.user === me.name;
  const actions = channels.isSuccess && mayClose && (
    <Action label="Close connection" title="Close this connection?" tone="danger" perform={close}>
      <p>
        It holds <strong>{plural(held, 'unacked message')}</strong>, which will be delivered again. The client
        may reconnect.
      </p>
    </Action>
  );
  return (
    <Page key={name} title={name} above={<Link to="/connections">Connections</Link>} actions={actions}>
      <Loaded query={connection}>
        {(details) => (
          <>
            <Card title="Channels">
              <Loaded query={channels}>
                {(rows) => (
                  <LocalListing
                    search={{ by: 'number', fields: ['number'] }}
                    label="Channels"
                    columns={CHANNEL_COLUMNS}
                    rows={rows}
                    identify={(row) => row.name}
                    empty="It has no channels."
                  />
                )}
              </Loaded>
            </Card>
            <Card title="Details">
              <Facts
                entries={[
                  ['State', details.state],
                  ['User', details.user],
                  ['Virtual host', details.vhost],
                  ['Node', details.node],
                  ['Protocol', details.protocol],
                  ['TLS', yesNo(details.ssl)],
                  ['Heartbeat', details.timeout ? `${details.timeout} s` : 'off'],
                  ['Opened', moment(details.connected_at)],
                  ['Client', <FieldTable table={details.client_properties} />],
                ]}
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
