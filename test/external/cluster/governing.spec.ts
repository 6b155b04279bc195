import { expect, it } from '@jest/globals';
import { importBroker } from '../../../src/modules/cluster/import-broker.js';
import { VERSIONS } from '../../../src/modules/cluster/versions.js';
import { EVERYTHING, startManaged } from '../../management/api-client.js';
import { temporaryDirectory } from '../../support/cleanup.js';
import { useServer } from './local-cluster.js';
import { startNodes } from './operating-nodes.js';

const server = useServer({ standby: false });
const topics = (write: string) => ({ exchange: 'amq.topic', write, read: '' });
const cap = (length: number) => ({ pattern: '', definition: { 'max-length': length } });

it('what an operator has set comes along into a cluster, and each change holds on every node', async () => {
  const dataDir = temporaryDirectory();
  const single = await startManaged({ dataDir });
  await single.api.put('vhosts/%2F', { tags: 'eu', default_queue_type: 'quorum' });
  await single.api.put('operator-policies/%2F/cap', cap(1));
  await single.api.put('topic-permissions/%2F/guest', topics('^old$'));
  await single.api.put('cluster-name', { name: 'old' });
  const definitions = await single.api.get('definitions');
  await single.runtime.close();
  const { url } = await server.newDatabase();
  await importBroker({ dataDir, url, trustDurability: true, log: { log() {}, warn() {}, error() {} } });
  const [a, b] = await startNodes(url, ['a', 'b']);
  expect(await b.api('definitions')).toEqual(definitions);

  const channel = await b.channel();
  await channel.assertQueue('q');
  await a.api('operator-policies/%2F/cap', 'PUT', cap(2));
  await a.api('topic-permissions/%2F/guest', 'PUT', topics('^new$'));
  await a.api('cluster-name', 'PUT', { name: 'new' });
  await a.api('vhosts/%2F', 'PUT', { tags: 'us' });
  for (const body of 'abc') await channel.put('q', body);
  expect(await channel.drain('q')).toEqual(['b', 'c']);
  expect(await b.api('queues/%2F/q')).toMatchObject({ type: 'quorum', operator_policy: 'cap' });
  expect([await b.api('cluster-name'), await b.api('vhosts/%2F')]).toMatchObject([
    { name: 'new' },
    { tags: ['us'] },
  ]);
  await channel.send('amq.topic', 'new', 'm');
  await expect(channel.send('amq.topic', 'old', 'm')).rejects.toThrow();
  await a.api('global-parameters/cluster_name', 'DELETE');
  expect(await b.api('cluster-name')).toEqual(await a.api('cluster-name'));
});

it('refuses what a node of an earlier format would not enforce', async () => {
  const versions = { ...VERSIONS, formats: { oldest: 2, newest: 3 } };
  const [node] = await startNodes((await server.newDatabase()).url, ['a'], {}, { versions });
  await node.api('permissions/%2F/guest', 'PUT', EVERYTHING);
  await expect(node.api('topic-permissions/%2F/guest', 'PUT', topics(''))).rejects.toThrow(
    'upgrade every node',
  );
  await expect(node.api('vhosts/%2F', 'PUT', { default_queue_type: 'quorum' })).rejects.toThrow(
    'upgrade every node',
  );
});
