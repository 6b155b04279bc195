import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { connect } from 'amqplib';

const CLI = fileURLToPath(new URL('../../../dist/src/cli/nestmq.js', import.meta.url));
const PATIENCE_MS = 30_000;

/** Repeats `attempt` until it no longer throws. */
export async function eventually(attempt) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await pause(50)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** The built `nestmq` command, on ports that it keeps across a restart. */
export async function startBroker(...flags) {
  const [port, managementPort] = [await freePort(), await freePort()];
  const dataDir = await mkdtemp(join(tmpdir(), 'nestmq-console-'));
  let child;
  const broker = {
    url: `http://127.0.0.1:${managementPort}/`,
    amqpUrl: `amqp://guest:guest@127.0.0.1:${port}`,
    async start() {
      const settings = ['--data-dir', dataDir, '--port', port, '--management-port', managementPort, ...flags];
      child = spawn(process.execPath, [CLI, 'start', ...settings], {
        stdio: ['ignore', 'ignore', 'inherit'],
      });
      await eventually(() => broker.api('GET', 'queues'));
    },
    async stop() {
      if (child.kill('SIGKILL')) await once(child, 'exit');
    },
    async remove() {
      await broker.stop();
      await rm(dataDir, { recursive: true });
    },
    async api(method, path, body) {
      const response = await fetch(`${broker.url}api/${path}`, {
        method,
        headers: {
          authorization: `Basic ${btoa('guest:guest')}`,
          ...(body && { 'content-type': 'application/json' }),
        },
        ...(body && { body: JSON.stringify(body) }),
      });
      const text = await response.text();
      if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
      return text && JSON.parse(text);
    },
    queue: (name) => broker.api('GET', `queues/%2F/${encodeURIComponent(name)}`),
    channel: (name = 'test', user = 'guest') =>
      openChannel(broker, `amqp://${user}:${user}@127.0.0.1:${port}`, name),
  };
  await broker.start();
  return broker;
}

async function openChannel(broker, url, name) {
  const connection = await connect(url, { noDelay: true, clientProperties: { connection_name: name } });
  // Every test ends by killing its broker.
  connection.on('error', () => undefined);
  const channel = await connection.createConfirmChannel();
  return Object.assign(channel, {
    async put(queue, body, options) {
      channel.sendToQueue(queue, Buffer.from(body), { persistent: true, ...options });
      await channel.waitForConfirms();
    },
    /** Has a consumer fail each message with its error, which dead-letters it to `<queue>.dlq`. */
    async deadLetter(queue, errorsById) {
      const errors = new Map(Object.entries(errorsById));
      await channel.assertQueue(queue, { arguments: { 'x-retry-delays': [60_000] } });
      for (const messageId of errors.keys())
        channel.sendToQueue(queue, Buffer.from('{}'), { messageId, persistent: true });
      const allFailed = new Promise((resolve) => {
        let left = errors.size;
        const fail = ({ fields, properties }) => {
          const headers = {
            'x-delivery-tag': fields.deliveryTag,
            'x-outcome': 'dead',
            'x-error': errors.get(properties.messageId),
          };
          channel.publish('amq.nestmq.settle', '', Buffer.alloc(0), { headers });
          if (--left === 0) resolve(fields.consumerTag);
        };
        void channel.consume(queue, fail);
      });
      await channel.cancel(await allFailed);
      await eventually(async () =>
        assert.equal((await broker.queue(`${queue}.dlq`)).messages_ready, errors.size),
      );
    },
  });
}
