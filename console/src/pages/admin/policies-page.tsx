import type { ReactNode } from 'react';
import { within } from '../../api/request';
import type { Coverage, Policy } from '../../api/types';
import { Badge, Card, FieldTable, Page } from '../../components/layout';
import { Listing, useHasRows } from '../../components/listing';
import { Empty } from '../../components/loaded';
import type { Column } from '../../components/table';
import { useAllowedHere, useVhostColumn, useVhostNames, VhostPicker } from '../../components/vhost';
import { count } from '../../format';
import { useView } from '../../location';
import { useTag } from '../../shell/session';
import { AddPolicy, DeletePolicy, EditPolicy } from './policy-actions';

export function PoliciesPage(): ReactNode {
  const actions = (
    <>
      <VhostPicker />
      {useAllowedHere('policies') && <AddPolicy />}
    </>
  );
  return (
    <Page title="Policies" actions={actions}>
      {useTag('policymaker') ? <Policies /> : <Empty>This page needs the policymaker tag.</Empty>}
      <OperatorPolicies />
    </Page>
  );
}

const TABLE = {
  refreshMs: 15_000,
  search: { by: 'name, pattern or definition', fields: ['name', 'pattern', 'definition'] },
  identify: ({ vhost, name }: Policy) => [vhost, name],
  empty: 'There are no policies.',
};

function useColumns<Row extends Policy>(appliesTo: Omit<Column<Row>, 'title'>): Array<Column<Row>> {
  return [
    { title: 'Name', kind: 'name', sort: 'name', cell: ({ name }) => name },
    useVhostColumn(),
    { title: 'Pattern', sort: 'pattern', cell: ({ pattern }) => <code>{pattern}</code> },
    { title: 'Applies to', ...appliesTo },
    { title: 'Definition', cell: ({ definition }) => <FieldTable table={definition} /> },
    { title: 'Priority', kind: 'number', sort: 'priority', cell: ({ priority }) => priority },
  ];
}

function Policies(): ReactNode {
  const governed = useVhostNames('policies');
  return (
    <div className="card">
      <Listing<Policy & Coverage>
        {...TABLE}
        label="Policies"
        path={within('policies', useView().view.vhost)}
        filter={{ coverage: true }}
        columns={[
          ...useColumns({ sort: 'applies_to', cell: coverage }),
          {
            title: 'Actions',
            kind: 'actions',
            cell: (policy) =>
              governed.includes(policy.vhost) && (
                <>
                  <EditPolicy policy={policy} />
                  <DeletePolicy policy={policy} />
                </>
              ),
          },
        ]}
      />
    </div>
  );
}

function OperatorPolicies(): ReactNode {
  const path = within('operator-policies', useView().view.vhost);
  const columns = useColumns({ sort: 'apply-to', cell: (policy) => policy['apply-to'] });
  return (
    useHasRows(path) && (
      <Card title="Operator policies">
        <p className="muted">No policy or argument raises these limits. The command line sets them.</p>
        <Listing {...TABLE} id="operator" label="Operator policies" path={path} columns={columns} />
      </Card>
    )
  );
}

function coverage({
  'apply-to': kinds,
  applies_to: applied,
  shadowed,
  shadowed_by: others,
}: Policy & Coverage): ReactNode {
  return (
    <>
      {kinds}: {applied > 0 ? count(applied) : <Badge tone="warn">nothing</Badge>}
      {shadowed > 0 && (
        <small className="clamped">
          shadowed on {count(shadowed)} by {others.join(', ')}
        </small>
      )}
    </>
  );
}
