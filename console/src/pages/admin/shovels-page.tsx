import type { ReactNode } from 'react';
import { create, path, request, within } from '../../api/request';
import { Action, QuickAction } from '../../components/action';
import { type Answers, TextArea, TextField } from '../../components/fields';
import { Badge, Page, type Tone } from '../../components/layout';
import { Listing } from '../../components/listing';
import { Empty } from '../../components/loaded';
import { Quantity } from '../../components/table';
import {
  useAllowedHere,
  useVhostColumn,
  useVhostNames,
  VhostField,
  VhostPicker,
} from '../../components/vhost';
import { useView } from '../../location';
import { useTag } from '../../shell/session';

type Side = 'src' | 'dest';

type Shovel = Partial<Record<`${Side}_${'uri' | 'queue' | 'exchange'}`, string>> & {
  vhost: string;
  name: string;
  state: 'starting' | 'running' | 'terminated';
  reason?: string;
  forwarded?: number;
};

const TONES: Record<Shovel['state'] | 'blocked', Tone> = {
  starting: 'plain',
  running: 'good',
  blocked: 'warn',
  terminated: 'bad',
};

export function ShovelsPage(): ReactNode {
  const actions = (
    <>
      <VhostPicker />
      {useAllowedHere('policies') && <AddShovel />}
    </>
  );
  return (
    <Page title="Shovels" actions={actions}>
      {useTag('monitoring') ? <Shovels /> : <Empty>This page needs the monitoring tag.</Empty>}
    </Page>
  );
}

function Shovels(): ReactNode {
  const governed = useVhostNames('policies');
  return (
    <div className="card">
      <Listing<Shovel>
        label="Shovels"
        path={within('shovels', useView().view.vhost)}
        search={{ by: 'name or queue', fields: ['name', 'src_queue', 'dest_queue'] }}
        columns={[
          { title: 'Name', kind: 'name', sort: 'name', cell: ({ name }) => name },
          useVhostColumn(),
          { title: 'State', kind: 'name', sort: 'state', cell: state },
          { title: 'From', kind: 'name', cell: (shovel) => end(shovel, 'src') },
          { title: 'To', kind: 'name', cell: (shovel) => end(shovel, 'dest') },
          {
            title: 'Moved',
            kind: 'number',
            sort: 'forwarded',
            cell: ({ forwarded }) => <Quantity value={forwarded} />,
          },
          {
            title: 'Actions',
            kind: 'actions',
            cell: (shovel) => governed.includes(shovel.vhost) && <ShovelActions shovel={shovel} />,
          },
        ]}
        identify={({ vhost, name }) => [vhost, name]}
        empty="There are no shovels."
      />
    </div>
  );
}

function state({ state: given, reason }: Shovel): ReactNode {
  const shown = given === 'running' && reason !== undefined ? 'blocked' : given;
  return (
    <>
      <Badge tone={TONES[shown]}>{shown}</Badge> <small>{reason}</small>
    </>
  );
}

function end(shovel: Shovel, side: Side): ReactNode {
  const [queue, exchange] = [shovel[`${side}_queue`], shovel[`${side}_exchange`]];
  return (
    <>
      {queue ??
        (exchange === undefined ? 'each message’s own exchange' : `exchange ${exchange || 'amq.default'}`)}
      <small className="clamped">{shovel[`${side}_uri`]}</small>
    </>
  );
}

function ShovelActions({ shovel: { vhost, name } }: { shovel: Shovel }): ReactNode {
  const url = path`shovels/vhost/${vhost}/${name}`;
  const restart = (): Promise<string> =>
    request('DELETE', `${url}/restart`).then(() => `Restarted the shovel ${name}.`);
  const remove = (): Promise<string> => request('DELETE', url).then(() => `Deleted the shovel ${name}.`);
  return (
    <>
      <QuickAction label="Restart" perform={restart} />
      <Action label="Delete" title={`Delete the shovel ${name}?`} tone="danger" perform={remove}>
        <p>What it has not moved stays in its source queue. If its source is an exchange, that is lost.</p>
      </Action>
    </>
  );
}

function AddShovel(): ReactNode {
  const hint = 'Like amqp://user:password@host/vhost. Empty means this virtual host.';
  return (
    <Action label="Add shovel" title="Add a shovel" verb="Save" tone="primary" perform={addShovel}>
      <div className="row fields">
        <TextField label="Name" name="name" required />
        <VhostField needs="policies" />
      </div>
      <TextField label="Source URI" name="src-uri" hint={hint} />
      <TextField label="Source queue" name="src-queue" />
      <TextField label="Destination URI" name="dest-uri" hint={hint} />
      <TextField label="Destination queue" name="dest-queue" />
      <TextArea
        label="Other keys"
        name="other keys"
        hint='As JSON, such as {"dest-exchange": "events", "src-delete-after": "queue-length"}.'
      />
    </Action>
  );
}

async function addShovel(answers: Answers): Promise<string> {
  const [vhost, name] = [answers.text('vhost'), answers.text('name')];
  const here = path`amqp:///${vhost}`;
  const value = {
    'src-uri': answers.text('src-uri') || here,
    'src-queue': answers.text('src-queue') || undefined,
    'dest-uri': answers.text('dest-uri') || here,
    'dest-queue': answers.text('dest-queue') || undefined,
    ...answers.table('other keys'),
  };
  await create(path`parameters/shovel/${vhost}/${name}`, { value });
  return `Added the shovel ${name}.`;
}
