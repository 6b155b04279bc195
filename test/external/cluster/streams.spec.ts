import { expect, it } from '@jest/globals';
import { importBroker } from '../../../src/modules/cluster/import-broker.js';
import { startBroker } from '../../support/broker.js';
import { temporaryDirectory } from '../../support/cleanup.js';
import { eventually, until } from '../../support/until.js';
import { HERE, startNode } from './in-process-nodes.js';
import { useServer } from './local-cluster.js';

const server = useServer({ standby: false });
const STREAM = { 'x-queue-type': 'stream' };
const range = (count: number) => Array.from({ length: count }, (_, index) => index);

it("a stream's readers go on at their places when its node leaves", async () => {
  const { url } = await server.newDatabase();
  const [a, b] = [await startNode('a', url), await startNode('b', url)];
  await a.service.declareQueue('s', { arguments: { ...STREAM, ...HERE } });
  await until(() => b.hasQueue('s'));
  const client = await b.channel();
  await Promise.all(range(20).map((index) => client.put('s', String(index))));
  await client.prefetch(5);
  const [behind, waiting] = [
    await client.collect('s', { arguments: { 'x-stream-offset': 'first' } }),
    await (await b.channel().then((other) => other.prefetch(50).then(() => other))).collect('s'),
  ];
  await until(() => behind.all.length === 5);
  await a.runtime.close();
  await eventually(() => client.put('s', '20'));
  for (const offset of range(21)) {
    const message = await behind.next();
    expect([message.properties.headers!['x-stream-offset'], message.content.toString()]).toEqual([
      offset,
      `${offset}`,
    ]);
    client.ack(message);
  }
  await eventually(() => expect(waiting.bodies()).toEqual(['20']));
});

it('an import keeps the offsets of streams, also of one that retention has emptied', async () => {
  const dataDir = temporaryDirectory();
  const single = await startBroker({ dataDir });
  await single.service.declareQueue('sized', { arguments: { ...STREAM, 'x-max-length-bytes': 10_000 } });
  await single.service.declareQueue('aged', { arguments: { ...STREAM, 'x-max-age': '1m' } });
  const fill = (service: typeof single.service, name: string) =>
    Promise.all(range(50).map(() => service.publish('', name, 'x'.repeat(1000))));
  for (const name of ['sized', 'aged']) await fill(single.service, name);
  await until(
    async () => (single.clock.skip(60_000), (await single.service.checkQueue('aged')).messageCount === 0),
  );
  await eventually(async () =>
    expect(await single.service.checkQueue('sized')).toMatchObject({ firstOffset: 42 }),
  );
  await single.runtime.close();

  const { url } = await server.newDatabase();
  await importBroker({ dataDir, url, trustDurability: true, log: { log() {}, warn() {}, error() {} } });
  const { service } = await startNode('heir', url);
  await eventually(async () => {
    expect(await service.checkQueue('aged')).toMatchObject({ firstOffset: 50, nextOffset: 50 });
    expect(await service.checkQueue('sized')).toMatchObject({ firstOffset: 42, nextOffset: 50 });
  });
  await fill(service, 'sized');
  await eventually(async () => {
    const kept = await service.browse('sized');
    expect(kept.map(({ properties }) => properties.headers!['x-stream-offset'])).toEqual(
      range(100).slice(92),
    );
  });
});
