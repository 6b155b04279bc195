// Checks that a backlog over many fair keys stays under 300 MiB, on the build in dist/, and measures its restart.
//   node bench/broker/fair-backlog.mjs [--keys 100000] [--messages 5000000] [--body 100] [--seconds 10] [LAYOUT...]
// A layout is `interleaved`, where each message has the next key, or `runs`, where each key's messages lie together.
// It needs Linux and a C compiler.
import { mkdirSync, readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { Harness } from './harness.mjs';

const MAX_MIB = 300;
const DEFAULTS = { keys: '100000', messages: '5000000', body: '100', seconds: '10', out: '.scratch/bench' };

const peakMiB = ({ pid }) =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

/**
 * Fills a queue, kills its broker, and serves the queue from disk for `seconds` after the restart. The generator
 * fails unless every key gets its turn in every round.
 */
async function fairBacklog(bench, { keys, messages, run, bodyBytes, seconds }) {
  const shape = `backlog --messages ${messages} --body ${bodyBytes} --fair-keys ${keys} --run ${run}`;
  const first = await bench.start();
  const { queue } = await bench.load(first, `${shape} --keep 1`);
  const fillingMiB = peakMiB(first);
  await first.stop('SIGKILL');
  const second = await bench.start(first.dataDir);
  // The data directory now goes with the second broker.
  bench.brokers.delete(first);
  const served = await bench.load(second, `${shape} --resume ${queue} --seconds ${seconds}`);
  return {
    'peak MiB, filling': fillingMiB,
    'peak MiB, serving': peakMiB(second),
    'ms to listen': second.startMs,
    'ms to deliver': second.startMs + served.first_delivery_ms,
    'ms of CPU to deliver': served.first_delivery_cpu_ms,
    served: served.messages,
    'messages/s': served.drained_per_s,
    'µs of CPU a message': served.broker_cpu_us_per_msg,
  };
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: Object.fromEntries(
    Object.entries(DEFAULTS).map(([name, value]) => [name, { type: 'string', default: value }]),
  ),
});
const { keys, messages, body: bodyBytes, seconds, out } = values;
const runs = { interleaved: 1, runs: messages / keys };
const layouts = positionals.length > 0 ? positionals : Object.keys(runs);
if (!Number.isInteger(runs.runs)) throw new Error('--messages must be a multiple of --keys');
if (!layouts.every((layout) => layout in runs)) throw new Error('a layout is interleaved or runs');
mkdirSync(out, { recursive: true });
const bench = new Harness({ out });
for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => void bench.cleanUp().then(() => process.exit(130)));

for (const layout of layouts) {
  const shape = { keys, messages, run: runs[layout], bodyBytes, seconds };
  const figures = await fairBacklog(bench, shape).finally(() => bench.cleanUp());
  const rounded = Object.entries(figures).map(([name, value]) => [name, Math.round(value)]);
  console.log(JSON.stringify({ layout, ...Object.fromEntries(rounded) }));
  if (Math.max(figures['peak MiB, filling'], figures['peak MiB, serving']) < MAX_MIB) continue;
  console.error(`With the layout ${layout}, the broker took ${MAX_MIB} MiB or more.`);
  process.exitCode = 1;
}
