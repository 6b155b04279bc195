import { cpSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { importBroker } from '../../../src/modules/cluster/import-broker.js';
import { range } from '../../broker/scene.js';
import { temporaryDirectory } from '../../support/cleanup.js';
import { until } from '../../support/until.js';
import { CuttableNetwork, HERE, startNode } from './in-process-nodes.js';
import { useServer } from './local-cluster.js';

const server = useServer({ standby: false });

it('a consumer group follows a stream on another node, while each of them moves', async () => {
  const { url } = await server.newDatabase();
  const [a, b] = [
    await startNode('a', url, { managementPort: 0 }),
    await startNode('b', url, { managementPort: 0 }),
  ];
  const [atStream, atGroup] = [await a.channel(), await b.channel()];
  const view = async (queue: string) => JSON.parse((await a.http(`api/queues/%2F/${queue}`)).text);
  const offsets = async (node: typeof a, count: number) => {
    const channel = await node.channel();
    const { all } = await channel.collect('g');
    await until(() => all.length >= count);
    channel.ackAll();
    await channel.close();
    return all.map(({ properties }) => properties.headers!['x-stream-offset']);
  };
  const fill = (node: typeof a, count: number) =>
    Promise.all(
      range(count).map((n) => node.service.publish('', 'log', 'x', { headers: { even: n % 2 === 0 } })),
    );

  await atStream.assertQueue('log', { arguments: { 'x-queue-type': 'stream', ...HERE } });
  await atGroup.assertQueue('g', { arguments: { 'x-follow': 'log', ...HERE } });
  await fill(a, 600);
  const group = await view('g');
  expect([(await view('log')).node, group.node, group.messages_lag + group.messages_ready]).toEqual([
    'a',
    'b',
    600,
  ]);
  expect(await offsets(a, 600)).toEqual(range(600));

  // The selection is changed through the node that does not have the group.
  await atStream.assertQueue('g', { arguments: { 'x-follow': 'log', 'x-follow-filter': 'even', ...HERE } });
  await fill(a, 600);
  await a.http('api/nodes/a/drain', 'POST', {});
  expect(await offsets(b, 300)).toEqual(range(300).map((n) => 600 + 2 * n));

  await a.http('api/nodes/a/revive', 'POST', {});
  expect(JSON.parse((await a.http('api/queues/%2F/g/seek', 'POST', { from: 1100 })).text).offset).toBe(1100);
  await a.http('api/nodes/b/drain', 'POST', {});
  expect(await offsets(a, 50)).toEqual(range(50).map((n) => 1100 + 2 * n));
  expect(await view('g')).toMatchObject({ node: 'a', messages_lag: 0, messages_missed: 0, attention: [] });
}, 60_000);

it('a consumer group takes each message once, while the link to its stream comes and goes', async () => {
  const { url } = await server.newDatabase();
  const network = new CuttableNetwork();
  const [a, b] = [await startNode('a', url), await startNode('b', url, {}, { network })];
  const [atStream, atGroup] = [await a.channel(), await b.channel()];
  const problems = async () => (await b.service.checkQueue('g')).following!.problems;
  await atStream.assertQueue('log', { arguments: { 'x-queue-type': 'stream', ...HERE } });
  await atGroup.assertQueue('g', { arguments: { 'x-follow': 'log', ...HERE } });
  const { all } = await atGroup.collect('g', { noAck: true });
  for (const round of range(2)) {
    await Promise.all(range(600).map(() => atStream.put('log', 'x')));
    network.cut();
    await atStream.put('log', 'x');
    await until(async () => (await problems()).includes('stream_unavailable'));
    network.mend();
    await until(() => all.length >= 601 * (round + 1));
  }
  expect(all.map(({ properties }) => properties.headers!['x-stream-offset'])).toEqual(range(1202));
  await until(async () => (await problems()).length === 0);
});

it('a consumer group goes on from its position after an import into a cluster', async () => {
  const { url } = await server.newDatabase();
  const dataDir = temporaryDirectory();
  cpSync(new URL('../../fixtures/format-2', import.meta.url), dataDir, { recursive: true });
  await importBroker({ dataDir, url, trustDurability: true, log: { log() {}, warn() {}, error() {} } });
  const node = await startNode('a', url);
  const channel = await node.channel();
  await channel.put('stream', 'new');
  const bodies = (await channel.drain('group')).map((body) => body.trim());
  expect(bodies).toEqual([
    '97 in segment',
    '98 in segment',
    '99 in segment',
    '0 in journal',
    '1 in journal',
    'new',
  ]);
  expect((await node.service.checkQueue('group')).following).toMatchObject({ offset: 103, problems: [] });
});
