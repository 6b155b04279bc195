import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { openChannel, startBroker } from '../support/broker.js';
import { temporaryDirectory } from '../support/cleanup.js';
import { apiClient, basic, names, startManaged } from './api-client.js';

/** In RabbitMQ's format. The user's hash is one that RabbitMQ 4.2.5 made of the password `x`. */
const TEXT = readFileSync(new URL('definitions.json', import.meta.url), 'utf8');
const FILE = JSON.parse(TEXT);

const md5Hash = (salt: string, password: string) =>
  Buffer.concat([
    Buffer.from(salt),
    createHash('md5')
      .update(salt + password)
      .digest(),
  ]).toString('base64');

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
  await api.put('vhosts/copy', { description: 'Café' });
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

test('carries all that an operator sets from one broker to another, with the types of arguments', async () => {
  const [from, to] = [await startManaged(), await startManaged()];
  await from.api.put('vhosts/%2F', {
    tags: ['eu'],
    default_queue_type: 'quorum',
    protected_from_deletion: true,
  });
  await from.api.put('operator-policies/%2F/cap', { pattern: '', definition: { 'max-length': 9 } });
  await from.api.put('topic-permissions/%2F/guest', { exchange: 'amq.topic', write: 'w', read: 'r' });
  await from.api.put('cluster-name', { name: 'eu' });
  await from.service.declareQueue('q');
  const headers = { at: new Date(5000), id: 2n ** 60n, nested: [{ key: Buffer.from([255]) }], text: 'a' };
  await from.service.bind('q', 'amq.match', '', { arguments: headers });
  const file = await from.api.get('definitions');
  await to.api.post('definitions', file);
  expect(await to.api.get('definitions')).toEqual(file);
  expect(await to.api.get('queues/%2F/q')).toMatchObject({ type: 'quorum', operator_policy: 'cap' });
  const isRouted = async (changed: object) =>
    (await to.service.publish('amq.match', '', 'm', { headers: { ...headers, ...changed } })).routed;
  expect([await isRouted({}), await isRouted({ at: 5 }), await isRouted({ text: 'b' })]).toEqual([
    true,
    false,
    false,
  ]);
  file.bindings[0].arguments.text = 'b';
  await to.api.post('definitions', file);
  expect(await isRouted({ text: 'b' })).toBe(true);
  expect((await from.api.get('definitions?for_rabbitmq=true')).left_out).toEqual(
    ['at', 'id', 'nested'].map((name) => expect.stringContaining(`the type of '${name}'`)),
  );
});

test('imports the odd files that RabbitMQ does, and says what it passed over', async () => {
  const { api, root } = await startManaged();
  const inRoot = (entries: object[]) => entries.map((entry) => ({ vhost: '/', ...entry }));
  const cap = [
    ['pattern', ''],
    ['definition', [['max-in-memory-bytes', 1]]],
  ];
  const file = {
    rabbit_version: '3.5.7',
    users: [{ name: 'old', administrator: true, password_hash: md5Hash('salt', 'pw') }],
    vhosts: [{ name: '/', default_queue_type: '', metadata: null }],
    global_parameters: [
      { name: 'internal_cluster_id', value: 'x' },
      { name: 'cluster_tags', value: [] },
    ],
    parameters: inRoot([{ component: 'operator_policy', name: 'cap', value: cap }]),
    policies: inRoot([
      { name: 'p', pattern: '', definition: { 'max-in-memory-length': 0, 'message-ttl': 9e14 } },
    ]),
    exchanges: inRoot([
      { name: '', type: 'direct' },
      { name: 'amq.topic', type: 'fanout' },
    ]),
    queues: inRoot([{ name: 'q', type: 'rabbit_quorum_queue' }, { name: 'q', durable: false }, { name: '' }]),
    bindings: inRoot(
      ['q', 'other'].map((key) => ({
        source: '',
        destination: 'q',
        destination_type: 'queue',
        routing_key: key,
      })),
    ),
  };
  const tried = await api.post('definitions?dry_run=true', file);
  expect(await api.get('queues')).toEqual([]);
  expect(await api.post('definitions?report=true', file)).toEqual(tried);
  expect(tried.notices).toEqual(
    [
      "'max-in-memory-bytes' of operator",
      "'max-in-memory-length'",
      'to ten years',
      "'amq.topic'",
      'the first entry',
      "queue ''",
      'from the default exchange',
    ].map((words) => expect.stringContaining(words)),
  );
  expect(await apiClient(root, basic('old', 'pw')).get('queues')).toMatchObject([
    { type: 'quorum', policy: 'p' },
  ]);
  for (const empty of [{}, { rabbit_version: '4.2.5' }])
    expect(await api.status('POST', 'definitions', empty)).toBe(204);
});

test('keeps a queue with other arguments at a start, and refuses it in an import', async () => {
  const definitions = join(temporaryDirectory(), 'definitions.json');
  const file = (length: number, ...others: string[]) =>
    JSON.stringify({
      queues: ['q', ...others].map((name) => ({ name, vhost: '/', arguments: { 'x-max-length': length } })),
    });
  writeFileSync(definitions, file(1));
  const { api, restart, logs } = await startManaged({ definitions });
  writeFileSync(definitions, file(2, 'r'));
  await restart();
  expect((await api.get('queues')).map((queue) => queue.arguments['x-max-length'])).toEqual([1, 2]);
  expect(logs).toContainEqual(expect.stringMatching(/kept what exists.*'x-max-length' for queue 'q'/));
  expect((await api.call('POST', 'definitions', file(2))).body.reason).toContain(
    "inequivalent arg 'x-max-length'",
  );
});

test('imports nothing from a file with anything that we lack, and names it all', async () => {
  const { api } = await startManaged();
  const before = await api.get('definitions');
  const file = structuredClone(FILE);
  file.queues.push(
    { name: 'log', vhost: 'shop', durable: true, arguments: { 'x-queue-type': 'ring' } },
    { vhost: 'shop', name: 7 },
  );
  file.parameters.push({ vhost: 'shop', component: 'federation-upstream', name: 'move', value: {} });
  file.topic_permissions.push({ user: 'nobody', vhost: 'shop', exchange: 'events', write: '', read: '' });
  file.policies.push({ vhost: 'shop', name: 'mirror', pattern: '', definition: { 'ha-mode': 'all' } });
  file.bindings.push({ ...file.bindings[0], destination: 'missing' });
  file.permissions.push({ ...file.permissions[0], read: '(' });
  const { status, body } = await api.call('POST', 'definitions', file);
  expect([status, ...body.reason.split('\n')]).toEqual([
    400,
    'nothing was imported',
    "parameters[1] 'move': the component 'federation-upstream' is not supported",
    "policies[1] 'mirror': policy 'mirror' has unsupported keys: 'ha-mode'",
    expect.stringMatching(/^queues\[1] 'log': the queue type 'ring'/),
    expect.stringMatching(/^queues\[2]: name: /),
    "bindings[2]: no queue 'missing' in vhost 'shop'",
    expect.stringMatching(/^permissions\[1]: invalid pattern/),
    "topic_permissions[0]: no user 'nobody'",
  ]);
  expect(await api.status('POST', 'definitions', { name: 'some other JSON' })).toBe(400);
  expect(await api.get('definitions')).toEqual(before);

  file.users.push({ name: 'broken', password_hash: 7 });
  file.permissions.push({ ...file.permissions[0], user: 'broken' });
  const { refused } = await api.post('definitions?partial=true', file);
  expect(refused).toEqual(
    expect.arrayContaining([...body.reason.split('\n').slice(1), "permissions[2]: no user 'broken'"]),
  );
  expect(await api.get('queues/shop')).toMatchObject([{ name: FILE.queues[0].name }]);
});

test('names a faulty entry, and not all that depends on it', async () => {
  const { api } = await startManaged();
  const problems = async (change: (file) => void) => {
    const file = structuredClone(FILE);
    change(file);
    return (await api.call('POST', 'definitions', file)).body.reason.split('\n').slice(1);
  };
  expect(await problems((file) => (file.vhosts[0].metadata.default_queue_type = 'ring'))).toEqual([
    expect.stringMatching(/^vhosts\[0] 'shop': .*'ring' is not supported/),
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
