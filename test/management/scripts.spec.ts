import { expect, test } from '@jest/globals';
import { connect } from 'amqplib';
import { apiClient, basic, names, startManaged } from './api-client.js';
import { tlsFiles } from './certificates.js';

// What scripts that were written for RabbitMQ ask for. Each answer was compared with that of RabbitMQ 4.2.5.

test('publishes to the default exchange by its empty name', async () => {
  const { api } = await startManaged();
  await api.put('queues/%2F/q');
  expect(await api.post('exchanges/%2F//publish', { routing_key: 'q', payload: 'm' })).toEqual({
    routed: true,
  });
  expect(await api.get('queues/detailed')).toMatchObject([{ name: 'q', messages: 1 }]);
});

test('takes an empty flag for false, and names a page that is out of range', async () => {
  const { api } = await startManaged();
  expect(names((await api.get('vhosts?page=1&name=&use_regex=')).items)).toEqual(['/']);
  expect((await api.call('GET', 'vhosts?page=2')).body.error).toBe('page_out_of_range');
  expect(await api.get('vhosts?page_size=1000')).toHaveLength(1);
  expect(await api.status('GET', 'vhosts?page=1&page_size=1000')).toBe(400);
  expect(names(await api.get('users?name=^G[U]&use_regex=true'))).toEqual(['guest']);
  expect((await api.call('GET', 'queues/%2F/q')).body).toEqual({
    error: 'Object Not Found',
    reason: 'Not Found',
    detail: "no queue 'q' in vhost '/'",
  });
});

test('lists parameters by component', async () => {
  const { api } = await startManaged();
  await api.put('vhost-limits/%2F/max-queues', { value: 5 });
  expect(await api.get('parameters/vhost-limits/%2F')).toMatchObject([{ value: { 'max-queues': 5 } }]);
  for (const path of ['parameters/shovel', 'operator-policies', 'users/guest/topic-permissions'])
    expect(await api.get(path)).toEqual([]);
});

test('adds users without a password, finds those without permissions, and deletes several', async () => {
  const { api, root } = await startManaged();
  for (const name of ['a', 'b']) await api.put(`users/${name}`, { tags: 'management' });
  expect(await apiClient(root, basic('a', '')).status('GET', 'whoami')).toBe(401);
  expect(names(await api.get('users/without-permissions'))).toEqual(['a', 'b']);
  await api.post('users/bulk-delete', { users: ['a', 'b', 'a', 'missing'] });
  expect(names(await api.get('users'))).toEqual(['guest']);
});

test('finds a connection and its channels by the name that the client gave', async () => {
  const { api, url, channel } = await startManaged();
  await channel();
  const worker = await connect(url, { clientProperties: { connection_name: 'Billing worker' } });
  await worker.createChannel();
  for (const list of ['connections', 'channels'])
    expect(await api.get(`${list}?name=billing`)).toMatchObject([{ user_provided_name: 'Billing worker' }]);
  await worker.close();
});

test('warns of a certificate that expires', async () => {
  const { api } = await startManaged({ ...tlsFiles().settings, tlsPort: 0 });
  const check = (span: string) => api.call('GET', `health/checks/certificate-expiration/${span}`);
  expect((await check('2/months')).body).toEqual({ status: 'ok' });
  expect(await check('9000/years')).toMatchObject({
    status: 503,
    body: { expired: [{ expires_on: '9999-12-31T23:59:59.000Z' }] },
  });
  expect((await check('2/moons')).status).toBe(400);
});
