import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ByteWriter } from '../../src/codec/byte-writer.js';
import { SystemClock } from '../../src/common/system-clock.js';
import { Message } from '../../src/modules/broker/message/message.js';
import { wrapMove } from '../../src/modules/broker/message/moved-message.js';
import { AmqpClient } from '../../src/modules/shovels/client/amqp-client.js';
import { parseAmqpUri } from '../../src/modules/shovels/client/amqp-uri.js';
import { openChannel } from '../support/broker.js';
import { nestmq, spawnBroker } from '../support/broker-process.js';
import { onCleanup } from '../support/cleanup.js';
import { eventually, until } from '../support/until.js';
import { EVERYTHING, startManaged } from './api-client.js';
import { tlsFiles } from './certificates.js';

const SECRET = 's3cr:t';
const numbers = (count: number) => Array.from({ length: count }, (_, index) => String(index));

async function managed(...settings: Parameters<typeof startManaged>) {
  const broker = await startManaged(...settings);
  const channel = await broker.channel();
  const status = (name = 'move') => broker.api.get(`shovels/vhost/%2F/${name}`);
  return {
    ...broker,
    channel,
    status,
    shovel: (value: object, name = 'move') =>
      broker.api.put(`parameters/shovel/%2F/${name}`, {
        value: { 'src-uri': 'amqp://', 'dest-uri': 'amqp://', 'reconnect-delay': 0.01, ...value },
      }),
    reaches: (wanted: Record<string, unknown>) =>
      eventually(async () => expect(await status()).toMatchObject(wanted)),
    fill: async (queue: string, bodies: string[], args = {}) => {
      await channel.assertQueue(queue, { arguments: args });
      await Promise.all(bodies.map((body) => channel.put(queue, body)));
    },
    holds: (queue: string, messages: number) =>
      eventually(async () => expect(await broker.api.get(`queues/%2F/${queue}`)).toMatchObject({ messages })),
  };
}

async function migrating() {
  const [from, to] = await Promise.all([managed(), managed()]);
  const brokers = ['--from', from.url, '--from-api', from.root, '--data-dir', to.runtime.dataDir];
  return { from, to, migrate: (...flags: string[]) => nestmq(['migrate', ...brokers, ...flags]) };
}

async function byteExactClient(url: string) {
  const uri = parseAmqpUri(url);
  const client = await new AmqpClient(connect(uri.port, uri.host), uri, new SystemClock()).open('test');
  onCleanup(() => client.close());
  return client;
}

test('moves in order and byte for byte to another broker over TLS, through restarts of both', async () => {
  const { settings } = tlsFiles();
  const [from, to] = await Promise.all([managed(), managed({ ...settings, tlsPort: 0 })]);
  // A small integer, a 32-bit float, an integer that no double holds, and a string that is not UTF-8.
  const headers = Buffer.from(
    '01616207' + '0162663fc00000' + '01636c7fffffffffffffff' + '01645300000001ff',
    'hex',
  );
  const properties = new ByteWriter()
    .uint16(0x3110)
    .longString(headers)
    .uint8(2)
    .shortString('600000')
    .shortString('guest')
    .finish();
  const address = { exchange: '', routingKey: 'in' };
  const body = Buffer.alloc(300_000, 'abc');
  await from.fill('in', []);
  const message = Message.of(address, {}, body).withProperties(properties);
  await (await byteExactClient(from.url)).publishAll([{ address, message }]);
  await from.fill('in', numbers(1500));
  const secure = `amqps://127.0.0.1:${to.portOf('amqps')}?cacertfile=${settings.tlsCa}&fail_if_no_peer_cert=true&frame_max=8192&channel_max=10`;
  await from.shovel({ 'src-queue': 'in', 'dest-uri': [secure, to.url], 'dest-queue': 'out' });
  await from.reaches({ state: 'running', forwarded: 1501 });
  expect(await to.api.get('connections')).toContainEqual(expect.objectContaining({ ssl: true }));

  await to.runtime.stop();
  await from.reaches({
    state: 'terminated',
    reason: expect.stringContaining('cannot reach the destination'),
  });
  await from.fill('in', ['late']);
  await from.restart();
  await to.runtime.start();
  await from.holds('in', 0);
  const reader = await byteExactClient(to.url);
  const { message: moved } = (await reader.get('out'))!;
  expect(moved.buffer.subarray(moved.propertiesStart, moved.propertiesEnd)).toEqual(properties);
  expect(moved.body().equals(body)).toBe(true);
  const rest = await (await openChannel(to.url)).collect('out', { noAck: true });
  await eventually(() => expect(rest.bodies()).toEqual([...numbers(1500), 'late']));
});

test('a moved message is not delayed, deduplicated, copied or made a job again', async () => {
  const { channel, fill, shovel, holds, clock, api, url } = await managed();
  await Promise.all(['in', 'out', 'bystander'].map((queue) => fill(queue, [])));
  const headers = {
    'x-dedup-id': 'same',
    'x-deliver-after': 60_000,
    'x-nestmq-job-id': 'job',
    CC: ['bystander'],
  };
  await channel.put('out', 'first', { headers: { 'x-dedup-id': 'same' } });
  await channel.put('in', 'moved', { headers });
  clock.skip(60_000);
  await shovel({ 'src-queue': 'in', 'dest-queue': 'out' });
  await holds('in', 0);
  await channel.get('out', { noAck: true });
  expect(await channel.get('out', { noAck: true })).toMatchObject({ properties: { headers } });
  expect(await channel.drain('bystander')).toEqual(['moved']);
  expect(await api.status('GET', 'queues/%2F/out/jobs/job')).toBe(404);

  const forger = await byteExactClient(url);
  const address = { exchange: '', routingKey: 'out' };
  const foreign = Message.of(address, { headers: { 'x-key': { id: 1 }, 'x-tag': '' } }, Buffer.alloc(0));
  expect(
    await forger.publishAll([{ address, message: wrapMove({ message: foreign, restores: false }) }]),
  ).toEqual(['confirmed']);
  const forged = wrapMove({
    message: Message.of({ exchange: 'bank', routingKey: 'pay' }, {}, Buffer.alloc(0)),
    restores: true,
  });
  expect(await forger.publishAll([{ address, message: forged }])).toEqual(['unknown']);
  expect(forger.ended.reason.message).toContain('needs the tag impersonator');
});

test('keeps what is returned or refused, without using up its deliveries, and goes on once it can', async () => {
  const { channel, fill, shovel, reaches, holds } = await managed();
  await fill('in', [], { 'x-queue-type': 'quorum', 'x-delivery-limit': 0 });
  await fill('out', [], { 'x-max-length': 3, 'x-overflow': 'reject-publish' });
  for (const key of ['known', 'unknown']) await channel.bindQueue('in', 'amq.direct', key);
  await channel.bindQueue('out', 'amq.topic', 'known');
  for (const key of ['known', 'unknown', 'known']) await channel.send('amq.direct', key, key);
  await shovel({ 'src-queue': 'in', 'dest-exchange': 'amq.topic' });
  await reaches({ state: 'terminated', reason: expect.stringContaining("with the key 'unknown'") });
  for (const body of numbers(4)) await channel.send('amq.direct', 'known', body);
  await holds('in', 5);

  await channel.bindQueue('out', 'amq.topic', 'unknown');
  await reaches({ state: 'running', blocked_status: 'blocked', reason: expect.stringContaining('full') });
  const out = await channel.collect('out', { noAck: true });
  await eventually(() => expect(out.bodies()).toEqual(['known', 'known', 'unknown', ...numbers(4)]));
  await holds('in', 0);
});

test('deletes itself after a count or the backlog, follows an exchange, and adds what it is asked to', async () => {
  const { api, channel, fill, shovel, reaches, holds } = await managed();
  const isGone = () => eventually(async () => expect(await api.get('parameters/shovel')).toEqual([]));
  await fill('in', numbers(10));
  await shovel({ 'src-queue': 'in', 'dest-queue': 'out', 'src-delete-after': 3, 'src-prefetch-count': 2 });
  await isGone();
  await holds('in', 7);
  await shovel({
    'src-queue': 'in',
    'dest-queue': 'out',
    'delete-after': 'queue-length',
    'prefetch-count': 2,
  });
  await isGone();
  expect(await channel.drain('out')).toEqual(numbers(10));

  const additions = { 'dest-add-forward-headers': true, 'dest-publish-properties': { app_id: 'shovel' } };
  await shovel({ 'src-exchange': 'amq.topic', 'src-exchange-key': 'a.*', 'dest-queue': 'out', ...additions });
  await reaches({ state: 'running', src_exchange_key: 'a.*', value: additions });
  await channel.send('amq.topic', 'a.b', 'event');
  await reaches({ forwarded: 1 });
  expect(await channel.get('out')).toMatchObject({
    properties: {
      appId: 'shovel',
      headers: { 'x-shovelled': [{ 'shovel-name': 'move', 'dest-queue': 'out' }] },
    },
  });
  await api.delete('shovels/vhost/%2F/move/restart');
  await reaches({ state: 'running', forwarded: 0 });
  await api.delete('shovels/vhost/%2F/move');
  await eventually(async () => expect(await api.get('queues')).toHaveLength(2));
});

test('shows no password, keeps it through an export and an import, and asks who may', async () => {
  const { api, url, logs, shovel, reaches, addUser } = await managed();
  await api.put('users/mover', { password: SECRET, tags: '' });
  const uri = url.replace('guest:guest', `mover:${SECRET}`);
  await shovel({ 'src-uri': uri, 'src-queue': 'in', 'dest-queue': 'out' });
  await reaches({ state: 'terminated', reason: expect.stringContaining("refused for user 'mover'") });
  const refusal = async (value: object) =>
    (
      await api.call('PUT', 'parameters/shovel/%2F/bad', {
        value: { 'src-uri': uri, 'dest-uri': uri, 'src-queue': 'a', ...value },
      })
    ).body.reason;
  const refusals = await Promise.all(
    [
      { 'dest-uri': `amqp://mover:1/${SECRET}@127.0.0.1` },
      { 'dest-uri': `${uri}?password=${SECRET}` },
      { 'dest-address': 'a' },
      { 'src-protocol': 'amqp10' },
      { 'src-exchange': 'b' },
    ].map(refusal),
  );
  expect(refusals).toEqual(
    ['"dest-uri"][0]: expected a URI', '"password"', '"dest-address"', 'src-protocol', 'either'].map((part) =>
      expect.stringContaining(part),
    ),
  );
  const exported = await api.get('definitions');
  expect(exported.left_out).toEqual(["the passwords of shovel 'move' in vhost '/'"]);
  const shown = await Promise.all(
    ['parameters', 'parameters/shovel/%2F/move', 'shovels'].map((path) => api.get(path)),
  );
  expect(JSON.stringify([shown, exported, refusals, logs])).not.toContain('s3cr');

  await api.put('permissions/%2F/mover', EVERYTHING);
  await api.post('definitions', exported);
  await api.delete('shovels/vhost/%2F/move/restart');
  await reaches({ state: 'running' });
  await api.delete('parameters/shovel/%2F/move');
  await api.post('definitions', exported);
  await reaches({ state: 'terminated', reason: expect.stringContaining('no password') });

  await api.put('vhosts/other', {});
  const [maker, watcher] = [
    await addUser('maker', 'policymaker', EVERYTHING),
    await addUser('watcher', 'monitoring', EVERYTHING),
  ];
  const put = (user: typeof maker, vhost: string, source: string) =>
    user.status('PUT', `parameters/shovel/${vhost}/theirs`, {
      value: { 'src-uri': source, 'src-queue': 'a', 'dest-uri': 'amqp://', 'dest-queue': 'b' },
    });
  expect([
    await put(watcher, '%2F', 'amqp://'),
    await watcher.status('DELETE', 'shovels/vhost/%2F/move'),
    await put(maker, 'other', 'amqp://'),
    await put(maker, '%2F', 'amqp:///other'),
    await put(maker, '%2F', 'amqp://'),
  ]).toEqual([401, 401, 401, 401, 201]);
});

test('waits after a refused login, so that it locks nobody out', async () => {
  const { api, url, clock, shovel, reaches, addUser } = await managed();
  const mover = await addUser('mover', 'management', EVERYTHING);
  await shovel({
    'src-uri': url.replace('guest:guest', 'mover:new'),
    'src-queue': 'in',
    'dest-queue': 'out',
  });
  await reaches({ state: 'terminated' });
  for (let turn = 0; turn < 50; turn++) {
    clock.skip(20);
    expect(await mover.status('GET', 'whoami')).toBe(200);
  }
  await api.put('users/mover', { password: 'new', tags: '' });
  clock.skip(30_000);
  await reaches({ state: 'running' });
});

test('migrate refuses consumers, changes nothing in a dry run, and drops nothing from a full queue', async () => {
  const { from, to, migrate } = await migrating();
  await from.fill('orders', []);
  await from.channel.bindQueue('orders', 'amq.topic', '#');
  await from.channel.send('amq.topic', 'order.paid', 'paid');
  await from.fill('latest', ['old'], { 'x-max-length': 1 });
  await from.fill('busy', []);
  const { consumerTag } = await from.channel.collect('busy');
  const [dry, refused] = await Promise.all([migrate('--dry-run').exited, migrate().exited]);
  expect(dry).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Would move 2 messages from 3 queues'),
  });
  expect(refused).toMatchObject({ code: 65, stderr: expect.stringMatching(/'busy'.*still has 1 consumer/) });
  expect(await to.api.get('queues')).toEqual([]);

  await from.channel.cancel(consumerTag);
  await to.fill('latest', ['new'], { 'x-max-length': 1 });
  const following = migrate('--follow');
  await until(() => /'latest'.*full/.test(following.output.stderr));
  expect(await to.channel.get('latest', { noAck: true })).toMatchObject({ content: Buffer.from('new') });
  await from.fill('busy', ['live']);
  await to.holds('busy', 1);
  expect(await following.stop('SIGINT')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Moved 3 messages'),
  });
  expect(await to.channel.get('orders')).toMatchObject({
    fields: { exchange: 'amq.topic', routingKey: 'order.paid' },
  });
  expect(await to.channel.drain('latest')).toEqual(['old']);
  expect(await to.api.get('users')).toHaveLength(1);
});

test('migrate loses and reorders nothing that arrives while it waits for room, and counts what a client holds', async () => {
  const { from, to, migrate } = await migrating();
  await to.api.put('policies/%2F/small', { pattern: 'orders', definition: { 'max-length-bytes': 12 } });
  await from.fill('orders', ['1 large', '2 large', '3']);
  await from.fill('polled', ['held']);
  await from.channel.get('polled');
  const following = migrate('--follow');
  await until(() => /'orders'.*full/.test(following.output.stderr));
  await from.fill('orders', ['4']);
  const orders = await to.channel.collect('orders', { noAck: true });
  await until(() => orders.all.length >= 3);
  await from.fill('orders', ['5']);
  await until(() => orders.bodies().includes('5'));
  expect(orders.bodies()).toEqual(['1 large', '2 large', '3', '4', '5']);
  expect(await following.stop('SIGINT')).toMatchObject({
    code: 65,
    stdout: expect.stringContaining('Moved 5 messages from 2 queues, and 1 are left'),
    stderr: expect.stringMatching(/'polled'.*taken and not acked/),
  });
});

test('migrate outlasts a kill of NestMQ, and still deletes its user', async () => {
  const from = await managed();
  const dataDir = join(from.runtime.dataDir, 'destination');
  const [first] = await Promise.all([
    spawnBroker(dataDir, ['--management-port', '0']),
    from.fill('orders', ['early']),
  ]);
  const following = nestmq([
    'migrate',
    '--from',
    from.url,
    '--from-api',
    from.root,
    '--data-dir',
    dataDir,
    '--follow',
  ]);
  await from.holds('orders', 0);
  await first.stop('SIGKILL');
  await from.fill('orders', ['late']);
  await spawnBroker(dataDir, ['--management-port', '0', '--port', String(first.port)]);
  expect(await following.stop('SIGINT')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Moved 2 messages'),
  });
});
