import { expect, test } from '@jest/globals';
import { eventually } from '../support/until.js';
import { apiClient, basic, EVERYTHING, names, startManaged } from './api-client.js';

test("declares and deletes with RabbitMQ's status codes", async () => {
  const { api } = await startManaged();
  expect(await api.status('PUT', 'queues/%2F/q', { durable: true })).toBe(201);
  expect(await api.status('PUT', 'queues/%2F/q', { durable: 'true', node: null })).toBe(204);
  expect(await api.call('PUT', 'queues/%2F/q', {})).toMatchObject({
    status: 400,
    body: {
      error: 'bad_request',
      reason: "inequivalent arg 'durable' for queue 'q' in vhost '/': received 'false' but current is 'true'",
    },
  });
  expect(await api.status('PUT', 'queues/nowhere/q', {})).toBe(404);
  expect(await api.status('PUT', 'exchanges/%2F/x', { type: 'topic' })).toBe(201);
  expect(await api.status('PUT', 'exchanges/%2F/y', { type: 'odd' })).toBe(400);
  await api.post('bindings/%2F/e/x/q/q');
  await api.post('exchanges/%2F/x/publish', { routing_key: '', payload: 'a', properties: {} });
  expect(await api.status('DELETE', 'exchanges/%2F/x?if-unused=true')).toBe(400);
  expect(await api.status('DELETE', 'queues/%2F/q?if-empty=true')).toBe(400);
  expect(await api.status('DELETE', 'queues/%2F/q/contents')).toBe(204);
  expect(await api.status('DELETE', 'queues/%2F/q?if-empty=true')).toBe(204);
  expect(await api.status('DELETE', 'queues/%2F/q')).toBe(404);
  expect(await api.status('DELETE', 'exchanges/%2F/x?if-unused=true')).toBe(204);
  expect(await api.get('bindings/%2F/e/x/q/q')).toEqual([]);
  await api.put('exchanges/%2F/plain');
  expect(await api.get('exchanges/%2F/plain')).toMatchObject({ type: 'direct', durable: false });
  expect(await api.get('exchanges/%2F/amq.default')).toMatchObject({ name: '', type: 'direct' });
});

test('keeps any name intact in a path', async () => {
  const { api } = await startManaged();
  for (const name of ['a/b?c#d%2F+ e;f', '<script>\n\u001b[2J', 'é'.repeat(127), '__proto__', 'username']) {
    const path = encodeURIComponent(name);
    await api.put(`vhosts/${path}`);
    await api.put(`queues/${path}/${path}`);
    const { headers } = await api.call('POST', `bindings/${path}/e/amq.direct/q/${path}`, {
      routing_key: name,
    });
    expect(await api.get(`queues/${path}/${path}`)).toMatchObject({ name, vhost: name });
    await api.delete(`bindings/${path}/e/amq.direct/q/${headers.get('location')}`);
    expect(await api.get(`queues/${path}/${path}/bindings`)).toHaveLength(1);
  }
  expect((await api.call('PUT', `queues/%2F/${'x'.repeat(256)}`)).body.reason).toMatch(/over 255 bytes/);
});

test('tells bindings apart by their properties_key', async () => {
  const { api } = await startManaged();
  await api.put('queues/%2F/q');
  const path = 'bindings/%2F/e/amq.topic/q/q';
  for (const binding of [{}, { routing_key: 'a.b c/~' }, { arguments: { a: 1 } }, { arguments: { a: 2 } }])
    await api.post(path, binding);
  const keys = (await api.get(path)).map((binding) => binding.properties_key);
  expect(keys.slice(0, 2)).toEqual(['~', 'a.b+c%2F%7E']);
  await api.delete(`${path}/${keys[2]}`);
  expect(
    (await api.get('exchanges/%2F/amq.topic/bindings/source')).map((binding) => binding.arguments),
  ).toEqual([{}, {}, { a: 2 }]);
  await api.post('bindings/%2F/e/amq.topic/e/amq.fanout');
  expect(await api.get('exchanges/%2F/amq.fanout/bindings/destination')).toMatchObject([
    { source: 'amq.topic' },
  ]);
  expect((await api.get('bindings'))[0]).toMatchObject({ source: '', destination: 'q', routing_key: 'q' });
});

test('filters, sorts and pages a list', async () => {
  const { api, service } = await startManaged();
  for (const [name, depth] of Object.entries({ b: 10, 'a-One': 2, 'c-one': 0 })) {
    await service.declareQueue(name, { durable: false });
    for (let index = 0; index < depth; index++) await service.publish('', name, 'x');
  }
  expect(names(await api.get('queues'))).toEqual(['a-One', 'b', 'c-one']);
  expect(names(await api.get('queues?sort=messages&sort_reverse=true'))).toEqual(['b', 'a-One', 'c-one']);
  expect(names(await api.get('queues?name=^[bc]&use_regex=true'))).toEqual(['b', 'c-one']);
  expect(await api.get('queues/%2F?name=ONE&page=1&page_size=1&columns=name,message_stats.publish')).toEqual({
    items: [{ name: 'a-One', message_stats: { publish: 2 } }],
    page: 1,
    page_size: 1,
    page_count: 2,
    item_count: 1,
    filtered_count: 2,
    total_count: 3,
  });
  expect((await api.get('queues?page=1&name=none')).items).toEqual([]);
  for (const query of ['page=2', 'page=0', 'page=1&page_size=501', 'name=(&use_regex=true']) {
    expect(await api.status('GET', `queues?${query}`)).toBe(400);
  }
});

test('shows connections, channels and consumers, and closes a connection', async () => {
  const { api, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q');
  await channel.prefetch(7);
  const { consumerTag, next } = await channel.collect('q');
  await channel.put('q', 'held');
  await next();
  const [connection] = await api.get('connections');
  expect(connection).toMatchObject({
    user: 'guest',
    vhost: '/',
    channels: 1,
    client_properties: { product: 'amqplib' },
  });
  const path = `connections/${encodeURIComponent(connection.name)}`;
  expect(await api.get(`${path}/channels`)).toMatchObject([
    { confirm: true, prefetch_count: 7, messages_unacknowledged: 1 },
  ]);
  expect(await api.get('consumers/%2F')).toMatchObject([
    { consumer_tag: consumerTag, queue: { name: 'q' }, ack_required: true },
  ]);
  expect(await api.get('queues/%2F/q')).toMatchObject({
    consumers: 1,
    messages: 1,
    consumer_details: [{ prefetch_count: 7 }],
  });
  expect((await api.get('overview')).object_totals).toMatchObject({
    connections: 1,
    channels: 1,
    consumers: 1,
    queues: 1,
  });
  await api.delete(path);
  await eventually(async () => expect(await api.status('GET', path)).toBe(404));
});

test('applies the policy of the highest priority at once, and the lower of two limits', async () => {
  const { api, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q', { maxLength: 4 });
  await channel.assertQueue('dead');
  for (const body of '1234') await channel.put('q', body);
  await api.put('policies/%2F/low', {
    pattern: '^q',
    definition: { 'max-length': 9, 'dead-letter-exchange': '', 'dead-letter-routing-key': 'dead' },
  });
  await channel.put('q', '5');
  expect(await channel.drain('dead')).toEqual(['1']);
  await api.put('policies/%2F/high', {
    pattern: '^q',
    priority: 1,
    'apply-to': 'queues',
    definition: { 'max-length': 2 },
  });
  expect(await api.get('queues/%2F/q')).toMatchObject({
    policy: 'high',
    effective_policy_definition: { 'max-length': 2 },
  });
  expect([await channel.drain('q'), await channel.drain('dead')]).toEqual([['4', '5'], []]);
  await api.delete('policies/%2F/high');
  expect((await api.get('queues/%2F/q')).policy).toBe('low');
  expect(
    (await api.call('PUT', 'policies/%2F/ha', { pattern: '', definition: { 'ha-mode': 'all' } })).body.reason,
  ).toMatch(/'ha-mode'/);
});

test('tells classic and quorum queues apart in policies, as RabbitMQ does', async () => {
  const { api, channel: open } = await startManaged();
  const channel = await open();
  const put = (name: string, priority: number, definition: object) =>
    api.put(`policies/%2F/${name}`, { pattern: '', priority, definition });
  for (const type of ['classic', 'quorum'])
    await channel.assertQueue(type, {
      maxLength: 1,
      arguments: { 'x-queue-type': type, 'x-overflow': 'reject-publish' },
    });
  await put('for-all', 0, { overflow: 'drop-head' });
  for (const body of '12') await channel.put('quorum', body);
  expect(await channel.drain('quorum')).toEqual(['2']);
  await channel.put('classic', '1');
  await expect(channel.put('classic', '2')).rejects.toThrow();

  const applied = async () => (await api.get('queues')).map(({ policy }) => policy);
  await put('limited', 1, { 'delivery-limit': 3, 'message-ttl': 60_000 });
  expect(await applied()).toEqual(['for-all', 'limited']);
  await put('lazy', 2, { 'queue-mode': 'lazy', 'message-ttl': 60_000 });
  expect(await applied()).toEqual(['lazy', 'limited']);
});

test('applies a TTL and retry delays by policy to a queue that is in use', async () => {
  const { api, clock, channel: open } = await startManaged();
  const channel = await open();
  for (const name of ['stale', 'work']) await channel.assertQueue(name);
  const { next } = await channel.collect('work');
  for (const name of ['stale', 'work']) await channel.put(name, 'm');
  await api.put('policies/%2F/ttl', { pattern: 'stale', definition: { 'message-ttl': 60_000 } });
  await api.put('policies/%2F/retry', { pattern: 'work', definition: { 'retry-delays': [600_000] } });
  await channel.put('stale', 'after the policy');
  channel.nack(await next());
  clock.skip(61_000);
  // A message keeps the TTL that was in force when it became ready, so the first one stays.
  expect(String((await channel.get('stale', { noAck: true })).content)).toBe('m');
  await eventually(async () =>
    expect(await api.get('queues')).toMatchObject([{ messages: 0 }, { messages_retrying: 1 }]),
  );
});

test('explains a route without publishing', async () => {
  const { api } = await startManaged();
  await api.put('exchanges/%2F/events', { type: 'topic', arguments: { 'alternate-exchange': 'amq.fanout' } });
  for (const queue of ['big', 'rest']) await api.put(`queues/%2F/${queue}`);
  await api.post('bindings/%2F/e/events/q/big', {
    routing_key: 'order.*',
    arguments: { 'x-filter': 'total > 100' },
  });
  await api.post('bindings/%2F/e/amq.fanout/q/rest');
  const route = (total: number) =>
    api.post('exchanges/%2F/events/route', { routing_key: 'order.placed', headers: { total } });
  expect(await route(101)).toMatchObject({
    exchanges: ['events'],
    bindings: [{ destination: 'big' }],
    alternates: [],
    queues: ['big'],
  });
  expect(await route(1)).toMatchObject({
    exchanges: ['events', 'amq.fanout'],
    bindings: [{ destination: 'rest' }],
    alternates: [{ source: 'events', destination: 'amq.fanout' }],
    queues: ['rest'],
  });
  expect((await api.get('overview')).queue_totals.messages).toBe(0);
});

test('names the cause of a bad body, and describes itself', async () => {
  const { api } = await startManaged();
  const reason = async (body: unknown) => (await api.call('PUT', 'queues/%2F/q', body)).body.reason;
  expect(await reason('{\n "durable": yes}')).toMatch(/line 2, column 13/);
  expect(await reason({ durable: 'yes' })).toMatch(/^durable: .*boolean/);
  expect(await reason(`{"a":"${'x'.repeat(1 << 20)}"}`)).toMatch(/limit of 1048576 bytes/);
  expect(await reason(`{"arguments":{"a":${'['.repeat(9999)}${']'.repeat(9999)}}}`)).toMatch(/nested/);
  const { paths } = await api.get('openapi.json');
  expect(
    paths['/api/queues/{vhost}/{name}'].put.requestBody.content['application/json'].schema.properties.durable
      .type,
  ).toBe('boolean');
  expect(paths['/api/queues'].get.parameters.map(({ name }) => name)).toContain('page_size');
});

test('refuses a change whose request expects something else to be there', async () => {
  const { api, root } = await startManaged();
  const expecting = (headers: Record<string, string>) =>
    apiClient(root, { ...basic('guest', 'guest'), ...headers });
  const [policy, permission] = [{ pattern: '^a', definition: { 'max-length': 1 } }, EVERYTHING];
  const things: Array<[string, string, object, object?]> = [
    ['PUT', 'vhosts/v', {}],
    ['PUT', 'users/u', { tags: [] }, { tags: ['monitoring'] }],
    ['PUT', 'permissions/v/u', permission, { ...permission, read: '' }],
    ['PUT', 'policies/v/p', policy, { ...policy, priority: 1 }],
    ['PUT', 'queues/v/q', {}],
    ['PUT', 'exchanges/v/x', {}],
    ['POST', 'bindings/v/e/x/q/q', {}],
  ];
  for (const [method, path, body, changed] of things) {
    expect(await expecting({ 'if-match': '*' }).status(method, path, body)).toBe(412);
    const racing = [1, 2].map(() => expecting({ 'if-none-match': '*' }).status(method, path, body));
    expect(new Set(await Promise.all(racing))).toEqual(new Set([201, 412]));
    if (!changed) continue;
    const editor = expecting({ 'if-match': (await api.call('GET', path)).headers.get('etag')! });
    expect([await editor.status(method, path, changed), await editor.status(method, path, body)]).toEqual([
      204, 412,
    ]);
    expect(await api.get(path)).toMatchObject({ ...changed });
  }

  const lockouts = [
    api.call('DELETE', 'users/guest'),
    api.call('PUT', 'users/guest', { tags: 'monitoring' }),
    api.call('POST', 'users/bulk-delete', { users: ['u', 'guest'] }),
  ];
  for (const { body } of await Promise.all(lockouts))
    expect(body.reason).toMatch('is the last administrator');
  await api.put('users/u', { tags: 'administrator' });
  await api.delete('users/guest');
});

test('previews what a policy would drop, and it then drops that', async () => {
  const { api, clock, channel: open } = await startManaged();
  const channel = await open();
  const queues = {
    'orders.new': {},
    backorders: {},
    'orders.strict': { 'x-overflow': 'reject-publish' },
    log: { 'x-queue-type': 'stream' },
  };
  for (const [name, table] of Object.entries(queues)) {
    await channel.assertQueue(name, { arguments: table });
    for (let index = 0; index < 5; index++) await channel.put(name, 'four');
  }
  const preview = (pattern: string, definition: object, name = 'cap') =>
    api.post('previews/%2F/policy', { name, policy: { pattern, definition } });
  const dropped = async (pattern: string, definition: object) =>
    (await preview(pattern, definition)).messages_dropped;
  clock.skip(7_200_000);
  expect([
    await dropped('^back', {}),
    await dropped('^back', { 'message-ttl': 1 }),
    await dropped('^back', { 'max-length-bytes': 8 }),
    await dropped('^back', { expires: 1000 }),
    await dropped('^log', { 'max-age': '1h' }),
    await dropped('^log', { 'max-age': '3h' }),
  ]).toEqual([0, 0, 3, 5, 5, 0]);
  await api.put('operator-policies/%2F/strict', {
    pattern: '^back',
    definition: { overflow: 'reject-publish' },
  });
  expect(await dropped('^back', { 'max-length': 1 })).toBe(0);
  await api.delete('operator-policies/%2F/strict');
  await expect(preview('(', {})).rejects.toThrow('invalid pattern');
  await expect(preview('a', { 'max-lenght': 1 })).rejects.toThrow('unsupported keys');

  await api.put('policies/%2F/roomy', {
    pattern: '(?i)^ORDERS\\.new',
    priority: 1,
    definition: { 'max-length': 9 },
  });
  const cap = { pattern: 'orders.*', definition: { 'max-length': 1 } };
  expect(await preview(cap.pattern, cap.definition)).toMatchObject({
    messages_dropped: 4,
    is_exact: true,
    items: [
      { name: 'backorders', outcome: 'applies', messages_dropped: 4, cause: 'max-length' },
      { name: 'orders.new', outcome: 'shadowed', policy: 'roomy' },
      { name: 'orders.strict', outcome: 'applies', messages_dropped: 0 },
    ],
  });
  await api.put('policies/%2F/cap', cap);
  const depths = async () => (await api.get('queues?name=orders')).map((queue) => queue.messages_ready);
  await eventually(async () => expect(await depths()).toEqual([1, 5, 5]));
  expect(await api.get('policies?coverage=true')).toMatchObject([
    { name: 'cap', applies_to: 2, shadowed: 1, shadowed_by: ['roomy'] },
    { name: 'roomy', applies_to: 1, shadowed: 0 },
  ]);
  expect((await api.post('previews/%2F/policy', { name: 'roomy', policy: null })).items).toMatchObject([
    { name: 'orders.new', outcome: 'released', policy: 'cap', messages_dropped: 4 },
  ]);
  expect(
    await api.post('previews/%2F/permission', { configure: '', write: 'default', read: '^orders' }),
  ).toMatchObject({
    configure: { queues: 0, exchanges: 0 },
    write: { names: ['amq.default'] },
    read: { queues: 2, messages: 10 },
  });
});
