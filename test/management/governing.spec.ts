import { describe, expect, test } from '@jest/globals';
import { connectTo, lasting } from '../mqtt/clients.js';
import { openStomp } from '../stomp/clients.js';
import { openChannel } from '../support/broker.js';
import { EVERYTHING, names, startManaged } from './api-client.js';

// What an operator imposes on the users of a broker.

describe('an operator policy', () => {
  test('caps the policy and the arguments, for queues that exist and over a restart', async () => {
    const { api, channel: open, restart, addUser } = await startManaged();
    const put = (kind: string, definition: object) => api.put(`${kind}/%2F/p`, { pattern: '^q', definition });
    await api.put('queues/%2F/q', { durable: true, arguments: { 'x-max-length': 4 } });
    await put('policies', { 'max-length': 3, expires: 8e6, overflow: 'reject-publish' });
    await put('operator-policies', { 'max-length': 2, expires: 9e6, overflow: 'drop-head' });
    const kept = async () => {
      const channel = await open();
      for (const body of 'abc') await channel.put('q', body);
      return (await channel.drain('q')).join('');
    };
    expect(await kept()).toBe('bc');
    await restart();
    expect(await kept()).toBe('bc');
    expect(await api.get('queues/%2F/q')).toMatchObject({
      policy: 'p',
      operator_policy: 'p',
      effective_policy_definition: { 'max-length': 2, expires: 8e6, overflow: 'drop-head' },
    });
    const maker = await addUser('maker', 'policymaker', EVERYTHING);
    for (const path of ['operator-policies/%2F/p', 'parameters/operator_policy/%2F/p'])
      expect(await maker.status('DELETE', path)).toBeGreaterThanOrEqual(400);
    await api.delete('operator-policies/%2F/p');
    expect(await kept()).toBe('abc');
  });

  test('takes a negative delivery limit for none, and refuses the keys that are no limits', async () => {
    const { api } = await startManaged();
    await api.put('queues/%2F/q', { durable: true, arguments: { 'x-queue-type': 'quorum' } });
    for (const [own, imposed, merged] of [
      [-1, 5, 5],
      [5, -1, 5],
      [9, 5, 5],
      [-1, -1, -1],
    ]) {
      await api.put('policies/%2F/p', { pattern: '', definition: { 'delivery-limit': own } });
      await api.put('operator-policies/%2F/o', { pattern: '', definition: { 'delivery-limit': imposed } });
      expect((await api.get('queues/%2F/q')).effective_policy_definition).toEqual({
        'delivery-limit': merged,
      });
    }
    const foreign = { pattern: '', definition: { 'dead-letter-exchange': 'x' } };
    expect((await api.call('PUT', 'operator-policies/%2F/o', foreign)).body.reason).toMatch(
      /'dead-letter-exchange'/,
    );
  });
});

describe('a topic permission', () => {
  async function start() {
    const broker = await startManaged({ mqttPort: 0, stompPort: 0 });
    const user = await broker.addUser('a.b', 'management', EVERYTHING);
    const allow = (write: string, read: string) =>
      broker.api.put('topic-permissions/%2F/a.b', { exchange: 'amq.topic', write, read });
    await broker.api.put('queues/%2F/q', { durable: true });
    return { ...broker, user, allow };
  }

  test('holds over AMQP and HTTP, also for copies, open connections and after a restart', async () => {
    const { api, user, allow, restart } = await start();
    const early = await openChannel(user.url);
    await early.send('amq.topic', 'other', 'm');
    await allow('^{username}\\.', '^news\\.');
    await restart();
    const refusal = async (act: (channel: typeof early) => Promise<unknown>) => {
      const channel = await openChannel(user.url);
      act(channel).catch(() => undefined);
      return (await channel.failure).message;
    };
    expect(await refusal((channel) => channel.send('amq.topic', 'aXb.x', 'm'))).toContain(
      "write access to topic 'aXb.x' in exchange 'amq.topic' in vhost '/' refused for user 'a.b'",
    );
    expect(await refusal((channel) => channel.send('amq.topic', 'a.b.x', 'm', { BCC: 'hid' }))).toContain(
      "'hid'",
    );
    expect(await refusal((channel) => channel.bindQueue('q', 'amq.topic', '#'))).toContain(
      "read access to topic '#'",
    );
    expect(await refusal((channel) => channel.bindExchange('amq.fanout', 'amq.topic', '#'))).toContain("'#'");
    const publish = (key: string) =>
      user.status('POST', 'exchanges/%2F/amq.topic/publish', { routing_key: key, payload: '' });
    const bind = (key: string) => user.status('POST', 'bindings/%2F/e/amq.topic/q/q', { routing_key: key });
    expect(await Promise.all([publish('a.b.x'), publish('x'), bind('news.#'), bind('#')])).toEqual([
      200, 401, 201, 401,
    ]);

    const open = await openChannel(user.url);
    await open.send('amq.topic', 'a.b.x', 'm');
    await open.send('amq.direct', 'anything', 'm');
    await allow('', '');
    await expect(open.send('amq.topic', 'a.b.x', 'm')).rejects.toThrow();
    await api.delete('users/a.b');
    await restart();
    expect(await api.get('topic-permissions')).toEqual([]);
  });

  test('holds over MQTT, with the id of each client, and over STOMP', async () => {
    const { allow, portOf } = await start();
    await allow('^up\\.{client_id}$', '^down\\.{client_id}\\.');
    const login = { username: 'a.b', password: Buffer.from('a.b') };
    const connect = (id: string, fields = {}) =>
      connectTo(portOf('mqtt'), lasting(id, { ...login, ...fields }));
    const [one, wild] = [await connect('one'), await connect('\\w*')];
    const reasons = [
      await one.publish('up/one', 'm'),
      await one.publish('up/two', 'm'),
      await wild.publish('up/one', 'm'),
    ];
    expect(reasons.map(({ reasonCode }) => reasonCode === 0x87)).toEqual([false, true, true]);
    for (const [filter, granted] of [
      ['down/one/#', 1],
      ['down/+/x', 0x87],
      ['$share/g/#', 0x87],
    ] as const)
      expect((await one.subscribe(filter)).granted).toEqual([granted]);
    const withWill = async (topic: string) =>
      (await connect('w', { will: { topic, payload: 'x' } })).connack.reasonCode;
    expect([await withWill('up/one'), await withWill('up/w')]).toEqual([0x87, 0]);

    await allow('^up\\.', '^down\\.');
    const stomp = async (command: string, key: string) => {
      const client = await openStomp(portOf('stomp'), {
        'accept-version': '1.2',
        login: 'a.b',
        passcode: 'a.b',
      });
      await client.call(command, {
        destination: `/topic/${key}`,
        ...(command === 'SUBSCRIBE' && { id: 's' }),
      });
    };
    await Promise.all([stomp('SEND', 'up.x'), stomp('SUBSCRIBE', 'down.#')]);
    await expect(stomp('SEND', 'down.x')).rejects.toThrow('write access to topic');
    await expect(stomp('SUBSCRIBE', '#')).rejects.toThrow('read access to topic');
  });
});

test("a virtual host's default type goes to the queues that can have it", async () => {
  const { api, restart, portOf, service } = await startManaged({ mqttPort: 0 });
  await api.put('queues/%2F/old', { durable: true });
  await api.put('vhosts/%2F', { default_queue_type: 'quorum', tags: 'eu, live' });
  await api.post('vhosts/%2F/deletion/protection');
  await api.put('vhosts/%2F', { description: 'All' });
  await restart();
  expect(await api.get('vhosts/%2F')).toMatchObject({ description: 'All', tags: ['eu', 'live'] });
  for (const name of ['old', 'new', 'new']) await api.put(`queues/%2F/${name}`, { durable: true });
  await api.put('queues/%2F/brief', { durable: true, auto_delete: true });
  await api.post('definitions/%2F', { queues: [{ name: 'imported' }, { name: 'typed', type: 'classic' }] });
  await (await connectTo(portOf('mqtt'), lasting('c'))).subscribe('t');
  const queues = await api.get('queues');
  expect(names(queues)).toContain('mqtt-subscription-c');
  expect(names(queues.filter(({ type }) => type === 'quorum'))).toEqual(['imported', 'new']);
  expect(await api.status('DELETE', 'vhosts/%2F')).toBe(412);
  await expect(service.deleteVhost('/')).rejects.toThrow('protected from deletion');
});

test("global parameters and the cluster's name last until a reset", async () => {
  const { api, restart, channel } = await startManaged();
  await api.put('global-parameters/owner', { value: { team: ['shop'] } });
  await api.put('cluster-name', { name: 'shop-eu' });
  await restart();
  expect(await api.get('global-parameters')).toEqual([
    { name: 'cluster_name', value: 'shop-eu' },
    { name: 'owner', value: { team: ['shop'] } },
  ]);
  expect((await api.get('overview')).cluster_name).toBe('shop-eu');
  expect((await channel()).model.connection.serverProperties.cluster_name).toBe('shop-eu');
  for (const name of ['cluster_name', 'mqtt_default_vhosts'])
    expect(await api.status('PUT', `global-parameters/${name}`, { value: {} })).toBe(400);
  for (const step of ['stop-app', 'reset', 'start-app']) await api.post(`broker/${step}`);
  expect(await api.get('global-parameters')).toEqual([]);
});
