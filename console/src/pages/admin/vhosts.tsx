import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import { create, path, request } from '../../api/request';
import type { Depth, Vhost } from '../../api/types';
import { Action } from '../../components/action';
import { type Answers, TextField } from '../../components/fields';
import { Card } from '../../components/layout';
import { Listing } from '../../components/listing';
import { Loaded } from '../../components/loaded';
import { type Column, Quantity } from '../../components/table';
import { plural } from '../../format';
import { useView, withQuery } from '../../location';
import { messagesIn } from '../queues/queue-actions';
import { TracingSwitch } from '../trace-page';

const COLUMNS: ReadonlyArray<Column<Vhost>> = [
  {
    title: 'Name',
    sort: 'name',
    kind: 'name',
    cell: ({ name }) => <Link to={withQuery('/queues', { vhost: name })}>{name}</Link>,
  },
  { title: 'Description', sort: 'description', kind: 'name', cell: ({ description }) => description },
  { title: 'Tags', sort: 'tags', cell: ({ tags }) => tags.join(', ') },
  { title: 'Queue type', sort: 'default_queue_type', cell: (vhost) => vhost.default_queue_type },
  {
    title: 'Messages',
    sort: 'messages',
    kind: 'number',
    cell: (vhost) => (
      <>
        {vhost.unreachable_queues > 0 && 'at least '}
        <Quantity value={messagesIn(vhost)} />
      </>
    ),
  },
  { title: 'Tracing', sort: 'tracing', cell: ({ tracing }) => (tracing ? 'on' : 'off') },
  {
    title: 'Actions',
    kind: 'actions',
    cell: ({ name, tracing, protected_from_deletion: isProtected }) => (
      <>
        <TracingSwitch vhost={name} isOn={tracing} />
        {isProtected ? <small> protected from deletion</small> : <DeleteVhost name={name} />}
      </>
    ),
  },
];

export function Vhosts(): ReactNode {
  const add = (
    <Action label="Add virtual host" title="Add a virtual host" tone="primary" perform={addVhost}>
      <TextField label="Name" name="name" required />
      <TextField label="Description" name="description" />
    </Action>
  );
  return (
    <Card title="Virtual hosts" actions={add}>
      <Listing
        label="Virtual hosts"
        path="vhosts"
        search={{ by: 'name, description or tag', fields: ['name', 'description', 'tags'] }}
        columns={COLUMNS}
        identify={({ name }) => name}
        empty="There are no virtual hosts."
      />
    </Card>
  );
}

function DeleteVhost({ name }: { name: string }): ReactNode {
  const { view, change } = useView();
  const remove = async (): Promise<string> => {
    await request('DELETE', path`vhosts/${name}`);
    if (view.vhost === name) change({ vhost: undefined });
    return `Deleted the virtual host ${name}.`;
  };
  return (
    <Action label="Delete" title={`Delete the virtual host ${name}?`} tone="danger" perform={remove}>
      <Loss vhost={name} />
    </Action>
  );
}

function Loss({ vhost }: { vhost: string }): ReactNode {
  const columns = 'messages_ready,messages_unacknowledged,messages_delayed,messages_retrying';
  return (
    <Loaded query={useApi<Depth[]>(path`queues/${vhost}`, { columns })}>
      {(queues) => {
        const total = queues.reduce((sum, queue) => sum + messagesIn(queue), 0);
        const someUnreachable = queues.some((queue) => queue.messages_ready === undefined);
        return (
          <p>
            This deletes {plural(queues.length, 'queue')} and{' '}
            <strong>
              {someUnreachable && 'at least '}
              {plural(total, 'message')}
            </strong>{' '}
            for good, with the exchanges, policies and permissions, and closes its connections.
          </p>
        );
      }}
    </Loaded>
  );
}

async function addVhost(answers: Answers): Promise<string> {
  await create(path`vhosts/${answers.text('name')}`, {
    description: answers.text('description') || undefined,
  });
  return `Added the virtual host ${answers.text('name')}.`;
}
