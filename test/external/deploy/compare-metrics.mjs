// Sends the same traffic to NestMQ and to a real RabbitMQ, and compares the rabbitmq_* metrics that NestMQ serves:
// their types, their labels, and the values that the traffic decides. It needs a build.
//   node test/external/deploy/compare-metrics.mjs PORT    RabbitMQ takes PORT to PORT+5
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { connect } from 'amqplib';
import { freePort } from '../../../scripts/local-cluster/ports.mjs';

const CLI = fileURLToPath(new URL('../../../dist/src/cli/nestmq.js', import.meta.url));
const PEER = fileURLToPath(new URL('../../tools/rabbitmq-peer', import.meta.url));
const PATHS = [
  '/metrics',
  '/metrics/per-object',
  '/metrics/detailed?family=queue_coarse_metrics&family=queue_consumer_count&family=channel_metrics',
];
/** The values of these depend on the machine, or on how a broker stores a message. */
const OWN_VALUES = /uptime|memory_bytes|limit_bytes|disk_space|_fds|ready_bytes/;
/** RabbitMQ counts a socket that never logged in as closed, and its older counters forget a deleted queue. */
const DIFFERING_VALUES =
  /connections_closed_total|queue_messages_published_total|channel_messages_delivered_total/;
/** These label a broker or a channel, each of which has a name of its own. */
const OWN_LABELS = /(rabbitmq_node|rabbitmq_cluster|rabbitmq_version|channel)="[^"]*"/g;
/** RabbitMQ gathers its figures every 5 s. */
const SETTLE_MS = 20_000;

async function sendTraffic(port) {
  const connection = await connect(`amqp://127.0.0.1:${port}`);
  connection.on('error', () => undefined);
  const channel = await connection.createConfirmChannel();
  for (const queue of ['classic', 'quorum']) {
    await channel.assertQueue(queue, { arguments: { 'x-queue-type': queue } });
    await channel.get(queue);
    for (const size of [0, 100, 101, 5000, 200_000]) channel.sendToQueue(queue, Buffer.alloc(size));
    await channel.waitForConfirms();
    await channel.get(queue, { noAck: true });
    channel.ack(await channel.get(queue));
    channel.nack(await channel.get(queue));
    await channel.prefetch(2);
    let left = 2;
    await new Promise((resolve) => void channel.consume(queue, () => --left || resolve()));
  }
  await channel.consume('amq.rabbitmq.reply-to', () => undefined, { noAck: true });
  await channel.assertQueue('passing');
  await channel.assertQueue('passing');
  channel.sendToQueue('passing', Buffer.from('m'), { replyTo: 'amq.rabbitmq.reply-to' });
  const request = await new Promise((resolve) => void channel.consume('passing', resolve, { noAck: true }));
  channel.sendToQueue(request.properties.replyTo, Buffer.from('m'));
  await channel.deleteQueue('passing');
  for (const mandatory of [true, false, false]) channel.sendToQueue('none', Buffer.from('m'), { mandatory });
  await channel.waitForConfirms();
  const passing = await connect(`amqp://127.0.0.1:${port}`);
  await passing.createChannel();
  await passing.close();
}

async function scrape(port, path) {
  const headers = { authorization: `Basic ${btoa('guest:guest')}` };
  const text = await (await fetch(`http://127.0.0.1:${port}${path}`, { headers })).text();
  const types = Array.from(text.matchAll(/^# TYPE (rabbitmq_\w+) (\w+)/gm), ([, name, type]) => [name, type]);
  const samples = Array.from(
    text.matchAll(/^(rabbitmq_\w+)(?:\{(.*)\})? (\S+)$/gm),
    ([, name, labels, value]) => ({
      name,
      labels: labels?.replaceAll(OWN_LABELS, '$1').split(',') ?? [],
      value: Number(value),
    }),
  );
  return { types: new Map(types), samples };
}

/** RabbitMQ may have further labels, so each of our series is held to the sum of those that have its labels. */
function differences(ours, theirs) {
  const found = [];
  for (const [name, type] of ours.types)
    if (theirs.types.get(name) !== type)
      found.push(`${name} is a ${type}, and there ${theirs.types.get(name)}`);
  for (const { name, labels, value } of ours.samples) {
    const alike = theirs.samples.filter(
      (each) => each.name === name && labels.every((one) => each.labels.includes(one)),
    );
    const sum = alike.length > 0 ? alike.reduce((all, each) => all + each.value, 0) : undefined;
    if (sum === undefined || (sum !== value && !OWN_VALUES.test(name) && !DIFFERING_VALUES.test(name)))
      found.push(`${name}{${labels.join()}} is ${value}, and there ${sum}`);
  }
  return found;
}

const peerPort = Number(process.argv[2]);
const [port, managementPort] = [await freePort(), await freePort()];
const dataDir = mkdtempSync(join(tmpdir(), 'nestmq-metrics-'));
const flags = [
  '--host',
  '127.0.0.1',
  '--port',
  port,
  '--management-port',
  managementPort,
  '--data-dir',
  dataDir,
];
const broker = spawn(process.execPath, [CLI, 'start', ...flags], { stdio: 'ignore' });
const exited = once(broker, 'exit');
try {
  const PEER_CONF = `prometheus.tcp.ip = 127.0.0.1\nprometheus.tcp.port = ${peerPort + 1}`;
  execFileSync(PEER, ['start', peerPort], {
    env: { ...process.env, PEER_PLUGINS: 'rabbitmq_prometheus', PEER_CONF },
  });
  execFileSync(process.execPath, [CLI, 'await_startup', '--data-dir', dataDir]);
  await Promise.all([port, peerPort].map(sendTraffic));
  await pause(SETTLE_MS);
  for (const path of PATHS) {
    const [ours, theirs] = await Promise.all(
      [managementPort, peerPort + 1].map((each) => scrape(each, path)),
    );
    const found = differences(ours, theirs);
    console.log(
      [`${path}: ${ours.samples.length} series, ${found.length} differences`, ...found].join('\n  '),
    );
    if (found.length > 0) process.exitCode = 1;
  }
} finally {
  execFileSync(PEER, ['stop', peerPort]);
  broker.kill();
  await exited;
  rmSync(dataDir, { recursive: true, force: true });
}
