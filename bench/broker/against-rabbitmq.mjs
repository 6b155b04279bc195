import { setTimeout as pause } from 'node:timers/promises';
import { connect } from 'amqplib';
import { compare, pluck, row, rssMiB } from './harness.mjs';

const SETTLE_MS = 5000;
const best = (values) => Math.min(...values);

/** Our rate in a scenario, beside RabbitMQ's with each of the queue types. */
const rate =
  (scenario, queueTypes = ['classic'], label = scenario) =>
  async (bench) => {
    const rabbitmq = await bench.peer('rabbitmq');
    const withType = (type) => (type === 'classic' ? scenario : `${scenario} --queue-type ${type}`);
    const peers = queueTypes.map((type) => [`RabbitMQ ${type}`, () => bench.load(rabbitmq, withType(type))]);
    return bench.fresh((nestmq) =>
      compare(bench, label, () => bench.load(nestmq, scenario), Object.fromEntries(peers)),
    );
  };

/** With four queues, RabbitMQ has work for both cores. */
const unpinned = (bench) =>
  bench.unpinned(async () => {
    const rows = [];
    for (const scenario of ['transient', 'durable', 'durable --queues 4'])
      rows.push(...(await rate(scenario, ['classic'], `${scenario}, unpinned`)(bench)));
    return rows;
  });

async function backlog(bench) {
  const rabbitmq = await bench.peer('rabbitmq');
  const [ours, theirs] = await bench.alternate(
    [() => bench.fresh((nestmq) => bench.load(nestmq, 'backlog')), () => bench.load(rabbitmq, 'backlog')],
    bench.options.backlogRounds,
  );
  return Object.entries({ filling: 'published_per_s', draining: 'drained_per_s' }).map(([phase, field]) =>
    row(`backlog, ${phase}`, 'messages/s', pluck(ours, field), 'RabbitMQ classic', pluck(theirs, field)),
  );
}

async function stream(bench) {
  const rabbitmq = await bench.peer('rabbitmq');
  const scenario = 'backlog --queue-type stream';
  const [ours, theirs] = await bench.fresh(async (nestmq) => {
    const loads = [nestmq, rabbitmq].map((broker) => () => bench.load(broker, scenario));
    // This scenario has no warm-up of its own, and V8 would compile its code for most of a first run.
    await bench.alternate(loads, 1);
    return bench.alternate(loads);
  });
  return Object.entries({ publishing: 'published_per_s', replay: 'drained_per_s' }).map(([phase, field]) =>
    row(`stream, ${phase}`, 'messages/s', pluck(ours, field), 'RabbitMQ stream', pluck(theirs, field)),
  );
}

const latency = (bench) =>
  bench.fresh(async (nestmq) => {
    const rabbitmq = await bench.peer('rabbitmq');
    const [ours, theirs] = await bench.alternate(
      [nestmq, rabbitmq].map((broker) => () => bench.load(broker, 'latency')),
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

/** Each side starts empty, and is thrown away with its queues, since RabbitMQ takes minutes to delete them. */
const declare = (label, scenario) => async (bench) => {
  const theirs = async () => {
    const rabbitmq = await bench.peer('rabbitmq', { isFresh: true });
    return bench.load(rabbitmq, scenario).finally(() => bench.peers.stop('rabbitmq'));
  };
  const ours = () => bench.fresh((nestmq) => bench.load(nestmq, scenario));
  return compare(
    bench,
    label,
    ours,
    { 'RabbitMQ classic': theirs },
    { field: 'declared_per_s', unit: 'pairs/s', rounds: 1 },
  );
};

async function startUp(bench) {
  const { management } = bench.options;
  const measure = async (start) => {
    const startedAt = performance.now();
    const { url, pid } = await start();
    const connection = await connect(url, { noDelay: true });
    const ms = performance.now() - startedAt;
    await connection.close();
    await pause(SETTLE_MS);
    return { ms, mib: rssMiB(pid) };
  };
  const settings = { isFresh: true, plugins: management ? 'rabbitmq_management' : '' };
  await bench.peers.stop('rabbitmq');
  const [ours, theirs] = await bench.alternate([
    () => measure(() => bench.start()).finally(() => bench.cleanUp()),
    () => measure(() => bench.peer('rabbitmq', settings)).finally(() => bench.peers.stop('rabbitmq')),
  ]);
  const against = management ? 'RabbitMQ with management' : 'RabbitMQ';
  return [
    row('start to first connection', 'ms', pluck(ours, 'ms'), against, pluck(theirs, 'ms')),
    row('idle RSS', 'MiB', pluck(ours, 'mib'), against, pluck(theirs, 'mib')),
  ];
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
  unpinned,
  declare: declare('declaring 10,000 durable queues and bindings, from 20 channels', 'declare 20'),
  'declare-in-turn': declare('declaring 10,000 durable queues and bindings, from one channel', 'declare 1'),
  'start-up': startUp,
};
