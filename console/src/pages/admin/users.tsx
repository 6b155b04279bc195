import { type ReactNode, use, useState } from 'react';
import { useApi } from '../../api/queries';
import { create, path, request } from '../../api/request';
import type { Paged, User } from '../../api/types';
import { Action } from '../../components/action';
import { Editing, saveEdit } from '../../components/editing';
import { type Answers, Check, TextField } from '../../components/fields';
import { Card } from '../../components/layout';
import { Listing } from '../../components/listing';
import { plural } from '../../format';
import { withQuery } from '../../location';
import { UserContext } from '../../shell/session';

const TAGS: Record<string, string> = {
  management: 'may use the console, in their own virtual hosts',
  policymaker: 'may also set policies',
  monitoring: 'may also see all connections and the nodes',
  administrator: 'may do everything',
};

export function Users(): ReactNode {
  const isLastAdministrator = useLastAdministrator();
  const add = (
    <Action label="Add user" title="Add a user" verb="Save" tone="primary" perform={addUser}>
      <TextField label="Name" name="name" required />
      <TextField label="Password" name="password" type="password" autoComplete="new-password" required />
      <Tags tags={[]} />
    </Action>
  );
  return (
    <Card title="Users" actions={add}>
      <Listing<User>
        label="Users"
        path="users"
        search={{ by: 'name or tag', fields: ['name', 'tags'] }}
        columns={[
          { title: 'Name', kind: 'name', sort: 'name', cell: ({ name }) => name },
          {
            title: 'Tags',
            sort: 'tags',
            cell: ({ tags }) => tags.join(', ') || <span className="muted">none</span>,
          },
          {
            title: 'Actions',
            kind: 'actions',
            cell: (user) => (
              <>
                <EditUser name={user.name} />
                {isLastAdministrator(user) ? (
                  <small> the last administrator</small>
                ) : (
                  <DeleteUser name={user.name} />
                )}
              </>
            ),
          },
        ]}
        identify={({ name }) => name}
        empty="There are no users."
      />
    </Card>
  );
}

function useLastAdministrator(): (user: User) => boolean {
  // The quotes of the list's JSON keep a longer tag from matching.
  const search = { search: '"administrator"', search_in: 'tags', page: 1, page_size: 1, columns: 'name' };
  const administrators = useApi<Paged<User>>('users', search).data?.filtered_count ?? 1;
  return ({ tags }) => administrators === 1 && tags.includes('administrator');
}

function Tags({ tags }: { tags: string[] }): ReactNode {
  return [...new Set([...Object.keys(TAGS), ...tags])].map((tag) => (
    <Check
      key={tag}
      label={Object.hasOwn(TAGS, tag) ? `${tag}: ${TAGS[tag]}` : tag}
      name="tags"
      value={tag}
      defaultChecked={tags.includes(tag)}
    />
  ));
}

async function addUser(answers: Answers): Promise<string> {
  const name = answers.text('name');
  await create(path`users/${name}`, { password: answers.text('password'), tags: answers.all('tags') });
  return `Added the user ${name}.`;
}

function EditUser({ name }: { name: string }): ReactNode {
  const save = async (answers: Answers): Promise<string> => {
    const closes = answers.checked('close');
    const url = withQuery(path`users/${name}`, { close_connections: closes || undefined });
    await saveEdit(
      url,
      { password: answers.text('password') || undefined, tags: answers.all('tags') },
      answers,
    );
    return `Saved the user ${name}${closes ? ', and closed their connections' : ''}.`;
  };
  return (
    <Action label="Edit" title={`Edit ${name}`} verb="Save" perform={save}>
      <Editing<User> path={path`users/${name}`}>
        {({ tags }) => (
          <>
            <NewPassword user={name} />
            <Tags tags={tags} />
          </>
        )}
      </Editing>
    </Action>
  );
}

function NewPassword({ user }: { user: string }): ReactNode {
  const [isGiven, setGiven] = useState(false);
  const isOwn = use(UserContext).name === user;
  const open = useApi<Paged<unknown>>(path`connections/username/${user}`, { page: 1, page_size: 1 }).data
    ?.filtered_count;
  return (
    <>
      <TextField
        label="Password"
        name="password"
        type="password"
        autoComplete="new-password"
        hint={`Leave it empty to keep the current one.${isOwn ? ' A new one logs you out.' : ''}`}
        onChange={({ target }) => setGiven(target.value !== '')}
      />
      {isGiven && !!open && (
        <Check label={`Close ${plural(open, 'connection')} that the old password opened`} name="close" />
      )}
    </>
  );
}

function DeleteUser({ name }: { name: string }): ReactNode {
  const remove = async (): Promise<string> => {
    await request('DELETE', path`users/${name}`);
    return `Deleted the user ${name}.`;
  };
  return (
    <Action label="Delete" title={`Delete the user ${name}?`} tone="danger" perform={remove}>
      {use(UserContext).name === name && <p className="notice warn">This is you, so it logs you out.</p>}
      <p>
        This removes their permissions and closes their connections. Unacked messages go back to their queues.
      </p>
    </Action>
  );
}
