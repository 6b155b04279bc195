import { type Command, Option } from 'commander';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import { addVerb, type Invocation, wholeNumber } from './verb.js';

const REDRIVE_BATCH = 1000;

interface RedriveFlags {
  readonly error?: string;
  readonly messageId?: string;
  readonly key?: string;
  readonly limit?: number;
}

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
  addVerb<RedriveFlags>(program, {
    usage: 'redrive <queue>',
    summary: 'return dead letters to the queues in which they failed',
    examples: ['orders.dlq', "orders.dlq --error 'card declined' --limit 100"],
    options: [...selectorOptions(), new Option('--limit <count>', 'at most so many').argParser(wholeNumber)],
    lengthy: true,
    run: redrive,
  });
}

async function redrive({ api, out, vhost, flags }: Invocation<RedriveFlags>, queue: string): Promise<void> {
  const path = at`queues/${vhost}/${queue}`;
  const { error, messageId, key, limit = Infinity } = flags;
  // The messages are counted first, since one that fails again comes back, and would be redriven for ever.
  let total = (await api.get<{ messages_ready: number }>(path)).messages_ready;
  if (error !== undefined) {
    const { groups, complete } = await api.get<{
      groups: Array<{ error: string; count: number }>;
      complete: boolean;
    }>(`${path}/errors`);
    if (complete) total = groups.find((group) => group.error === error)?.count ?? 0;
  }
  total = Math.min(total, limit);
  const { SingleBar } = await import('cli-progress');
  const bar = out.isQuiet
    ? undefined
    : new SingleBar({ format: 'Redriving {bar} {value} of {total}', noTTYOutput: true });
  let [redriven, skipped] = [0, 0];
  bar?.start(total, 0);
  try {
    // The messages that a selector matches are not counted, so one call redrives them all, and meets none twice.
    const batch = (messageId ?? key) === undefined ? REDRIVE_BATCH : total;
    for (let more = true; more && redriven < total;) {
      const asked = Math.min(batch, total - redriven);
      const result = await api.call<{ done: number; skipped: number }>('POST', `${path}/messages/redrive`, {
        error,
        key,
        message_id: messageId,
        limit: asked,
      });
      redriven += result.done;
      skipped = result.skipped;
      more = result.done === asked;
      bar?.update(redriven);
    }
  } finally {
    bar?.stop();
  }
  out.result(`Messages redriven: ${redriven}`, { redriven, skipped });
  if (skipped > 0)
    throw new Failure(
      EXIT.refused,
      `messages left in place, as their queue is unknown, gone or full: ${skipped}`,
    );
}
