import type { ReactNode } from 'react';
import { Link, useNavigate } from 'react-router';
import { useApi } from '../../api/queries';
import { path, request } from '../../api/request';
import type { Channel, Connection } from '../../api/types';
import { Action } from '../../components/action';
import { Badge, Card, Facts, FieldTable, Page } from '../../components/layout';
import { ConnectionLink } from '../../components/links';
import { Listing } from '../../components/listing';
import { Loaded } from '../../components/loaded';
import { Quantity, Table } from '../../components/table';
import { useVhostColumn } from '../../components/vhost';
import { fromNow, moment, plural, valueText, yesNo } from '../../format';
import { useView } from '../../location';
import { useIsCluster } from '../../shell/session';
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
          title: 'Opened',
          kind: 'number',
          sort: 'connected_at',
          cell: ({ connected_at }) => fromNow(connected_at),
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
  const actions = channels.isSuccess && (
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
                  <Table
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
