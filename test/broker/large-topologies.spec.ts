import { expect, it, jest } from '@jest/globals';
import { Message } from '../../src/modules/broker/message/message.js';
import { SlidingMap } from '../../src/common/sliding-map.js';
import { TypeormTopologyStore } from '../../src/modules/storage/metadata/typeorm-topology-store.js';
import { startManaged } from '../management/api-client.js';
import { onCleanup } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { type Client, range, refusal, scene, take, text } from './scene.js';

/** A broker with the transient queue `q`, which has these bindings from `source`. */
async function bound(source: string, bindings: object[]) {
  const broker = await startManaged();
  await broker.api.post('definitions/%2F', {
    queues: [{ name: 'q', durable: false }],
    bindings: bindings.map((each) => ({ source, destination: 'q', destination_type: 'queue', ...each })),
  });
  return { ...broker, client: await broker.channel() };
}

it.each([
  ['amq.headers', (index: number) => ({ arguments: { id: index } })],
  [
    'amq.fanout',
    (index: number) => ({ routing_key: `${index}`, arguments: { 'x-filter': `id = ${index}` } }),
  ],
  ['amq.topic', (index: number) => ({ routing_key: '#', arguments: { index } })],
  ['amq.direct', (index: number) => ({ routing_key: `${index}` })],
])('routes 4,000 CC keys over 1,000 bindings of %s within the limit', async (exchange, binding) => {
  const { client } = await bound(exchange, range(1000).map(binding));
  const decode = jest.spyOn(Message.prototype, 'headers');
  onCleanup(() => decode.mockRestore());
  await client.send(exchange, '', 'm', { CC: range(4000).map(String), headers: { id: 7 } });
  expect(decode.mock.calls.length).toBeLessThan(3);
  expect(await client.drain('q')).toEqual(['m']);
});

it.each([
  [
    'amq.topic',
    range(300).map((index) => ({ routing_key: `#.${index}.${'#.a.'.repeat(50)}b` })),
    { CC: range(200).map((index) => `${index}.${'a.'.repeat(120)}c`) },
  ],
  [
    'amq.fanout',
    [{ arguments: { 'x-filter': `long LIKE '%${'a'.repeat(250)}b'` } }],
    { headers: { long: 'a'.repeat(60_000) } },
  ],
])('refuses a publish to %s that would take too many steps', async (exchange, bindings, options) => {
  const { client } = await bound(exchange, bindings);
  const reason = await refusal(client, () => client.send(exchange, '', 'm', options));
  expect(reason).toMatch(/406.*routing this message takes more than \d+ steps/);
});

it('keeps dead letters that would take too many steps, and says so', async () => {
  const filter = `long LIKE '%${'a'.repeat(250)}b'`;
  const { client, service, logs } = await bound('amq.fanout', [{ arguments: { 'x-filter': filter } }]);
  await client.assertQueue('short', {
    arguments: { 'x-max-length': 0, 'x-dead-letter-exchange': 'amq.fanout' },
  });
  for (const body of 'ab') await client.put('short', body, { headers: { long: 'a'.repeat(60_000) } });
  await until(async () => (await service.browse('short.dlq').catch(() => [])).length === 2);
  const { properties } = await take(client, 'short.dlq');
  expect(properties.headers!['x-error']).toMatch(/more than \d+ steps/);
  expect(logs.filter((line) => line.includes('keeps some dead letters'))).toHaveLength(1);
});

it('keeps the order of publishes that are costly to route', async () => {
  const { client } = await bound(
    'amq.headers',
    range(2000).map((id) => ({ arguments: { id } })),
  );
  const labels = range(300).map(String);
  await Promise.all(labels.map((label) => client.send('amq.headers', '', label, { headers: { id: 1 } })));
  expect(await client.drain('q')).toEqual(labels);
});

it('imports, sorts, exports and deletes thousands of bindings', async () => {
  const { api } = await bound(
    'amq.direct',
    range(5000).map((index) => ({ routing_key: `${(index * 7) % 5000}` })),
  );
  const listed = await api.get('exchanges/%2F/amq.direct/bindings/source?sort=routing_key');
  expect(listed.map(({ routing_key }) => routing_key)).toEqual(range(5000).map(String).sort());
  expect((await api.get('definitions')).bindings).toHaveLength(5000);
  await api.delete('queues/%2F/q');
  expect(await api.get('bindings')).toEqual([]);
});

/** Channels of the client's connection. */
async function channelsOf({ model }: Client, count: number) {
  const channels = await Promise.all(range(count).map(() => model.createChannel()));
  return channels.map((channel) => channel.on('error', () => undefined));
}

it('stores the declarations of many channels in few commits, and refuses each by itself', async () => {
  const { client, reopen } = await scene();
  const channels = await channelsOf(client, 40);
  const apply = jest.spyOn(TypeormTopologyStore.prototype, 'apply');
  onCleanup(() => apply.mockRestore());
  // The last two want the queues of the first two, with other arguments.
  const outcomes = await Promise.allSettled(
    channels.map(async (channel, index) => {
      const { queue } = await channel.assertQueue(`q${index % 38}`, { maxLength: 1 + index });
      await channel.bindQueue(queue, 'amq.fanout', '');
    }),
  );
  expect(outcomes.map(({ status }) => status === 'fulfilled')).toEqual(range(40).map((index) => index < 38));
  expect(apply.mock.calls.length).toBeLessThan(38);
  const restarted = await reopen();
  await restarted.send('amq.fanout', '', 'm');
  for (const index of range(38)) expect(await restarted.drain(`q${index}`)).toEqual(['m']);
});

it('holds declarations that come at once to the limit on queues', async () => {
  const broker = await startManaged();
  await broker.api.put('vhost-limits/%2F/max-queues', { value: 3 });
  const channels = await channelsOf(await broker.channel(), 10);
  const outcomes = await Promise.allSettled(
    channels.map((channel, index) => channel.assertQueue(`q${index}`)),
  );
  expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(3);
});

it('gives a queue only the best of the policies that one import brings', async () => {
  const { api, client } = await bound('', []);
  for (const body of 'abc') await client.put('q', body);
  const policy = (priority: number) => ({
    name: `p${priority}`,
    pattern: 'q',
    priority,
    definition: { 'max-length': priority },
  });
  await api.post('definitions/%2F', { policies: [policy(1), policy(5)] });
  expect(await client.drain('q')).toEqual(['a', 'b', 'c']);
});

it('settles many deliveries at once without trying the tags that are long gone', async () => {
  const { client, runtime, has, ready } = await scene();
  for (const body of 'abc') await client.put('q', body);
  const [session] = [...runtime.running!.connections.all][0]!.sessions;
  const held: Array<Awaited<ReturnType<typeof take>>> = [];
  while (held.length < 3) {
    held.push(await take(client));
    for (let count = 0; count < 50_000; count++) session!.deliveries.nextTag();
  }
  const find = jest.spyOn(SlidingMap.prototype, 'find');
  onCleanup(() => find.mockRestore());
  client.ack(held[1]!, true);
  await has({ unackedCount: 1 });
  await client.close();
  expect(find.mock.calls.length).toBeLessThan(100);
  expect(await ready()).toEqual([text(held[2]!)]);
});

it('reaches the last of thousands of consumers that share a prefetch', async () => {
  const { client, service } = await scene();
  await client.prefetch(1, true);
  await Promise.all(range(2500).map(() => client.consume('dead', () => undefined)));
  const { all, next } = await client.collect('q');
  for (const body of 'abc') await service.publish('', 'q', body);
  for (let count = 0; count < 2; count++) client.ack(await next());
  await until(() => all.length === 3);
});

it('requeues past, and then deletes, the thousands of consumers of a lost connection', async () => {
  const { client, channel, has, service } = await scene();
  const lost = await channel();
  await lost.assertQueue('own', { exclusive: true });
  await Promise.all(range(2100).map(() => lost.consume('own', () => undefined)));
  const { next } = await lost.collect('q');
  await client.put('q', 'a');
  await next();
  lost.kill();
  await has({ messageCount: 1, unackedCount: 0, consumerCount: 0 });
  await until(() =>
    service.checkQueue('own').then(
      () => false,
      ({ code }) => code === 'NOT_FOUND',
    ),
  );
});
