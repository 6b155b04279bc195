import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import type { DatabaseDriver } from '../../../src/modules/cluster/database/database.js';
import { PostgresDriver } from '../../../src/modules/cluster/database/postgres-driver.js';
import { History } from '../../../src/modules/management/observing/history.js';
import { MovableClock } from '../../../src/testing/movable-clock.js';
import { eventually, until } from '../../support/until.js';
import { HERE } from './in-process-nodes.js';
import { useServer } from './local-cluster.js';
import { startNodes } from './operating-nodes.js';

const server = useServer({ standby: false });
const cluster = async (names: string[], standIns = {}) =>
  startNodes((await server.newDatabase()).url, names, {}, standIns);

type Node = Awaited<ReturnType<typeof cluster>>[number];

async function logIn(node: Node, username = 'guest', password = 'guest') {
  const page = { 'x-requested-with': 'nestmq' };
  const body = JSON.stringify({ username, password });
  const response = await node.request('api/login', { method: 'POST', headers: page, body });
  const headers = { ...page, cookie: response.headers.get('set-cookie')!.split(';')[0] };
  return {
    holdsOn: async (other: Node) => (await other.request('api/whoami', { headers })).status === 200,
    endOn: async (other: Node) => (await other.request('api/logout', { method: 'POST', headers })).status,
  };
}

describe('a console login', () => {
  it('holds on every node, outlives its own, and ends everywhere', async () => {
    const [a, b, c] = await cluster(['a', 'b', 'c']);
    await a.api('users/ann', 'PUT', { password: 'pw', tags: 'management' });
    const [guest, ann] = [await logIn(a), await logIn(a, 'ann', 'pw')];
    await a.runtime.close();
    expect([await guest.holdsOn(b), await guest.holdsOn(c), await ann.holdsOn(c)]).toEqual([
      true,
      true,
      true,
    ]);
    expect(await guest.endOn(b)).toBe(204);
    await b.api('users/ann', 'PUT', { password: 'new', tags: 'management' });
    expect([await guest.holdsOn(c), await ann.holdsOn(c)]).toEqual([false, false]);
  });

  it('works on its own node while the database does not answer', async () => {
    let isAway = false;
    const driver: DatabaseDriver = {
      databaseAt(url) {
        const database = new PostgresDriver().databaseAt(url);
        const openPool: typeof database.openPool = (...args) => {
          const pool = database.openPool(...args);
          const query: typeof pool.query = (text, values) =>
            isAway && text.includes('logins') ? Promise.reject(new Error('away')) : pool.query(text, values);
          return Object.assign(Object.create(pool), { query });
        };
        return Object.assign(Object.create(database), { openPool });
      },
    };
    const [a] = await cluster(['a'], { driver });
    const before = await logIn(a);
    isAway = true;
    const during = await logIn(a);
    expect([await before.holdsOn(a), await during.holdsOn(a)]).toEqual([true, true]);
    expect(await before.endOn(a)).toBe(503);
    isAway = false;
    expect(await during.holdsOn(a)).toBe(true);
  });
});

describe('tracing', () => {
  it("tells a message's way over two nodes on a third, as far as the user may read it", async () => {
    const [a, b, c] = await cluster(['a', 'b', 'c']);
    await c.api('vhosts/%2F', 'PUT', { tracing: true });
    await c.api('users/ann', 'PUT', { password: 'pw', tags: 'management' });
    await c.api('permissions/%2F/ann', 'PUT', { configure: '', write: '', read: '^other$' });
    const [onA, onB] = [await a.channel(), await b.channel()];
    await onA.assertQueue('orders', { arguments: HERE });
    await onB.put('orders', 'x', { messageId: 'm-1' });
    onB.ack(await (await onB.collect('orders')).next());
    await eventually(async () => {
      const { events } = await c.api('vhosts/%2F/trace?message_id=m-1');
      expect(events.map(({ step }) => step)).toEqual(['published', 'enqueued', 'delivered', 'acked']);
    });
    const headers = { authorization: `Basic ${btoa('ann:pw')}` };
    expect(await (await c.request('api/vhosts/%2F/trace', { headers })).json()).toEqual({
      tracing: true,
      events: [],
    });
  });

  it('tails a queue on another node, and follows it when it moves', async () => {
    const [a, b] = await cluster(['a', 'b']);
    const channel = await a.channel();
    await channel.assertQueue('orders', { arguments: HERE });
    const { body } = await b.request('api/queues/%2F/orders/tail');
    const payloads: string[] = [];
    const lines = createInterface({ input: Readable.fromWeb(body as never) });
    lines.on('line', (line) => payloads.push(JSON.parse(line).payload));
    await channel.put('orders', 'far');
    await until(() => payloads.length > 0);
    await a.api('nodes/a/drain', 'POST');
    await channel.put('orders', 'near');
    await Promise.all([once(lines, 'close'), channel.deleteQueue('orders')]);
    expect(payloads).toEqual(['far', 'near']);
  });
});

describe('lists and metrics', () => {
  it('take one call to each node, however many queues and virtual hosts there are', async () => {
    const nodes = await cluster(['a', 'b', 'c']);
    const [a] = nodes;
    const queues = Array.from({ length: 60 }, (_, index) => ({
      vhost: `v${index % 4}`,
      name: `q${index}`,
      durable: true,
    }));
    await a.api('definitions', 'POST', {
      vhosts: [0, 1, 2, 3].map((index) => ({ name: `v${index}` })),
      queues,
    });
    // The history takes its samples by the broker's clock, and would add calls of its own.
    for (const node of nodes) node.app.get(History).close();
    for (const path of ['metrics', 'api/queues', 'api/vhosts']) {
      await eventually(async () => {
        nodes.network.sent = '';
        const { text } = await a.http(path);
        expect(nodes.network.sent.match(/"(statuses|visit|call)"/g)).toEqual(['"statuses"', '"statuses"']);
        if (path === 'metrics') expect(text.match(/^nestmq_queue_up\{.*\} 1$/gm)).toHaveLength(60);
      });
    }
  });

  it('show a queue behind a silent link as unreachable after 2 s, and never as empty', async () => {
    const clock = new MovableClock();
    const nodes = await cluster(['a', 'b'], { clock });
    const [a, b] = nodes;
    const [onA, onB] = [await a.channel(), await b.channel()];
    await onA.assertQueue('near', { arguments: HERE });
    await onB.assertQueue('far', { arguments: HERE });
    for (const queue of ['near', 'far']) await onA.put(queue, 'x');
    const [{ name }] = await b.api('connections?sort=node&sort_reverse=true');

    nodes.network.silence();
    nodes.network.sent = '';
    const listed = a.api('queues');
    await until(() => nodes.network.sent.includes('"statuses"'));
    clock.skip(2000);
    const [far, near] = await listed;
    expect(far).toMatchObject({ name: 'far', node: 'b', state: 'down', attention: ['unreachable'] });
    expect(Object.keys(far).filter((field) => /^(message|consumers)/.test(field))).toEqual([]);
    expect(near).toMatchObject({ state: 'running', messages: 1 });

    const checked = a.service.checkQueue('far');
    await until(() => nodes.network.sent.includes('["status"]'));
    clock.skip(2000);
    expect(await checked).toMatchObject({ unreachable: true });

    const { text } = await a.http('metrics');
    expect(text.match(/^.*queue="far".*$/gm)).toEqual(['nestmq_queue_up{vhost="/",queue="far"} 0']);
    expect(text).toContain('\nnestmq_queues 2\n');
    expect(await a.api('overview')).toMatchObject({ unreachable_nodes: ['b'], unreachable_queues: 1 });
    expect(await a.api('vhosts')).toMatchObject([{ messages: 1, unreachable_queues: 1 }]);
    expect((await a.request('api/connections')).headers.get('x-unreachable-nodes')).toBe('b');
    for (const path of [encodeURIComponent(name), 'username/nobody'])
      await expect(a.api(`connections/${path}`, 'DELETE')).rejects.toThrow(
        /503.*no answer from the node 'b'/,
      );

    nodes.network.mend();
    await eventually(async () => expect(await a.api('queues/%2F/far')).toMatchObject({ messages: 1 }));
  });
});

describe("a queue's messages", () => {
  it('are searched, edited and redriven from another node, which also knows who may only look', async () => {
    const [a, b] = await cluster(['a', 'b']);
    await a.service.declareQueue('q', { arguments: HERE });
    await b.service.declareQueue('q.dlq', { arguments: HERE });
    await until(() => a.hasQueue('q.dlq') && b.hasQueue('q'));
    const failed = { headers: { 'x-original-queue': 'q' } };
    await Promise.all(
      Array.from({ length: 300 }, (_, index) => a.service.publish('', 'q.dlq', `<${index}>`, failed)),
    );
    const [letter, ...others] = await a.service.search('q', { text: '<7>' });
    expect([letter.queue, others]).toEqual(['q.dlq', []]);
    const edit = `queues/%2F/q.dlq/messages/${letter.sequence}/redrive`;
    expect(await a.api(edit, 'POST', { payload: 'edited' })).toEqual({ done: 1, skipped: 0 });
    await a.api('queues/%2F/q.dlq/redrives', 'POST', {});
    await eventually(async () =>
      expect(await a.api('queues/%2F/q.dlq/redrives')).toMatchObject([{ state: 'finished', done: 299 }]),
    );
    expect(await b.service.checkQueue('q')).toMatchObject({ messageCount: 300 });

    const once = { routing_key: 'q', payload: '', properties: { headers: { 'x-dedup-id': 'once' } } };
    const publish = () => b.api('exchanges/%2F/amq.default/publish', 'POST', once);
    expect([await publish(), (await publish()).duplicate_in]).toEqual([{ routed: true }, ['q']]);

    await a.api('users/ann', 'PUT', { password: 'pw', tags: 'management' });
    await a.api('permissions/%2F/ann', 'PUT', { configure: '', write: '', read: '', look: '.*' });
    const headers = { authorization: `Basic ${btoa('ann:pw')}` };
    const post = (route: string, body: string) =>
      b.request(`api/queues/%2F/q/messages/${route}`, { method: 'POST', headers, body });
    expect(await (await post('search', '{"text":"edit"}')).json()).toMatchObject({
      items: [{ payload: 'edited' }],
    });
    expect((await post('delete', '{"key":"k"}')).status).toBe(401);
  });
});
