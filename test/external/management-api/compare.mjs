// Sends the same calls to the HTTP APIs of NestMQ and of RabbitMQ, and compares statuses and fields.
//
//   node compare.mjs NESTMQ_HTTP_URL NESTMQ_AMQP_URL RABBITMQ_HTTP_URL RABBITMQ_AMQP_URL
//
// Both have to be throwaway brokers with the user guest. It adds and deletes a virtual host, two users and the
// cluster's name. A field that NestMQ lacks has to be listed in docs/http-api-gaps.md.
import { setTimeout } from 'node:timers/promises';
import { connect } from 'amqplib';
import { AFTER_SWAP, DELETE_VHOST, REST, SET_UP, TEAR_DOWN, VHOST, WITH_CLIENT } from './calls.mjs';
import { differences, readGaps } from './differences.mjs';

const WAIT_MS = 30_000;
const [ourHttp, ourAmqp, theirHttp, theirAmqp] = process.argv.slice(2);
if (!theirAmqp) throw new Error('usage: compare.mjs NESTMQ_HTTP NESTMQ_AMQP RABBITMQ_HTTP RABBITMQ_AMQP');

const gaps = readGaps();
const usedGaps = new Set();
const counts = { passed: 0, failed: 0 };

const valueAt = (value, path) => path.split('.').reduce((parent, name) => parent?.[name], value);

async function send(root, [call, body, { as: user = 'guest', until } = {}], meanwhile) {
  const [method, path] = call.split(' ');
  const headers = { authorization: `Basic ${btoa(`${user}:${user}`)}`, 'content-type': 'application/json' };
  for (const deadline = Date.now() + WAIT_MS; ; await setTimeout(100)) {
    const response = await fetch(`${root}/api/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    const answer = { status: response.status, body: text.length > 0 ? JSON.parse(text) : null };
    if (!until || root === ourHttp || valueAt(answer.body, until)) return answer;
    if (Date.now() > deadline) throw new Error(`${call} never had ${until}: ${text}`);
    await meanwhile?.();
  }
}

function report(name, problems) {
  counts[problems.length > 0 ? 'failed' : 'passed']++;
  if (problems.length > 0) console.log(`FAIL ${name}\n  ${[...new Set(problems)].join('\n  ')}`);
}

function problemsOf(theirs, ours, { of: subject, only, statusOnly } = {}) {
  if (theirs.status !== ours.status) return [`${JSON.stringify(ours)}, not ${JSON.stringify(theirs)}`];
  // Programs read the words of a 404. Those of other refusals are for people, and ours say more.
  if (statusOnly || (theirs.status >= 400 && theirs.status !== 404)) return [];
  const wanted = only ? Object.fromEntries(only.map((name) => [name, theirs.body[name]])) : theirs.body;
  if (only?.length === 0) return Array.isArray(ours.body) ? [] : ['it is no list'];
  return [...differences(wanted, ours.body, !subject)].flatMap(([path, problem]) => {
    const gap = gaps.find(({ subjects, pattern }) => subjects.includes(subject) && pattern.test(path));
    if (!gap || !/^is (absent|empty)/.test(problem)) return [`${path} ${problem}`];
    usedGaps.add(gap);
    return [];
  });
}

async function compare(calls, meanwhile) {
  for (const call of calls) {
    const [ours, theirs] = await Promise.all([send(ourHttp, call), send(theirHttp, call, meanwhile)]);
    report(call[0], problemsOf(theirs, ours, call[2]));
  }
}

/** Each broker deletes the virtual host, and has to get back all that was in it from the other's definitions. */
async function swapDefinitions() {
  const [ours, theirs] = await Promise.all([
    send(ourHttp, ['GET definitions?for_rabbitmq=true']),
    send(theirHttp, ['GET definitions']),
  ]);
  await compare([DELETE_VHOST]);
  // Our users stay out, since RabbitMQ cannot take their passwords.
  const [here, there] = await Promise.all([
    send(ourHttp, ['POST definitions', theirs.body]),
    send(theirHttp, ['POST definitions', { ...ours.body, users: [] }]),
  ]);
  report(
    'POST definitions',
    here.status === 204 && there.status === 204 ? [] : [JSON.stringify([here, there])],
  );
  await compare(AFTER_SWAP);
}

/** RabbitMQ shows a figure only once it has something to count, and may miss what a new channel does first. */
async function startClient(url) {
  const connection = await connect(`${url}/${encodeURIComponent(VHOST)}`, {
    clientProperties: { connection_name: 'compare' },
  });
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue('mine', { exclusive: true, durable: false });
  await channel.consume('mine', () => undefined, { exclusive: true });
  channel.sendToQueue('orders.old', Buffer.from('m'));
  async function work() {
    channel.sendToQueue('orders.old', Buffer.from('m'));
    channel.publish('events', 'order.placed', Buffer.from('m'));
    await channel.waitForConfirms();
    channel.ack(await channel.get('orders.old'));
  }
  await work();
  return { connection, work };
}

await compare(SET_UP);
const clients = await Promise.all([ourAmqp, theirAmqp].map(startClient));
await compare(WITH_CLIENT, clients[1].work);
await compare(REST);
await Promise.all(clients.map(({ connection }) => connection.close()));
await swapDefinitions();
await compare(TEAR_DOWN);
// Which figures RabbitMQ has gathered varies from run to run, so this is a hint and no failure.
for (const { field } of gaps.filter((gap) => !usedGaps.has(gap)))
  console.log(`${field} is listed as absent, but was not missed`);
console.log(`${counts.passed} passed, ${counts.failed} failed`);
process.exitCode = counts.failed > 0 ? 1 : 0;
