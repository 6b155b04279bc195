import type { ReactNode } from 'react';
import { path, request } from '../../api/request';
import type { Permission, TopicPermission } from '../../api/types';
import { Action } from '../../components/action';
import { Card } from '../../components/layout';
import { Listing, useHasRows } from '../../components/listing';
import type { Column } from '../../components/table';
import { EditPermission, GrantAccess, RIGHTS } from './permission-form';

const OWNER: ReadonlyArray<Column<Pick<Permission, 'user' | 'vhost'>>> = [
  { title: 'User', kind: 'name', sort: 'user', cell: ({ user }) => user },
  { title: 'Virtual host', sort: 'vhost', cell: ({ vhost }) => vhost },
];

const pattern = (text: string | undefined, otherwise = 'nothing'): ReactNode =>
  text ? <code>{text}</code> : <span className="muted">{otherwise}</span>;

const COLUMNS: ReadonlyArray<Column<Permission>> = [
  ...OWNER,
  ...RIGHTS.map(({ field, title }) => ({
    title,
    sort: field,
    cell: (permission: Permission) =>
      pattern(permission[field], field === 'look' && permission.read ? 'as Read' : undefined),
  })),
  {
    title: 'Actions',
    kind: 'actions',
    cell: (permission) => (
      <>
        <EditPermission user={permission.user} vhost={permission.vhost} />
        <Action
          label="Revoke"
          title={`Revoke the access of ${permission.user} to ${permission.vhost}?`}
          tone="danger"
          perform={() => revoke(permission)}
        >
          <p>This takes effect on open connections too. No message is deleted.</p>
        </Action>
      </>
    ),
  },
];

export function Permissions(): ReactNode {
  return (
    <>
      <Card title="Permissions" actions={<GrantAccess />}>
        <Listing
          label="Permissions"
          path="permissions"
          search={{ by: 'user or virtual host', fields: ['user', 'vhost'] }}
          columns={COLUMNS}
          identify={({ user, vhost }) => [user, vhost]}
          empty="Nobody has access to a virtual host."
        />
      </Card>
      {useHasRows('topic-permissions') && <TopicPermissions />}
    </>
  );
}

function TopicPermissions(): ReactNode {
  return (
    <Card title="Topic permissions">
      <p className="muted">
        These also limit the routing keys that a user may use on an exchange. The command line sets them.
      </p>
      <Listing<TopicPermission>
        id="topics"
        label="Topic permissions"
        path="topic-permissions"
        search={{ by: 'user, virtual host or exchange', fields: ['user', 'vhost', 'exchange'] }}
        columns={[
          ...OWNER,
          { title: 'Exchange', kind: 'name', sort: 'exchange', cell: ({ exchange }) => exchange },
          { title: 'Write', sort: 'write', cell: ({ write }) => pattern(write) },
          { title: 'Read', sort: 'read', cell: ({ read }) => pattern(read) },
        ]}
        identify={({ user, vhost, exchange }) => [user, vhost, exchange]}
        empty="There are no topic permissions."
      />
    </Card>
  );
}

async function revoke({ user, vhost }: Permission): Promise<string> {
  await request('DELETE', path`permissions/${vhost}/${user}`);
  return `${user} has no access to ${vhost} any more.`;
}
