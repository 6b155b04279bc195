import type { ReactNode } from 'react';
import { create, path, request } from '../../api/request';
import type { Policy, PolicyPreview } from '../../api/types';
import { Action } from '../../components/action';
import { Editing, saveEdit } from '../../components/editing';
import { type Answers, Choice, TextArea, TextField } from '../../components/fields';
import { Preview, type Previewer, requireConsent } from '../../components/preview';
import { Quantity, Table } from '../../components/table';
import { VhostField } from '../../components/vhost';
import { count, plural } from '../../format';

const TARGETS = ['queues', 'classic_queues', 'quorum_queues', 'streams', 'exchanges', 'all'];

type Named = Pick<Policy, 'vhost' | 'name'>;

const policyPath = ({ vhost, name }: Named): string => path`policies/${vhost}/${name}`;
const namedIn = (answers: Answers): Named => ({ vhost: answers.text('vhost'), name: answers.text('name') });

const policyOf = (answers: Answers): object => ({
  pattern: answers.text('pattern'),
  'apply-to': answers.text('target'),
  priority: Number(answers.text('priority')),
  definition: answers.table('definition'),
});

function risks({
  messages_dropped: dropped,
  is_exact: isExact,
  unreachable_queues: unknown,
  warnings,
}: PolicyPreview): string[] {
  return [
    dropped > 0 && `This would drop ${isExact ? '' : 'about '}${plural(dropped, 'message')}.`,
    unknown > 0 && `What this would drop is unknown for ${plural(unknown, 'queue')} that cannot be reached.`,
    ...warnings,
  ].filter((risk) => risk !== false);
}

/** Without `existing`, the form names the policy. */
function saving(existing?: Named): Previewer<PolicyPreview> {
  const ask: Previewer<PolicyPreview>['ask'] = (answers) => {
    const { vhost, name } = existing ?? namedIn(answers);
    if (!answers.text('pattern')) return undefined;
    return { url: path`previews/${vhost}/policy`, body: { name, policy: policyOf(answers) } };
  };
  return { ask, risks };
}

export function AddPolicy(): ReactNode {
  const add = async (answers: Answers): Promise<string> => {
    await requireConsent(saving(), answers);
    await create(policyPath(namedIn(answers)), policyOf(answers));
    return `Added the policy ${answers.text('name')}.`;
  };
  return (
    <Action label="Add policy" title="Add a policy" verb="Save" tone="primary" perform={add}>
      <div className="row fields">
        <TextField label="Name" name="name" required />
        <VhostField needs="policies" />
      </div>
      <PolicyFields />
    </Action>
  );
}

export function EditPolicy({ policy }: { policy: Named }): ReactNode {
  const save = async (answers: Answers): Promise<string> => {
    await requireConsent(saving(policy), answers);
    await saveEdit(policyPath(policy), policyOf(answers), answers);
    return `Saved the policy ${policy.name}.`;
  };
  return (
    <Action label="Edit" title={`Edit ${policy.name}`} verb="Save" perform={save}>
      <Editing<Policy> path={policyPath(policy)}>{(current) => <PolicyFields policy={current} />}</Editing>
    </Action>
  );
}

export function DeletePolicy({ policy: { vhost, name } }: { policy: Named }): ReactNode {
  const deleting = {
    ask: () => ({ url: path`previews/${vhost}/policy`, body: { name, policy: null } }),
    risks,
  };
  const remove = async (answers: Answers): Promise<string> => {
    await requireConsent(deleting, answers);
    await request('DELETE', policyPath({ vhost, name }));
    return `Deleted the policy ${name}.`;
  };
  return (
    <Action label="Delete" title={`Delete the policy ${name}?`} tone="danger" perform={remove}>
      <p>What it applies to falls back at once to the next policy, or to its own arguments.</p>
      <Preview of={deleting}>
        {(preview) => <Affected preview={preview} empty="It applies to nothing." />}
      </Preview>
    </Action>
  );
}

function PolicyFields({ policy }: { policy?: Policy }): ReactNode {
  return (
    <>
      <TextField
        label="Pattern"
        name="pattern"
        defaultValue={policy?.pattern}
        hint="A regular expression, which matches anywhere in a name unless it has ^ and $."
        required
      />
      <div className="row fields">
        <Choice label="Applies to" name="target" options={TARGETS} defaultValue={policy?.['apply-to']} />
        <TextField label="Priority" name="priority" type="number" defaultValue={policy?.priority ?? 0} />
      </div>
      <TextArea
        label="Definition"
        name="definition"
        defaultValue={policy && JSON.stringify(policy.definition, null, 2)}
        hint='JSON, such as {"max-length": 100000}. A limit also acts on the messages that are queued now, and a TTL only on new ones.'
        required
      />
      <Preview of={saving(policy)}>
        {(preview) => <Affected preview={preview} empty="It matches nothing." />}
      </Preview>
    </>
  );
}

function Affected({ preview, empty }: { preview: PolicyPreview; empty: string }): ReactNode {
  const total = preview.applies_to + preview.shadowed + preview.released;
  return (
    <>
      <Table
        label="What it affects"
        columns={[
          {
            title: 'Name',
            kind: 'name',
            cell: ({ name, kind }) => (
              <>
                {name} <small>{kind}</small>
              </>
            ),
          },
          { title: 'Effect', cell: effect },
          {
            title: 'Drops',
            kind: 'number',
            cell: ({ messages_dropped: dropped, cause }) => (
              <>
                <Quantity value={dropped} /> <small>{cause && `by ${cause}`}</small>
              </>
            ),
          },
        ]}
        rows={preview.items}
        identify={({ kind, name }) => [kind, name]}
        empty={empty}
      />
      {total > preview.items.length && (
        <p className="muted">
          These are {preview.items.length} of {count(total)}, those that lose most first.
        </p>
      )}
    </>
  );
}

function effect({ outcome, policy, previous_policy: previous }: PolicyPreview['items'][number]): string {
  if (outcome === 'shadowed') return `none: shadowed by ${policy}`;
  if (outcome === 'released') return `falls back to ${policy ?? 'its arguments'}`;
  return previous === null || previous === policy ? 'applies' : `replaces ${previous}`;
}
