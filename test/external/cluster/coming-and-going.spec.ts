import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, jest } from '@jest/globals';
import { NestFactory } from '@nestjs/core';
import pg from 'pg';
import { openChannel } from '../../support/broker.js';
import { onCleanup, temporaryDirectory } from '../../support/cleanup.js';
import { until } from '../../support/until.js';
import { CuttableNetwork, HERE, startNode } from './in-process-nodes.js';
import { useServer } from './local-cluster.js';

const server = useServer({ standby: false });
const API = { managementPort: 0 };

describe('a definitions file', () => {
  it('is imported once, whichever nodes rejoin, restart or are added, and again when it has changed', async () => {
    const { name, url } = await server.newDatabase();
    const definitions = join(temporaryDirectory(), 'definitions.json');
    const write = (password: string) => {
      const permissions = [{ user: 'app', vhost: '/', configure: '.*', write: '.*', read: '.*' }];
      writeFileSync(
        definitions,
        JSON.stringify({ users: [{ name: 'app', password, tags: [] }], permissions }),
      );
    };
    write('old');
    const a = await startNode('a', url, { definitions, ...API });
    const logIn = (password: string) => openChannel(a.url.replace('guest:guest', `app:${password}`));
    await logIn('old');
    await a.http('api/users/app', 'PUT', { password: 'new', tags: '' });

    await (await startNode('b', url, { definitions })).runtime.close();
    await (await startNode('b', url, { definitions })).runtime.close();
    write('from the next file');
    await server.postgres.query('UPDATE nodes SET epoch = NULL; DELETE FROM leases', undefined, name);
    await until(() => a.hasLogged('This node is in the cluster again.'));
    await logIn('new');
    await expect(logIn('old')).rejects.toThrow('403');

    write('newest');
    await startNode('b', url, { definitions });
    await logIn('newest');
  });
});

describe('a drained node', () => {
  it('is not ready, and gives away its transient queues with their messages and consumers', async () => {
    const { name, url } = await server.newDatabase();
    const [a, b] = [await startNode('a', url, API), await startNode('b', url, API)];
    const [onA, onB] = [await a.channel(), await b.channel()];
    await onB.assertQueue('passing', { durable: false, arguments: HERE });
    await onB.assertQueue('watched', { durable: false, autoDelete: true, arguments: HERE });
    await onB.assertQueue('own', { exclusive: true });
    const consumer = await onA.collect('watched');
    const bodies = Array.from({ length: 1500 }, (_, index) => String(index));
    await Promise.all(bodies.map((body) => onA.put('passing', body)));
    await onA.put('passing', 'later', { headers: { 'x-deliver-after': 1e6 } });
    await onB.get('passing');
    const statuses = () =>
      Promise.all(
        ['checks/is-in-service', 'checks/ready-to-serve-clients', 'live'].map(
          async (check) => (await b.http(`api/health/${check}`)).status,
        ),
      );

    expect(JSON.parse((await a.http('api/nodes/b/drain', 'POST')).text)).toEqual({ moved: 2 });
    expect(await statuses()).toEqual([503, 503, 200]);
    await onB.assertQueue('late', { durable: false, arguments: HERE });
    await server.postgres.query(
      `DELETE FROM leases USING nodes WHERE name = 'b' AND nodes.epoch = leases.epoch;
      UPDATE nodes SET epoch = NULL WHERE name = 'b'`,
      undefined,
      name,
    );
    await until(() => b.hasLogged('This node is in the cluster again.'));
    expect(await statuses()).toEqual([503, 503, 200]);
    await b.http('api/nodes/b/revive', 'POST');
    expect(await statuses()).toEqual([200, 200, 200]);
    await b.runtime.stop();

    await onA.put('watched', 'still here');
    expect((await consumer.next()).content.toString()).toBe('still here');
    await onA.checkQueue('late');
    const moved = await onA.collect('passing', { noAck: true });
    await until(() => moved.all.length >= bodies.length);
    expect(moved.bodies()).toEqual(bodies);
    expect(JSON.parse((await a.http('api/queues/%2F/passing')).text)).toMatchObject({ messages_delayed: 1 });
  });

  it('loses no message of a full transient queue that has unacked ones too', async () => {
    const { url } = await server.newDatabase();
    const [a, b] = [await startNode('a', url, API), await startNode('b', url, API)];
    const channel = await b.channel();
    const limit = { 'x-max-length': 1, 'x-overflow': 'reject-publish' };
    await channel.assertQueue('full', { durable: false, arguments: { ...HERE, ...limit } });
    await channel.put('full', 'unacked');
    await channel.get('full');
    await channel.put('full', 'ready');
    await a.http('api/nodes/b/drain', 'POST');
    expect(await channel.drain('full')).toEqual(['unacked', 'ready']);
  });

  it('neither gives to a node under an alarm nor waits for one, and loses nothing', async () => {
    const { url } = await server.newDatabase();
    const [a, b] = [await startNode('a', url, API), await startNode('b', url, API)];
    const drain = async () => (await b.http('api/nodes/b/drain', 'POST')).text;
    const { flow } = a.runtime.running!.context;
    const channel = await b.channel();
    await channel.assertQueue('passing', { durable: false, arguments: HERE });
    const bodies = Array.from({ length: 1100 }, (_, index) => String(index));
    await Promise.all(bodies.map((body) => channel.put('passing', body)));
    flow.setAlarm('disk', true);
    expect(await drain()).toContain('no other node takes queues (a has a disk alarm)');

    flow.setAlarm('disk', false);
    const queue = b.runtime.running!.topology.vhost('/').queues.get('passing')!.handle;
    const enqueue = queue.enqueue.bind(queue);
    jest.spyOn(queue, 'enqueue').mockImplementationOnce((...carried) => {
      flow.setAlarm('disk', true);
      return enqueue(...carried);
    });
    expect(await drain()).toContain(
      'still sending the messages of its transient queues (a has a disk alarm)',
    );
    flow.setAlarm('disk', false);
    expect(JSON.parse(await drain())).toEqual({ moved: 0 });
    await b.runtime.stop();
    const moved = await (await a.channel()).collect('passing', { noAck: true });
    await until(() => moved.all.length >= bodies.length);
    expect(moved.bodies()).toEqual(bodies);
  });

  it('gives nothing to a node that does not answer', async () => {
    const { url } = await server.newDatabase();
    const network = new CuttableNetwork();
    const a = await startNode('a', url, API);
    const b = await startNode('b', url, {}, { network });
    const channel = await b.channel();
    await channel.assertQueue('passing', { durable: false, arguments: HERE });
    await channel.put('passing', 'kept');
    network.cut();
    expect((await a.http('api/nodes/b/drain', 'POST')).text).toContain('no answer from a');
    expect(await channel.drain('passing')).toEqual(['kept']);
  });
});

describe('a node that starts', () => {
  it('warns if the database allows fewer connections than the nodes may need', async () => {
    const { name, url } = await server.newDatabase();
    await server.postgres.query(`ALTER DATABASE ${name} CONNECTION LIMIT 31`);
    expect((await startNode('a', url)).hasLogged('The database allows')).toBe(false);
    const b = await startNode('b', url);
    expect(b.hasLogged('The database allows 31 connections, and the nodes may need 32')).toBe(true);
  });

  it('has loaded the API before it takes a lease, which a first probe could otherwise cost it', async () => {
    const { url } = await server.newDatabase();
    const [create, network] = [jest.spyOn(NestFactory, 'create'), new CuttableNetwork()];
    const listen = jest.spyOn(network, 'listen');
    await startNode('a', url, API, { network });
    expect(create.mock.invocationCallOrder[0]).toBeLessThan(listen.mock.invocationCallOrder[0]!);
  });

  it('is not kept out by another that went silent while it set up the tables', async () => {
    const { url } = await server.newDatabase();
    const silent = new pg.Client(`${url}?application_name=silent`).on('error', () => undefined);
    await silent.connect();
    onCleanup(() => silent.end());
    await silent.query('SELECT pg_advisory_lock($1)', [0x4e4d5101]);
    const a = await startNode('a', url);
    expect(await (await a.channel()).assertQueue('orders')).toMatchObject({ queue: 'orders' });
  });
});
