import { type Command, Option } from 'commander';
import { at } from './api.js';
import { addVerb } from './verb.js';

export const selectorOptions = (): Option[] => [
  new Option('--message-id <id>', 'only those with this message id'),
  new Option('--key <key>', 'only those with this x-key header'),
  new Option('--error <text>', 'only those that failed with this error'),
];

export function addQueueVerbs(program: Command): void {
  addVerb(program, {
    usage: 'purge_queue <queue>',
    summary: "delete a queue's messages, except those that consumers hold",
    examples: ['orders'],
    run: ({ api, out, vhost }, queue: string) =>
      api
        .call('DELETE', at`queues/${vhost}/${queue}/contents`)
        .then(() => out.say(`Purged queue "${queue}".`)),
  });
  addVerb<{ ifEmpty?: boolean; ifUnused?: boolean }>(program, {
    usage: 'delete_queue <queue>',
    summary: 'delete a queue',
    examples: ['orders --if-empty'],
    options: [
      new Option('-e, --if-empty', 'only if it has no messages'),
      new Option('-u, --if-unused', 'only if it has no consumers'),
    ],
    run: async ({ api, out, vhost, flags }, queue: string) => {
      await api.call(
        'DELETE',
        `${at`queues/${vhost}/${queue}`}?if-empty=${flags.ifEmpty === true}&if-unused=${flags.ifUnused === true}`,
      );
      out.say(`Deleted queue "${queue}".`);
    },
  });
  for (const [action, summary] of Object.entries({
    pause: "stop a queue's deliveries",
    resume: 'let a paused queue deliver again',
  })) {
    addVerb(program, {
      usage: `${action}_queue <queue>`,
      summary,
      examples: ['orders'],
      run: ({ api, out, vhost }, queue: string) =>
        api
          .call('POST', at`queues/${vhost}/${queue}/${action}`)
          .then(() => out.say(`Queue "${queue}" is ${action}d.`)),
    });
  }
  addVerb(program, {
    usage: 'seek <queue> <from>',
    summary: 'move a consumer group to first, last, next, an offset, a time or an age',
    examples: ['search first', 'search 120000', 'search 2026-03-01T00:00:00Z', 'search 2h'],
    run: async ({ api, out, vhost }, queue: string, from: string) => {
      const { offset, discarded } = await api.call<{ offset: number; discarded: number }>(
        'POST',
        at`queues/${vhost}/${queue}/seek`,
        { from: /^\d+$/.test(from) ? Number(from) : from },
      );
      out.result(`Queue "${queue}" is at offset ${offset}. Waiting messages discarded: ${discarded}`, {
        offset,
        discarded,
      });
    },
  });
}
