import { once } from 'node:events';
import { connect } from 'amqplib';
import { pluck, row, rssMiB } from './harness.mjs';

const RECORDS = 1_000_000;
const MAX_EXTRA_MIB = 100;

/** Each job is published, delivered and acked, and leaves its record behind. */
export async function jobRate(bench) {
  // Each side keeps its broker for all rounds, as against a peer, so that the median leaves out the compiler's time.
  const loads = [
    [await bench.start(), 'durable'],
    [await bench.start(), 'durable --jobs 1'],
  ];
  const [rounds] = await bench.alternate([() => bench.loadInTurns(loads)]);
  const [plain, jobs] = [0, 1].map((side) => rounds.map((both) => both[side]));
  return Object.entries({ msgs_per_s: 'messages/s', broker_cpu_us_per_msg: 'µs of CPU a message' }).map(
    ([field, unit]) =>
      row('durable, tracked as jobs', unit, pluck(jobs, field), 'plain', pluck(plain, field)),
  );
}

/** Passes a million messages through a broker, as jobs and plain, and fails if the records cost too much memory. */
export async function jobMemory(bench) {
  const [jobs, plain] = [await passMillion(bench, true), await passMillion(bench, false)];
  for (const moment of ['usedMiB', 'restartedMiB']) {
    const extraMiB = jobs[moment] - plain[moment];
    if (extraMiB >= MAX_EXTRA_MIB)
      throw new Error(`a million records take ${Math.round(extraMiB)} MiB (${moment})`);
  }
  return [
    row('1,000,000 records of jobs', 'MiB RSS', [jobs.usedMiB], 'plain messages', [plain.usedMiB]),
    row('1,000,000 records of jobs, restarted', 'MiB RSS', [jobs.restartedMiB], 'none', [plain.restartedMiB]),
    row('restart with 1,000,000 records of jobs', 'ms', [jobs.startMs], 'none', [plain.startMs]),
  ];
}

async function passMillion(bench, asJobs) {
  const first = await bench.start();
  const connection = await connect(first.url);
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue('jobs');
  await channel.prefetch(1000);
  let received = 0;
  await channel.consume('jobs', (message) => {
    if (++received % 100 === 0) channel.ack(message, true);
    if (received === RECORDS) channel.emit('consumed');
  });
  const consumed = once(channel, 'consumed');
  for (let number = 1; number <= RECORDS; number++) {
    const headers = { [asJobs ? 'x-nestmq-job-id' : 'id']: `job ${number}` };
    channel.sendToQueue('jobs', Buffer.alloc(0), { headers, persistent: true });
    if (number % 2000 === 0) await channel.waitForConfirms();
  }
  await consumed;
  await channel.checkQueue('jobs');
  const usedMiB = rssMiB(first.pid);
  await channel.close();
  await connection.close();
  await first.stop();
  const second = await bench.start(first.dataDir);
  const restartedMiB = rssMiB(second.pid);
  if (asJobs) await requireCompleted(second, ['job 1', `job ${RECORDS}`]);
  await bench.discard(second);
  return { usedMiB, restartedMiB, startMs: second.startMs };
}

async function requireCompleted(broker, ids) {
  const connection = await connect(broker.url);
  const channel = await connection.createChannel();
  for (const id of ids) {
    const options = { mandatory: true, headers: { 'x-operation': 'job.status' } };
    channel.publish('amq.nestmq.settle', 'jobs', Buffer.from(JSON.stringify({ id })), options);
    const [{ content }] = await once(channel, 'return');
    if (JSON.parse(content)?.state !== 'completed') throw new Error(`the status of ${id} is ${content}`);
  }
  await connection.close();
}
