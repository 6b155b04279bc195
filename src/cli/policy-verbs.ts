import { type Command, Option } from 'commander';
import { errorMessage } from '../common/error-message.js';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import { addVerb, jsonObject } from './verb.js';

const KINDS = [
  {
    kind: 'policy',
    route: 'policies',
    summary: 'apply settings to the queues or exchanges whose names match',
    example: `retries '^orders' '{"retry-delays": [1000, 60000]}' --apply-to queues`,
  },
  {
    kind: 'operator policy',
    route: 'operator-policies',
    summary: 'set limits for the queues whose names match, which no policy can raise',
    example: `cap '.*' '{"max-length": 1000000}' --apply-to queues`,
  },
];

/** Policies of both kinds, and global parameters. */
export function addPolicyVerbs(program: Command): void {
  for (const { kind, route, summary, example } of KINDS) {
    const noun = kind.replace(' ', '_');
    addVerb<{ priority?: string; applyTo?: string }>(program, {
      usage: `set_${noun} <name> <pattern> <definition>`,
      summary,
      examples: [example],
      options: [
        new Option('--priority <number>', 'of those that match, the highest applies (0)'),
        new Option(
          '--apply-to <kind>',
          'all, queues, classic_queues, quorum_queues, streams or exchanges (all)',
        ),
      ],
      run: async ({ api, out, vhost, flags }, name: string, pattern: string, definition: string) => {
        await api.call('PUT', at`${route}/${vhost}/${name}`, {
          pattern,
          definition: jsonObject(definition, 'the definition'),
          priority: flags.priority,
          'apply-to': flags.applyTo,
        });
        out.say(`Set ${kind} "${name}" in vhost "${vhost}".`);
      },
    });
    addVerb(program, {
      usage: `clear_${noun} <name>`,
      summary: `delete the ${kind} of that name`,
      examples: [example.split(' ')[0]!],
      run: ({ api, out, vhost }, name: string) =>
        api.call('DELETE', at`${route}/${vhost}/${name}`).then(() => out.say(`Cleared ${kind} "${name}".`)),
    });
  }
  addVerb(program, {
    usage: 'set_global_parameter <name> <value>',
    summary: 'store a JSON value for the whole broker or cluster',
    examples: [`cluster_tags '{"region": "eu"}'`],
    run: async ({ api, out }, name: string, value: string) => {
      await api.call('PUT', at`global-parameters/${name}`, { value: jsonValue(value) });
      out.say(`Set global parameter "${name}".`);
    },
  });
  addVerb(program, {
    usage: 'clear_global_parameter <name>',
    summary: 'delete a global parameter',
    examples: ['cluster_tags'],
    run: ({ api, out }, name: string) =>
      api
        .call('DELETE', at`global-parameters/${name}`)
        .then(() => out.say(`Cleared global parameter "${name}".`)),
  });
  addVerb(program, {
    usage: 'set_cluster_name <name>',
    summary: 'name the broker or cluster',
    examples: ['orders-eu'],
    run: ({ api, out }, name: string) =>
      api.call('PUT', 'cluster-name', { name }).then(() => out.say(`Set the cluster's name to "${name}".`)),
  });
}

function jsonValue(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Failure(
      EXIT.usage,
      `the value must be JSON, with a text in double quotes: ${errorMessage(error)}`,
    );
  }
}
