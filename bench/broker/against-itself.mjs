import { setTimeout as pause } from 'node:timers/promises';
import { connect } from 'amqplib';
import { fairKeyRates } from './fair-keys.mjs';
import { compare, pluck, row } from './harness.mjs';
import { jobMemory, jobRate } from './jobs.mjs';
import { longStream } from './long-stream.mjs';

/** Each scenario on a broker of its own, as the fields of the generator's lines. */
const onFresh = (bench, scenarios, rounds) =>
  bench.alternate(
    scenarios.map((scenario) => () => bench.fresh((broker) => bench.load(broker, scenario))),
    rounds,
  );

const growth = (label, scenario, usual) => async (bench) => {
  const pair = () =>
    bench.fresh((first) =>
      bench.fresh((second) =>
        bench.loadInTurns([
          [first, `${scenario} ${10 * usual}`],
          [second, `${scenario} ${usual}`],
        ]),
      ),
    );
  const [pairs] = await bench.alternate([pair]);
  const [large, small] = [0, 1].map((side) => pairs.map((both) => both[side].broker_cpu_us_per_msg));
  const sized = (size) => `${size.toLocaleString('en')} ${label}`;
  return [row(sized(10 * usual), 'µs of CPU a message', large, sized(usual), small)];
};

async function memory(bench) {
  const [large, small] = await onFresh(bench, ['backlog --messages 5000000', 'backlog'], 1);
  return Object.entries({ broker_peak_rss_mb: 'MiB peak RSS', msgs_per_s: 'messages/s' }).map(
    ([field, unit]) => row('backlog of 5,000,000', unit, pluck(large, field), '500,000', pluck(small, field)),
  );
}

async function restart(bench) {
  const empty = await bench.start();
  const full = await bench.start();
  await bench.load(full, 'backlog --messages 5000000 --keep 1');
  const restarted = async (broker, signal) => {
    await broker.stop(signal);
    return Object.assign(broker, await bench.start(broker.dataDir)).startMs;
  };
  const killed = await restarted(full, 'SIGKILL');
  const [clean, baseline] = await bench.alternate(
    [full, empty].map((broker) => () => restarted(broker, 'SIGTERM')),
  );
  return [
    row('restart with 5,000,000, killed while filling', 'ms', [killed], 'empty', baseline),
    row('restart with 5,000,000, clean', 'ms', clean, 'empty', baseline),
  ];
}

async function extensionMemory(bench) {
  const flags = {
    'delayed messages': '--delay 15000',
    'deduplication ids': '--dedup 1',
    'messages over 100,000 keys': '--keys 100000',
  };
  const scenarios = ['', ...Object.values(flags)].map((flag) => `backlog --messages 1000000 ${flag}`.trim());
  const [plain, ...others] = (await onFresh(bench, scenarios, 1)).map((runs) =>
    pluck(runs, 'broker_peak_rss_mb'),
  );
  return Object.keys(flags).map((what, index) =>
    row(`1,000,000 ${what}`, 'MiB peak RSS', others[index], 'plain backlog', plain),
  );
}

async function extensionRates(bench) {
  const runs = await onFresh(bench, ['durable', 'durable --keys 100000', 'durable --dedup 1']);
  const [plain, ...others] = runs.map((each) => pluck(each, 'msgs_per_s'));
  return ['ordered', 'deduplicated'].map((what, index) =>
    row(`durable, ${what}`, 'messages/s', others[index], 'plain', plain),
  );
}

async function lateness(bench) {
  const scenarios = ['durable --rate 10000 --delay 1500', 'durable --rate 10000'];
  // On one broker, so that the spread shows the first run, in which the code is still being compiled.
  const [delayed, prompt] = await bench.fresh((broker) =>
    bench.alternate(scenarios.map((scenario) => () => bench.load(broker, scenario))),
  );
  return [
    row(
      'delays falling due at 10,000/s, lateness',
      'µs at p99',
      pluck(delayed, 'p99_us'),
      'no delay',
      pluck(prompt, 'p99_us'),
    ),
  ];
}

async function fairness(bench) {
  const quiet = (broker) => bench.load(broker, 'latency --rate 1000');
  const beside = (scenario) => () =>
    bench.fresh(async (broker) => (await Promise.all([quiet(broker), bench.load(broker, scenario)]))[0]);
  // The first compactions of a process share its core with the compiler's threads.
  const besideWarm = (scenario) => () =>
    bench.fresh(async (broker) => {
      await bench.load(broker, scenario);
      return (await Promise.all([quiet(broker), bench.load(broker, scenario)]))[0];
    });
  const purging = () =>
    bench.fresh(async (broker) => {
      const { queue } = await bench.load(broker, 'backlog --messages 1000000 --keep 1');
      const connection = await connect(broker.url);
      const channel = await connection.createChannel();
      // Just after the generator's warm-up.
      const [result] = await Promise.all([
        quiet(broker),
        pause(1000 * bench.options.warmUp + 200).then(() => channel.purgeQueue(queue)),
      ]);
      await connection.close();
      return result;
    });
  const disturbances = {
    'a transient flood': beside('transient'),
    'a durable flood': beside('durable'),
    'compaction, at 10,000 messages a second': besideWarm('durable --hold 20000 --rate 10000'),
    'a flood that keeps compaction busy': besideWarm('durable --hold 20000'),
    'the first compactions after a start, at 10,000 a second': beside('durable --hold 20000 --rate 10000'),
    'the first compactions after a start, in a flood': beside('durable --hold 20000'),
    'the purge of 1,000,000': purging,
  };
  const [alone, ...others] = await bench.alternate([
    () => bench.fresh(quiet),
    ...Object.values(disturbances),
  ]);
  return Object.keys(disturbances).map((what, index) =>
    row(
      `quiet queue beside ${what}`,
      'µs at p99',
      pluck(others[index], 'p99_us'),
      'alone',
      pluck(alone, 'p99_us'),
    ),
  );
}

async function embedded(bench) {
  const rows = [];
  for (const scenario of ['transient', 'durable', 'large']) {
    const [inApp, alone] = [await bench.start(undefined, { embedded: true }), await bench.start()];
    const standalone = { standalone: () => bench.load(alone, scenario) };
    rows.push(
      ...(await compare(bench, `${scenario}, embedded`, () => bench.load(inApp, scenario), standalone)),
    );
    await bench.cleanUp();
  }
  return rows;
}

export const AGAINST_ITSELF = {
  embedded,
  'growth-queues': growth('queues', 'transient --queues', 1000),
  'growth-connections': growth('connections', 'transient --connections', 500),
  'growth-bindings': growth('topic bindings', 'topic --bindings', 10_000),
  'growth-unacked': growth('unacked, acked at random', 'transient --hold', 10_000),
  'growth-unacked-durable': growth('persistent unacked, acked at random', 'durable --hold', 10_000),
  memory,
  restart,
  'long-stream': longStream,
  'extension-memory': extensionMemory,
  'extension-rates': extensionRates,
  'job-rate': jobRate,
  'job-memory': jobMemory,
  'fair-keys': fairKeyRates,
  lateness,
  fairness,
};
