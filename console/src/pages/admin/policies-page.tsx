import type { ReactNode } from 'react';
import { useApi } from '../../api/queries';
import { path, request, within } from '../../api/request';
import type { Policy } from '../../api/types';
import { Action } from '../../components/action';
import { type Answers, Choice, TextArea, TextField } from '../../components/fields';
import { FieldTable, Page } from '../../components/layout';
import { Empty, Loaded } from '../../components/loaded';
import { type Column, Table } from '../../components/table';
import { useVhostColumn, VhostField, VhostPicker } from '../../components/vhost';
import { useView } from '../../location';
import { useTag } from '../../shell/session';

const TARGETS = ['queues', 'classic_queues', 'quorum_queues', 'streams', 'exchanges', 'all'];

export function PoliciesPage(): ReactNode {
  const isAllowed = useTag('policymaker');
  const query = useApi<Policy[]>(within('policies', useView().view.vhost), {}, { enabled: isAllowed });
  const columns: Array<Column<Policy>> = [
    { title: 'Name', kind: 'name', cell: ({ name }) => name },
    useVhostColumn(),
    { title: 'Pattern', cell: ({ pattern }) => <code>{pattern}</code> },
    { title: 'Applies to', cell: (policy) => policy['apply-to'] },
    { title: 'Definition', cell: ({ definition }) => <FieldTable table={definition} /> },
    { title: 'Priority', kind: 'number', cell: ({ priority }) => priority },
    {
      title: 'Actions',
      kind: 'actions',
      cell: (policy) => (
        <>
          <PolicyForm policy={policy} />
          <Action
            label="Delete"
            title={`Delete the policy ${policy.name}?`}
            tone="danger"
            perform={() => remove(policy)}
          >
            <p>What it matches falls back at once to the next policy, or to its own arguments.</p>
          </Action>
        </>
      ),
    },
  ];
  const actions = isAllowed && (
    <>
      <VhostPicker />
      <PolicyForm />
    </>
  );
  return (
    <Page title="Policies" actions={actions}>
      {isAllowed ? (
        <div className="card">
          <Loaded query={query}>
            {(rows) => (
              <Table
                label="Policies"
                columns={columns}
                rows={rows}
                identify={({ vhost, name }) => [vhost, name]}
                empty="There are no policies."
              />
            )}
          </Loaded>
        </div>
      ) : (
        <Empty>This page needs the policymaker tag.</Empty>
      )}
    </Page>
  );
}

function PolicyForm({ policy }: { policy?: Policy }): ReactNode {
  const save = async (answers: Answers): Promise<string> => {
    const { vhost, name } = policy ?? { vhost: answers.text('vhost'), name: answers.text('name') };
    await request('PUT', path`policies/${vhost}/${name}`, {
      pattern: answers.text('pattern'),
      'apply-to': answers.text('target'),
      priority: Number(answers.text('priority')),
      definition: answers.table('definition'),
    });
    return `Saved the policy ${name}.`;
  };
  return (
    <Action
      label={policy ? 'Edit' : 'Add policy'}
      title={policy ? `Edit ${policy.name}` : 'Add a policy'}
      verb="Save"
      tone={policy ? undefined : 'primary'}
      perform={save}
    >
      {!policy && (
        <div className="row fields">
          <TextField label="Name" name="name" required />
          <VhostField />
        </div>
      )}
      <TextField
        label="Pattern"
        name="pattern"
        defaultValue={policy?.pattern}
        hint="A regular expression over names"
        required
      />
      <div className="row fields">
        <Choice label="Applies to" name="target" options={TARGETS} defaultValue={policy?.['apply-to']} />
        <TextField label="Priority" name="priority" type="number" defaultValue={policy?.priority ?? 0} />
      </div>
      <TextArea
        label="Definition"
        name="definition"
        rows={5}
        defaultValue={policy && JSON.stringify(policy.definition, null, 2)}
        hint='JSON, such as {"max-length": 100000}. A limit or a TTL also acts on the messages that are queued now.'
        required
      />
    </Action>
  );
}

async function remove({ vhost, name }: Policy): Promise<string> {
  await request('DELETE', path`policies/${vhost}/${name}`);
  return `Deleted the policy ${name}.`;
}
