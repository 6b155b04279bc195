import { expect, test } from '@jest/globals';
import { eventually, until } from '../support/until.js';
import { EVERYTHING, names, startManaged } from './api-client.js';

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

const failedIn = (queue: string, error = 'down') => ({
  headers: { 'x-original-queue': queue, 'x-error': error },
});

test('searches every state and the dead letters by text, headers and number', async () => {
  const { api, addUser, service, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q', { arguments: { 'x-retry-delays': [600_000] } });
  await channel.assertQueue('q.dlq');
  const put = (state: string, headers = {}) =>
    channel.put('q', `né ${state}`, { headers: { state, ...headers } });
  await put('retrying');
  channel.reject((await channel.get('q')) || undefined!);
  await put('unacked', { 'x-order-key': 'k' });
  await channel.get('q');
  await put('parked', { 'x-order-key': 'k' });
  await channel.get('q');
  await put('ready');
  await put('delayed', { 'x-deliver-after': 600_000 });
  await channel.put('q', 'other');
  const error = 'ошибка\n'.repeat(580);
  await service.publish('', 'q.dlq', 'né dead', failedIn('q', error));
  await service.publish('', 'q.dlq', 'né, but of another queue', failedIn('elsewhere'));
  const search = async (query: object, client: Pick<typeof api, 'post'> = api) => {
    const pages = [];
    do
      pages.push(
        await client.post('queues/%2F/q/messages/search', { ...query, cursor: pages.at(-1)?.cursor }),
      );
    while (pages.at(-1).cursor !== null);
    return { pages, items: pages.flatMap(({ items }) => items) };
  };

  const { pages, items } = await search({ text: ' né\n', limit: 1 });
  expect(
    items.map(({ queue, state, parked, payload }) => [queue, parked ? 'parked' : state, payload]),
  ).toEqual([
    ...['delayed', 'retrying', 'parked', 'ready', 'unacked'].map((state) => ['q', state, `né ${state}`]),
    ['q.dlq', 'ready', 'né dead'],
  ]);
  expect([pages.reduce((sum, { scanned }) => sum + scanned, 0), pages[0].total]).toEqual([8, 8]);
  const found = async (query: object) => payloads((await search(query)).items);
  expect(await found({ filter: "state LIKE 're%'" })).toEqual(['né retrying', 'né ready']);
  expect(await found({ id: items[0].id })).toEqual(['né delayed']);
  expect(await found({ text: 'né', states: ['dead', 'unacked'] })).toEqual(['né unacked', 'né dead']);
  expect(await found({ error })).toEqual(['né dead']);
  const byUrl = await api.get(`queues/%2F/q.dlq/messages?error=${encodeURIComponent(error)}`);
  expect(payloads(byUrl.items)).toEqual(['né dead']);
  for (const bad of [{ filter: 'state =' }, { txet: 'x' }, { cursor: 'x.ready.0' }, { states: [] }])
    expect(await api.status('POST', 'queues/%2F/q/messages/search', bad)).toBe(400);

  const looking = await search({ text: 'dead' }, await addUser('support', 'management', { look: '^q$' }));
  expect([looking.items, looking.pages[0].unsearched_queues]).toEqual([[], ['q.dlq']]);
});

test('redrives in the background, once each, the letters that were there at the start', async () => {
  const { api, service, addUser } = await startManaged();
  await Promise.all(['q', 'q.dlq'].map((name) => service.declareQueue(name)));
  await Promise.all(
    Array.from({ length: 1400 }, (_, index) =>
      service.publish('', 'q.dlq', `${index}`, failedIn(index < 100 ? 'gone' : 'q')),
    ),
  );
  const seen: string[] = [];
  const failAgain = async ({ body }: { body: Buffer }) => {
    seen.push(body.toString());
    await service.publish('', 'q.dlq', body, failedIn('q'));
  };
  await service.consume('q', failAgain, { noAck: true });
  const redrive = async (selection: object) => {
    const { id } = await api.post('queues/%2F/q.dlq/redrives', selection);
    return until(async () =>
      (await api.get('queues/%2F/q.dlq/redrives')).find(
        (each: { id: string; ended_at: number | null }) => each.id === id && each.ended_at,
      ),
    );
  };
  const first = await redrive({});
  expect(first).toMatchObject({ state: 'finished', done: 1300, skipped: 100, scanned: 1400, total: 1400 });
  await until(async () => (await service.checkQueue('q.dlq')).messageCount === 1400);
  expect(await redrive(first.selection)).toMatchObject({ done: 0, skipped: 100 });
  expect([seen.length, new Set(seen).size]).toEqual([1300, 1300]);
  expect(await redrive({ error: 'down', limit: 2 })).toMatchObject({ done: 2 });

  const reader = await addUser('reader', 'management', { read: '.*' });
  expect(await reader.status('POST', 'queues/%2F/q.dlq/redrives', {})).toBe(401);
  expect(await api.status('POST', 'queues/%2F/q.dlq/redrives', { eror: 'down' })).toBe(400);
  expect(await api.status('DELETE', 'queues/%2F/q.dlq/redrives/none')).toBe(404);
});

test('redrives a dead letter with a new body, or leaves it as it was', async () => {
  const { api, service, restart, addUser, channel: open } = await startManaged({ maxMessageBytes: 100 });
  await service.declareQueue('q', { arguments: { 'x-max-length': 1 } });
  await service.declareQueue('q.dlq');
  const channel = await open();
  for (const body of ['first', 'second'])
    await channel.put('q.dlq', body, { ...failedIn('q'), messageId: body, userId: 'guest' });
  const [first, second] = (await api.get('queues/%2F/q.dlq/messages')).items;
  const editor = await addUser('ada', 'management', EVERYTHING);
  const edit = ({ id }: { id: number }, payload: string, client = editor) =>
    client.call('POST', `queues/%2F/q.dlq/messages/${id}/redrive`, { payload });
  expect((await edit(first, 'x'.repeat(101))).status).toBe(400);
  expect((await edit(first, 'x', await addUser('reader', 'management', { read: '.*' }))).status).toBe(401);
  expect((await edit(first, 'fixed')).body).toEqual({ done: 1, skipped: 0 });
  expect((await edit(first, 'again')).body).toEqual({ done: 0, skipped: 0 });
  expect((await edit(second, 'no room')).body).toEqual({ done: 0, skipped: 1 });
  await restart();
  const contents = async (queue: string) =>
    (await service.browse(queue)).map(({ body, properties }) => [body.toString(), properties]);
  expect(await contents('q')).toEqual([
    ['fixed', { messageId: 'first', deliveryMode: 2, headers: { 'x-edited-by': 'ada' } }],
  ]);
  expect(await contents('q.dlq')).toEqual([['second', expect.objectContaining({ userId: 'guest' })]]);
});

test('says what each queue did with a publish, and keeps large integers whole', async () => {
  const { api, service } = await startManaged();
  const kinds = {
    full: { 'x-max-length': 1, 'x-overflow': 'reject-publish' },
    log: { 'x-queue-type': 'stream' },
    q: {},
  };
  for (const [name, args] of Object.entries(kinds)) {
    await service.declareQueue(name, { arguments: args });
    await service.bind(name, 'amq.fanout');
  }
  const publish = (headers: string, exchange = 'amq.fanout') =>
    api.call(
      'POST',
      `exchanges/%2F/${exchange}/publish`,
      `{"routing_key":"q","payload":"","properties":{"headers":${headers}}}`,
    );
  const first =
    '{"x-dedup-id":"a","n":[1234567890123456789,-9007199254740993,100000000000000000000,0.1234567890123456]}';
  expect((await publish(first)).body).toEqual({ routed: true });
  expect((await service.browse('q'))[0].properties.headers!.n).toEqual([
    1234567890123456789n,
    -9007199254740993n,
    1e20,
    0.1234567890123456,
  ]);
  expect((await publish('{"n":18446744073709551615}')).body.reason).toContain('does not fit in 64 bits');
  expect((await publish(first)).body).toEqual({
    routed: true,
    accepted_by: [],
    duplicate_in: ['full', 'log', 'q'],
    refused_by: [],
  });
  expect(await publish('{}')).toMatchObject({
    status: 400,
    body: {
      error: 'bad_request',
      reason: expect.stringContaining("by 'full', but taken by 'log', 'q'"),
      accepted_by: ['log', 'q'],
      refused_by: ['full'],
    },
  });
  await publish('{"x-nestmq-job-id":"j"}', 'amq.default');
  expect((await publish('{"x-nestmq-job-id":"j"}', 'amq.default')).body.duplicate_in).toEqual(['q']);

  await api.post('bindings/%2F/e/amq.headers/q/q', '{"arguments":{"n":1234567890123456789}}');
  expect((await publish('{"n":1234567890123456789}', 'amq.headers')).body).toEqual({ routed: true });
  expect((await publish('{"n":1234567890123456788}', 'amq.headers')).body).toEqual({ routed: false });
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

test('pages through the jobs of a state in either order, and misses none', async () => {
  const { api, service } = await startManaged();
  await service.declareQueue('q');
  const ids = Array.from({ length: 24 }, (_, number) => `j${number}`);
  const enqueue = (id: string) => service.publish('', 'q', '', { headers: { 'x-nestmq-job-id': id } });
  await Promise.all(ids.map(enqueue));
  for (let count = 0; count < 9; count++) {
    const delivery = (await service.get('q'))!;
    if (count < 6) service.ack(delivery, { result: 'x'.repeat(10 * count) });
  }
  // Its new run moves another job to its place in the index.
  await enqueue('j0');
  const pagesOf = async (query: string) => {
    const pages: string[][] = [];
    for (let after = 0; after !== null;) {
      const page = await api.get(`queues/%2F/q/jobs?limit=4&after=${after}&${query}`);
      pages.push(page.items.map(({ id }: { id: string }) => id));
      after = page.next_after;
    }
    expect(pages).not.toContainEqual([]);
    return pages.flat();
  };
  const expected = {
    '': [...ids.slice(1), 'j0'],
    'state=completed': ids.slice(1, 6),
    'state=active': ids.slice(6, 9),
    'state=ready': [...ids.slice(9), 'j0'],
  };
  for (const [query, wanted] of Object.entries(expected)) {
    expect(await pagesOf(query)).toEqual(wanted);
    expect(await pagesOf(`${query}&newest_first=true`)).toEqual(wanted.toReversed());
  }
  expect((await api.get('queues/%2F/q/jobs?limit=2&truncate=12')).items).toMatchObject([
    { result: 'x'.repeat(10) },
    { result: null, result_start: `"${'x'.repeat(11)}` },
  ]);
});

test("searches, sorts and pages a queue's schedules and fair keys", async () => {
  const { api, service } = await startManaged();
  await service.declareQueue('q');
  for (const [at, name] of ['Ad', 'b', 'ac', 'aa', 'ae', 'ab'].entries()) {
    await api.put(`queues/%2F/q/schedules/${name}`, { every_ms: (at + 1) * 3_600_000 });
    for (let count = 0; count <= at; count++)
      await service.publish('', 'q', '', { headers: { 'x-fair-key': name } });
  }
  for (const [list, name, rising] of [
    ['schedules', 'id', 'next_tick_at'],
    ['fair-keys', 'key', 'messages_ready'],
  ] as const) {
    const path = `queues/%2F/q/${list}?search=A&page_size=2`;
    const namesOf = async (query: string) =>
      (await api.get(`${path}&${query}`)).items.map((item: Record<string, string>) => item[name]);
    expect(await api.get(path)).toMatchObject({ filtered_count: 5, total_count: 6 });
    expect(await namesOf(`sort=${name}`)).toEqual(['Ad', 'aa']);
    expect(await namesOf(`sort=${rising}&page=2`)).toEqual(['aa', 'ae']);
    expect(await namesOf(`sort=${rising}&sort_reverse=true`)).toEqual(['ab', 'ae']);
    for (const query of ['page=4', 'page=9000', 'sort=other'])
      expect(await api.status('GET', `${path}&${query}`)).toBe(400);
  }
  expect(await api.status('GET', 'queues/%2F/q/schedules?after=1&search=a')).toBe(400);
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
