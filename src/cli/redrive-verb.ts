import { setTimeout as pause } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import { selectorOptions } from './queue-verbs.js';
import { addVerb, type Invocation, wholeNumber } from './verb.js';

const POLL_MS = 100;

interface RedriveFlags {
  readonly error?: string;
  readonly messageId?: string;
  readonly key?: string;
  readonly limit?: number;
}

interface Redrive {
  readonly id: string;
  readonly state: string;
  readonly done: number;
  readonly skipped: number;
  readonly scanned: number;
  readonly total: number;
  readonly failure: string | null;
}

export function addRedriveVerb(program: Command): void {
  addVerb<RedriveFlags>(program, {
    usage: 'redrive <queue>',
    summary: 'return dead letters to the queues in which they failed',
    examples: ['orders.dlq', "orders.dlq --error 'card declined' --limit 100"],
    options: [...selectorOptions(), new Option('--limit <count>', 'at most so many').argParser(wholeNumber)],
    lengthy: true,
    run: async (invocation, queue: string) => {
      const { state, done: redriven, skipped, failure } = await redrive(invocation, queue);
      invocation.out.result(`Messages redriven: ${redriven}`, { redriven, skipped });
      if (state !== 'finished') throw new Failure(EXIT.unavailable, failure ?? 'the redrive was stopped');
      if (skipped > 0)
        throw new Failure(
          EXIT.refused,
          `messages left in place, as their queue is unknown, gone or full: ${skipped}`,
        );
    },
  });
}

/** Starts a redrive in the broker, and follows it to its end. Ctrl-C stops it. */
async function redrive(
  { api, out, vhost, flags }: Invocation<RedriveFlags>,
  queue: string,
): Promise<Redrive> {
  const path = at`queues/${vhost}/${queue}/redrives`;
  const { error, messageId, key, limit } = flags;
  const { SingleBar } = await import('cli-progress');
  const bar = out.isQuiet
    ? undefined
    : new SingleBar({ format: 'Redriving {bar} {done} of {total}', noTTYOutput: true });
  let isInterrupted = false;
  process.once('SIGINT', () => (isInterrupted = true));
  let latest = await api.call<Redrive>('POST', path, { error, key, message_id: messageId, limit });
  const { id } = latest;
  bar?.start(latest.total, 0, { done: 0 });
  try {
    while (latest.state === 'running') {
      await pause(POLL_MS);
      if (isInterrupted) await api.call('DELETE', `${path}/${id}`);
      latest = (await api.get<Redrive[]>(path)).find((each) => each.id === id) ?? {
        ...latest,
        state: 'failed',
        failure: 'a restart or a move of the queue ended the redrive, which may have moved more than that',
      };
      bar?.update(latest.scanned, { done: latest.done });
    }
  } finally {
    bar?.stop();
  }
  return latest;
}
