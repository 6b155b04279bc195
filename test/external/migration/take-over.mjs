// Follows the recipe of docs/migrating.md against a real RabbitMQ, under traffic and with one kill of `nestmq migrate`.
//   node take-over.mjs RABBITMQ_AMQP_URL RABBITMQ_HTTP_URL [MESSAGES]
// It starts a NestMQ of its own from dist/, and deletes what it made on RabbitMQ.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { connect } from 'amqplib';

const [rabbitUrl, rabbitApi, backlog = 200_000] = process.argv.slice(2);
const CLI = fileURLToPath(new URL('../../../dist/src/cli/nestmq.js', import.meta.url));
const VHOSTS = ['take-over', 'take-over/second'];
const [USER, PASSWORD] = ['take-over', 'p@ss/word'];
const QUORUM = { 'x-queue-type': 'quorum' };
const deadLettersTo = (key) => ({ 'x-dead-letter-exchange': 'shop', 'x-dead-letter-routing-key': key });

/** Each virtual host has these ten. A queue with `via` is filled by the dead letters of that one. */
const KINDS = [
  { name: 'plain' },
  { name: 'priorities', arguments: { 'x-max-priority': 5 }, priorities: 6 },
  { name: 'quorum', arguments: QUORUM },
  { name: 'quorum-priorities', arguments: QUORUM, priorities: 2, step: 9 },
  // Queues take their turns by name, so the copy of this one has begun at the kill.
  { name: 'events', arguments: { 'x-queue-type': 'stream' }, isStream: true },
  { name: 'lasting', arguments: { 'x-message-ttl': 3_600_000, ...deadLettersTo('plain') } },
  { name: 'bounded', arguments: { 'x-max-length': 1_000_000, 'x-overflow': 'reject-publish' } },
  { name: 'auto-delete', autoDelete: true },
  { name: 'expiring', arguments: { 'x-message-ttl': 0, ...deadLettersTo('dead') }, staysEmpty: true },
  { name: 'dead', via: 'expiring' },
];
const queues = VHOSTS.flatMap((vhost) =>
  KINDS.map((kind) => ({ ...kind, vhost, sent: 0, confirmed: 0, arrivals: [] })),
);
const filled = queues.filter(({ staysEmpty }) => !staysEmpty);

const dataDir = mkdtempSync(join(tmpdir(), 'nestmq-take-over-'));
const children = [];
const connections = [];

function nestmq(...args) {
  const child = spawn(process.execPath, [CLI, ...args, '--data-dir', dataDir]);
  const run = { child, output: '', exited: once(child, 'close').then(([code]) => code) };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (run.output += text));
  children.push(run);
  return run;
}

const migrate = (...flags) =>
  nestmq(
    'migrate',
    '--from',
    rabbitUrl,
    '--from-api',
    rabbitApi,
    '--queues',
    `^(${KINDS.map(({ name }) => name).join('|')})$`,
    ...flags,
  );

async function ends(run, code, pattern) {
  assert.equal(await run.exited, code, run.output);
  assert.match(run.output, pattern);
  return run.output;
}

async function until(what, condition) {
  for (const deadlineMs = Date.now() + 240_000; !(await condition()); await pause(20))
    assert.ok(Date.now() < deadlineMs, `still waiting for ${what}:\n${children.at(-1).output}`);
}

async function rabbit(method, path, body) {
  const { username, password } = new URL(rabbitUrl);
  const headers = {
    authorization: `Basic ${btoa(`${username}:${password}`)}`,
    'content-type': 'application/json',
  };
  const response = await fetch(`${rabbitApi}/api/${path}`, { method, headers, body: JSON.stringify(body) });
  assert.ok(response.ok || method === 'DELETE', `${path}: ${await response.text()}`);
}

/** One confirm channel in each virtual host, as the app's user. */
async function channelsTo(url) {
  const { hostname, port } = new URL(url);
  const channels = new Map();
  for (const vhost of VHOSTS) {
    const connection = await connect(
      { hostname, port, username: USER, password: PASSWORD, vhost: encodeURIComponent(vhost) },
      { noDelay: true },
    );
    connections.push(connection);
    channels.set(vhost, await connection.createConfirmChannel());
  }
  return channels;
}

const priorityOf = ({ priorities = 1, step = 1 }, number) => (number % priorities) * step;

async function publish(channels, each) {
  for (const queue of filled) {
    for (let count = 0; count < each; count++) {
      const number = queue.sent++;
      const options = {
        persistent: true,
        priority: priorityOf(queue, number),
        userId: USER,
        headers: { number },
      };
      channels
        .get(queue.vhost)
        .publish('shop', queue.via ?? queue.name, Buffer.from(`${number}`.padEnd(100)), options);
    }
  }
  await Promise.all([...channels.values()].map((channel) => channel.waitForConfirms()));
  for (const queue of filled) queue.confirmed = queue.sent;
}

async function setUpRabbitmq() {
  const everything = { configure: '.*', write: '.*', read: '.*' };
  await rabbit('PUT', `users/${USER}`, { password: PASSWORD, tags: '' });
  for (const vhost of VHOSTS.map(encodeURIComponent)) {
    await rabbit('PUT', `vhosts/${vhost}`, {});
    await rabbit('PUT', `permissions/${vhost}/${USER}`, everything);
  }
  const channels = await channelsTo(rabbitUrl);
  for (const channel of channels.values()) await channel.assertExchange('shop', 'direct');
  for (const queue of queues) {
    await channels.get(queue.vhost).assertQueue(queue.name, queue);
    await channels.get(queue.vhost).bindQueue(queue.name, 'shop', queue.name);
  }
  while (filled[0].sent * filled.length < backlog)
    await publish(channels, Math.min(250, Math.ceil(backlog / filled.length) - filled[0].sent));
  return channels;
}

async function consumeAll(channels) {
  for (const queue of filled) {
    const channel = channels.get(queue.vhost);
    await channel.prefetch(500);
    const take = (message) => (queue.arrivals.push(message), channel.ack(message));
    await channel.consume(queue.name, take, {
      arguments: queue.isStream ? { 'x-stream-offset': 'first' } : {},
    });
  }
}

/** Returns how many of the queue's messages came more than once. */
function check(queue) {
  const subject = `${queue.name} in ${queue.vhost}`;
  const [seen, lastByPriority] = [new Set(), new Map()];
  for (const { content, fields, properties } of queue.arrivals) {
    const number = Number(content.toString());
    const { priority, headers, userId } = properties;
    assert.deepEqual(
      [fields.exchange, fields.routingKey, headers.number, priority],
      ['shop', queue.name, number, priorityOf(queue, number)],
    );
    if (queue.via)
      assert.deepEqual([headers['x-death'][0].queue, headers['x-death'][0].reason], [queue.via, 'expired']);
    else assert.equal(userId, USER);
    if (seen.has(number)) continue;
    seen.add(number);
    assert.ok(number > (lastByPriority.get(priority) ?? -1), `${subject}: ${number} came out of order`);
    lastByPriority.set(priority, number);
  }
  assert.equal(seen.size, queue.confirmed, `${subject} lacks confirmed messages`);
  if (queue.isStream) assert.equal(queue.arrivals.length, seen.size, `${subject} has repeats`);
  return queue.arrivals.length - seen.size;
}

async function takeOver() {
  const broker = nestmq('start', '--port', '0', '--management-port', '0');
  const old = await setUpRabbitmq();
  await until('NestMQ', () => broker.output.includes('Listening'));
  const [nestUrl] = /amqp:\/\/127\.0\.0\.1:\d+/.exec(broker.output);
  let isPublishing = true;
  const traffic = (async () => {
    for (; isPublishing; await pause(20)) await publish(old, 2);
  })();

  // Steps 1 and 2: look, and import the definitions, while the old consumers still run.
  const oldConsumer = await connections[0].createChannel();
  await oldConsumer.prefetch(3);
  await oldConsumer.consume('lasting', () => undefined);
  const [dryRun, tooEarly] = [migrate('--dry-run'), migrate()];
  console.log(await ends(dryRun, 0, /Would move \d+ messages from 20 queues/));
  await ends(tooEarly, 65, /'lasting'.*still has 1 consumer/);
  assert.doesNotMatch(await ends(nestmq('list_vhosts'), 0, /\//), /take-over/);
  await ends(migrate('--definitions-only'), 0, /Imported/);

  // Step 3: the consumers move, and log in with the passwords that they had.
  await oldConsumer.close();
  const fresh = await channelsTo(nestUrl);
  await consumeAll(fresh);
  const arrived = () => filled.reduce((sum, { arrivals }) => sum + arrivals.length, 0);

  // Step 4: the messages move.
  const killed = migrate('--follow');
  await until('a third of the backlog', () => arrived() > backlog / 3);
  killed.child.kill('SIGKILL');
  await killed.exited;
  console.log(`Killed after ${arrived()} messages.`);
  const second = migrate('--follow');
  await until('the second run', () => second.output.includes('Moving'));
  const sentAtKill = filled[0].sent;
  await until('the backlog', () => filled.every(({ arrivals }) => arrivals.length > sentAtKill));

  // Step 5: the publishers stop, the move ends, and they start on NestMQ.
  isPublishing = false;
  await traffic;
  second.child.kill('SIGINT');
  const report = await ends(second, 0, /and 0 are left/);
  console.log(report.slice(report.indexOf('vhost\t')));
  await publish(fresh, 10);
  const hasLast = ({ arrivals, sent, priorities = 1 }) =>
    arrivals.filter(({ properties }) => properties.headers.number >= sent - priorities).length === priorities;
  await until('the last message of each priority', () => filled.every(hasLast));

  const repeats = filled.reduce((sum, queue) => sum + check(queue), 0);
  const admitted = Number(/(\d+) may have been repeated/.exec(report)[1]);
  assert.ok(repeats <= admitted, `${repeats} were repeated, and it reported ${admitted}`);
  assert.doesNotMatch(await ends(nestmq('list_users'), 0, /take-over/), /nestmq-migrate/);
  console.log(`All ${arrived() - repeats} confirmed messages arrived in order, with ${repeats} repeats.`);
}

try {
  await takeOver();
} finally {
  await Promise.allSettled(connections.map((connection) => connection.close()));
  for (const { child } of children) child.kill('SIGKILL');
  await Promise.all(children.map(({ exited }) => exited));
  rmSync(dataDir, { recursive: true });
  for (const vhost of VHOSTS) await rabbit('DELETE', `vhosts/${encodeURIComponent(vhost)}`);
  await rabbit('DELETE', `users/${USER}`);
}
