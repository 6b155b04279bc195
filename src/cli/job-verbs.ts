import { type Command, Option } from 'commander';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import type { Output, Row } from './output.js';
import { addVerb, type Invocation, wholeNumber } from './verb.js';

const MAX_PAGE = 1000;
const MAX_CELL_CHARS = 200;
const STATES = ['delayed', 'ready', 'active', 'retrying', 'completed', 'failed', 'cancelled'];
const COLUMNS = ['id', 'state', 'attempt', 'enqueued_at', 'ended_at', 'progress', 'result', 'error'];

interface ShownJob extends Row {
  readonly state: string;
  readonly enqueued_at: number;
  readonly ended_at: number | null;
}

export function addJobVerbs(program: Command): void {
  addVerb(program, {
    usage: 'list_jobs <queue>',
    summary: "list a queue's jobs, the oldest first",
    examples: ['exports', 'exports --state failed --limit 20 --formatter json'],
    options: [
      new Option('--state <state>', 'only those in this state').choices(STATES),
      new Option('--limit <count>', 'at most so many').argParser(wholeNumber).default(100),
    ],
    run: list,
  });
  addVerb(program, {
    usage: 'job_status <queue> <id>',
    summary: 'show a job, with its progress and its result or error',
    examples: ['exports export-7 --formatter json'],
    run: async ({ api, out, vhost }, queue: string, id: string) => {
      const job = await api.get<ShownJob>(at`queues/${vhost}/${queue}/jobs/${id}`);
      if (out.isJson) out.json(job);
      else showTable(out, [job]);
    },
  });
  addVerb(program, {
    usage: 'cancel_job <queue> <id>',
    summary: 'remove a waiting job, or tell the consumer of a running one to stop',
    examples: ['exports export-7'],
    run: async ({ api, out, vhost }, queue: string, id: string) => {
      const job = await api.call<ShownJob>('POST', at`queues/${vhost}/${queue}/jobs/${id}/cancel`);
      if (job.state !== 'cancelled')
        throw new Failure(EXIT.refused, `the job "${id}" was not cancelled: it is ${job.state}`);
      out.result(`Cancelled job "${id}" of queue "${queue}".`, job);
    },
  });
}

async function list(
  { api, out, vhost, flags }: Invocation<{ state?: string; limit: number }>,
  queue: string,
): Promise<void> {
  const { state, limit } = flags;
  const jobs: ShownJob[] = [];
  for (let after: number | null = 0; after !== null && jobs.length < limit;) {
    const query = `after=${after}&limit=${Math.min(limit - jobs.length, MAX_PAGE)}${state ? `&state=${state}` : ''}`;
    const page: { items: ShownJob[]; next_after: number | null } = await api.get(
      `${at`queues/${vhost}/${queue}/jobs`}?${query}`,
    );
    jobs.push(...page.items);
    after = page.next_after;
  }
  if (out.isJson) out.json(jobs);
  else if (jobs.length === 0) out.say('No job was found.');
  else showTable(out, jobs);
}

function showTable(out: Output, jobs: readonly ShownJob[]): void {
  const rows = jobs.map((job) => ({
    ...job,
    enqueued_at: new Date(job.enqueued_at).toISOString(),
    ended_at: job.ended_at === null ? null : new Date(job.ended_at).toISOString(),
    progress: cell(job.progress),
    result: cell(job.result),
  }));
  out.table(rows, COLUMNS);
}

function cell(value: unknown): string | null {
  if (value === null) return null;
  const json = JSON.stringify(value);
  return json.length > MAX_CELL_CHARS ? `${json.slice(0, MAX_CELL_CHARS)}...` : json;
}
