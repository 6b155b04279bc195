import { execFileSync, execSync } from 'node:child_process';
import { setTimeout as pause } from 'node:timers/promises';
import { connect } from 'amqplib';
import { pluck, row, rssMiB } from './harness.mjs';

const SETTLE_MS = 5000;
const best = (values) => Math.min(...values);

/** Our rate in a scenario, beside RabbitMQ's with each of the queue types. */
const rate =
  (scenario, queueTypes = ['classic']) =>
  (bench) =>
    bench.fresh(async (nestmq) => {
      const withType = (type) => (type === 'classic' ? scenario : `${scenario} --queue-type ${type}`);
      const peers = queueTypes.map((type) => () => bench.load(bench.rabbitmq, withType(type)));
      const [ours, ...theirs] = await bench.alternate([() => bench.load(nestmq, scenario), ...peers]);
      return theirs.map((runs, index) =>
        row(
          scenario,
          'messages/s',
          pluck(ours, 'msgs_per_s'),
          `RabbitMQ ${queueTypes[index]}`,
          pluck(runs, 'msgs_per_s'),
        ),
      );
    });

async function backlog(bench) {
  const [ours, theirs] = await bench.alternate([
    () => bench.fresh((nestmq) => bench.load(nestmq, 'backlog')),
    () => bench.load(bench.rabbitmq, 'backlog'),
  ]);
  return Object.entries({ filling: 'published_per_s', draining: 'drained_per_s' }).map(([phase, field]) =>
    row(`backlog, ${phase}`, 'messages/s', pluck(ours, field), 'RabbitMQ classic', pluck(theirs, field)),
  );
}

async function stream(bench) {
  const scenario = 'backlog --queue-type stream --messages 200000';
  const [ours, theirs] = await bench.fresh((nestmq) =>
    bench.alternate([nestmq, bench.rabbitmq].map((broker) => () => bench.load(broker, scenario))),
  );
  return Object.entries({ publishing: 'published_per_s', replay: 'drained_per_s' }).map(([phase, field]) =>
    row(`stream, ${phase}`, 'messages/s', pluck(ours, field), 'RabbitMQ stream', pluck(theirs, field)),
  );
}

const latency = (bench) =>
  bench.fresh(async (nestmq) => {
    const [ours, theirs] = await bench.alternate(
      [nestmq, bench.rabbitmq].map((broker) => () => bench.load(broker, 'latency')),
      7,
    );
    return [
      row('latency, p50', 'µs', pluck(ours, 'p50_us'), 'RabbitMQ classic', pluck(theirs, 'p50_us')),
      row(
        'latency, p99 (best of 7)',
        'µs',
        pluck(ours, 'p99_us'),
        'RabbitMQ classic',
        pluck(theirs, 'p99_us'),
        best,
      ),
    ];
  });

async function declare(bench) {
  const scenario = 'topic --queues 10000 --queue-type classic';
  const tasks = [
    () => bench.fresh((nestmq) => bench.load(nestmq, scenario, 1)),
    () => bench.load(bench.rabbitmq, scenario, 1),
  ];
  const [ours, theirs] = (await bench.alternate(tasks, 1)).map((runs) => pluck(runs, 'declared_per_s'));
  return [row('declaring 10,000 durable queues and bindings', 'pairs/s', ours, 'RabbitMQ classic', theirs)];
}

async function startUp(bench) {
  const { rabbitmqStart, rabbitmqStop } = bench.options;
  if (!rabbitmqStart || !rabbitmqStop)
    throw new Error('this measurement needs --rabbitmq-start and --rabbitmq-stop');
  const measure = async (start) => {
    const startedAt = performance.now();
    const { url } = await start();
    const connection = await connectSoon(url);
    const ms = performance.now() - startedAt;
    await connection.close();
    await pause(SETTLE_MS);
    const sockets = execFileSync('ss', ['-Hltnp', `sport = :${new URL(url).port || 5672}`]).toString();
    return { ms, mib: rssMiB(/pid=(\d+)/.exec(sockets)[1]) };
  };
  const [ours, theirs] = await bench.alternate([
    () => measure(() => bench.start()).finally(() => bench.cleanUp()),
    () => (execSync(rabbitmqStop), measure(() => (execSync(rabbitmqStart), bench.rabbitmq))),
  ]);
  const against = bench.options.management ? 'RabbitMQ with management' : 'RabbitMQ';
  return [
    row('start to first connection', 'ms', pluck(ours, 'ms'), against, pluck(theirs, 'ms')),
    row('idle RSS', 'MiB', pluck(ours, 'mib'), against, pluck(theirs, 'mib')),
  ];
}

async function connectSoon(url, triesLeft = 3000) {
  try {
    return await connect(url, { noDelay: true });
  } catch (error) {
    if (triesLeft === 0) throw error;
    await pause(20);
    return connectSoon(url, triesLeft - 1);
  }
}

export const AGAINST_RABBITMQ = {
  transient: rate('transient'),
  durable: rate('durable', ['classic', 'quorum']),
  'many-queues': rate('durable --queues 100'),
  fanout: rate('fanout'),
  topic: rate('topic'),
  backlog,
  stream,
  'confirm-each': rate('confirm-each', ['quorum', 'classic']),
  large: rate('large'),
  amqplib: rate('amqplib'),
  'frame-writes': rate('durable --frame-writes 1'),
  latency,
  declare,
  'start-up': startUp,
};
