import { readFile, writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import { errorMessage } from '../common/error-message.js';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import { printable, printError } from './output.js';
import { addVerb, type Invocation, jsonObject } from './verb.js';

export function addVhostVerbs(program: Command): void {
  addVerb<{ description?: string }>(program, {
    usage: 'add_vhost <name>',
    summary: 'add a virtual host',
    examples: ['shop'],
    options: [new Option('--description <text>', 'what it is for')],
    run: ({ api, out, flags }, name: string) =>
      api
        .call('PUT', at`vhosts/${name}`, { description: flags.description })
        .then(() => out.say(`Added vhost "${name}".`)),
  });
  addVerb(program, {
    usage: 'delete_vhost <name>',
    summary: 'delete a virtual host, with all that is in it',
    examples: ['shop'],
    lengthy: true,
    run: ({ api, out }, name: string) =>
      api.call('DELETE', at`vhosts/${name}`).then(() => out.say(`Deleted vhost "${name}".`)),
  });
  addVerb(program, {
    usage: 'set_vhost_limits <limits>',
    summary: 'limit a virtual host: max-connections, max-queues',
    examples: [`-p shop '{"max-queues": 500}'`],
    run: (invocation, limits: string) => setLimits(invocation, jsonObject(limits, 'the limits')),
  });
  addVerb(program, {
    usage: 'clear_vhost_limits',
    summary: "clear a virtual host's limits",
    examples: ['-p shop'],
    run: (invocation) => setLimits(invocation, { 'max-connections': -1, 'max-queues': -1 }),
  });
  addVerb<{ priority?: string; applyTo?: string }>(program, {
    usage: 'set_policy <name> <pattern> <definition>',
    summary: 'apply settings to the queues or exchanges whose names match',
    examples: [`retries '^orders' '{"retry-delays": [1000, 60000]}' --apply-to queues`],
    options: [
      new Option('--priority <number>', 'of those that match, the highest applies (0)'),
      new Option(
        '--apply-to <kind>',
        'all, queues, classic_queues, quorum_queues, streams or exchanges (all)',
      ),
    ],
    run: async ({ api, out, vhost, flags }, name: string, pattern: string, definition: string) => {
      const policy = {
        pattern,
        definition: jsonObject(definition, 'the definition'),
        priority: flags.priority,
        'apply-to': flags.applyTo,
      };
      await api.call('PUT', at`policies/${vhost}/${name}`, policy);
      out.say(`Set policy "${name}" in vhost "${vhost}".`);
    },
  });
  addVerb(program, {
    usage: 'clear_policy <name>',
    summary: 'delete a policy',
    examples: ['retries'],
    run: ({ api, out, vhost }, name: string) =>
      api.call('DELETE', at`policies/${vhost}/${name}`).then(() => out.say(`Cleared policy "${name}".`)),
  });
  addVerb<{ forRabbitmq?: boolean }>(program, {
    usage: 'export_definitions <file>',
    summary: 'write users, virtual hosts, policies and topology as JSON; - is standard output',
    examples: ['definitions.json', '- --for-rabbitmq -p shop'],
    options: [new Option('--for-rabbitmq', 'leave out, and name, what RabbitMQ lacks')],
    run: async ({ api, out, flags }, file: string) => {
      const path = `${definitionsPath(flags.vhost)}?for_rabbitmq=${flags.forRabbitmq === true}`;
      const { left_out: leftOut = [], ...definitions } = await api.get<{ left_out?: string[] }>(path);
      const json = JSON.stringify(definitions, undefined, 2).split('\n').map(printable).join('\n');
      for (const thing of leftOut) printError(`Left out: ${thing}`);
      if (file === '-') return console.log(json);
      // It holds the hashes of passwords.
      await writeFile(file, `${json}\n`, { mode: 0o600 });
      out.say(`Exported the definitions to ${file}`);
    },
  });
  addVerb(program, {
    usage: 'import_definitions [file]',
    summary: "add all that a file of RabbitMQ's or ours defines, or else nothing",
    examples: ['definitions.json', '-p shop < shop.json'],
    lengthy: true,
    run: async ({ api, out, flags }, file: string = '-') => {
      const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file)).catch((error: unknown) => {
        throw new Failure(EXIT.notFound, `cannot read ${file}: ${errorMessage(error)}`);
      });
      await api.call('POST', definitionsPath(flags.vhost), bytes);
      out.say('Imported the definitions.');
    },
  });
}

const definitionsPath = (vhost: string | undefined): string =>
  vhost === undefined ? 'definitions' : at`definitions/${vhost}`;

/** An import sets them together, or not at all. */
async function setLimits({ api, out, vhost }: Invocation, value: object): Promise<void> {
  await api.call('POST', definitionsPath(vhost), {
    parameters: [{ component: 'vhost-limits', name: 'limits', value }],
  });
  out.say(`Changed the limits of vhost "${vhost}".`);
}
