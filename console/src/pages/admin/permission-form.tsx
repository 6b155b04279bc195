import { type ReactNode, useState } from 'react';
import { useApi } from '../../api/queries';
import { create, path } from '../../api/request';
import type { Permission, PermissionPreview, Right, User } from '../../api/types';
import { Action } from '../../components/action';
import { Editing, saveEdit } from '../../components/editing';
import { type Answers, Choice, TextField } from '../../components/fields';
import { Facts } from '../../components/layout';
import { Loaded } from '../../components/loaded';
import { Preview } from '../../components/preview';
import { VhostField } from '../../components/vhost';
import { plural } from '../../format';

type Patterns = Partial<Record<Right, string>>;

export const RIGHTS = [
  {
    field: 'configure',
    title: 'Configure',
    hint: 'Creates and deletes queues and exchanges, and pauses queues.',
  },
  {
    field: 'write',
    title: 'Write',
    hint: 'Publishes to exchanges, and binds to queues. Publishing straight to a queue takes amq.default.',
  },
  {
    field: 'read',
    title: 'Read',
    hint: 'Sees and consumes messages, and also deletes, purges and redrives them. Binds from exchanges.',
  },
  {
    field: 'look',
    title: 'Look',
    hint: 'Sees messages in the console and the HTTP API, and changes nothing. Read includes it.',
  },
] as const;

const PRESETS: Record<string, Patterns> = {
  Everything: { configure: '.*', write: '.*', read: '.*' },
  'Publishing and consuming': { write: '.*', read: '.*' },
  'Looking only': { look: '.*' },
};

const patternsOf = (answers: Answers): Patterns =>
  Object.fromEntries(RIGHTS.map(({ field }) => [field, answers.text(field)]));

export function GrantAccess(): ReactNode {
  const grant = async (answers: Answers): Promise<string> => {
    const [user, vhost] = [answers.text('user'), answers.text('vhost')];
    await create(path`permissions/${vhost}/${user}`, patternsOf(answers));
    return `Gave ${user} access to ${vhost}.`;
  };
  return (
    <Action label="Grant access" title="Grant access" verb="Save" tone="primary" perform={grant}>
      <div className="row fields">
        <UserField />
        <VhostField />
      </div>
      <Rights />
    </Action>
  );
}

function UserField(): ReactNode {
  return (
    <Loaded query={useApi<User[]>('users', { columns: 'name' })}>
      {(users) => <Choice label="User" name="user" options={users.map(({ name }) => name)} required />}
    </Loaded>
  );
}

export function EditPermission({ user, vhost }: Pick<Permission, 'user' | 'vhost'>): ReactNode {
  const url = path`permissions/${vhost}/${user}`;
  const save = async (answers: Answers): Promise<string> => {
    await saveEdit(url, patternsOf(answers), answers);
    return `Set the permissions of ${user} in ${vhost}.`;
  };
  return (
    <Action label="Edit" title={`Permissions of ${user} in ${vhost}`} verb="Save" perform={save}>
      <Editing<Permission> path={url}>{(current) => <Rights current={current} />}</Editing>
    </Action>
  );
}

function Rights({ current }: { current?: Permission }): ReactNode {
  const presets: Record<string, Patterns> = { ...(current && { 'What they have now': current }), ...PRESETS };
  const [preset, setPreset] = useState(Object.keys(presets)[0]!);
  const ask = (answers: Answers): { url: string; body: object } => ({
    url: path`previews/${current?.vhost ?? answers.text('vhost')}/permission`,
    body: patternsOf(answers),
  });
  return (
    <>
      <Choice
        label="Start from"
        options={Object.keys(presets)}
        value={preset}
        onChange={({ target }) => setPreset(target.value)}
        hint="Each right is a regular expression, which matches anywhere in a name unless it has ^ and $. An empty one allows nothing."
      />
      {RIGHTS.map(({ field, title, hint }) => (
        <TextField
          key={preset + field}
          label={title}
          name={field}
          hint={hint}
          defaultValue={presets[preset]![field]}
        />
      ))}
      <Preview<PermissionPreview> of={{ ask }}>
        {(preview) => (
          <Facts
            entries={RIGHTS.map(({ field, title }) => [`${title} matches`, matched(field, preview[field])])}
          />
        )}
      </Preview>
    </>
  );
}

function matched(right: Right, { queues, exchanges, messages, names }: PermissionPreview[Right]): ReactNode {
  if (queues + exchanges === 0) return <span className="muted">nothing</span>;
  const deletes = messages > 0 && (right === 'configure' || right === 'read');
  return (
    <>
      {plural(queues, 'queue')} and {plural(exchanges, 'exchange')}
      {deletes && `, with ${plural(messages, 'message')} that they could delete`}
      <small className="clamped">
        {names.join(', ')}
        {names.length < queues + exchanges && '…'}
      </small>
    </>
  );
}
