import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePort } from '../../scripts/local-cluster/ports.mjs';

const HOST = '127.0.0.1';
const START_LIMIT_MS = 10_000;
const RABBITMQ_PEER = join(import.meta.dirname, '../../test/tools/rabbitmq-peer');

/** Each server's URL scheme and its command, which starts with the name of its Debian package. */
const SERVERS = {
  redis: (port, directory) => [
    'redis',
    'redis-server',
    '--bind',
    HOST,
    '--port',
    port,
    '--dir',
    directory,
    '--save',
    '',
  ],
  nats: (port, directory) => [
    'nats',
    'nats-server',
    '--addr',
    HOST,
    '--port',
    port,
    '--jetstream',
    '--store_dir',
    directory,
  ],
  mosquitto(port, directory) {
    const path = join(directory, 'mosquitto.conf');
    writeFileSync(path, `listener ${port} ${HOST}\nallow_anonymous true\nset_tcp_nodelay true\n`);
    return ['mqtt', 'mosquitto', '-c', path];
  },
};

/** The other brokers, on loopback. One stays up from its first measurement on, until another needs other settings. */
export class Peers {
  running = new Map();

  constructor(options) {
    this.options = options;
  }

  async provide(name, { isFresh, ...settings }) {
    const key = JSON.stringify(settings);
    if (isFresh || this.running.get(name)?.key !== key) {
      await this.stop(name);
      const peer = name === 'rabbitmq' ? this.rabbitmq(settings) : await this.server(name, settings);
      this.running.set(name, Object.assign(peer, { key }));
    }
    return this.running.get(name).started;
  }

  async stop(name) {
    const peer = this.running.get(name);
    this.running.delete(name);
    await peer?.stop();
  }

  async stopAll() {
    for (const name of this.running.keys()) await this.stop(name);
  }

  rabbitmq({ cores, plugins = '' }) {
    const port = this.options.rabbitmqPort;
    const env = { ...process.env, PEER_WRAP: `taskset -c ${cores}`, PEER_PLUGINS: plugins };
    const call = async (verb) =>
      (await promisify(execFile)(RABBITMQ_PEER, [verb, port], { env })).stdout.trim();
    let isOurs = false;
    const start = async () => {
      if (await isListening(port))
        throw new Error(`port ${port} is taken; choose another with --rabbitmq-port`);
      isOurs = true;
      return { url: await call('start'), pid: await call('pid'), mqttUrl: `mqtt://${HOST}:${port + 2}` };
    };
    return { started: start(), stop: () => isOurs && call('stop') };
  }

  async server(name, { cores }) {
    const [port, directory] = [await freePort(), mkdtempSync(join(this.options.out, `${name}-`))];
    const [scheme, ...command] = SERVERS[name](port, directory);
    const child = spawn('taskset', ['-c', cores, ...command], { stdio: 'ignore' });
    const exited = once(child, 'exit');
    const start = async () => {
      const giveUpAtMs = performance.now() + START_LIMIT_MS;
      while (!(await isListening(port))) {
        if (child.exitCode !== null || performance.now() > giveUpAtMs)
          throw new Error(`${command[0]} did not start; is it installed, and on the PATH?`);
        await pause(20);
      }
      return { url: `${scheme}://${HOST}:${port}`, pid: child.pid };
    };
    const stop = async () => {
      child.kill('SIGKILL');
      await exited;
      rmSync(directory, { recursive: true });
    };
    return { started: start(), stop };
  }
}

function isListening(port) {
  const socket = createConnection({ host: HOST, port });
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
