import { expect, test } from '@jest/globals';
import { EVERYTHING, startManaged } from '../management/api-client.js';
import { nestmq } from '../support/broker-process.js';
import { until } from '../support/until.js';
import { call } from './operations.js';
import { bulky, type Client, consumeAll, headers, HOUR, range, refusal, scene, take, text } from './scene.js';

const of = (key: unknown, more = {}) => headers({ 'x-fair-key': key, ...more });
const settle = (client: Client, table: object) => client.send('amq.nestmq.settle', '', '', headers(table));

test('a late key is served at once behind a backlog on disk, after a restart too', async () => {
  const { client, reopen, service } = await scene();
  await Promise.all(range(600).map((number) => client.put('q', bulky(`a${number}`), of('a'))));
  await client.put('q', 'b0', of(7));
  await client.put('q', 'b1', of('7'));
  expect(text(await take(client))).toBe('a0');
  const again = await reopen();
  await again.put('q', 'b2', of(7));
  const first = await take(again);
  expect([text(first), first.fields.redelivered]).toEqual(['a0', true]);
  expect(await service.listFairKeys('q', { limit: 1 })).toEqual({
    keys: [{ key: 'a', ready: 599, unsettled: 1, heldBy: null }],
    total: 2,
    matching: 2,
    complete: true,
  });
  const rest = await consumeAll(again, 602);
  expect(rest.slice(0, 5)).toEqual(['b0', 'a1', 'b1', 'a2', 'b2']);
  expect(rest.slice(5)).toEqual(range(597).map((number) => `a${number + 3}`));
});

test('a retry that is due stays ahead of its key over a restart, and a delayed message joins its key', async () => {
  const { client, reopen, advance } = await scene({ 'x-retry-delays': [HOUR] });
  await client.put('q', 'late', of('a', { 'x-deliver-after': HOUR }));
  for (const body of ['failed', 'fresh']) await client.put('q', body, of('a'));
  client.nack(await take(client));
  await client.put('q', 'other', of('b'));
  await advance(HOUR);
  expect(await consumeAll(await reopen(), 4)).toEqual(['failed', 'other', 'fresh', 'late']);
});

test('a rate and a deferral with a scope hold over a restart', async () => {
  const { client, reopen, advance, service } = await scene({ 'x-rate-limit': 3, 'x-rate-window': HOUR });
  for (const body of ['a1', 'a2', 'b1', 'b2', 'b3']) await client.put('q', body, of(body[0]));
  const { deliveryTag } = (await take(client)).fields;
  const deferral = { 'x-outcome': 'defer', 'x-retry-after': 2 * HOUR, 'x-defer-scope': 'key' };
  await settle(client, { 'x-delivery-tag': deliveryTag, ...deferral });
  const again = await reopen();
  expect([await again.drain('q'), (await service.getLimits('q')).heldBy]).toEqual([
    ['b1', 'b2'],
    'rate-limit',
  ]);
  await advance(HOUR);
  expect([await again.drain('q'), (await service.getLimits('q')).heldBy]).toEqual([['b3'], 'key-deferral']);
  await advance(HOUR);
  expect(await again.drain('q')).toEqual(['a1', 'a2']);
});

test('a second declaration changes the limits that it gives, for good, and keeps the others', async () => {
  const { client, reopen } = await scene({ 'x-rate-limit': 1, 'x-rate-window': HOUR, 'x-max-active': 9 });
  for (const body of ['1', '2', '3']) await client.put('q', body);
  const { all } = await client.collect('q', { arguments: { 'x-key-max-active': '5' } });
  await client.assertQueue('q');
  expect(await call(client, 'q', 'limits.read')).toMatchObject({ keyMaxActive: 5, heldBy: 'rate-limit' });
  await client.assertQueue('q', { arguments: { 'x-rate-limit': 50 } });
  await until(() => all.length === 3);
  expect(await call(await reopen(), 'q', 'limits.read')).toMatchObject({
    rates: [{ limit: 50, windowMs: 1000 }],
    maxActive: 9,
    keyMaxActive: null,
  });
});

test('wrong limits and keys are refused by name', async () => {
  const { channel, setPolicy } = await scene();
  const consume =
    (args: object, noAck = false) =>
    (client: Client) =>
      client.collect('q', { arguments: args, noAck });
  const cases: Array<[(client: Client) => unknown, string]> = [
    [(client) => client.assertQueue('new', { arguments: { 'x-rate-limit': 0.5 } }), 'a whole number from 1'],
    [(client) => client.assertQueue('q', { arguments: { 'x-max-active': 0 } }), "arg 'x-max-active'"],
    [consume({ 'x-key-rate-window': 5 }), "it needs 'x-key-rate-limit'"],
    [consume({ 'x-rate-limit': 1, 'x-rate-window': 32 * 24 * HOUR }), "arg 'x-rate-window'"],
    [consume({ 'x-max-active': 1 }, true), 'needs acknowledgements'],
    [(client) => client.put('q', '', of('k'.repeat(1025))), "header 'x-fair-key'"],
    [
      (client) => settle(client, { 'x-delivery-tag': 1, 'x-outcome': 'retry', 'x-defer-scope': 'key' }),
      "'defer'",
    ],
  ];
  for (const [act, reason] of cases) expect(await refusal(await channel(), act)).toContain(reason);
  await expect(setPolicy({ 'rate-window': 10 })).rejects.toThrow("it needs 'rate-limit'");
});

test('the API, the command line and the metrics show keys and limits, to those who may read the queue', async () => {
  const { api, addUser, channel, runtime } = await startManaged();
  const client = await channel();
  await client.assertQueue('q');
  const definition = { 'key-max-active': 1, 'rate-limit': 500 };
  await api.put('policies/%2F/p', { pattern: '^q$', definition });
  for (const key of ['a"\n', 'b', 'b', 'b', 'a"\n']) await client.put('q', '', of(key));
  const { all } = await client.collect('q');
  await until(() => all.length === 2);
  expect(await api.get('queues/%2F/q')).toMatchObject({
    held_by: 'key-max-active',
    fair_keys: 2,
    fair_keys_held: 2,
  });
  const run = async (...args: string[]) =>
    (await nestmq(args, { env: { NESTMQ_DATA_DIR: runtime.dataDir } }).exited).stdout;
  const [keys, limits] = await Promise.all([
    run('list_fair_keys', 'q', '--limit', '1'),
    run('list_queue_limits', 'q'),
  ]);
  expect(keys).toMatch(/1 of 2 fair keys.*\nkey\t.*\nb\t2\t1\tkey-max-active\n$/);
  expect(limits).toMatch(/held back by key-max-active.*\n.*\nrate-limit\t500\t1000\nkey-max-active\t1\t\n$/);

  await api.post('definitions/%2F', {
    queues: [{ name: 'q', durable: true, arguments: { 'x-max-active': 7 } }],
  });
  expect(await api.get('queues/%2F/q/limits')).toMatchObject({ max_active: 7, key_max_active: 1 });

  const [reader, watcher] = [
    await addUser('r', 'monitoring', EVERYTHING),
    await addUser('w', 'monitoring', {}),
  ];
  const [shown, hidden] = [await reader.get('../metrics'), await watcher.get('../metrics')];
  expect(shown).toContain('nestmq_queue_fair_key_messages_ready{vhost="/",queue="q",key="a\\"\\n"} 1\n');
  expect(hidden).toContain('nestmq_queue_held{vhost="/",queue="q",limit="key-max-active"} 1\n');
  expect(hidden).toContain('nestmq_queue_fair_keys{vhost="/",queue="q"} 2\n');
  expect(hidden).not.toContain('key="');
  for (const path of ['fair-keys', 'limits'])
    expect(await watcher.status('GET', `queues/%2F/q/${path}`)).toBeGreaterThanOrEqual(401);
});
