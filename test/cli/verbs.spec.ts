import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { apiClient, basic, names, startManaged } from '../management/api-client.js';
import { tlsFiles } from '../management/certificates.js';
import { startBroker } from '../support/broker.js';
import { nestmq } from '../support/broker-process.js';
import { onCleanup, temporaryDirectory } from '../support/cleanup.js';
import { until } from '../support/until.js';

function commandFor(dataDir: string) {
  const begin = (args: string | string[], input: string | Buffer = '', env = {}) => {
    const process = nestmq(typeof args === 'string' ? args.split(' ') : args, {
      env: { NESTMQ_DATA_DIR: dataDir, ...env },
    });
    process.child.stdin.on('error', () => undefined).end(input);
    return process;
  };
  const run = (...given: Parameters<typeof begin>) => begin(...given).exited;
  const succeed = async (...given: Parameters<typeof begin>) => {
    const { code, stdout, stderr } = await run(...given);
    if (code !== 0) throw new Error(`exit code ${code}: ${stderr}`);
    return stdout;
  };
  return { begin, run, succeed };
}

async function managed() {
  const broker = await startManaged();
  return { ...broker, ...commandFor(broker.runtime.dataDir) };
}

test("lists in rabbitmqctl's manner, and keeps control characters from the terminal", async () => {
  const { succeed, service, api } = await managed();
  const name = 'a\tb\u001b[2J\u009b';
  await service.declareQueue(name);
  const [queues, json, exchanges, bindings] = await Promise.all(
    [
      'list_queues',
      'list_queues name,durable,leader,storage --formatter json',
      '-s list_exchanges name type durable auto_delete',
      'list_bindings -q -p / source_kind',
    ].map((line) => succeed(line)),
  );
  expect(queues).toBe('Listing queues for vhost / ...\nname\tmessages\na\\u0009b\\u001b[2J\\u009b\t0\n');
  const row = { name, durable: true, leader: (await api.get('overview')).node, storage: 'local' };
  expect([JSON.parse(json!), /\p{Cc}/u.test(json!.trimEnd())]).toEqual([[row], false]);
  expect(exchanges).toMatch(/^\tdirect\ttrue\tfalse\namq\.direct\tdirect\ttrue\tfalse\n/);
  expect(bindings).toBe('source_kind\nexchange\n');
});

test('moves a consumer group, and lists its lag', async () => {
  const { succeed, service } = await managed();
  await service.declareQueue('log', { arguments: { 'x-queue-type': 'stream' } });
  for (const body of 'abcd') await service.publish('', 'log', body);
  await service.declareQueue('g', { arguments: { 'x-follow': 'log', 'x-max-length': 1 } });
  expect(await succeed('seek g 1')).toBe('Queue "g" is at offset 1. Waiting messages discarded: 0\n');
  expect(await succeed('-s list_queues name messages_lag')).toContain('g\t2\n');
});

test('loads no Nest for a verb that only calls the API', async () => {
  const { code, stderr: loaded } = await (await managed()).run('status', '', { NODE_DEBUG: 'esm' });
  expect([code, loaded.includes('commander'), /@nestjs|typeorm/.test(loaded)]).toEqual([0, true, false]);
});

test('tells failures apart by their exit code', async () => {
  const { run, root } = await managed();
  const lines = [
    'list_queues colour',
    'no_such_verb',
    'add_user guest x',
    'purge_queue ..',
    'status --user nobody',
    `status --url ${root}/elsewhere`,
  ];
  expect(await Promise.all(lines.map(async (line) => (await run(line)).code))).toEqual([
    64, 64, 65, 66, 77, 66,
  ]);
});

test('turns to no other broker when none runs in the directory that was named', async () => {
  const dataDir = temporaryDirectory();
  expect(await commandFor(dataDir).run('status')).toMatchObject({
    code: 69,
    stderr: expect.stringContaining(`no broker with a management port runs in ${dataDir}`),
  });
});

test('sets up a tenant without any login, as rabbitmqctl can', async () => {
  const { succeed, root, runtime } = await managed();
  expect(statSync(join(runtime.dataDir, 'control.json')).mode & 0o077).toBe(0);
  await Promise.all([
    succeed('delete_user guest'),
    succeed('add_vhost shop --tags eu --default-queue-type quorum'),
    succeed('add_user ada', 'se cret\r\n'),
  ]);
  const lines = [
    'set_user_tags ada management',
    'set_permissions -p shop ada .* ^a ^b',
    'set_policy -p shop p ^q {"max-length":1} --priority -2',
    'set_vhost_limits -p shop {"max-queues":3}',
    'set_operator_policy -p shop cap . {"max-length":9}',
    'set_topic_permissions -p shop ada amq.topic ^up ^down',
    'set_global_parameter owner {"team":1}',
  ];
  await Promise.all(lines.map((line) => succeed(line)));
  expect(await apiClient(root, basic('ada', 'se cret')).get('policies')).toMatchObject([
    { name: 'p', priority: -2 },
  ]);
  const file = join(temporaryDirectory(), 'definitions.json');
  await succeed(['export_definitions', file]);
  await succeed('delete_vhost shop');
  await succeed('import_definitions', readFileSync(file));
  expect(JSON.parse(readFileSync(file, 'utf8'))).toMatchObject({
    vhosts: [{ name: '/' }, { tags: ['eu'], default_queue_type: 'quorum' }],
    parameters: [{ name: 'limits' }, { name: 'cap', value: { definition: { 'max-length': 9 } } }],
    topic_permissions: [{ user: 'ada', exchange: 'amq.topic', write: '^up', read: '^down' }],
    global_parameters: [{ name: 'owner', value: { team: 1 } }],
  });
  expect(
    await Promise.all([succeed('list_permissions -s -p shop'), succeed('list_vhost_limits -s -p shop')]),
  ).toEqual(['ada\t.*\t^a\t^b\n', 'shop\t{"max-queues":3}\n']);
});

test('closes a connection, and tells its client why', async () => {
  const { succeed, channel } = await managed();
  const closed = once((await channel()).model, 'close');
  await succeed(['close_connection', (await succeed('-s list_connections name')).trim(), 'до встречи']);
  expect((await closed)[0].message).toContain('CONNECTION_FORCED - до встречи');
});

test('publishes, tails, peeks, redrives and searches', async () => {
  const { begin, run, succeed, service, runtime } = await managed();
  await Promise.all(['q', 'q.dlq'].map((name) => service.declareQueue(name)));
  const tail = begin('tail q --limit 1');
  await until(() => tail.output.stdout, 25_000);
  await succeed('publish q --message-id m-1 -H x-key=k=1', Buffer.from([255, 0]));
  expect((await tail.exited).stdout).toContain('m-1\t\tq\tbase64:/wA=');
  await until(() => runtime.running!.topology.vhost('/').tracer === undefined);
  expect(JSON.parse(await succeed('peek q --key k=1 --formatter json'))).toMatchObject([
    { payload: '/wA=', properties: { delivery_mode: 2 } },
  ]);
  const dead = (queue: string) =>
    service.publish('', 'q.dlq', 'm', { headers: { 'x-original-queue': queue } });
  await Promise.all([dead('gone'), ...Array.from({ length: 1200 }, () => dead('q'))]);
  expect(await run('redrive q.dlq')).toMatchObject({
    code: 65,
    stdout: 'Messages redriven: 1200\n',
    stderr: expect.stringMatching(/1200 of 1201[^]*left in place.*: 1/),
  });

  await service.publish('', 'q', 'first', { headers: { 'x-dedup-id': 'once' } });
  const repeat = 'publish q again -H x-dedup-id=once --properties {"headers":{"n":1234567890123456789}}';
  await service.declareQueue('new');
  await Promise.all(['q', 'new'].map((name) => service.bind(name, 'amq.fanout')));
  expect(await succeed(`${repeat} -e amq.fanout`)).toBe('Published to new. Dropped as a repeat by q.\n');
  expect(await succeed('search new gai --filter n=1234567890123456789')).toMatch(
    /\nnew\tready\t\d+\t\t\tagain\n$/,
  );
});

test('backs up a broker under traffic, with all that was confirmed before', async () => {
  const { run, succeed, channel: open } = await managed();
  const channel = await open();
  await channel.assertQueue('q');
  let [confirmed, publishing] = [0, true];
  const traffic = (async () => {
    for (; publishing; confirmed++) await channel.put('q', String(confirmed));
  })();
  const before = await until(() => confirmed > 20 && confirmed);
  const copy = join(temporaryDirectory(), 'copy');
  await succeed(['backup', copy]).finally(() => (publishing = false));
  await traffic;
  expect(await run(['backup', copy])).toMatchObject({
    code: 65,
    stderr: expect.stringContaining('not empty'),
  });
  const restored = await (await startBroker({ dataDir: copy })).channel();
  const { messageCount } = await restored.checkQueue('q');
  const { all, bodies } = await restored.collect('q', { noAck: true });
  await until(() => all.length === messageCount);
  expect(messageCount).toBeGreaterThanOrEqual(before as number);
  expect(bodies()).toEqual(all.map((_, index) => String(index)));
});

test('resets only a stopped broker, and asks first', async () => {
  const { run, succeed, api } = await managed();
  await api.put('queues/%2F/q', { durable: true });
  await api.put('users/ada', { password_hash: '' });
  expect((await run('reset --yes')).code).toBe(65);
  await succeed('stop_app');
  expect((await Promise.all([run('status'), run('reset', 'no\n')])).map(({ code }) => code)).toEqual([
    69, 64,
  ]);
  await succeed('reset', 'yes\n');
  await succeed('start_app');
  expect([await api.get('queues/%2F'), names(await api.get('users'))]).toEqual([[], ['guest']]);
  await api.put('queues/%2F/q');
});

test('starts in the background, and is stopped, also behind TLS that needs certificates', async () => {
  const dataDir = temporaryDirectory();
  const { run, succeed } = commandFor(dataDir);
  const { tlsCert, tlsKey, tlsCa } = tlsFiles().settings;
  const start = 'start --detached --port 0 --management-port 0 --log-format json'.split(' ');
  const started = await succeed([
    ...start,
    '--http-tls',
    'true',
    '--tls-client-certs',
    'required',
    '--tls-cert',
    tlsCert,
    '--tls-key',
    tlsKey,
    '--tls-ca',
    tlsCa,
  ]);
  const pid = /process (\d+)/.exec(started)![1]!;
  onCleanup(() => existsSync(join(dataDir, 'control.json')) && process.kill(Number(pid), 'SIGKILL'));
  expect(JSON.parse(started.split('\n')[0]!).message).toMatch(/^Listening on amqp:.* https:/);
  const [status, second] = await Promise.all([succeed('status'), run(start)]);
  expect(status).toContain(`OS PID: ${pid}`);
  expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining('in use by another broker') });
  await succeed('stop');
  expect((await run('status --management-port 0')).code).toBe(69);
}, 90_000);

test('lists, shows and cancels jobs', async () => {
  const { run, succeed, service } = await managed();
  await service.declareQueue('q');
  for (const id of 'ab') await service.publish('', 'q', '', { headers: { 'x-nestmq-job-id': id } });
  service.ack((await service.get('q'))!, { result: [7] });
  const [listed, shown, late, cancelled] = await Promise.all([
    succeed('list_jobs q --state completed'),
    succeed('job_status q a --formatter json'),
    run('cancel_job q a'),
    succeed('cancel_job q b'),
  ]);
  expect(listed).toMatch(/a\s+completed\s+1\s.*\[7]/);
  expect(JSON.parse(shown)).toMatchObject({ state: 'completed', result: [7] });
  expect([late.stderr, cancelled]).toEqual([
    expect.stringContaining('it is completed'),
    expect.stringContaining('Cancelled job "b"'),
  ]);
});
