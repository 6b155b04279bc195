import { resolve } from 'node:path';
import { SingleBar } from 'cli-progress';
import type { Command } from 'commander';
import type { QueueDefinition } from '../modules/broker/ports/topology-store.js';
import { holdsMessages, SERIES } from '../modules/broker/queues/queue-storage.js';
import { SystemClock } from '../common/system-clock.js';
import { NodeDisk } from '../modules/storage/messages/disk/node-disk.js';
import { type FileReport, inspectFiles } from '../modules/storage/messages/inspect-files.js';
import { resolveSettings } from '../settings.js';

export function addVerifyCommand(program: Command): void {
  program
    .command('verify')
    .description("check a stopped broker's data directory, and change nothing")
    .option('--data-dir <value>', 'the directory to check (./data)')
    .action(async (flags: object) => {
      const { dataDir } = resolveSettings(flags, { NESTMQ_DATA_DIR: process.env.NESTMQ_DATA_DIR });
      const problems = await verify(resolve(dataDir));
      for (const problem of problems) console.log(`Problem: ${problem}`);
      console.log(problems.length === 0 ? 'Nothing is damaged.' : `Problems found: ${problems.length}`);
      process.exitCode = problems.length === 0 ? 0 : 1;
    });
}

/** Prints what the directory holds, and returns what is wrong with it. */
async function verify(dataDir: string): Promise<string[]> {
  await import('reflect-metadata');
  const { inspectMetadata } = await import('../modules/storage/metadata/inspect-metadata.js');
  const metadata = await inspectMetadata(dataDir);
  const queues = 'topology' in metadata ? metadata.topology.queues : [];
  const { counts, strayFolders, damage, notes } = await inspectWithProgress(dataDir, queues);
  printQueues(queues, counts);
  printStreams(queues, counts);
  for (const note of notes) console.log(`At the next start: ${note}`);
  return [
    ...('problem' in metadata ? [`meta.db ${metadata.problem}`] : []),
    ...strayFolders.map(({ id, path }) => {
      const [ready = 0, delayed = 0, retrying = 0] = tally(counts.get(id));
      return `${path} belongs to no queue in meta.db. Messages in it: ${ready + delayed + retrying}`;
    }),
    ...damage.map(({ path, offset, size }) => `${path} has ${size} damaged bytes at offset ${offset}`),
  ];
}

async function inspectWithProgress(dataDir: string, queues: readonly QueueDefinition[]): Promise<FileReport> {
  const bar = new SingleBar({
    format: 'Reading {bar} {percentage}%',
    clearOnComplete: true,
    noTTYOutput: true,
  });
  bar.start(1, 0);
  try {
    const options = { dataDir, disk: new NodeDisk(), clock: new SystemClock() };
    return await inspectFiles(options, queues, (share) => bar.update(share));
  } finally {
    bar.stop();
  }
}

function printQueues(queues: readonly QueueDefinition[], counts: FileReport['counts']): void {
  const row = (id: string, figures: ReadonlyArray<string | number>, queue: string): void =>
    console.log(
      [id.padEnd(32), ...figures.map((figure) => String(figure).padStart(11)), ` ${queue}`].join(' '),
    );
  row('id', ['ready', 'delayed', 'retrying', 'body bytes'], 'vhost and queue');
  const labelled = queues.map(({ id, vhost, name }) => ({
    id,
    label: `${JSON.stringify(vhost)} ${JSON.stringify(name)}`,
  }));
  for (const { id, label } of labelled.sort((left, right) => left.label.localeCompare(right.label)))
    row(id, tally(counts.get(id)), label);
}

function printStreams(queues: readonly QueueDefinition[], counts: FileReport['counts']): void {
  for (const { id, vhost, name } of queues) {
    const [messages, boundaries] = [SERIES.streamMessages, SERIES.streamBoundaries].map((number) =>
      counts.get(id)?.get(number),
    );
    if (!messages && !boundaries) continue;
    const nextOffset = Math.max(messages?.lastId ?? 0, (boundaries?.lastId ?? 0) - 1);
    console.log(
      `The stream ${JSON.stringify(vhost)} ${JSON.stringify(name)} goes on at offset ${nextOffset}.`,
    );
  }
}

/** The ready, delayed and retrying messages of one queue, and their body bytes. */
function tally(series: ReturnType<FileReport['counts']['get']>): number[] {
  let [ready, delayed, retrying, bytes] = [0, 0, 0, 0];
  for (const [number, { count, bodyBytes }] of series ?? []) {
    if (!holdsMessages(number)) continue;
    if (number === SERIES.retrying) retrying += count;
    else if (number === SERIES.delayedFor || number === SERIES.delayedUntil) delayed += count;
    else ready += count;
    bytes += bodyBytes;
  }
  return [ready, delayed, retrying, bytes];
}
