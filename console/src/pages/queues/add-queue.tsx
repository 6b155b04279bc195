import type { ReactNode } from 'react';
import { create, path, queuePath } from '../../api/request';
import type { Warnings } from '../../api/types';
import { Action } from '../../components/action';
import { type Answers, Check, Choice, TextArea, TextField } from '../../components/fields';
import { Preview, type Previewer, requireConsent } from '../../components/preview';
import { VhostField } from '../../components/vhost';

const TYPES = ['as the virtual host says', 'classic', 'quorum', 'stream'];
const NUMBERS = ['x-message-ttl', 'x-max-length', 'x-max-length-bytes'];
const OVERFLOWS = ['drop-head', 'reject-publish', 'reject-publish-dlx'];

const PREVIEW: Previewer<Warnings> = {
  ask: (answers) => ({
    url: path`previews/${answers.text('vhost')}/queue`,
    body: { arguments: argumentsOf(answers) },
  }),
  risks: ({ warnings }) => warnings,
};

export function AddQueue(): ReactNode {
  return (
    <Action label="Add queue" title="Add a queue" tone="primary" perform={declare}>
      <div className="row fields">
        <TextField label="Name" name="name" required />
        <VhostField needs="configure" />
      </div>
      <div className="row fields">
        <Choice label="Type" name="type" options={TYPES} />
        <TextField label="Message TTL, in ms" name="x-message-ttl" type="number" min={0} />
      </div>
      <div className="row fields">
        <TextField label="Most messages" name="x-max-length" type="number" min={0} />
        <TextField label="Most bytes" name="x-max-length-bytes" type="number" min={0} />
      </div>
      <Choice label="When it is full" name="overflow" options={OVERFLOWS} />
      <div className="row fields">
        <TextField label="Dead-letter exchange" name="exchange" />
        <TextField label="Dead-letter routing key" name="key" placeholder="or, alone, a queue" />
      </div>
      <Check label="Durable: it survives a restart" name="durable" defaultChecked />
      <TextArea
        label="Arguments"
        name="arguments"
        rows={2}
        hint='Any others as JSON, such as {"x-retry-delays": [1000, 60000]}'
      />
      <Preview of={PREVIEW} />
    </Action>
  );
}

function argumentsOf(answers: Answers): object {
  const [type, overflow, exchange, key] = ['type', 'overflow', 'exchange', 'key'].map((name) =>
    answers.text(name),
  );
  const fields = {
    ...(type !== TYPES[0] && { 'x-queue-type': type }),
    ...Object.fromEntries(
      NUMBERS.filter((name) => answers.text(name)).map((name) => [name, Number(answers.text(name))]),
    ),
    ...(overflow !== OVERFLOWS[0] && { 'x-overflow': overflow }),
    ...((exchange || key) && { 'x-dead-letter-exchange': exchange }),
    ...(key && { 'x-dead-letter-routing-key': key }),
  };
  const others = answers.table('arguments');
  const repeated = Object.keys(fields).find((name) => name in others);
  if (repeated) throw new Error(`Give ${repeated} in its field or in the arguments, and not in both.`);
  return { ...fields, ...others };
}

async function declare(answers: Answers): Promise<string> {
  const name = answers.text('name');
  await requireConsent(PREVIEW, answers);
  await create(queuePath({ vhost: answers.text('vhost'), name }), {
    durable: answers.checked('durable'),
    arguments: argumentsOf(answers),
  });
  return `Added the queue ${name}.`;
}
