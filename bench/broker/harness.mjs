import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Peers } from './peers.mjs';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const PINNED = { broker: '0', load: '1' };
const UNPINNED = { broker: '0,1', load: '0,1' };
/** Scenarios that the C generator does not have. Each takes a URL, the seconds and the warm-up, and then its own words. */
const SCRIPTS = {
  amqplib: 'amqplib-load.mjs',
  declare: 'declare-load.mjs',
  nats: 'nats-load.mjs',
  mqtt: '../mqtt/throughput.mjs',
  app: '../client/app.mjs',
};

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) / 2)];
export const rssMiB = (pid) =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

/** Starts brokers and load generators, each pinned to its core unless a measurement is `unpinned`. */
export class Harness {
  constructor(options) {
    this.options = { warmUp: 2, ...options };
    this.cores = PINNED;
    this.peers = new Peers(options);
    this.generator = join(options.out, 'amqp-load');
    this.brokers = new Set();
    execFileSync(process.env.CC ?? 'cc', ['-std=c11', '-O2', '-o', this.generator, here('amqp-load.c')]);
  }

  /** Starts another broker on the cores that NestMQ has, unless it runs already. */
  peer(name, settings) {
    return this.peers.provide(name, { cores: this.cores.broker, ...settings });
  }

  /** Whatever `measure` starts may use both cores. */
  async unpinned(measure) {
    this.cores = UNPINNED;
    try {
      return await measure();
    } finally {
      this.cores = PINNED;
    }
  }

  /** A fresh NestMQ with default settings, unless `dataDir` names an earlier one's data. */
  async start(dataDir = mkdtempSync(join(this.options.out, 'data-')), { protocol = 'amqp', embedded } = {}) {
    const ports = protocol === 'mqtt' ? ['--port', 'off', '--mqtt-port', '0'] : ['--port', '0'];
    const flags = [
      ...ports,
      '--management-port',
      this.options.management ? '0' : 'off',
      '--data-dir',
      dataDir,
    ];
    const script = embedded
      ? [here('embedded.mjs'), dataDir]
      : [here('../../dist/src/cli/nestmq.js'), 'start', ...flags];
    const command = [process.execPath, ...script];
    const startedAt = performance.now();
    const child = spawn('taskset', ['-c', this.cores.broker, ...command], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const exited = once(child, 'exit');
    const broker = { pid: child.pid, dataDir, stop: (signal = 'SIGTERM') => (child.kill(signal), exited) };
    this.brokers.add(broker);
    broker.url = await new Promise((resolve, reject) => {
      child.stdout.on('data', (text) =>
        /(?:amqp|mqtt):\/\/[\d.:]+/.exec(text)?.forEach((url) => resolve(url)),
      );
      void exited.then(() => reject(new Error('NestMQ did not start')));
    });
    broker.startMs = performance.now() - startedAt;
    return broker;
  }

  /** `scenario` is the generator's arguments, or starts with a name in `SCRIPTS`. Resolves with its JSON line. */
  async load(broker, scenario, seconds = this.options.seconds) {
    const { stdout } = await promisify(execFile)('taskset', this.loadCommand(broker, scenario, seconds));
    return JSON.parse(stdout);
  }

  /** As `load`, for several `[broker, scenario]` in turns of half a second, so that a drift in speed hits all alike. */
  async loadInTurns(loads) {
    const generators = loads.map(([broker, scenario]) => {
      const command = this.loadCommand(broker, `${scenario} --turns 1`, this.options.seconds);
      const child = spawn('taskset', command, { stdio: ['pipe', 'pipe', 'inherit'] });
      return { child, lines: createInterface(child.stdout)[Symbol.asyncIterator]() };
    });
    const nextLine = async ({ lines }) => {
      const { value } = await lines.next();
      if (value === undefined) throw new Error('the load generator failed');
      return value;
    };
    try {
      const said = await Promise.all(generators.map(nextLine));
      while (said.includes('turn')) {
        for (const [index, generator] of generators.entries()) {
          generator.child.stdin.write('.');
          said[index] = await nextLine(generator);
        }
      }
      return said.map((line) => JSON.parse(line));
    } finally {
      for (const { child } of generators) child.stdin.end();
    }
  }

  loadCommand({ url, pid }, scenario, seconds) {
    const words = scenario.split(' ');
    const { warmUp } = this.options;
    const timed = words[0] === 'backlog' ? [] : ['--seconds', seconds, '--warm-up', warmUp];
    const command =
      words[0] in SCRIPTS
        ? [process.execPath, here(SCRIPTS[words[0]]), url, seconds, warmUp, ...words.slice(1)]
        : [this.generator, url, ...words, ...timed, ...(pid ? ['--pid', pid] : [])];
    return ['-c', this.cores.load, ...command.map(String)];
  }

  /** Runs the tasks in turn, round after round, and resolves with each one's results. */
  async alternate(tasks, rounds = this.options.rounds) {
    const results = tasks.map(() => []);
    for (let round = 0; round < rounds; round++) {
      for (const [index, task] of tasks.entries()) {
        results[index].push(await task());
        process.stderr.write('.');
      }
    }
    return results;
  }

  /** Runs `use` on a broker of its own. */
  async fresh(use, kind) {
    const broker = await this.start(undefined, kind);
    try {
      return await use(broker);
    } finally {
      await this.discard(broker);
    }
  }

  async discard(broker) {
    await broker.stop('SIGKILL');
    rmSync(broker.dataDir, { recursive: true, force: true });
    this.brokers.delete(broker);
  }

  async cleanUp() {
    for (const broker of this.brokers) await this.discard(broker);
  }
}

/** One line of the report: two sets of runs, whose ratio is the result. */
export function row(label, unit, runs, against, peerRuns, summarize = median) {
  const side = (values) => ({ value: summarize(values), min: Math.min(...values), max: Math.max(...values) });
  return { label, unit, ours: side(runs), against, peer: side(peerRuns) };
}

/** Our runs beside each of the others', which are named by the keys of `peers`. The sides take turns. */
export async function compare(
  bench,
  label,
  ours,
  peers,
  { field = 'msgs_per_s', unit = 'messages/s', rounds } = {},
) {
  const [own, ...theirs] = await bench.alternate([ours, ...Object.values(peers)], rounds);
  return Object.keys(peers).map((name, index) =>
    row(label, unit, pluck(own, field), name, pluck(theirs[index], field)),
  );
}

export const pluck = (results, field) => results.map((result) => result[field]);
