import { expect, test } from '@jest/globals';
import { eventually } from '../support/until.js';
import { names, startManaged } from './api-client.js';

const payloads = (items: Array<{ payload: string }>) => items.map(({ payload }) => payload);

test('publishes and gets as RabbitMQ does', async () => {
  const { api, runtime } = await startManaged({ maxMessageBytes: 100 });
  await api.put('queues/%2F/q');
  const publish = (body: object) =>
    api.call('POST', 'exchanges/%2F/amq.default/publish', { routing_key: 'q', ...body });
  const properties = { content_type: 'text/plain', delivery_mode: 2, headers: { a: [1, { b: true }] } };
  expect((await publish({ payload: 'héllo', properties })).body).toEqual({ routed: true });
  await publish({ payload: '/wA=', payload_encoding: 'base64', properties: [] });
  expect((await publish({ payload: '', routing_key: 'none' })).body).toEqual({ routed: false });
  const bad = [
    { payload: '!', payload_encoding: 'base64' },
    { payload: 'x'.repeat(101) },
    { payload: '', properties: { priority: 'high' } },
    { payload: '', routing_key: 'k'.repeat(256) },
  ];
  for (const body of bad) expect((await publish(body)).status).toBe(400);
  const take = (ackmode: string, more = {}) =>
    api.post('queues/%2F/q/get', { count: 5, ackmode, encoding: 'auto', ...more });
  expect(await take('ack_requeue_true', { truncate: 2 })).toEqual([
    {
      exchange: '',
      routing_key: 'q',
      properties,
      payload: 'h',
      payload_encoding: 'string',
      payload_bytes: 6,
      redelivered: false,
      message_count: 1,
    },
    expect.objectContaining({ payload: '/wA=', payload_encoding: 'base64', properties: {} }),
  ]);
  expect(await take('ack_requeue_false')).toMatchObject([{ payload: 'héllo', redelivered: true }, {}]);
  expect(await take('ack_requeue_false')).toEqual([]);
  expect(await api.get('aliveness-test/%2F')).toEqual({ status: 'ok' });
  runtime.running!.context.flow.alarms.add('disk');
  expect((await publish({ payload: '' })).status).toBe(503);
  expect(await api.call('GET', 'health/checks/alarms')).toMatchObject({
    status: 503,
    body: { alarms: [{ resource: 'disk' }] },
  });
});

test('browses, searches and acts on single messages', async () => {
  const { api, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q');
  for (const id of 'abcd')
    await channel.put('q', id, { messageId: id, headers: { 'x-key': id < 'c' ? 'early' : 'late' } });
  for (const id of 'xyz')
    await channel.put('q', id, { messageId: id, headers: { 'x-deliver-after': 3_600_000 } });
  await channel.get('q');
  const browse = (query: string) => api.get(`queues/%2F/q/messages?${query}`);
  const found = async (query: string) => payloads((await browse(query)).items).join('');
  const first = await browse('limit=2');
  expect([payloads(first.items).join(''), await found(`after=${first.next_after}`)]).toEqual(['bc', 'd']);
  expect([
    await found('state=unacked'),
    await found('state=delayed'),
    await found('key=late'),
    await found('message_id=b'),
  ]).toEqual(['a', 'xyz', 'cd', 'b']);
  const act = (action: string, selection: object) =>
    api.call('POST', `queues/%2F/q/messages/${action}`, selection);
  for (const vague of [{}, { limit: 1 }, { messageId: 'b' }])
    expect((await act('delete', vague)).status).toBe(400);
  expect((await act('delete', { ids: [first.items[1].id] })).body).toEqual({ done: 1, skipped: 0 });
  await act('cancel', { message_id: 'x' });
  await act('release', { message_id: 'z' });
  expect([await channel.drain('q'), await found('state=delayed')]).toEqual([['b', 'd', 'z'], 'y']);
});

test('groups dead letters by error, and redrives them in batches', async () => {
  const { api, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('work');
  for (const error of ['timeout', 'declined', 'declined', 'declined']) {
    await channel.put('work', error);
    const { fields } = (await channel.get('work')) || undefined!;
    await channel.send('amq.nestmq.settle', '', '', {
      headers: { 'x-delivery-tag': fields.deliveryTag, 'x-outcome': 'dead', 'x-error': error },
    });
  }
  const groups = [
    { error: 'declined', count: 3 },
    { error: 'timeout', count: 1 },
  ];
  await eventually(async () =>
    expect(await api.get('queues/%2F/work.dlq/errors')).toEqual({ groups, scanned: 4, complete: true }),
  );
  expect((await api.get('queues/%2F/work.dlq/messages?error=timeout')).items).toMatchObject([
    { original_queue: 'work' },
  ]);
  expect(await api.get('queues?attention=true')).toMatchObject([
    { name: 'work.dlq', attention: ['dead_letters'] },
  ]);
  expect((await api.get('queues/%2F/work')).dead_letter_queues).toEqual(['work.dlq']);
  const redrive = async () =>
    (await api.post('queues/%2F/work.dlq/messages/redrive', { error: 'declined', limit: 2 })).done;
  expect([await redrive(), await redrive(), await channel.drain('work')]).toEqual([
    2,
    1,
    ['declined', 'declined', 'declined'],
  ]);
});

test('pauses and resumes', async () => {
  const { api, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q');
  await api.post('queues/%2F/q/pause');
  const { next } = await channel.collect('q');
  await channel.put('q', 'waits');
  expect(await api.get('queues/%2F/q')).toMatchObject({ paused: true, messages_ready: 1, consumers: 1 });
  await api.post('queues/%2F/q/resume');
  expect(String((await next()).content)).toBe('waits');
  expect(names(await api.get('queues?attention=true'))).toEqual([]);
});

test('lists, shows and cancels jobs for those who may read their queue, and counts them', async () => {
  const { api, addUser, service, root } = await startManaged();
  await service.declareQueue('q');
  for (const id of ['a/1', 'b', 'c'])
    await service.publish('', 'q', '', { headers: { 'x-nestmq-job-id': id } });
  const waiting = api.get('queues/%2F/q/jobs/a%2F1?wait_ms=60000');
  service.ack((await service.get('q'))!, { result: { rows: 3 } });
  expect(await waiting).toMatchObject({ id: 'a/1', state: 'completed', result: { rows: 3 }, error: null });

  const stranger = await addUser('stranger', 'management', { configure: '.*', write: '.*' });
  for (const [method, path] of [
    ['GET', 'jobs'],
    ['GET', 'jobs/b'],
    ['POST', 'jobs/b/cancel'],
  ] as const)
    expect((await stranger.call(method, `queues/%2F/q/${path}`)).body.reason).toMatch(
      /read access to queue 'q'/,
    );
  expect(await api.post('queues/%2F/q/jobs/b/cancel')).toMatchObject({ state: 'cancelled' });
  const first = await api.get('queues/%2F/q/jobs?limit=2');
  const rest = await api.get(`queues/%2F/q/jobs?after=${first.next_after}`);
  expect([first.items, rest]).toMatchObject([
    [{ id: 'a/1' }, { id: 'b' }],
    { items: [{ id: 'c' }], next_after: null },
  ]);
  for (const path of ['jobs/none', 'jobs/c/children'])
    expect(await api.status('GET', `queues/%2F/q/${path}`)).toBe(404);
  const { body: metrics } = await api.call('GET', `${root}/metrics`);
  for (const state of ['unfinished', 'completed', 'cancelled'])
    expect(metrics).toContain(`nestmq_queue_jobs_${state}{vhost="/",queue="q"} 1`);
});
