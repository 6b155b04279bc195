import { beforeAll, describe, expect, it } from '@jest/globals';
import { connect, type Message } from 'amqplib';
import type { LocalNode } from '../../../scripts/local-cluster/node.mjs';
import { openChannel } from '../../support/broker.js';
import { eventually, until } from '../../support/until.js';
import { api, cli, useServer } from './local-cluster.js';

const server = useServer();
let a: LocalNode, b: LocalNode, c: LocalNode;

beforeAll(async () => {
  const { url } = await server.newDatabase();
  [a, b, c] = await Promise.all(['a', 'b', 'c'].map(async (name) => (await server.node(name, url)).start()));
});

const nestmq = (...args: string[]) => cli(...args, '--data-dir', a.flags['data-dir']);
const ownerOf = async (queue: string) => (await api(a, 'GET', `queues/%2F/${queue}`)).node;
const numbers = (count: number) => Array.from({ length: count }, (_, index) => String(index));

/** Declares queues until one lands on the node. */
async function declareOn(node: LocalNode, name: string, options: object = {}) {
  const channel = await openChannel(a.url);
  for (let attempt = 0; ; attempt++) {
    await channel.assertQueue(`${name}-${attempt}`, options);
    if ((await ownerOf(`${name}-${attempt}`)) === node.name) return `${name}-${attempt}`;
  }
}

describe('three nodes', () => {
  it('spread new queues, and tell clients and operators of each other', async () => {
    const channel = await openChannel(a.url);
    for (const number of numbers(3)) await channel.assertQueue(`spread-${number}`);
    const owners = await Promise.all(numbers(3).map((number) => ownerOf(`spread-${number}`)));
    expect(new Set(owners)).toEqual(new Set(['a', 'b', 'c']));
    await eventually(async () =>
      expect((await openChannel(a.url)).model.connection.serverProperties['nestmq.nodes']).toEqual(
        [a, b, c].map(({ flags }) => `127.0.0.1:${flags.port}`),
      ),
    );
    expect((await nestmq('cluster_status')).output).toContain(`b\ttrue\tfalse\t1\t127.0.0.1:${b.flags.port}`);
    expect((await nestmq('status', '-n', 'c')).output).toContain(`OS PID: ${c.process.pid}`);
  });

  it('spread the queues that many channels declare at once, and refuse one without the others', async () => {
    const { model } = await openChannel(a.url);
    const channels = await Promise.all(numbers(12).map(() => model.createChannel()));
    const names = numbers(12).map((number) => `together-${number}`);
    const other = await openChannel(a.url);
    // PostgreSQL cannot store a NUL.
    const refused = expect(other.assertQueue('together-\0')).rejects.toThrow();
    await Promise.all(
      channels.map(async (channel, index) => {
        await channel.assertQueue(names[index]!);
        await channel.bindQueue(names[index]!, 'amq.direct', 'together');
      }),
    );
    await refused;
    expect(new Set(await Promise.all(names.map(ownerOf)))).toEqual(new Set(['a', 'b', 'c']));
    const elsewhere = await openChannel(c.url);
    await elsewhere.send('amq.direct', 'together', 'm');
    for (const name of names) expect(await elsewhere.deleteQueue(name)).toEqual({ messageCount: 1 });
  });

  it('share a user, a virtual host and their removal at once', async () => {
    await api(a, 'PUT', 'vhosts/shop');
    await api(b, 'PUT', 'users/ann', { password: 'pw', tags: '' });
    await api(a, 'PUT', 'permissions/shop/ann', { configure: '.*', write: '.*', read: '.*' });
    const url = `amqp://ann:pw@127.0.0.1:${c.flags.port}/shop`;
    const channel = await openChannel(url);
    await channel.assertQueue('orders');
    await channel.put('orders', 'x');
    const closed = new Promise((resolve) => channel.model.on('close', resolve));
    await api(b, 'DELETE', 'vhosts/shop');
    await closed;
    await expect(connect(url)).rejects.toThrow();
  });

  it('import definitions as one change, with a policy that makes a queue local', async () => {
    await api(b, 'POST', 'definitions', {
      policies: [{ vhost: '/', name: 'near', pattern: '^near', definition: { 'queue-storage': 'local' } }],
      queues: [{ vhost: '/', name: 'near', durable: true }],
      bindings: [
        {
          vhost: '/',
          source: 'amq.direct',
          destination: 'near',
          destination_type: 'queue',
          routing_key: 'n',
        },
      ],
    });
    const channel = await openChannel(c.url);
    await channel.send('amq.direct', 'n', 'x');
    expect(await api(a, 'GET', 'queues/%2F/near')).toMatchObject({ storage: 'local', messages: 1 });
  });

  it('keep an exclusive queue to its connection, and carry direct replies', async () => {
    const [client, worker] = await Promise.all([openChannel(a.url), openChannel(b.url)]);
    await worker.assertQueue('rpc', { exclusive: true });
    const [requests, replies] = [
      await worker.collect('rpc'),
      await client.collect('amq.rabbitmq.reply-to', { noAck: true }),
    ];
    await client.put('rpc', 'ping', { replyTo: 'amq.rabbitmq.reply-to' });
    await worker.put((await requests.next()).properties.replyTo, 'pong');
    expect((await replies.next()).content.toString()).toBe('pong');
    await expect(client.get('rpc')).rejects.toThrow('RESOURCE_LOCKED');
  });

  it('hold prefetch across nodes', async () => {
    const queue = await declareOn(b, 'prefetch');
    const channel = await openChannel(a.url);
    await channel.prefetch(3);
    const consumer = await channel.collect(queue);
    await Promise.all(numbers(10).map((body) => channel.put(queue, body)));
    expect((await channel.checkQueue(queue)).messageCount).toBe(7);
    channel.ack(await consumer.next());
    expect((await channel.checkQueue(queue)).messageCount).toBe(6);
    expect(consumer.bodies()).toEqual(numbers(4));
  });

  it('cut a prefetch, release and defer across nodes, in order and at no attempt', async () => {
    const queue = await declareOn(b, 'jobs');
    const [slow, idle] = [await openChannel(a.url), await openChannel(c.url)];
    const settle = ({ fields }: Message, outcome: string) =>
      slow.send('amq.nestmq.settle', '', '', {
        headers: { 'x-delivery-tag': fields.deliveryTag, 'x-outcome': outcome },
      });
    for (const number of numbers(200)) await slow.put(queue, number.padEnd(10_000));
    await slow.prefetch(150);
    const held = await slow.collect(queue, { arguments: { 'x-read-ahead': true, 'x-retry-delays': [] } });
    await until(() => held.all.length > 0);
    await slow.prefetch(1);
    for (const message of held.all.slice(1)) await settle(message, 'release');
    await eventually(async () => expect((await idle.checkQueue(queue)).messageCount).toBe(199));
    const { all } = await idle.collect(queue);
    await until(() => all.length === 199);
    expect(all.map(({ content, fields }) => [content.toString().trim(), fields.redelivered])).toEqual(
      numbers(200)
        .slice(1)
        .map((number) => [number, false]),
    );
    await slow.cancel(held.consumerTag);
    await settle(held.all[0], 'defer');
    expect((await until(() => all[199])).properties.headers).toEqual({ 'x-deferrals': 1 });
  });

  it('dead-letter to another node, and redrive back', async () => {
    const dead = await declareOn(c, 'dead');
    const queue = await declareOn(b, 'work', { deadLetterExchange: '', deadLetterRoutingKey: dead });
    const channel = await openChannel(a.url);
    await channel.put(queue, 'x');
    channel.reject((await channel.get(queue)) as never, false);
    await until(async () => (await channel.checkQueue(dead)).messageCount === 1);
    expect(await nestmq('redrive', dead)).toMatchObject({ code: 0 });
    expect([await channel.drain(queue), await channel.drain(dead)]).toEqual([['x'], []]);
  });

  it('spread a topic over local queues by a consistent hash', async () => {
    const channel = await openChannel(a.url);
    await channel.assertExchange('events', 'x-consistent-hash');
    const queues: string[] = [];
    for (const node of [a, b, c]) {
      queues.push(
        await declareOn(node, `events-${node.name}`, { arguments: { 'x-queue-storage': 'local' } }),
      );
      await channel.bindQueue(queues.at(-1)!, 'events', '1');
    }
    const other = await openChannel(b.url);
    await Promise.all(
      [channel, other].flatMap((each) => numbers(100).map((key) => each.send('events', key, key))),
    );
    const keys: Array<Set<string>> = [];
    for (const queue of queues) keys.push(new Set(await channel.drain(queue)));
    expect(keys.map(({ size }) => size)).not.toContain(0);
    expect(keys.reduce((sum, { size }) => sum + size, 0)).toBe(100);
  });

  it('refuse no publish and lose none while a queue moves', async () => {
    const queue = await declareOn(b, 'moving');
    const channel = await openChannel(c.url);
    const consumer = await channel.collect(queue);
    let [sent, moving] = [0, true];
    const publishing = (async () => {
      while (moving) await Promise.all(numbers(5).map(() => channel.put(queue, String(sent++))));
    })();
    expect((await nestmq('drain', '-n', 'b')).output).toMatch(/Moved \d+ queues off b/);
    moving = false;
    await publishing;
    await eventually(() => expect([...new Set(consumer.bodies())]).toEqual(numbers(sent)));
    expect(await ownerOf(queue)).not.toBe('b');
    await nestmq('revive', '-n', 'b');
    await nestmq('rebalance');
    const replicated = (await api(a, 'GET', 'queues')).filter(({ storage }) => storage === 'replicated');
    const counts = ['a', 'b', 'c'].map((name) => replicated.filter(({ node }) => node === name).length);
    expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
  });

  it('take over after kill -9 with order, delays, attempts and deduplication ids, but not a local queue', async () => {
    const [queue, retried] = [
      await declareOn(c, 'safe'),
      await declareOn(c, 'retried', { arguments: { 'x-retry-delays': [1, 1e6] } }),
    ];
    const local = await declareOn(c, 'local', { arguments: { 'x-queue-storage': 'local' } });
    const transient = await declareOn(c, 'transient', { durable: false });
    const channel = await openChannel(a.url);
    await channel.put(local, 'kept');
    await channel.put(retried, 'x');
    const attempts = await channel.collect(retried);
    channel.nack(await attempts.next());
    const held = await attempts.next();
    await channel.put(queue, 'later', { headers: { 'x-deliver-after': 1e6 } });
    await Promise.all(
      numbers(50).map((body) => channel.put(queue, body, { headers: { 'x-dedup-id': body } })),
    );

    await c.stop('SIGKILL');
    // The ack is too late to count. The message returns as a suspect, which waits for a consumer that holds nothing.
    channel.ack(held);
    expect((await attempts.next()).properties.headers['x-attempt']).toBeGreaterThanOrEqual(2);
    await channel.put(queue, 'repeat', { headers: { 'x-dedup-id': '7' } });
    expect(await channel.drain(queue)).toEqual(numbers(50));
    expect(await api(b, 'GET', `queues/%2F/${queue}`)).toMatchObject({ messages_delayed: 1 });
    await eventually(() => expect(api(b, 'GET', `queues/%2F/${transient}`)).rejects.toThrow('404'));
    await expect(channel.put(local, 'refused')).rejects.toThrow('nacked');

    await c.start();
    await eventually(async () => expect((await channel.checkQueue(local)).messageCount).toBe(1));
    expect(await channel.drain(local)).toEqual(['kept']);

    expect((await nestmq('forget_cluster_node', 'c', '--yes')).output).toContain('the node c is running');
    expect(await c.stop()).toBe(0);
    expect(await nestmq('forget_cluster_node', 'c', '--yes')).toMatchObject({ code: 0 });
    expect((await api(b, 'GET', 'nodes')).map(({ name }) => name)).toEqual(['a', 'b']);
    await expect(api(b, 'GET', `queues/%2F/${local}`)).rejects.toThrow('404');
  });
});
