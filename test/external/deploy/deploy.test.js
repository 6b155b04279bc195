// Holds what is in deploy/ to real brokers. It needs Linux, a build, helm, promtool, openssl and PostgreSQL.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { connect } from 'amqplib';
import { parse, parseAllDocuments } from 'yaml';
import { freePort } from '../../../scripts/local-cluster/ports.mjs';
import { LocalPostgres } from '../../../scripts/local-cluster/postgres.mjs';
import { Pod } from './pod.js';

const DEPLOY = fileURLToPath(new URL('../../../deploy', import.meta.url));
const CHART = join(DEPLOY, 'helm/nestmq');
const PASSWORD = `p"a's$(NESTMQ_NODE_NAME): é`;
const BASE = { image: { repository: 'nestmq' }, auth: { password: PASSWORD } };
const root = mkdtempSync(join(tmpdir(), 'nestmq-deploy-'));
const pods = [];
let postgres;

after(async () => {
  await Promise.all(pods.map((pod) => pod.signal('SIGKILL')));
  await postgres?.stop();
  rmSync(root, { recursive: true, force: true });
});

const run = (command, args, input) =>
  execFileSync(command, args, { input, cwd: root, encoding: 'utf8', stdio: 'pipe' });

function render(values) {
  writeFileSync(join(root, 'values.json'), JSON.stringify({ ...BASE, ...values }));
  const rendered = run('helm', ['template', 'mq', CHART, '-n', 'shop', '-f', 'values.json']);
  run('helm', ['lint', '--strict', CHART, '-f', 'values.json']);
  return parseAllDocuments(rendered).map((document) => document.toJS());
}

async function startPod(objects, ordinal, secrets) {
  const pod = new Pod(objects, ordinal, {
    root: join(root, `pod-${pods.length}`),
    namespace: 'shop',
    secrets,
  });
  pods.push(pod);
  await pod.start();
  return pod;
}

async function channelOn(pod, protocol, tls) {
  const address = { protocol, hostname: pod.ip, port: pod.port(protocol) };
  const connection = await connect({ ...address, username: 'admin', password: PASSWORD }, tls);
  connection.on('error', () => undefined);
  return connection.createConfirmChannel();
}

/** One self-signed certificate is the authority, both nodes' own, and the client's. */
function tlsSecret() {
  const key = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem';
  const names = '-subj /CN=mq -addext subjectAltName=IP:127.0.23.1,IP:127.0.23.2';
  const cert = run('openssl', `req -x509 ${key} ${names}`.split(' '));
  return { 'tls.crt': cert, 'ca.crt': cert, 'tls.key': readFileSync(join(root, 'key.pem'), 'utf8') };
}

test('the chart refuses values that would not run, and names them', () => {
  for (const [values, cause] of [
    [{ auth: {} }, /set auth.password/],
    [{ ports: { amqps: 5671 } }, /ports.amqps needs tls.existingSecret/],
    [{ tls: { http: true } }, /need tls.existingSecret/],
    [{ cluster: { enabled: true, secret: 's' } }, /set cluster.url/],
    [{ cluster: { url: 'postgres://db' } }, /cluster.enabled is false/],
    [{ settings: { maxMesageBytes: 1 } }, /maxMesageBytes/],
  ])
    assert.throws(() => render(values), cause);
});

test('one broker starts as rendered, and keeps a message over a restart of its pod', async () => {
  const objects = render({
    ports: { amqp: await freePort(), management: await freePort(), 'stomp-ws': await freePort() },
    memoryMiB: 2000,
    definitionsSecret: 'definitions',
    shutdown: { delaySeconds: 0 },
    settings: { minFreeDiskBytes: 20_000_000, wsOrigins: ['https://a.example', 'https://b.example'] },
  });
  const definitions = JSON.stringify({ queues: [{ vhost: '/', name: 'orders', durable: true }] });
  const pod = await startPod(objects, 0, { definitions: { 'definitions.json': definitions } });
  const status = JSON.parse(await pod.exec('nestmq', 'status', '--formatter', 'json'));
  assert.deepEqual(
    [pod.container.resources.limits.memory, status.mem_limit, status.disk_free_limit],
    ['2000Mi', 1200 * 2 ** 20, 20_000_000],
  );
  const { ports } = objects.find(({ kind, spec }) => kind === 'Service' && !spec.clusterIP).spec;
  assert.deepEqual(
    new Set(status.listeners.map(({ port }) => port)),
    new Set(ports.map(({ targetPort }) => pod.port(targetPort))),
  );
  const channel = await channelOn(pod, 'amqp');
  channel.sendToQueue('orders', Buffer.from('kept'), { persistent: true });
  await channel.waitForConfirms();

  await pod.exec('nestmq', 'stop_app');
  assert.deepEqual([await pod.passes('livenessProbe'), await pod.passes('readinessProbe')], [true, false]);
  await pod.preStop();
  assert.equal(await pod.signal('SIGTERM'), 0);
  await pod.start();
  assert.equal(
    await pod.exec('nestmq', '-s', 'list_queues', 'name', 'messages', 'leader', 'storage'),
    'orders\t1\tmq-nestmq-0\tlocal\n',
  );
});

test('a cluster starts as rendered, with TLS everywhere', async (t) => {
  postgres = await LocalPostgres.start({ standby: false });
  const secret = tlsSecret();
  const tls = { ca: secret['ca.crt'], cert: secret['tls.crt'], key: secret['tls.key'] };
  const objects = render({
    cluster: { enabled: true, replicas: 2, url: postgres.url(), secret: 'shared by the nodes', tls: true },
    ports: { amqp: 0, amqps: await freePort(), management: await freePort(), cluster: await freePort() },
    tls: { existingSecret: 'tls', http: true, clientCerts: 'required' },
    shutdown: { delaySeconds: 0 },
    podMonitor: { enabled: true, existingSecret: 'prometheus' },
    settings: { clusterTrustDurability: true },
  });
  const [first, second] = await Promise.all(
    [0, 1].map((ordinal) => startPod(objects, ordinal, { tls: secret })),
  );
  const channel = await channelOn(first, 'amqps', tls);
  await channel.assertQueue('log', { arguments: { 'x-queue-type': 'stream' } });
  await channel.assertQueue('group', { arguments: { 'x-follow': 'log' } });
  for (const queue of ['a', 'b"\\']) {
    await channel.assertQueue(queue, { durable: false });
    channel.sendToQueue(queue, Buffer.from('m'));
  }
  await channel.waitForConfirms();
  const scrape = async (pod, path) => {
    const request = get({
      host: pod.ip,
      port: pod.port('management'),
      path,
      auth: `admin:${PASSWORD}`,
      ...tls,
    });
    const [response] = await once(request, 'response');
    assert.equal(response.statusCode, 200);
    return text(response);
  };
  const scrapes = await Promise.all([first, second].map((pod) => scrape(pod, '/metrics')));

  await t.test("RabbitMQ's metrics add up over the nodes, which give one name for the cluster", () => {
    const each = (name) =>
      scrapes.map((all) => Number(new RegExp(`^rabbitmq_${name} (.+)`, 'm').exec(all)[1]));
    assert.deepEqual(
      ['queues', 'queue_messages', 'queues_created_total', 'channel_messages_published_total'].map(each),
      [
        [2, 2],
        [1, 1],
        [4, 0],
        [2, 0],
      ],
    );
    assert.equal(new Set(scrapes.map((all) => /rabbitmq_cluster=".+?"/.exec(all)[0])).size, 1);
  });

  await t.test('promtool accepts what is served', async () => {
    const detailed = '/metrics/detailed?family=queue_metrics&family=queue_consumer_count&family=ra_metrics';
    for (const path of ['/metrics', '/metrics/per-object', detailed]) {
      // RabbitMQ chose this name, whose ending promtool keeps for histograms.
      const served = (await scrape(first, path)).replaceAll('_cluster_peers_count', '_cluster_peers');
      run('promtool', ['check', 'metrics'], served);
    }
  });

  await t.test('the dashboard and the alerts are valid, and read only what is served', () => {
    const { panels, templating } = JSON.parse(
      readFileSync(join(DEPLOY, 'monitoring/dashboard.json'), 'utf8'),
    );
    const { groups } = parse(readFileSync(join(DEPLOY, 'monitoring/alerts.yml'), 'utf8'));
    const queries = [
      ...panels.flatMap(({ targets = [] }) => targets),
      ...groups.flatMap(({ rules }) => rules),
    ];
    const rules = queries.map(({ expr }, index) => ({
      record: `query${index}`,
      expr: expr.replaceAll('$__rate_interval', '1m'),
    }));
    writeFileSync(join(root, 'queries.json'), JSON.stringify({ groups: [{ name: 'queries', rules }] }));
    run('promtool', ['check', 'rules', 'queries.json']);
    const read = new Set(JSON.stringify([rules, templating]).match(/(nestmq|rabbitmq)_\w+/g));
    const served = new Set(scrapes[0].match(/^\w+/gm));
    assert.deepEqual(
      [...read].filter((name) => !served.has(name)),
      [],
    );
    assert(read.size > 40);
  });

  await t.test('a pod that stops first hands over even its transient queue, and is not ready', async () => {
    await second.preStop();
    assert.equal(await second.passes('readinessProbe'), false);
    assert.equal(await second.signal('SIGTERM'), 0);
    const rows = JSON.parse(
      await first.exec('nestmq', 'list_queues', 'messages,leader,storage', '--formatter', 'json'),
    );
    const row = { messages: 1, leader: first.name, storage: 'transient' };
    assert.deepEqual(
      rows.filter(({ storage }) => storage !== 'replicated'),
      [row, row],
    );
    await first.preStop();
    assert.equal(await first.signal('SIGTERM'), 0);
  });
});
