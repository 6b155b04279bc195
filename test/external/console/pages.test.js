import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually } from './broker.js';
import { IS_CLUSTER } from './cluster.js';
import { useConsole } from './suite.js';

// Whatever a user can name bears this, so each page shows it.
const MARKUP = '<img src=x id=injected> %2F?#&';
const [QUEUE, DEAD] = [`q ${MARKUP}`, `q ${MARKUP}.dlq`];
const WAITS_FOR_ITS_QUEUE = { 'dest-predeclared': true, 'reconnect-delay': 0 };
const suite = useConsole(prepare);
let views;

async function prepare() {
  const { api } = suite.broker;
  const encoded = encodeURIComponent(MARKUP);
  await api('PUT', 'vhosts/%2F', { tracing: true });
  await api('PUT', `vhosts/${encoded}`, {});
  await api('PUT', `users/${encoded}`, { password: 'secret', tags: [] });
  await api('PUT', `permissions/%2F/${encoded}`, { configure: '', write: '', read: '' });
  await api('PUT', `policies/%2F/${encoded}`, { pattern: '^none$', definition: { 'max-length': 1 } });
  const ends = { 'src-uri': 'amqp://', 'src-queue': MARKUP, 'dest-uri': 'amqp://', 'dest-queue': MARKUP };
  await api('PUT', `parameters/shovel/%2F/${encoded}`, { value: { ...ends, ...WAITS_FOR_ITS_QUEUE } });
  const channel = await suite.broker.channel(MARKUP);
  await channel.deadLetter(QUEUE, { [MARKUP]: MARKUP });
  await channel.assertExchange(MARKUP, 'topic');
  await channel.bindQueue(QUEUE, MARKUP, MARKUP);
  await channel.consume(QUEUE, () => undefined, { consumerTag: MARKUP });
  await channel.put(QUEUE, MARKUP, { headers: { [MARKUP]: MARKUP } });
  const [{ id }] = (await api('GET', `queues/%2F/${encodeURIComponent(QUEUE)}/messages?state=unacked`)).items;
  const { name } = (await api('GET', 'connections')).find(
    (each) => each.client_properties.connection_name === MARKUP,
  );
  const vhost = '/';
  views = [
    ['/'],
    ['/queues'],
    ['/queues/queue', { vhost, name: QUEUE }],
    ['/queues/queue', { vhost, name: DEAD }],
    ['/queues/queue', { vhost, name: QUEUE, tab: 'unacked', message: id }],
    ['/exchanges'],
    ['/exchanges/exchange', { vhost, name: MARKUP }],
    ['/topology', { vhost, exchange: MARKUP, key: MARKUP }],
    ['/trace', { vhost, by: 'id', find: MARKUP }],
    ['/connections'],
    ['/connections/channels'],
    ['/connections/consumers'],
    ['/connections/connection', { name }],
    ['/policies'],
    ['/shovels'],
    ['/admin'],
    ['/admin/users'],
    ['/admin/permissions'],
  ];
}

for (const [look, options] of Object.entries({
  'light, on a desktop': { colorScheme: 'light' },
  'dark, on a phone': { colorScheme: 'dark', viewport: { width: 375, height: 700 } },
})) {
  test(`every page is accessible, fits, and shows markup as text: ${look}`, async (t) => {
    const tab = await suite.open(t, '/nowhere', {}, options);
    for (const [path, parameters] of views) {
      await tab.visit('/nowhere');
      await tab.sees('The console has no such page.');
      await tab.visit(path, parameters);
      await eventually(async () => {
        const text = await tab.locator('body').textContent();
        assert.ok(text.includes(MARKUP) && !text.includes('Loading…'), `${path}: ${text}`);
      });
      assert.equal(await tab.locator('#injected, [role=alert]').count(), 0, path);
      assert.ok(
        await tab.evaluate('document.documentElement.scrollWidth <= innerWidth'),
        `${path} is too wide`,
      );
      assert.deepEqual(await tab.accessibilityFaults(), [], path);
    }
  });
}

test('the list of queues shows all its columns on a laptop', async (t) => {
  const tab = await suite.open(t, '/queues', {}, { viewport: { width: 1280, height: 800 } });
  await tab.getByRole('columnheader', { name: 'Virtual host' }).waitFor();
  const list = tab.getByRole('group', { name: 'Queues' });
  assert.ok(await list.evaluate(({ scrollWidth, clientWidth }) => scrollWidth <= clientWidth));
});

test('a large figure stays whole, on one line', async (t) => {
  const tab = await suite.open(t, '/nowhere');
  const overview = await suite.broker.api('GET', 'overview');
  const json = { ...overview, queue_totals: { messages_ready: 123_456_789 } };
  await tab.route('**/api/overview', (route) => route.fulfill({ json }));
  await tab.visit('/');
  const figure = tab.getByText('123,456,789');
  assert.ok(await figure.evaluate(({ scrollWidth, clientWidth }) => scrollWidth <= clientWidth));
  assert.equal((await figure.boundingBox()).height, (await tab.locator('dd').first().boundingBox()).height);
});

test('the charts draw the broker’s history', async (t) => {
  const tab = await suite.open(t, '/');
  await tab.getByRole('img', { name: 'Depth: Ready 1, Unacked 1' }).locator('canvas').waitFor();
});

test('the list of queues pages, sorts and searches on the broker', async (t) => {
  const vhost = 'many';
  const queues = Array.from({ length: 120 }, (_, index) => ({
    vhost,
    name: `job-${1000 + index}`,
    durable: true,
  }));
  await suite.broker.api('PUT', `vhosts/${vhost}`, {});
  await suite.broker.api('POST', `definitions/${vhost}`, { queues });
  const tab = await suite.open(t, '/queues', { vhost, page: 9 });
  const names = tab.getByRole('table').getByRole('link');
  const startsWith = (name) => eventually(async () => assert.equal(await names.first().textContent(), name));
  await tab.sees('1–50 of 120');
  await tab.button('Next').click();
  await startsWith('job-1050');
  await tab.button('Name').click();
  await startsWith('job-1119');
  await tab.getByLabel('Search by name').fill('JOB-107');
  await startsWith('job-1079');
  await tab.reload();
  await startsWith('job-1079');
  assert.equal(await names.count(), 10);
});

test('shows the owner of each queue only where there are several nodes', async (t) => {
  const tab = await suite.open(t, '/');
  await tab.row('running').waitFor();
  await tab.link(DEAD).waitFor();
  assert.deepEqual(
    await tab.row(DEAD).locator('[data-title=Owner]').allTextContents(),
    IS_CLUSTER ? ['b'] : [],
  );
});

test('a queue that cannot be reached does not look empty', async (t) => {
  const tab = await suite.open(t, '/nowhere');
  // These are the answers of a cluster's node in a partition.
  const down = (queue) => ({
    ...Object.fromEntries(
      Object.entries(queue).filter(([field]) => !/^(message|consumers|head_)/.test(field)),
    ),
    state: 'down',
    attention: ['unreachable'],
  });
  await tab.route(/\/api\/(queues|overview)/, async (route) => {
    const answer = await (await route.fetch()).json();
    if (route.request().url().includes('overview'))
      return route.fulfill({ json: { ...answer, unreachable_nodes: ['b'], unreachable_queues: 2 } });
    if (Array.isArray(answer)) return route.fulfill({ json: answer });
    return route.fulfill({
      json: answer.items ? { ...answer, items: answer.items.map(down) } : down(answer),
    });
  });
  await tab.visit('/');
  await tab.sees('2 queues cannot be reached.');
  await tab.visit('/connections');
  await tab.sees('The node b does not answer.');
  await tab.visit('/queues', { vhost: '/' });
  await tab.sees('unreachable', tab.row(DEAD));
  assert.match(await tab.row(DEAD).textContent(), /unreachable\/?b?\?{8}$/);
  await tab.visit('/queues/queue', { vhost: '/', name: QUEUE });
  await tab.sees('This queue cannot be reached');
  await tab.button('Purge').click();
  await tab.sees('an unknown number of messages', tab.dialog('Purge'));
  await tab.unrouteAll({ behavior: 'ignoreErrors' });
});

test('adds a shovel, shows why it stands still, restarts it and deletes it', async (t) => {
  const { channel, broker } = suite;
  await channel.assertQueue('old');
  await channel.put('old', 'order');
  const tab = await suite.open(t, '/shovels', { vhost: '/' });
  await tab.submit(tab.button('Add shovel'), {
    Name: 'mover',
    'Source URI': broker.amqpUrl,
    'Source queue': 'old',
    'Destination queue': 'new',
    'Other keys': JSON.stringify(WAITS_FOR_ITS_QUEUE),
  });
  const row = tab.row('mover');
  await tab.sees("the queue 'new' does not exist yet", row);
  assert.match(await row.textContent(), /terminated.*amqp:\/\/guest@127/);
  await channel.assertQueue('new');
  await tab.button('Restart', row).click();
  await tab.sees('running', row);
  await eventually(async () => assert.equal((await broker.queue('new')).messages, 1));
  await tab.submit(tab.button('Delete', row));
  await row.waitFor({ state: 'detached' });
});
