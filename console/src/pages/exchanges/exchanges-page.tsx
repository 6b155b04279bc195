import type { ReactNode } from 'react';
import { create, exchangePath, path, within } from '../../api/request';
import type { Exchange, Warnings } from '../../api/types';
import { Action } from '../../components/action';
import { type Answers, Check, TextArea, TextField } from '../../components/fields';
import { Badge, Page } from '../../components/layout';
import { ExchangeLink } from '../../components/links';
import { Listing } from '../../components/listing';
import { Preview, type Previewer, requireConsent } from '../../components/preview';
import { useAllowedHere, useVhostColumn, VhostField, VhostPicker } from '../../components/vhost';
import { useView } from '../../location';

const TYPES = ['direct', 'topic', 'fanout', 'headers', 'x-consistent-hash'];
const NOT_BUILT_IN = { name: '^(?!amq\\.).', use_regex: true };

const PREVIEW: Previewer<Warnings> = {
  ask: (answers) => ({
    url: path`previews/${answers.text('vhost')}/exchange`,
    body: { arguments: answers.table('arguments') },
  }),
  risks: ({ warnings }) => warnings,
};

export function ExchangesPage(): ReactNode {
  const { view, change } = useView();
  const showsBuiltIn = view.builtIn === 'true' || view.search !== undefined;
  const actions = (
    <>
      <VhostPicker />
      {useAllowedHere('configure') && (
        <Action label="Add exchange" title="Add an exchange" tone="primary" perform={declare}>
          <VhostField needs="configure" />
          <TextField label="Name" name="name" required />
          <TextField
            label="Type"
            name="type"
            list="exchange-types"
            hint={`${TYPES.join(', ')}, or a plugin’s`}
            required
          />
          <datalist id="exchange-types">
            {TYPES.map((type) => (
              <option key={type} value={type} />
            ))}
          </datalist>
          <Check label="Durable: it survives a restart" name="durable" defaultChecked />
          <Check label="Internal: only exchanges may publish to it" name="internal" />
          <TextArea
            label="Arguments"
            name="arguments"
            hint='JSON, such as {"alternate-exchange": "unrouted"}'
          />
          <Preview of={PREVIEW} />
        </Action>
      )}
    </>
  );
  return (
    <Page title="Exchanges" actions={actions}>
      <div className="card">
        <Listing<Exchange>
          label="Exchanges"
          path={within('exchanges', view.vhost)}
          filter={showsBuiltIn ? {} : NOT_BUILT_IN}
          columns={[
            {
              title: 'Name',
              kind: 'name',
              sort: 'name',
              cell: ({ vhost, name }) => <ExchangeLink vhost={vhost} name={name} />,
            },
            useVhostColumn(),
            { title: 'Type', sort: 'type', cell: ({ type }) => type },
            { title: 'Features', cell: features },
            { title: 'Policy', sort: 'policy', cell: ({ policy }) => policy },
          ]}
          identify={({ vhost, name }) => [vhost, name]}
          empty="There are no exchanges but the built-in ones."
        >
          <Check
            label="Include the built-in ones"
            checked={showsBuiltIn}
            disabled={view.search !== undefined}
            onChange={({ target }) => change({ builtIn: target.checked || undefined, page: undefined })}
          />
        </Listing>
      </div>
    </Page>
  );
}

function features(exchange: Exchange): ReactNode {
  return (
    <span className="badges">
      <Badge>{exchange.durable ? 'durable' : 'transient'}</Badge>
      {exchange.auto_delete && <Badge>auto-delete</Badge>}
      {exchange.internal && <Badge>internal</Badge>}
    </span>
  );
}

async function declare(answers: Answers): Promise<string> {
  const name = answers.text('name');
  await requireConsent(PREVIEW, answers);
  await create(exchangePath(answers.text('vhost'), name), {
    type: answers.text('type'),
    durable: answers.checked('durable'),
    internal: answers.checked('internal'),
    arguments: answers.table('arguments'),
  });
  return `Added the exchange ${name}.`;
}
