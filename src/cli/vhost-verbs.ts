import { readFile, writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import { errorMessage } from '../common/error-message.js';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import { printable, printError } from './output.js';
import { addVerb, type Invocation, jsonObject } from './verb.js';

interface Metadata {
  readonly description?: string;
  readonly tags?: string;
  readonly defaultQueueType?: string;
}

const metadataOptions = (): Option[] => [
  new Option('--description <text>', 'what it is for'),
  new Option('--tags <tags>', 'labels of your own, separated by commas'),
  new Option('--default-queue-type <type>', 'classic, quorum or stream'),
];

function putVhost({ api, flags }: Invocation<Metadata>, name: string): Promise<void> {
  const { description, tags, defaultQueueType } = flags;
  return api.call('PUT', at`vhosts/${name}`, { description, tags, default_queue_type: defaultQueueType });
}

export function addVhostVerbs(program: Command): void {
  addVerb<Metadata>(program, {
    usage: 'add_vhost <name>',
    summary: 'add a virtual host',
    examples: ['shop', 'shop --tags production,eu --default-queue-type quorum'],
    options: metadataOptions(),
    run: async (invocation, name: string) => {
      await putVhost(invocation, name);
      invocation.out.say(`Added vhost "${name}".`);
    },
  });
  addVerb<Metadata>(program, {
    usage: 'update_vhost_metadata <name>',
    summary: "change a virtual host's description, tags or default queue type",
    examples: ['shop --default-queue-type quorum'],
    options: metadataOptions(),
    run: async (invocation, name: string) => {
      await invocation.api.get(at`vhosts/${name}`);
      await putVhost(invocation, name);
      invocation.out.say(`Updated vhost "${name}".`);
    },
  });
  addVerb(program, {
    usage: 'set_vhost_tags <name> [tags...]',
    summary: "replace a virtual host's tags",
    examples: ['shop production eu'],
    run: async ({ api, out }, name: string, tags: string[]) => {
      await api.get(at`vhosts/${name}`);
      await api.call('PUT', at`vhosts/${name}`, { tags: tags.join(',') });
      out.say(`Set the tags of vhost "${name}" to [${tags.join(', ')}].`);
    },
  });
  for (const isOn of [true, false]) {
    addVerb(program, {
      usage: `${isOn ? 'enable' : 'disable'}_vhost_protection_from_deletion <name>`,
      summary: isOn ? 'refuse to delete a virtual host' : 'let a virtual host be deleted again',
      examples: ['shop'],
      run: async ({ api, out }, name: string) => {
        await api.call(isOn ? 'POST' : 'DELETE', at`vhosts/${name}/deletion/protection`);
        out.say(`Vhost "${name}" is ${isOn ? 'now' : 'no longer'} protected from deletion.`);
      },
    });
  }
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
  addVerb<{ dryRun?: boolean }>(program, {
    usage: 'import_definitions [file]',
    summary: "add all that a file of RabbitMQ's or ours defines, or else nothing",
    examples: ['definitions.json', '-p shop < shop.json'],
    options: [new Option('--dry-run', 'check the file against this broker, and change nothing')],
    lengthy: true,
    run: async ({ api, out, flags }, file: string = '-') => {
      const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file)).catch((error: unknown) => {
        throw new Failure(EXIT.notFound, `cannot read ${file}: ${errorMessage(error)}`);
      });
      const path = `${definitionsPath(flags.vhost)}?report=true`;
      // An earlier broker would ignore `dry_run` and import the file. It lacks this route, which stops us first.
      if (flags.dryRun) await api.get('version');
      const answer = await api.call<{ notices: string[] } | undefined>(
        'POST',
        `${path}&dry_run=${flags.dryRun === true}`,
        bytes,
      );
      for (const notice of answer?.notices ?? []) printError(`Notice: ${notice}`);
      out.say(flags.dryRun ? 'The definitions can be imported.' : 'Imported the definitions.');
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
