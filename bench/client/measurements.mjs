import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { compare } from '../broker/harness.mjs';

const CONCURRENCIES = [1, 10, 100];

/** An app on this library and NestMQ, beside the same app on another library and its server. */
const libraryAgainst = (name, library, server) => async (bench) => {
  const peer = await bench.peer(server);
  return bench.fresh(async (nestmq) => {
    const rows = [];
    for (const concurrency of CONCURRENCIES) {
      const ours = () => bench.load(nestmq, `app nestmq ${concurrency}`);
      const theirs = () => bench.load(peer, `app ${library} ${concurrency}`);
      rows.push(
        ...(await compare(bench, `the library, at concurrency ${concurrency}`, ours, { [name]: theirs })),
      );
    }
    return rows;
  });
};

function installBullMq() {
  const cwd = join(import.meta.dirname, 'bullmq');
  if (existsSync(join(cwd, 'node_modules/bullmq'))) return;
  execFileSync('npm', ['install', '--no-package-lock', '--ignore-scripts', '--silent'], {
    cwd,
    stdio: ['ignore', 2, 2],
  });
}

/** The broker is in the app's process, against one in a process of its own. */
const embedded = (bench) =>
  bench.fresh((nestmq) => {
    const inApp = () => {
      const url = mkdtempSync(join(bench.options.out, 'data-'));
      return bench.load({ url }, 'app embedded 10').finally(() => rmSync(url, { recursive: true }));
    };
    const standalone = () => bench.load(nestmq, 'app nestmq 10');
    return compare(bench, 'the library, at concurrency 10, with the broker embedded', inApp, { standalone });
  });

export const OF_THE_LIBRARY = {
  bullmq: (bench) => (installBullMq(), libraryAgainst('BullMQ on Redis', 'bullmq', 'redis')(bench)),
  'rmq-transport': libraryAgainst('Transport.RMQ', 'rmq', 'rabbitmq'),
  'embedded-library': embedded,
};
