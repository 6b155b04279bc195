import { type ReactNode, useState } from 'react';
import { request } from '../../api/request';
import { Action, QuickAction } from '../../components/action';
import { type Answers, TextField } from '../../components/fields';
import { Card } from '../../components/layout';
import { LocalListing } from '../../components/listing';
import type { Report } from '../../components/toasts';
import { plural } from '../../format';
import { withQuery } from '../../location';

const FILE = 'definitions.json';

export function Definitions(): ReactNode {
  const [leftOut, setLeftOut] = useState<string[]>([]);
  const forRabbitmq = async (): Promise<Report> => {
    const lacking = await download(true);
    setLeftOut(lacking);
    if (lacking.length === 0) return `Exported ${FILE}. Nothing had to be left out.`;
    return { warning: `Exported ${FILE}, without ${plural(lacking.length, 'thing')} that RabbitMQ lacks.` };
  };
  return (
    <div className="columns">
      <Card title="Export">
        <p>
          One file with the virtual hosts, users, permissions, policies, exchanges, queues and bindings. It
          holds password hashes, and no messages. The file for RabbitMQ leaves out what only NestMQ has.
        </p>
        <div className="row">
          <QuickAction label="Download" perform={() => download().then(() => `Exported ${FILE}.`)} />
          <QuickAction label="Download for RabbitMQ" perform={forRabbitmq} />
        </div>
        {leftOut.length > 0 && (
          <LocalListing
            label="Left out"
            rows={leftOut.map((thing, index) => ({ thing, index }))}
            search={{ by: 'name', fields: ['thing'] }}
            columns={[
              {
                title: 'Left out of the file for RabbitMQ',
                kind: 'name',
                sort: 'thing',
                cell: ({ thing }) => thing,
              },
            ]}
            identify={({ index }) => index}
            empty="Nothing was left out."
          />
        )}
      </Card>
      <Card title="Import">
        <p>A file from NestMQ or RabbitMQ is added to what exists, whole or not at all.</p>
        <div className="row">
          <Action
            label="Import a file"
            title="Import definitions"
            verb="Import"
            tone="primary"
            perform={upload}
          >
            <TextField label="File" name="file" type="file" accept=".json,application/json" required />
            <p>Users, permissions and policies of the same name are replaced. No queue is deleted.</p>
          </Action>
        </div>
      </Card>
    </div>
  );
}

/** Resolves with what the file leaves out. */
async function download(forRabbitmq?: true): Promise<string[]> {
  const definitions = await request<{ left_out?: string[] }>(
    'GET',
    withQuery('definitions', { for_rabbitmq: forRabbitmq }),
  );
  const link = document.createElement('a');
  link.download = FILE;
  link.href = URL.createObjectURL(
    new Blob([JSON.stringify(definitions, null, 2)], { type: 'application/json' }),
  );
  link.click();
  URL.revokeObjectURL(link.href);
  return definitions.left_out ?? [];
}

async function upload(answers: Answers): Promise<string> {
  const file = answers.file('file');
  await request('POST', 'definitions', file);
  return `Imported ${file.name}.`;
}
