import type { ReactNode } from 'react';
import { queuePath, request, within } from '../../api/request';
import type { Queue } from '../../api/types';
import { Action } from '../../components/action';
import { type Answers, Check, Choice, TextArea, TextField } from '../../components/fields';
import { Page } from '../../components/layout';
import { Listing } from '../../components/listing';
import { VhostField, VhostPicker } from '../../components/vhost';
import { useView } from '../../location';
import { useQueueColumns } from './queue-columns';

export function QueuesPage(): ReactNode {
  const { view, change } = useView();
  const attention = view.attention === 'true' || undefined;
  const actions = (
    <>
      <VhostPicker />
      <Action label="Add queue" title="Add a queue" tone="primary" perform={declare}>
        <VhostField />
        <TextField label="Name" name="name" required />
        <Choice label="Type" name="type" options={['classic', 'quorum', 'stream']} />
        <Check label="Durable: it survives a restart" name="durable" defaultChecked />
        <TextArea label="Arguments" name="arguments" hint='JSON, such as {"x-retry-delays": [1000, 60000]}' />
      </Action>
    </>
  );
  return (
    <Page title="Queues" actions={actions}>
      <div className="card">
        <Listing<Queue>
          label="Queues"
          path={within('queues', view.vhost)}
          filter={{ attention }}
          columns={Object.values(useQueueColumns())}
          identify={({ vhost, name }) => [vhost, name]}
          empty={attention ? 'No queue needs attention.' : 'There are no queues yet.'}
        >
          <Check
            label="Only those that need attention"
            checked={attention ?? false}
            onChange={({ target }) => change({ attention: target.checked || undefined, page: undefined })}
          />
        </Listing>
      </div>
    </Page>
  );
}

async function declare(answers: Answers): Promise<string> {
  const name = answers.text('name');
  await request('PUT', queuePath({ vhost: answers.text('vhost'), name }), {
    durable: answers.checked('durable'),
    arguments: { 'x-queue-type': answers.text('type'), ...answers.table('arguments') },
  });
  return `Declared the queue ${name}.`;
}
