import type { ReactNode } from 'react';
import { create, path, request } from '../../api/request';
import type { Binding } from '../../api/types';
import { Action } from '../../components/action';
import { type Answers, Choice, TextArea, TextField } from '../../components/fields';
import { FieldTable } from '../../components/layout';
import { ExchangeLink, QueueLink } from '../../components/links';
import { Listing } from '../../components/listing';
import type { Column } from '../../components/table';

function between(vhost: string, source: string, type: string, destination: string): string {
  return path`bindings/${vhost}/e/${source}/${type === 'queue' ? 'q' : 'e'}/${destination}`;
}

const ENDS: Record<'source' | 'destination', Column<Binding>> = {
  source: {
    title: 'From',
    sort: 'source',
    kind: 'name',
    cell: ({ vhost, source }) => <ExchangeLink vhost={vhost} name={source} />,
  },
  destination: {
    title: 'To',
    sort: 'destination',
    kind: 'name',
    cell: ({ vhost, destination, destination_type: type }) => {
      const Destination = type === 'queue' ? QueueLink : ExchangeLink;
      return (
        <>
          <Destination vhost={vhost} name={destination} /> <small>{type}</small>
        </>
      );
    },
  },
};

type Row = Binding & { allowed: { unbind: boolean } };

export function Bindings({ path: list, show }: { path: string; show: keyof typeof ENDS }): ReactNode {
  return (
    <Listing<Row>
      id={show}
      label={`Bindings by ${show}`}
      path={list}
      filter={{ allowed: true }}
      refreshMs={15_000}
      search={{ by: 'name, key or argument', fields: [show, 'routing_key', 'arguments'] }}
      columns={[
        ENDS[show],
        { title: 'Routing key', sort: 'routing_key', cell: (binding) => <code>{binding.routing_key}</code> },
        { title: 'Arguments', cell: (binding) => <FieldTable table={binding.arguments} /> },
        {
          title: 'Actions',
          kind: 'actions',
          cell: (binding) => binding.allowed.unbind && <Unbind binding={binding} />,
        },
      ]}
      identify={(binding) => [binding[show], binding.destination_type, binding.properties_key]}
      empty="There are no bindings."
    />
  );
}

function Unbind({ binding }: { binding: Binding }): ReactNode {
  const { vhost, source, destination, destination_type: type } = binding;
  const unbind = async (): Promise<string> => {
    await request('DELETE', between(vhost, source, type, destination) + path`/${binding.properties_key}`);
    return `Unbound ${destination} from ${source}.`;
  };
  return (
    <Action label="Unbind" title={`Unbind ${destination} from ${source}?`} tone="danger" perform={unbind}>
      <p>
        New messages will no longer take the binding with the key “{binding.routing_key}”. No queued message
        is affected.
      </p>
    </Action>
  );
}

/** One end is given, and the form asks for the other. */
export function AddBinding({
  vhost,
  source,
  queue,
}: {
  vhost: string;
  source?: string;
  queue?: string;
}): ReactNode {
  const bind = async (answers: Answers): Promise<string> => {
    const [from, to] = [source ?? answers.text('source'), queue ?? answers.text('destination')];
    await create(
      between(vhost, from, answers.text('type') || 'queue', to),
      {
        routing_key: answers.text('key'),
        arguments: answers.table('arguments'),
      },
      'POST',
    );
    return `Bound ${to} to ${from}.`;
  };
  return (
    <Action
      label="Add binding"
      title={`Add a binding ${source ? `from ${source}` : `to ${queue}`}`}
      perform={bind}
    >
      {source === undefined ? (
        <TextField label="From exchange" name="source" required />
      ) : (
        <div className="row fields">
          <Choice label="To" name="type" options={['queue', 'exchange']} />
          <TextField label="Name" name="destination" required />
        </div>
      )}
      <TextField label="Routing key" name="key" />
      <TextArea label="Arguments" name="arguments" hint='JSON, such as {"x-filter": "total > 100"}' />
    </Action>
  );
}
