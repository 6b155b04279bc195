import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { openChannel, startBroker } from '../support/broker.js';
import { temporaryDirectory } from '../support/cleanup.js';
import { apiClient, basic, names, startManaged } from './api-client.js';

/** In RabbitMQ's format. The user's hash is one that RabbitMQ 4.2.5 made of the password `x`. */
const TEXT = readFileSync(new URL('definitions.json', import.meta.url), 'utf8');
const FILE = JSON.parse(TEXT);

test('imports a file, keeps it over a restart, and exports the same', async () => {
  const { api, root, restart } = await startManaged();
  const form = new FormData();
  form.set('file', new Blob([`\ufeff${TEXT.replaceAll('\n', '\r\n')}`]));
  for (const body of [form, TEXT]) await api.post('definitions', body);
  await restart();
  const shop = apiClient(root, basic('shop', 'x'));
  await shop.post('exchanges/shop/amq.topic/publish', { routing_key: 'order.placed', payload: 'm' });
  expect(await shop.get('queues/shop/orders')).toMatchObject({
    messages: 1,
    type: 'quorum',
    policy: 'short',
  });
  const exported = await api.get('definitions');
  for (const section of ['parameters', 'policies', 'queues', 'exchanges'])
    expect(exported[section]).toEqual(FILE[section]);
  for (const section of ['users', 'permissions', 'bindings'])
    expect(exported[section]).toEqual(expect.arrayContaining(FILE[section]));
  await api.put('vhosts/copy');
  await api.post('definitions/copy', await api.get('definitions/shop'));
  expect({ ...(await api.get('definitions/copy')), original_vhost_name: 'shop' }).toEqual(
    await api.get('definitions/shop'),
  );
});

test("imports rabbitmqctl's form, with limits as pairs and RabbitMQ's own exchange", async () => {
  const { api } = await startManaged();
  await api.post('definitions', {
    vhosts: [
      { name: 'shop', limits: [['max-queues', 100]] },
      { name: '/', limits: [] },
    ],
    exchanges: ['amq.rabbitmq.log', 'events'].map((name) => ({ name, vhost: '/', type: 'topic' })),
  });
  const { parameters, exchanges } = await api.get('definitions');
  expect(parameters).toMatchObject([{ vhost: 'shop', value: { 'max-queues': 100 } }]);
  expect(exchanges).toMatchObject([{ name: 'events' }]);
});

test('imports nothing from a file with anything that we lack, and names it all', async () => {
  const { api } = await startManaged();
  const before = await api.get('definitions');
  const file = structuredClone(FILE);
  file.queues.push(
    { name: 'log', vhost: 'shop', durable: true, arguments: { 'x-queue-type': 'ring' } },
    { vhost: 'shop', name: 7 },
  );
  file.parameters.push({ vhost: 'shop', component: 'shovel', name: 'move', value: {} });
  file.topic_permissions.push({ user: 'shop' });
  file.bindings.push({ ...file.bindings[0], destination: 'missing' });
  file.permissions.push({ ...file.permissions[0], read: '(' });
  const { status, body } = await api.call('POST', 'definitions', file);
  expect([status, ...body.reason.split('\n')]).toEqual([
    400,
    'nothing was imported',
    "parameters[1] 'move': the component 'shovel' is not supported",
    expect.stringMatching(/^queues\[1] 'log': the queue type 'ring'/),
    expect.stringMatching(/^queues\[2]: name: /),
    "bindings[2]: no queue 'missing' in vhost 'shop'",
    expect.stringMatching(/^permissions\[1]: invalid pattern/),
    'topic_permissions[0]: topic permissions are not supported',
  ]);
  expect(await api.status('POST', 'definitions', { name: 'some other JSON' })).toBe(400);
  expect(await api.get('definitions')).toEqual(before);
});

test('names a faulty entry, and not all that depends on it', async () => {
  const { api } = await startManaged();
  const problems = async (change: (file) => void) => {
    const file = structuredClone(FILE);
    change(file);
    return (await api.call('POST', 'definitions', file)).body.reason.split('\n').slice(1);
  };
  expect(await problems((file) => (file.vhosts[0].metadata.default_queue_type = 'stream'))).toEqual([
    expect.stringMatching(/^vhosts\[0] 'shop': .*'stream' is not supported/),
  ]);
  expect(await problems((file) => (file.users[0].password_hash = file.exchanges[0].type = '?'))).toEqual([
    expect.stringMatching(/^exchanges\[0] 'events': /),
    expect.stringMatching(/^users\[0] 'shop': password_hash: /),
  ]);
});

test('leaves out for RabbitMQ what it lacks, and names it', async () => {
  const { api, channel } = await startManaged();
  await api.put('users/ada', { password: 'secret', tags: '' });
  await api.put('queues/%2F/q', { arguments: { 'x-retry-delays': [1], 'x-max-length': 1 } });
  await api.post('bindings/%2F/e/amq.topic/q/q', { arguments: { 'x-filter': 'a = 1' } });
  await api.put('policies/%2F/p', { pattern: '', definition: { 'dedup-window': 5 } });
  const owner = await channel();
  await owner.bindQueue((await owner.assertQueue('', { exclusive: true })).queue, 'amq.topic', '');
  const { left_out: leftOut, ...file } = await api.get('definitions?for_rabbitmq=true');
  expect(leftOut.map((thing) => thing.split(' of ')[0])).toEqual([
    'the scrypt password',
    'dedup-window',
    'x-retry-delays',
    'x-filter',
  ]);
  expect(JSON.stringify(file)).not.toMatch(/scrypt|retry|filter|dedup|amq\.gen/);
  expect([names(file.queues), file.policies, file.users[1].password_hash]).toEqual([['q'], [], '']);
});

test('loads a file before it takes clients, or does not start', async () => {
  const definitions = join(temporaryDirectory(), 'definitions.json');
  writeFileSync(definitions, `\ufeff${TEXT}`);
  const { url } = await startBroker({ definitions });
  await (await openChannel(`${url.replace('guest:guest', 'shop:x')}/shop`)).checkQueue('orders');
  writeFileSync(definitions, '{\r\n  "queues": [],\r\n}');
  await expect(startBroker({ definitions })).rejects.toThrow(
    /definitions\.json: not JSON: .* at line 3, column 1/,
  );
});

test("takes an entry without 'durable' as durable, though a PUT is transient, as RabbitMQ does", async () => {
  const { api } = await startManaged();
  await api.post('definitions/%2F', { queues: [{ name: 'a' }], exchanges: [{ name: 'a', type: 'topic' }] });
  for (const kind of ['queues', 'exchanges']) {
    await api.put(`${kind}/%2F/b`, {});
    expect(await api.get(`${kind}/%2F/a`)).toMatchObject({ durable: true, auto_delete: false });
    expect(await api.get(`${kind}/%2F/b`)).toMatchObject({ durable: false, auto_delete: false });
  }
});
