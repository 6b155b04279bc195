import { once } from 'node:events';
import { get } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { connect, credentials } from 'amqplib';
import { mqttClient } from '../mqtt/clients.js';
import { openStomp } from '../stomp/clients.js';
import { openChannel, startBroker } from '../support/broker.js';
import { eventually } from '../support/until.js';
import { apiClient, basic, EVERYTHING, names, startManaged } from './api-client.js';
import { certificate, tlsFiles } from './certificates.js';

const PAGE = { 'x-requested-with': 'nestmq' };

test('asks for a login on every route but liveness, readiness, the version and the login itself', async () => {
  const { api, root } = await startManaged();
  const open: string[] = [];
  for (const [path, methods] of Object.entries<object>((await api.get('openapi.json')).paths)) {
    for (const method of Object.keys(methods)) {
      const { status } = await fetch(root + path.replace(/\{\w+\}/g, 'x'), { method: method.toUpperCase() });
      if (status !== 401) open.push(path);
    }
  }
  expect(open.sort()).toEqual([
    '/api/health/checks/is-in-service',
    '/api/health/checks/ready-to-serve-clients',
    '/api/health/live',
    '/api/health/ready',
    '/api/login',
    '/api/version',
  ]);
});

test('gives each tag its routes, and shows one virtual host nothing of another', async () => {
  const { api, root, addUser, channel } = await startManaged();
  await api.put('vhosts/shop');
  await api.put('queues/%2F/secret');
  await api.put('queues/shop/orders');
  await (await channel()).collect('secret');
  const policy = { pattern: 'x', definition: { 'max-length': 1 } };
  const statuses: Record<string, number[]> = {};
  for (const tag of ['none', 'management', 'policymaker', 'monitoring', 'administrator']) {
    const { status } = await addUser(tag, tag, EVERYTHING, 'shop');
    statuses[tag] = [
      await status('GET', 'queues/shop'),
      await status('PUT', `policies/shop/${tag}`, policy),
      await status('GET', '/metrics'),
      await status('GET', 'queues/%2F/secret'),
      await status('GET', 'queues/%2F/secret/messages'),
      await status('GET', 'definitions'),
      await status('GET', 'users'),
    ];
  }
  expect(statuses).toEqual({
    none: [401, 401, 401, 401, 401, 401, 401],
    management: [200, 401, 401, 401, 401, 401, 401],
    policymaker: [200, 201, 401, 401, 401, 401, 401],
    monitoring: [200, 401, 200, 200, 401, 401, 401],
    administrator: [200, 201, 200, 200, 401, 200, 200],
  });
  const clerk = await addUser('clerk', 'management', EVERYTHING, 'shop');
  expect([names(await clerk.get('vhosts')), names(await clerk.get('queues'))]).toEqual([
    ['shop'],
    ['orders'],
  ]);
  for (const list of ['connections', 'channels', 'consumers']) expect(await clerk.get(list)).toEqual([]);
  expect((await clerk.get('overview')).object_totals).toMatchObject({
    queues: 1,
    connections: 0,
    consumers: 0,
  });
  for (const path of ['history/%2F', 'vhosts/%2F/trace', 'bindings/%2F', 'vhosts/missing'])
    expect(await clerk.status('GET', path)).toBe(401);
  const [{ name }] = await api.get('connections');
  expect(
    await apiClient(root, basic('monitoring', 'monitoring')).status(
      'DELETE',
      `connections/${encodeURIComponent(name)}`,
    ),
  ).toBe(401);
  await expect(openChannel(clerk.url.replace('/shop', '/%2F'))).rejects.toThrow();
});

test('enforces configure, write and read alike over AMQP and HTTP', async () => {
  const { api, addUser } = await startManaged();
  for (const queue of ['mine', 'theirs']) await api.put(`queues/%2F/${queue}`, { durable: true });
  const user = await addUser('ada', 'management', {
    configure: '^mine',
    write: '^(mine|amq\\.topic)',
    read: '^(mine|amq\\.topic)',
  });
  type Channel = Awaited<ReturnType<typeof openChannel>>;
  const message = { routing_key: 'mine', payload: '' };
  const cases: Array<[boolean, (channel: Channel) => Promise<unknown>, string, string, object?]> = [
    [true, (on) => on.assertQueue('mine'), 'PUT', 'queues/%2F/mine', { durable: true }],
    [false, (on) => on.deleteQueue('theirs'), 'DELETE', 'queues/%2F/theirs'],
    [false, (on) => on.assertExchange('x', 'topic'), 'PUT', 'exchanges/%2F/x', { type: 'topic' }],
    [
      false,
      (on) => on.assertQueue('mine2', { deadLetterExchange: 'x' }),
      'PUT',
      'queues/%2F/mine2',
      { arguments: { 'x-dead-letter-exchange': 'x' } },
    ],
    [true, (on) => on.bindQueue('mine', 'amq.topic', ''), 'POST', 'bindings/%2F/e/amq.topic/q/mine'],
    [false, (on) => on.bindQueue('mine', 'amq.fanout', ''), 'POST', 'bindings/%2F/e/amq.fanout/q/mine'],
    [false, (on) => on.bindQueue('theirs', 'amq.topic', ''), 'POST', 'bindings/%2F/e/amq.topic/q/theirs'],
    [true, (on) => on.send('amq.topic', '', ''), 'POST', 'exchanges/%2F/amq.topic/publish', message],
    [false, (on) => on.put('mine', ''), 'POST', 'exchanges/%2F/amq.default/publish', message],
    [false, (on) => on.put('mine', ''), 'POST', 'queues/%2F/mine/messages/redrive'],
    [
      false,
      (on) => on.get('theirs'),
      'POST',
      'queues/%2F/theirs/get',
      { count: 1, ackmode: 'ack_requeue_true' },
    ],
    [false, (on) => on.collect('theirs'), 'GET', 'queues/%2F/theirs/tail'],
    [false, (on) => on.purgeQueue('theirs'), 'DELETE', 'queues/%2F/theirs/contents'],
  ];
  for (const [allowed, overAmqp, method, path, body] of cases) {
    const channel = await openChannel(user.url);
    const code = await overAmqp(channel).then(
      () => 'done',
      async () => (await channel.failure).code,
    );
    const status = await user.status(method, path, body);
    expect([path, code, status < 300 ? 'done' : status]).toEqual(
      allowed ? [path, 'done', 'done'] : [path, 403, 401],
    );
  }
});

test('revokes on open connections', async () => {
  const { api, addUser } = await startManaged();
  await api.put('queues/%2F/q');
  const { url } = await addUser('ada', '', EVERYTHING);
  const [publisher, consumer] = [await openChannel(url), await openChannel(url)];
  await publisher.put('q', 'allowed');
  await consumer.collect('q');
  await api.put('permissions/%2F/ada', { configure: '', write: '', read: '' });
  await expect(publisher.put('q', 'refused')).rejects.toThrow();
  expect([(await consumer.failure).code, (await publisher.failure).code]).toEqual([403, 403]);
  await api.delete('users/ada');
  await eventually(async () => expect(await api.get('connections')).toEqual([]));
  await addUser('ada', '');
  expect(await api.get('users/ada/permissions')).toEqual([]);
});

test('survives a pattern that backtracks without end', async () => {
  const { addUser } = await startManaged();
  const user = await addUser('ada', 'management', { configure: '^(a+)+$' });
  expect(await user.status('PUT', `queues/%2F/${'a'.repeat(200)}b`)).toBe(401);
});

test('names a pattern that takes too many steps, and keeps applying it to other names', async () => {
  const { api, addUser, logs } = await startManaged();
  const [pattern, hard] = ['^(a+)+\\1$', `${'a'.repeat(99)}b`];
  const user = await addUser('ada', 'management', { configure: pattern });
  expect((await user.call('PUT', `queues/%2F/${hard}`)).body.reason).toMatch(/more than 250000 steps/);
  await api.put('policies/%2F/p', { pattern, priority: 1, definition: { 'max-length': 1 } });
  await api.put('policies/%2F/rest', { pattern: '(?i)^A', definition: { 'max-length': 2 } });
  await api.put(`queues/%2F/${hard}`);
  await user.put('queues/%2F/aa');
  expect(await api.get('queues?columns=policy')).toEqual([{ policy: 'p' }, { policy: 'rest' }]);
  expect(logs).toContainEqual(expect.stringContaining(`policy 'p' is not applied to '${hard}'`));
});

test("takes PCRE's patterns, and refuses by name what it cannot honour", async () => {
  const { api } = await startManaged();
  const grant = (read: string) => api.call('PUT', 'permissions/%2F/guest', { ...EVERYTHING, read });
  for (const pattern of ['\\Aorders\\z', '^(?![[:digit:]])', '\\Qa.b\\E'])
    expect((await grant(pattern)).status).toBe(204);
  expect((await grant('\\p{L}+')).body.reason).toContain('\\p is not supported');
  expect((await grant('^DOMAIN\\\\Ada\\.\\d+[a:]$')).status).toBe(204);
});

test('limits connections, channels and queues', async () => {
  const { api, addUser, url } = await startManaged();
  const ada = await addUser('ada', 'management', EVERYTHING);
  for (const limit of ['max-connections', 'max-channels', 'max-queues'])
    await api.put(`user-limits/ada/${limit}`, { value: 1 });
  const channel = await openChannel(ada.url);
  await expect(openChannel(ada.url)).rejects.toThrow();
  await ada.put('queues/%2F/one');
  expect((await ada.call('PUT', 'queues/%2F/two')).body.reason).toMatch(/queue limit of user 'ada' \(1\)/);
  for (const limit of ['max-connections', 'max-queues'])
    await api.put(`vhost-limits/%2F/${limit}`, { value: 1 });
  expect((await api.call('PUT', 'queues/%2F/two')).body.reason).toMatch(/queue limit in vhost/);
  await expect(openChannel(url)).rejects.toThrow();
  await api.delete('vhost-limits/%2F/max-connections');
  expect(await api.get('vhost-limits')).toEqual([{ vhost: '/', value: { 'max-queues': 1 } }]);
  await openChannel(url);
  await expect(channel.model.createChannel()).rejects.toThrow();
});

test('hashes with scrypt, throttles guesses, and logs no password', async () => {
  const { api, root, clock, logs, runtime } = await startManaged();
  await api.put('users/ada', { password: 'pä:ss', tags: 'management' });
  expect((await api.get('users/ada')).hashing_algorithm).toMatch(/scrypt/);
  expect(await apiClient(root, basic('ada', 'pä:ss')).get('whoami')).toEqual({
    name: 'ada',
    tags: ['management'],
    is_internal_user: true,
  });
  await api.put('users/ada', { password_hash: '' });
  expect(await apiClient(root, basic('ada', '')).status('GET', 'whoami')).toBe(401);
  const logIn = (password: string, remoteAddress = '127.0.0.2') =>
    runtime.access.authenticate({ username: 'guest', password, remoteAddress });
  await Promise.allSettled(Array.from({ length: 10 }, () => logIn('wrong')));
  await expect(logIn('guest')).rejects.toThrow('too many failed logins');
  await logIn('guest', '::ffff:127.0.0.1');
  clock.skip(10_000);
  await logIn('guest');
  await expect(logIn('guest', '192.0.2.1')).rejects.toThrow('loopback');
  expect(
    await apiClient(root, { ...basic('guest', 'guest'), 'x-forwarded-for': '192.0.2.1' }).status(
      'GET',
      'whoami',
    ),
  ).toBe(401);
  await apiClient(root, basic('ada', 'hunter2')).call('GET', 'whoami');
  expect(logs.join()).toMatch(/refused for user 'ada'/);
  expect(logs.join()).not.toMatch(/hunter2|pä:ss/);
});

test('logs a page in with a cookie that another site cannot use', async () => {
  const { root, api, addUser, clock } = await startManaged();
  await addUser('ada', 'management');
  const logIn = (headers: Record<string, string>, password = 'ada') =>
    apiClient(root, headers).call('POST', 'login', { username: 'ada', password });
  const cookieOf = async () => (await logIn(PAGE)).headers.get('set-cookie')!;
  const pageWith = (cookie: string) =>
    apiClient(root, { ...PAGE, cookie: `other=1; ${cookie.split(';')[0]}` });
  expect((await logIn({})).status).toBe(403);
  const refused = await logIn(PAGE, 'wrong');
  expect([refused.status, refused.headers.get('www-authenticate')]).toEqual([401, null]);
  const cookie = await cookieOf();
  expect(cookie).toMatch(/HttpOnly; SameSite=Strict/);
  expect([
    await pageWith(cookie).status('GET', 'whoami'),
    await pageWith(cookie).status('GET', 'users'),
  ]).toEqual([200, 403]);
  expect(await apiClient(root, { cookie }).status('GET', 'whoami')).toBe(401);
  expect(
    await apiClient(root, { ...basic('guest', 'guest'), origin: 'https://other.test' }).status(
      'POST',
      'broker/stop-app',
    ),
  ).toBe(403);
  const ends = [
    (page) => page.post('logout'),
    () => clock.skip(8 * 3_600_000),
    () => api.put('users/ada', { password_hash: '' }),
  ];
  for (const end of ends) {
    const page = pageWith(await cookieOf());
    await end(page);
    expect(await page.status('GET', 'whoami')).toBe(401);
  }
});

test('serves TLS, and logs a client in by its certificate', async () => {
  const { authority, settings } = tlsFiles();
  const first = { defaultUser: 'ada', defaultPassword: 'secret' };
  const { portOf, runtime } = await startBroker({
    ...settings,
    ...first,
    tlsPort: 0,
    managementPort: 0,
    httpTls: true,
    tlsClientCerts: 'optional',
  });
  expect([...runtime.directory.users.keys()]).toEqual(['ada']);
  const external = ({ cert, key }: { cert?: string; key?: string }) =>
    connect(`amqps://127.0.0.1:${portOf('amqps')}`, {
      ca: authority.cert,
      cert,
      key,
      credentials: credentials.external(),
    });
  const certified = await external(certificate('ada', authority));
  const [listed] = await once(
    get(`https://ada:secret@127.0.0.1:${portOf('https')}/api/connections`, {
      ca: authority.cert,
      agent: false,
    }),
    'response',
  );
  expect(await json(listed)).toMatchObject([
    {
      ssl_protocol: 'tlsv1.3',
      peer_cert_subject: 'CN=ada',
      peer_cert_issuer: 'CN=test authority',
      peer_cert_validity: '2020-01-01T00:00:00.000Z - 9999-12-31T23:59:59.000Z',
    },
  ]);
  await certified.close();
  for (const impostor of [
    {},
    certificate('ada', certificate('test authority')),
    certificate('nobody', authority),
  ]) {
    await expect(external(impostor)).rejects.toThrow();
  }
  const [response] = await once(
    get(`https://ada:secret@127.0.0.1:${portOf('https')}/api/whoami`, { ca: authority.cert, agent: false }),
    'response',
  );
  expect(response.resume().statusCode).toBe(200);
});

test('lets a user who may only look see messages, and change nothing by any route or protocol', async () => {
  const broker = await startManaged({ mqttPort: 0, stompPort: 0 });
  const { api, addUser } = broker;
  for (const name of ['orders', 'secret']) {
    await api.put(`queues/%2F/${name}`);
    await api.post('exchanges/%2F/amq.default/publish', { routing_key: name, payload: name });
  }
  const support = await addUser('support', 'policymaker', { look: '^orders$' });
  expect((await support.get('queues/%2F/orders/messages')).items).toMatchObject([{ payload: 'orders' }]);
  for (const path of ['queues/%2F/orders/errors', 'queues/%2F/orders/jobs', 'vhosts/%2F/trace'])
    await support.get(path);
  expect(await support.status('GET', 'queues/%2F/secret/messages')).toBe(401);
  expect(await support.status('GET', 'aliveness-test/%2F')).toBe(401);
  const nothing = { configure: false, write: false, read: false, publish: false };
  expect((await support.get('queues/%2F/orders')).allowed).toEqual({ ...nothing, look: true });

  // With a right to something else, the virtual host is open, and each route has to refuse by itself.
  const mixed = await addUser('mixed', 'management', { look: '.*', read: '^other$' });
  const selection = {
    ids: (await api.get('queues/%2F/orders/messages')).items.map(({ id }: { id: number }) => id),
  };
  const bodies: Record<string, object> = {
    get: { count: 1, ackmode: 'ack_requeue_false' },
    seek: { from: 'first' },
    search: {},
    redrives: {},
  };
  const before = await api.get('definitions');
  const accepted = new Set<string>();
  for (const [route, methods] of Object.entries<object>((await api.get('openapi.json')).paths)) {
    const path = route.replace('{vhost}', '%2F').replace(/\{\w+\}/g, 'orders');
    const body = bodies[route.split('/').at(-1)!] ?? selection;
    for (const method of Object.keys(methods).filter((each) => each !== 'get')) {
      for (const user of [support, mixed])
        if ((await user.status(method.toUpperCase(), path, body)) < 300) accepted.add(route);
    }
  }
  // These change nothing but the user's own login and connections.
  expect([...accepted].filter((route) => !route.startsWith('/api/previews/')).sort()).toEqual([
    '/api/connections/username/{user}',
    '/api/logout',
    '/api/queues/{vhost}/{name}/messages/search',
  ]);
  expect(
    await support.status('PUT', 'policies/%2F/p', { pattern: '', definition: { 'max-length': 0 } }),
  ).toBe(401);
  expect(await api.get('definitions')).toEqual(before);
  expect((await api.get('queues/%2F/orders')).messages_ready).toBe(1);

  await expect(connect(support.url)).rejects.toThrow();
  await expect((await openChannel(mixed.url)).get('orders')).rejects.toThrow('ACCESS_REFUSED');
  const login = { username: 'support', password: 'support' };
  await expect(mqttClient(`mqtt://127.0.0.1:${broker.portOf('mqtt')}`, login)).rejects.toThrow(
    'Not authorized',
  );
  const stomp = await openStomp(broker.portOf('stomp'), { login: 'support', passcode: 'support' });
  expect(stomp.greeting).toMatchObject({ command: 'ERROR', body: expect.stringContaining('may only look') });
});

test('keeps the permission look in definitions, and gives RabbitMQ nothing in its place', async () => {
  const { api, addUser } = await startManaged();
  await addUser('support', 'management', { look: '.*' });
  await addUser('mixed', 'management', { look: '.*', read: '^own' });
  const none = { vhost: '/', configure: '', write: '', read: '' };
  const definitions = await api.get('definitions');
  const portable = await api.get('definitions?for_rabbitmq=true');
  expect(portable.permissions.slice(1)).toEqual([{ user: 'mixed', ...none, read: '^own' }]);
  expect(portable.left_out).toContain("the permission look of user 'support' in vhost '/'");

  await api.put('permissions/%2F/support', none);
  expect(await api.get('permissions/%2F/support')).toEqual({ user: 'support', ...none });
  await api.post('definitions', definitions);
  expect(await api.get('permissions/%2F/support')).toEqual({ user: 'support', ...none, look: '.*' });
  expect(await api.status('PUT', 'permissions/%2F/support', { ...none, look: '(' })).toBe(400);
});
