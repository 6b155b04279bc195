import assert from 'node:assert/strict';
import { connect } from 'amqplib';
import { row } from './harness.mjs';

const [LONG, SHORT] = [20_000_000, 200_000];
const SEEKS = 20;
const slowest = (values) => Math.max(...values);

/** Fills a stream with small messages and replays it. Then it seeks by time, before and after a restart. */
export async function longStream(bench) {
  const [long, short] = [await measure(bench, LONG), await measure(bench, SHORT)];
  const [label, against] = [`stream of ${LONG.toLocaleString('en')}`, SHORT.toLocaleString('en')];
  return [
    row(label, 'MiB peak RSS', [long.peakMiB], against, [short.peakMiB]),
    row(`${label}, slowest of ${SEEKS} seeks by time`, 'ms', long.warmMs, against, short.warmMs, slowest),
    row(`${label}, the same after a restart`, 'ms', long.coldMs, against, short.coldMs, slowest),
  ];
}

async function measure(bench, count) {
  const broker = await bench.start();
  const startMs = Date.now();
  const filled = await bench.load(
    broker,
    `backlog --queue-type stream --size 16 --messages ${count} --keep 1 --seconds 600`,
  );
  const fillMs = (1000 * count) / filled.published_per_s;
  const times = Array.from({ length: SEEKS }, (_, index) => startMs + (fillMs * (index + 0.5)) / SEEKS);
  const warmMs = await seekAll(broker, filled.queue, times);
  await broker.stop();
  const coldMs = await seekAll(await bench.start(broker.dataDir), filled.queue, times);
  await bench.cleanUp();
  return { peakMiB: filled.broker_peak_rss_mb, warmMs, coldMs };
}

/** Times each seek from `basic.consume` to its first delivery. */
async function seekAll({ url }, queue, times) {
  const connection = await connect(url, { noDelay: true });
  const [durations, offsets] = [[], []];
  for (const atMs of times) {
    const channel = await connection.createChannel();
    await channel.prefetch(1);
    const options = { arguments: { 'x-stream-offset': new Date(atMs).toISOString() } };
    const startedAt = performance.now();
    const first = await new Promise(
      (resolve, reject) => void channel.consume(queue, resolve, options).catch(reject),
    );
    durations.push(performance.now() - startedAt);
    offsets.push(first.properties.headers['x-stream-offset']);
    await channel.close();
  }
  await connection.close();
  const rises = offsets.every((offset, index) => offset >= (offsets[index - 1] ?? 0));
  assert(rises && offsets.at(-1) > offsets[0], `later times do not give later offsets: ${offsets.join()}`);
  return durations;
}
