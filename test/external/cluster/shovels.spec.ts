import { expect, it } from '@jest/globals';
import { eventually, until } from '../../support/until.js';
import { startNode } from './in-process-nodes.js';
import { useServer } from './local-cluster.js';
import { dropNode } from './operating-nodes.js';

const server = useServer({ standby: false });

it('a shovel runs on one node, is managed from any, and is taken over when its node dies', async () => {
  const { name, url } = await server.newDatabase();
  const sql = (text: string) => server.postgres.query(text, undefined, name);
  const a = await startNode('a', url, { managementPort: 0 });
  const value = { 'src-uri': 'amqp://', 'src-queue': 'in', 'dest-uri': 'amqp://', 'dest-queue': 'out' };
  await a.http('api/parameters/shovel/%2F/move', 'PUT', { value });
  await until(async () => (await a.http('api/shovels')).text.includes('"state":"running"'));
  const b = await startNode('b', url, { managementPort: 0 });
  const status = async () => JSON.parse((await b.http('api/shovels')).text);
  const channel = await b.channel();
  await channel.put('in', 'before');
  await eventually(async () => expect(await status()).toMatchObject([{ node: 'a', forwarded: 1 }]));
  await b.http('api/shovels/vhost/%2F/move/restart', 'DELETE');
  await eventually(async () =>
    expect(await status()).toMatchObject([{ node: 'a', state: 'running', forwarded: 0 }]),
  );
  expect(await channel.checkQueue('in')).toMatchObject({ consumerCount: 1 });

  await dropNode(a, 'a', sql);
  await a.runtime.close();
  await channel.put('in', 'after');
  await eventually(async () => expect(await status()).toMatchObject([{ node: 'b', forwarded: 1 }]));
  expect(await channel.drain('out')).toEqual(['before', 'after']);
  expect(await channel.checkQueue('in')).toMatchObject({ consumerCount: 1 });

  await b.http('api/parameters/shovel/%2F/move', 'DELETE');
  await eventually(async () => expect(await channel.checkQueue('in')).toMatchObject({ consumerCount: 0 }));
  await eventually(async () => expect(await sql('SELECT FROM claims')).toEqual([]));
});
