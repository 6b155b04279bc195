import 'reflect-metadata';
import assert from 'node:assert/strict';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ManagementHandler, MqBrokerModule } from 'nestmq';
import { eventually, startBroker } from './broker.js';
import { openTab } from './browser.js';
import { useConsole } from './suite.js';

const suite = useConsole();

test('logs in to the view that was asked for, with a cookie that scripts cannot read, and out', async (t) => {
  const tab = await openTab(t, suite.browser, suite.broker.url);
  const page = await tab.visit('/exchanges', { builtIn: true });
  assert.match(page.headers()['content-security-policy'], /^default-src 'none'; script-src 'self';/);
  await tab.logIn('guest', 'wrong');
  await tab.getByRole('alert').waitFor();
  assert.deepEqual(await tab.accessibilityFaults(), []);
  await tab.logIn();
  await tab.link('amq.topic').waitFor();
  const [{ httpOnly, sameSite }] = await tab.context().cookies();
  assert.deepEqual([httpOnly, sameSite], [true, 'Strict']);
  await tab.button('Log out').click();
  await tab.button('Log in').waitFor();
  await tab.reload();
  await tab.button('Log in').waitFor();
});

test('serves no file but its own', async () => {
  for (const path of ['assets/missing.js', 'assets/..%2F..%2Fsrc%2Findex.js']) {
    assert.equal((await fetch(suite.broker.url + path)).status, 404);
  }
});

test('a restricted user sees only their virtual host, and only the actions that they may take', async (t) => {
  const { api } = suite.broker;
  await api('PUT', 'vhosts/shop', {});
  await api('PUT', 'users/clerk', { password: 'clerk', tags: ['management'] });
  await api('PUT', 'permissions/shop/clerk', { configure: '', write: '', read: '^orders$' });
  for (const queue of ['shop/orders', 'shop/salaries', '%2F/elsewhere']) {
    await api('PUT', `queues/${queue}`, { durable: true });
  }
  const tab = await suite.open(t, '/', {}, { user: 'clerk' });
  await tab.sees('No queue is growing');
  const sections = await tab
    .getByRole('navigation', { name: 'Sections' })
    .getByRole('link')
    .allTextContents();
  assert.deepEqual(sections, ['Overview', 'Queues', 'Exchanges', 'Topology', 'Trace', 'Connections']);
  await tab.getByText('Loading…').first().waitFor({ state: 'detached' });
  assert.deepEqual(await tab.getByRole('alert').allTextContents(), []);

  await tab.link('Queues').click();
  await tab.link('orders').waitFor();
  assert.deepEqual(await tab.getByRole('table').getByRole('link').allTextContents(), ['orders', 'salaries']);
  await tab.link('orders').click();
  await tab.link('Ready 0').waitFor();
  assert.deepEqual(await tab.locator('main button:not(th button)').allTextContents(), ['Purge']);
  await tab.visit('/queues/queue', { vhost: 'shop', name: 'salaries', tab: 'ready' });
  await tab.sees('You may not read this queue’s messages.');
  await tab.visit('/queues/queue', { vhost: '/', name: 'elsewhere' });
  await tab.getByRole('alert').waitFor();
  await tab.visit('/admin/users');
  await tab.sees('This page needs the administrator tag.');
});

test('administers virtual hosts, users, permissions, policies, exchanges, bindings and definitions', async (t) => {
  const tab = await suite.open(t, '/admin');
  await tab.submit(tab.button('Add virtual host'), { Name: 'staging', Description: 'For rehearsals' });
  await tab.row('For rehearsals').waitFor();
  await tab.link('Users').click();
  await tab.submit(tab.button('Add user'), { Name: 'ada', Password: 'first' });
  const { password_hash } = await suite.broker.api('GET', 'users/ada');
  await tab.button('Edit', tab.row('ada')).click();
  await tab.getByLabel('monitoring').check();
  await tab.button('Save').click();
  await tab.row('monitoring').waitFor();
  assert.equal((await suite.broker.api('GET', 'users/ada')).password_hash, password_hash);
  await tab.link('Permissions').click();
  await tab.button('Grant access').click();
  await tab.getByLabel('User', { exact: true }).selectOption('ada');
  await tab.getByLabel('Virtual host', { exact: true }).selectOption('staging');
  await tab.getByLabel('Write').fill('^jobs');
  await tab.button('Save').click();
  await tab.row('^jobs').waitFor();

  const vhost = 'staging';
  await tab.visit('/policies', { vhost });
  await tab.submit(tab.button('Add policy'), {
    Name: 'short',
    Pattern: '^jobs$',
    Definition: '{"max-length": 5}',
  });
  await tab.link('Queues').click();
  await tab.submit(tab.button('Add queue'), { Name: 'jobs' });
  await tab.link('Exchanges').click();
  await tab.submit(tab.button('Add exchange'), { Name: 'work', Type: 'direct' });
  await tab.link('work').click();
  for (const key of ['kept', 'a/b ~%'])
    await tab.submit(tab.button('Add binding'), { Name: 'jobs', 'Routing key': key });
  await tab.submit(tab.button('Unbind', tab.row('a/b ~%')));
  await tab.submit(tab.button('Publish'), { 'Routing key': 'kept' });

  await tab.visit('/admin/definitions');
  const [download] = await Promise.all([tab.waitForEvent('download'), tab.button('Download').click()]);
  const buffer = await readFile(await download.path());
  await tab.link('Virtual hosts').click();
  await tab.button('Delete', tab.row(vhost)).click();
  await tab.sees('1 queue and 1 message');
  await tab.button('Delete', tab.dialog(vhost)).click();
  await tab.sees('Deleted the virtual host');
  await tab.link('Definitions').click();
  await tab.button('Import a file').click();
  await tab.getByLabel('File').setInputFiles({ name: 'saved.json', mimeType: 'application/json', buffer });
  await tab.button('Import').click();
  await tab.sees('Imported saved.json.');

  const { queues, bindings, policies } = await suite.broker.api('GET', 'definitions/staging');
  assert.deepEqual(
    [queues.map(({ name }) => name), bindings.map(({ routing_key }) => routing_key), policies[0].definition],
    [['jobs'], ['kept'], { 'max-length': 5 }],
  );
  assert.equal((await suite.broker.api('GET', 'permissions/staging/ada')).write, '^jobs');
});

test('closes a connection, and says first how many messages it holds', async (t) => {
  const worker = await suite.broker.channel('stuck-worker');
  await worker.assertQueue('held');
  await worker.put('held', 'body');
  await worker.get('held');
  const tab = await suite.open(t, '/connections');
  await tab.getByLabel('Search by name').fill('stuck');
  await eventually(async () => assert.equal(await tab.getByRole('table').getByRole('link').count(), 1));
  await tab.row('stuck-worker').getByRole('link').click();
  await tab.button('Close connection').click();
  await tab.sees('1 unacked message');
  await tab.button('Close connection', tab.dialog('Close this connection?')).click();
  await eventually(async () => assert.equal((await suite.channel.checkQueue('held')).messageCount, 1));
});

test('shows an alarm and a lost broker, and recovers by itself', async (t) => {
  const broker = await startBroker('--memory-limit-bytes', '1');
  t.after(() => broker.remove());
  const tab = await openTab(t, suite.browser, broker.url);
  await broker.api('PUT', 'queues/%2F/reports', { durable: true });
  const schedule = { id: 'hourly', cron: null, every_ms: 3_600_000, next_tick_at: 0, last_tick_at: null };
  // The alarm would refuse a real schedule.
  await tab.route('**/schedules?*', (route) =>
    route.fulfill({ json: { items: [schedule], filtered_count: 1, total_count: 1 } }),
  );
  await tab.visit('/queues/queue', { name: 'reports', tab: 'schedules' });
  await tab.logIn();
  await tab.sees('an alarm blocks publishing', tab.getByRole('region', { name: 'Schedules' }));
  await tab.row('hourly').waitFor();
  assert.equal(await tab.getByRole('button', { name: /Run now|Publish/ }).count(), 0);
  await tab.link('Overview').click();
  await tab.sees('Memory is over its limit.');
  const outage = tab.getByText('The broker is out of reach.');
  await tab.context().setOffline(true);
  await outage.waitFor();
  await tab.context().setOffline(false);
  await outage.waitFor({ state: 'detached' });

  await broker.stop();
  await outage.waitFor();
  await tab.sees('Memory is over its limit.');
  await broker.start();
  await tab.logIn();
  await tab.sees('Needs attention');
  assert.equal(await outage.count(), 0);
});

test('works under a path of an embedding app', async (t) => {
  const dataDir = await mkdtemp(join(tmpdir(), 'nestmq-console-'));
  const app = await NestFactory.create(
    MqBrokerModule.forRoot({ dataDir, port: 0 }),
    new FastifyAdapter({ forceCloseConnections: true }),
    { logger: false },
  );
  t.after(() => app.close().then(() => rm(dataDir, { recursive: true })));
  app.use('/ops/mq', app.get(ManagementHandler).handle);
  await app.listen(0, '127.0.0.1');
  const mount = `${await app.getUrl()}/ops/mq`;
  const tab = await openTab(t, suite.browser, mount);
  await tab.goto(`${mount}#/exchanges?search=topic`);
  await tab.logIn();
  await tab.link('amq.topic').waitFor();
});
