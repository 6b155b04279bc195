import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Argument, Option, program } from 'commander';
import { OF_THE_LIBRARY } from '../client/measurements.mjs';
import { OF_MQTT } from '../mqtt/measurements.mjs';
import { AGAINST_ITSELF } from './against-itself.mjs';
import { AGAINST_NATS } from './against-nats.mjs';
import { AGAINST_RABBITMQ } from './against-rabbitmq.mjs';
import { Harness } from './harness.mjs';
import { chart, report } from './report.mjs';

/** A script that starts what it needs, and whose output goes into the report as it is. */
const script =
  (...args) =>
  async () =>
    (await promisify(execFile)(process.execPath, args, { cwd: join(import.meta.dirname, '../..') })).stdout;

const AGAINST_PEERS = {
  'Against RabbitMQ': AGAINST_RABBITMQ,
  'Against NATS': AGAINST_NATS,
  'The Nest library': OF_THE_LIBRARY,
  MQTT: OF_MQTT,
};
const SCRIPTS = {
  'fair-backlog': script('bench/broker/fair-backlog.mjs'),
  schedules: script('--expose-gc', 'bench/schedules/run.mjs'),
  scaling: script('test/external/soak/scaling.mjs'),
  tracing: script('bench/management/run.mjs', 'tracing'),
  listing: script('bench/management/run.mjs', 'listing'),
  'test-broker': script('bench/client/test-broker.mjs'),
  outbox: script('bench/client/outbox.mjs'),
  takeover: script('bench/cluster/takeover.mjs', '1000'),
};
const SECTIONS = { ...AGAINST_PEERS, 'Against itself': AGAINST_ITSELF, Scripts: SCRIPTS };
const MEASUREMENTS = Object.assign({}, ...Object.values(SECTIONS));
const GROUPS = {
  peers: Object.values(AGAINST_PEERS).flatMap(Object.keys),
  alone: Object.keys({ ...AGAINST_ITSELF, ...SCRIPTS }),
};

program
  .name('npm run bench --')
  .description(
    'Measures NestMQ and its peers on core 0, from core 1. It starts each of them itself. It needs Linux, a C ' +
      'compiler, micromamba for RabbitMQ, and redis-server, nats-server and mosquitto for their rows.',
  )
  .addArgument(
    new Argument('[measurements...]', 'all, by default; `peers` and `alone` are the two halves').choices(
      Object.keys({ ...GROUPS, ...MEASUREMENTS }),
    ),
  )
  .option('--rabbitmq-port <port>', 'RabbitMQ takes this and the next five', Number, 5673)
  .option('--management', "opens NestMQ's management port, and for start-up RabbitMQ's too")
  .option('--seconds <n>', 'measured in each run', Number, 5)
  .option('--warm-up <n>', 'seconds before those', Number, 2)
  .option('--rounds <n>', 'runs of each side', Number, 3)
  .option('--backlog-rounds <n>', 'the same for `backlog`, of which a round takes over a minute', Number, 3)
  .addOption(
    new Option('--quick', 'runs of 2 s after 1 s, and one backlog').implies({
      seconds: 2,
      warmUp: 1,
      backlogRounds: 1,
    }),
  )
  .option('--out <directory>', 'for data, results and the chart; results add up over runs', '.scratch/bench')
  .addHelpText(
    'after',
    '\nExamples:\n  npm run bench -- --quick peers\n  npm run bench -- --quick --rounds 1 durable bullmq',
  )
  .parse();

const options = program.opts();
const names =
  program.args.length > 0 ? program.args.flatMap((name) => GROUPS[name] ?? name) : Object.keys(MEASUREMENTS);
mkdirSync(options.out, { recursive: true });
const resultsPath = join(options.out, 'results.json');
const results = existsSync(resultsPath) ? JSON.parse(readFileSync(resultsPath, 'utf8')) : {};
const bench = new Harness(options);
for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(
    signal,
    () => void Promise.all([bench.cleanUp(), bench.peers.stopAll()]).then(() => process.exit(130)),
  );

for (const [index, name] of names.entries()) {
  process.stderr.write(`[${index + 1}/${names.length}] ${name} `);
  const startedAtMs = performance.now();
  try {
    results[name] = await MEASUREMENTS[name](bench);
    process.stderr.write(` ${Math.round((performance.now() - startedAtMs) / 1000)} s\n`);
  } catch (error) {
    delete results[name];
    process.stderr.write(` failed: ${error.message}\n`);
    process.exitCode = 1;
  }
  save();
  await bench.cleanUp();
}
await bench.peers.stopAll();

console.log(report(SECTIONS, Object.fromEntries(names.map((name) => [name, results[name]]))));
console.error(`All results and the chart are in ${options.out}`);

function save() {
  writeFileSync(resultsPath, JSON.stringify(results, null, 2));
  writeFileSync(join(options.out, 'results.md'), `${report(SECTIONS, results)}\n`);
  writeFileSync(
    join(options.out, 'chart.svg'),
    chart(Object.keys(AGAINST_RABBITMQ).flatMap((name) => results[name] ?? [])),
  );
}
