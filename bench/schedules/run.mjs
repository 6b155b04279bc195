// Gives one queue a daily schedule for each of many users, on the build in dist/, and measures what that costs.
//   node --expose-gc bench/schedules/run.mjs [COUNT]
// The schedules have 24 time zones and a minute each, so few that follow one another share their expression.
import 'reflect-metadata';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { TestBroker } from 'nestmq/testing';

const COUNT = Number(process.argv[2] ?? 100_000);
const AT_ONCE = 200;
const DAY_MS = 86_400_000;
const ZONES = Intl.supportedValuesOf('timeZone')
  .filter((_, index) => index % 15 === 0)
  .slice(0, 24);

if (!globalThis.gc) throw new Error('usage: node --expose-gc run.mjs [COUNT]');
const broker = await TestBroker.start();
const { service } = broker;
const heapBytes = () => (globalThis.gc(), process.memoryUsage().heapUsed);

/** The CPU time of the event loop's thread, which other load on the machine does not add to. It needs Linux. */
const threadCpuMs = () => Number(readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ')[0]) / 1e6;

async function measure(step, work) {
  let [longestTurnCpuMs, lastMs] = [0, threadCpuMs()];
  const sampler = setInterval(() => {
    const nowMs = threadCpuMs();
    [longestTurnCpuMs, lastMs] = [Math.max(longestTurnCpuMs, nowMs - lastMs), nowMs];
  }, 2);
  const [startMs, startCpu] = [performance.now(), process.cpuUsage()];
  await sleep(10);
  await work();
  await sleep(10);
  clearInterval(sampler);
  const { user, system } = process.cpuUsage(startCpu);
  const figures = {
    ms: performance.now() - startMs,
    cpuMs: (user + system) / 1000,
    longestTurnCpuMs,
  };
  const rounded = Object.entries(figures).map(([name, value]) => [name, Math.round(value)]);
  console.log(JSON.stringify({ step, ...Object.fromEntries(rounded) }));
}

function declare(index) {
  const timing = { cron: `${index % 59} 8 * * *`, timeZone: ZONES[index % ZONES.length] };
  return service.schedule('digests', `user-${index}`, timing, JSON.stringify({ id: index }));
}

async function declareAll() {
  for (let from = 0; from < COUNT; from += AT_ONCE)
    await Promise.all([
      sleep(0),
      ...Array.from({ length: Math.min(AT_ONCE, COUNT - from) }, (_, at) => declare(from + at)),
    ]);
}

async function tickAll(durationMs) {
  // It gives up waiting after ten seconds, and the count below is what matters.
  await broker.advance(durationMs).catch(() => undefined);
  while ((await service.checkQueue('digests')).messageCount < COUNT) await sleep(10);
}

await service.declareQueue('digests');
const emptyBytes = heapBytes();
await measure('declare', declareAll);
await measure('declare again, unchanged', declareAll);
await measure('restart', () => broker.restart());
console.log(JSON.stringify({ heapBytesPerSchedule: Math.round((heapBytes() - emptyBytes) / COUNT) }));
await measure('one tick of each', () => tickAll(DAY_MS));
await measure('list', () => service.listSchedules('digests'));
await measure('purge', () => service.purge('digests'));
await measure('a year late, one tick of each', () => tickAll(365 * DAY_MS));
await broker.close();
