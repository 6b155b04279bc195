import { type Command, Option } from 'commander';
import { at } from './api.js';
import { printError, type Row } from './output.js';
import { addVerb, type Invocation, wholeNumber } from './verb.js';

const MAX_PAGE = 1000;
const COLUMNS = ['queue', 'id', 'timing', 'next_tick_at', 'last_tick_at', 'unfinished', 'skipped_ticks'];

interface ShownSchedule extends Row {
  readonly cron: string | null;
  readonly time_zone: string | null;
  readonly every_ms: number | null;
  readonly next_tick_at: number;
  readonly last_tick_at: number | null;
}

interface SetFlags {
  readonly cron?: string;
  readonly timeZone?: string;
  readonly everyMs?: number;
  readonly missed?: string;
  readonly overlap?: string;
}

export function addScheduleVerbs(program: Command): void {
  addVerb(program, {
    usage: 'list_schedules [queue]',
    summary: 'list the schedules of a queue, or of all, with their next and last ticks',
    examples: ['', 'digests --limit 20 --formatter json'],
    options: [new Option('--limit <count>', 'at most so many').argParser(wholeNumber)],
    run: list,
  });
  addVerb<SetFlags>(program, {
    usage: 'set_schedule <queue> <id> [body]',
    summary: 'create or replace a schedule; the body of its ticks is {} unless one is given',
    examples: [
      "reports nightly --cron '0 2 * * *' --time-zone Europe/Berlin",
      'sync shop --every-ms 60000 \'{"full": true}\'',
    ],
    options: [
      new Option('--cron <expression>', 'five or six fields'),
      new Option('--time-zone <name>', 'that of the cron expression (UTC)'),
      new Option('--every-ms <interval>', 'in place of a cron expression').argParser(wholeNumber),
      new Option(
        '--missed <rule>',
        'which ticks to run of those that passed while the broker was down (latest)',
      ).choices(['latest', 'none', 'all']),
      new Option('--overlap <rule>', 'for a tick whose predecessor is unfinished (skip)').choices([
        'skip',
        'allow',
      ]),
    ],
    run: async ({ api, out, vhost, flags }, queue: string, id: string, payload: string = '{}') => {
      const { cron, timeZone, everyMs, missed, overlap } = flags;
      const body = { cron, time_zone: timeZone, every_ms: everyMs, missed, overlap, payload };
      await api.call('PUT', at`queues/${vhost}/${queue}/schedules/${id}`, body);
      out.say(`Set schedule "${id}" of queue "${queue}".`);
    },
  });
  addVerb(program, {
    usage: 'run_schedule <queue> <id>',
    summary: 'add a tick of a schedule now, beside its regular ones',
    examples: ['reports nightly'],
    run: async ({ api, out, vhost }, queue: string, id: string) => {
      const tick = await api.call<{ message_id: string }>(
        'POST',
        at`queues/${vhost}/${queue}/schedules/${id}/run`,
      );
      out.result(`Added the tick "${tick.message_id}" to queue "${queue}".`, tick);
    },
  });
  addVerb(program, {
    usage: 'delete_schedule <queue> <id>',
    summary: 'delete a schedule; a tick that is in the queue stays',
    examples: ['reports nightly'],
    run: async ({ api, out, vhost }, queue: string, id: string) => {
      await api.call('DELETE', at`queues/${vhost}/${queue}/schedules/${id}`);
      out.say(`Deleted schedule "${id}" of queue "${queue}".`);
    },
  });
}

async function list(
  { api, out, vhost, flags }: Invocation<{ limit?: number }>,
  only?: string,
): Promise<void> {
  const { limit = Infinity } = flags;
  const queues =
    only === undefined
      ? await api.get<Array<{ name: string; schedules?: number; state?: string }>>(
          `${at`queues/${vhost}`}?columns=name,schedules,state`,
        )
      : [{ name: only, schedules: 1 }];
  const schedules: ShownSchedule[] = [];
  for (const { name: queue, schedules: count, state } of queues) {
    if (state === 'down')
      printError(`The queue "${queue}" does not answer, so any schedules of it are missing.`);
    for (let after: number | null = 0; count && after !== null && schedules.length < limit;) {
      const query = `after=${after}&limit=${Math.min(limit - schedules.length, MAX_PAGE)}`;
      const page: { items: ShownSchedule[]; next_after: number | null } = await api.get(
        `${at`queues/${vhost}/${queue}/schedules`}?${query}`,
      );
      schedules.push(...page.items.map((item) => ({ queue, ...item })));
      after = page.next_after;
    }
  }
  if (out.isJson) out.json(schedules);
  else if (schedules.length === 0) out.say('No schedule was found.');
  else out.table(schedules.map(scheduleRow), COLUMNS);
}

function scheduleRow(schedule: ShownSchedule): Row {
  const { cron, time_zone: timeZone, every_ms: everyMs, next_tick_at: next, last_tick_at: last } = schedule;
  return {
    ...schedule,
    timing: cron === null ? `every ${everyMs} ms` : `${cron} (${timeZone})`,
    next_tick_at: new Date(next).toISOString(),
    last_tick_at: last === null ? null : new Date(last).toISOString(),
  };
}
