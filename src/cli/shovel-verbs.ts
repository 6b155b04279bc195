import { text } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import type { MigrateFlags } from './migrate/migrate.js';
import type { Row } from './output.js';
import { addVerb, jsonObject, type Invocation } from './verb.js';

const STATUS_COLUMNS = [
  'name',
  'vhost',
  'state',
  'node',
  'forwarded',
  'pending',
  'src_uri',
  'dest_uri',
  'reason',
];

export function addShovelVerbs(program: Command): void {
  const from = '--from amqp://admin@rabbit --from-api http://rabbit:15672';
  addVerb<MigrateFlags>(program, {
    usage: 'migrate',
    summary: "take over a running RabbitMQ's definitions and messages",
    examples: [`${from} --dry-run`, `${from} --follow`, `${from} -p shop --queues '^orders'`],
    lengthy: true,
    options: [
      new Option(
        '--from <uri>',
        "RabbitMQ's AMQP URI; the password may be in NESTMQ_FROM_PASSWORD",
      ).makeOptionMandatory(),
      new Option(
        '--from-api <url>',
        'its management URL; without a login in it, that of --from',
      ).makeOptionMandatory(),
      new Option('--to <uri>', "NestMQ's AMQP address, without a login (the one that it reports)"),
      new Option('--queues <pattern>', 'move only the queues whose names match this regular expression'),
      new Option('--dry-run', 'report what would happen, and change nothing'),
      new Option('--follow', 'go on moving what arrives, until Ctrl-C or SIGTERM marks the cutover'),
      new Option('--definitions-only', 'import the definitions, and move no message').conflicts('follow'),
    ],
    run: async (invocation) => (await import('./migrate/migrate.js')).migrate(invocation),
  });
  addVerb(program, {
    usage: 'set_parameter <component> <name> [value]',
    summary: 'add or replace a shovel; without a value, it is read from standard input',
    examples: [
      `shovel move '{"src-uri": "amqp://", "src-queue": "old", "dest-uri": "amqp://", "dest-queue": "new"}'`,
      '-p shop shovel move < shovel.json',
    ],
    run: async ({ api, out, vhost }, component: string, name: string, json?: string) => {
      const value = secretObject(json ?? (await text(process.stdin)));
      await api.call('PUT', at`parameters/${component}/${vhost}/${name}`, { value });
      out.say(`Set parameter "${name}" of component "${component}" in vhost "${vhost}".`);
    },
  });
  addVerb(program, {
    usage: 'clear_parameter <component> <name>',
    summary: 'delete a parameter',
    examples: ['shovel move'],
    run: clearParameter,
  });
  addVerb(program, {
    usage: 'list_parameters',
    summary: "list a virtual host's parameters, without passwords",
    examples: ['-p shop'],
    run: async ({ api, out, vhost }) => {
      const rows = (await api.get<Row[]>('parameters')).filter((row) => row.vhost === vhost);
      out.say(`Listing runtime parameters for vhost ${vhost} ...`);
      out.table(rows, ['component', 'name', 'value']);
    },
  });
  addVerb(program, {
    usage: 'shovel_status',
    summary: 'list the shovels of all virtual hosts, with their states',
    examples: ['', '-p shop --formatter json'],
    run: async ({ api, out, flags }) => {
      const rows = await api.get<Row[]>(flags.vhost === undefined ? 'shovels' : at`shovels/${flags.vhost}`);
      if (out.isJson) out.json(rows);
      else out.table(rows, STATUS_COLUMNS);
    },
  });
  addVerb(program, {
    usage: 'restart_shovel <name>',
    summary: 'make a shovel connect afresh',
    examples: ['move'],
    run: ({ api, out, vhost }, name: string) =>
      api
        .call('DELETE', at`shovels/vhost/${vhost}/${name}/restart`)
        .then(() => out.say(`Restarted shovel "${name}".`)),
  });
  addVerb(program, {
    usage: 'delete_shovel <name>',
    summary: 'delete a shovel',
    examples: ['move'],
    run: (invocation, name: string) => clearParameter(invocation, 'shovel', name),
  });
}

async function clearParameter(
  { api, out, vhost }: Invocation,
  component: string,
  name: string,
): Promise<void> {
  await api.call('DELETE', at`parameters/${component}/${vhost}/${name}`);
  out.say(`Cleared parameter "${name}" of component "${component}" in vhost "${vhost}".`);
}

/** The parser's own error repeats a part of the text, which may be a password. */
function secretObject(json: string): object {
  try {
    return jsonObject(json, 'the value');
  } catch {
    throw new Failure(EXIT.usage, 'the value must be a JSON object');
  }
}
