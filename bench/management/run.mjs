// What tracing and listing cost a broker, each against the same broker without them.
//   node bench/management/run.mjs tracing|listing
import { mkdtempSync, rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'amqplib';
import { Harness, median } from '../broker/harness.mjs';

const QUEUES = 10_000;
const IDENTIFIED_MESSAGES = 60_000;

const out = mkdtempSync(join(tmpdir(), 'nestmq-bench-'));
const harness = new Harness({ out, management: true, seconds: 2, rounds: 3 });
const broker = await harness.start();
const { url, token } = JSON.parse(await readFile(join(broker.dataDir, 'control.json'), 'utf8'));

async function call(method, path, body) {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.arrayBuffer();
}

async function cpuNs() {
  return Number((await readFile(`/proc/${broker.pid}/schedstat`, 'utf8')).split(' ')[0]);
}

/** Only messages with an id or a key are recorded, and the load generator sets neither. */
async function cpuPerIdentifiedMessage() {
  const connection = await connect(broker.url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue('traced');
  const beforeNs = await cpuNs();
  let left = IDENTIFIED_MESSAGES;
  let finish;
  const consumed = new Promise((resolve) => (finish = resolve));
  await channel.consume('traced', (message) => {
    channel.ack(message);
    if (--left === 0) finish();
  });
  const body = Buffer.alloc(256);
  for (let index = 1; index <= IDENTIFIED_MESSAGES; index++) {
    channel.sendToQueue('traced', body, {
      persistent: true,
      messageId: `m-${index}`,
      headers: { 'x-key': `order-${index}` },
    });
    if (index % 1000 === 0) await channel.waitForConfirms();
  }
  await consumed;
  await connection.close();
  return ((await cpuNs()) - beforeNs) / 1000 / IDENTIFIED_MESSAGES;
}

async function tracing() {
  const compare = async (label, measure, rounds) => {
    const tasks = [false, true].map(
      (on) => () => call('PUT', '/api/vhosts/%2F', { tracing: on }).then(measure),
    );
    const [off, on] = (await harness.alternate(tasks, rounds)).map(median);
    console.log(`\n${label}: off ${off.toFixed(2)}, on ${on.toFixed(2)}, ratio ${(on / off).toFixed(2)}`);
  };
  await compare('main-thread µs per message with an id and a key', cpuPerIdentifiedMessage, 3);
  await compare('transient messages/s', async () => (await harness.load(broker, 'transient')).msgs_per_s, 3);
}

async function listing() {
  const queues = Array.from({ length: QUEUES }, (_, index) => ({ name: `queue-${index}`, durable: false }));
  await call('POST', '/api/definitions/%2F', { queues });
  console.log('alone:', await harness.load(broker, 'latency', 4));
  for (const path of ['/api/queues', '/metrics', '/metrics/per-object']) {
    let measuring = true;
    const measured = harness.load(broker, 'latency', 4).finally(() => (measuring = false));
    const times = [];
    while (measuring) {
      const startMs = performance.now();
      await call('GET', path);
      times.push(performance.now() - startMs);
    }
    console.log(`beside ${path}, ${Math.round(median(times))} ms each, without a pause:`, await measured);
  }
}

try {
  await (process.argv[2] === 'listing' ? listing() : tracing());
} finally {
  await harness.cleanUp();
  rmSync(out, { recursive: true, force: true });
}
