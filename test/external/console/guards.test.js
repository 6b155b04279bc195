import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually } from './broker.js';
import { IS_CLUSTER } from './cluster.js';
import { useConsole } from './suite.js';

// The console does only what was meant, and says what happened.

const suite = useConsole();
const api = (...request) => suite.broker.api(...request);
const NOTHING = { configure: '', write: '', read: '' };

async function fill(queue, count, options) {
  await suite.channel.assertQueue(queue, options);
  for (let index = 0; index < count; index++) await suite.channel.put(queue, 'body');
}

/** Opens a dialog, fills it in, presses its last button, and waits for a text in it. */
async function attempt(tab, button, fields, expected) {
  await button.click();
  const dialog = tab.getByRole('dialog');
  for (const [label, text] of Object.entries(fields)) {
    const field = dialog.getByLabel(label, { exact: true });
    await (text.option ? field.selectOption(text.option) : field.fill(text));
  }
  await dialog.getByRole('button').last().click();
  await tab.sees(expected, dialog);
  return dialog;
}

/** The second click comes when `between` says that the first has changed the page. */
async function slowDoubleClick(tab, button, between) {
  await button.hover();
  for (const clickCount of [1, 2]) {
    await tab.mouse.down({ clickCount });
    await tab.mouse.up({ clickCount });
    if (clickCount === 1) await between();
  }
}

test('a double click acts once, also when its button has become another', async (t) => {
  await suite.channel.assertQueue('twice');
  for (const messageId of ['first', 'second'])
    await suite.channel.put('twice', 'body', { messageId, headers: { 'x-deliver-after': 3_600_000 } });
  const tab = await suite.open(t, '/queues/queue', { vhost: '/', name: 'twice', tab: 'delayed' });
  const sent = [];
  tab.on('request', (request) => request.method() === 'POST' && sent.push(request.url().split('/').at(-1)));
  await slowDoubleClick(tab, tab.button('Release', tab.row('first')), () =>
    tab.row('first').waitFor({ state: 'detached' }),
  );
  await slowDoubleClick(tab, tab.button('Pause'), () => tab.button('Resume').waitFor());
  await tab.button('Publish').click();
  await tab
    .getByRole('dialog')
    .locator('form')
    .evaluate((form) => [form.requestSubmit(), form.requestSubmit()]);
  await tab.link('Ready 2').waitFor();
  assert.deepEqual(
    sent.filter((verb) => verb !== 'search'),
    ['release', 'pause', 'publish'],
  );
  await tab.sees('paused with a backlog');
});

test('a dialog outlives its row, and a form replaces nothing that exists', async (t) => {
  await api('PUT', 'vhosts/taken', { description: 'kept' });
  await api('PUT', 'users/reader', { password: 'reader', tags: [] });
  await api('PUT', 'permissions/taken/reader', { ...NOTHING, read: '^a$' });
  await api('PUT', 'policies/taken/p', { pattern: '^a$', definition: { 'max-length': 9 } });
  await api('PUT', 'queues/taken/q', { durable: true });
  await api('PUT', 'exchanges/taken/x', { durable: true });
  await api('POST', 'bindings/taken/e/x/q/q', { arguments: { 'x-filter': 'a = 1' } });
  const before = await api('GET', 'definitions');
  const tab = await suite.open(t, '/admin');
  for (const [path, button, fields, name] of [
    ['/admin', 'Add virtual host', { Name: ' taken ', Description: 'new' }],
    ['/admin/users', 'Add user', { Name: 'reader', Password: 'new' }],
    ['/admin/permissions', 'Grant access', { User: { option: 'reader' }, Read: '.+' }],
    ['/policies', 'Add policy', { Name: 'p', Pattern: 'b', Definition: '{"max-length": 1}' }],
    ['/queues', 'Add queue', { Name: 'q ', Arguments: '{"x-max-active": 1}' }],
    ['/exchanges', 'Add exchange', { Name: 'x', Type: 'direct' }],
    ['/exchanges/exchange', 'Add binding', { Name: 'q' }, 'x'],
  ]) {
    await tab.visit(path, { vhost: 'taken', ...(name && { name }) });
    await attempt(tab, tab.button(button), fields, 'exists already');
  }
  assert.deepEqual(await api('GET', 'definitions'), before);

  await tab.visit('/admin/users');
  await tab.button('Delete', tab.row('reader')).click();
  await api('DELETE', 'users/reader');
  await tab.locator('td', { hasText: 'reader' }).waitFor({ state: 'detached' });
  await tab.button('Delete', tab.dialog('Delete the user reader?')).click();
  await tab.sees("no user 'reader'", tab.getByRole('dialog'));
});

test('adds a queue from its fields, after a warning of what would go wrong', async (t) => {
  const tab = await suite.open(t, '/queues', { vhost: '/' });
  const fields = {
    Name: 'typed',
    'Message TTL, in ms': '60000',
    'Most messages': '10',
    'Dead-letter exchange': 'nowhere',
    Arguments: '{"x-max-prioirty": 3}',
  };
  const dialog = await attempt(tab, tab.button('Add queue'), fields, 'Nothing was changed.');
  await tab.sees("Did you mean 'x-max-priority'?", dialog);
  await tab.sees("there is no exchange 'nowhere'", dialog);
  assert.deepEqual(await tab.accessibilityFaults(), []);
  await dialog.getByLabel('Go ahead all the same').check();
  await tab.button('Add queue', dialog).click();
  await tab.sees('Added the queue typed.');
  assert.deepEqual((await suite.broker.queue('typed')).arguments, {
    'x-queue-type': 'classic',
    'x-message-ttl': 60_000,
    'x-max-length': 10,
    'x-dead-letter-exchange': 'nowhere',
    'x-max-prioirty': 3,
  });
});

test('shows what a policy would drop before it does, and which policies do nothing', async (t) => {
  await fill('orders.new', 1);
  await fill('backorders', 5);
  await api('PUT', 'policies/%2F/idle', { pattern: '^none$', definition: { 'max-length': 1 } });
  await api('PUT', 'policies/%2F/weak', {
    pattern: '^orders',
    priority: -1,
    definition: { 'max-length': 7 },
  });
  const tab = await suite.open(t, '/policies', { vhost: '/' });
  const fields = { Name: 'cap', Pattern: 'orders.*', Definition: '{"max-length": 1}' };
  const dialog = await attempt(tab, tab.button('Add policy'), fields, 'Nothing was changed.');
  await tab.sees('This would drop 4 messages.', dialog);
  await tab.sees('4 by max-length', tab.row('backorders'));
  await dialog.getByLabel('Pattern').fill('^orders');
  await tab.row('backorders').waitFor({ state: 'detached' });
  await tab.sees('replaces weak', dialog);
  await tab.button('Save').click();
  await tab.sees('shadowed on 1 by cap', tab.row('weak'));
  await tab.sees('queues: 1', tab.row('cap'));
  await tab.sees('nothing', tab.row('idle'));
  assert.equal((await suite.broker.queue('backorders')).messages_ready, 5);
});

test('refuses a stale edit of a user, closes their connections, and keeps the last administrator', async (t) => {
  await api('PUT', 'users/eve', { password: 'eve', tags: ['management', 'monitoring'] });
  await api('PUT', 'permissions/%2F/eve', NOTHING);
  await suite.broker.channel('of-eve', 'eve');
  const tab = await suite.open(t, '/connections', { search: 'eve' });
  await tab.row('of-eve').waitFor();
  await tab.visit('/admin/users');
  await tab.button('Edit', tab.row('eve')).click();
  await tab.getByLabel('Password').fill('new');
  await api('PUT', 'users/eve', { tags: ['management'] });
  await tab.button('Save').click();
  await tab.sees('someone changed this meanwhile');
  await tab.getByRole('checkbox', { name: 'monitoring', checked: false }).waitFor();
  await tab.getByLabel('Password').fill('new');
  await tab.getByLabel('Close 1 connection').check();
  await tab.button('Save').click();
  await tab.sees('and closed their connections');
  assert.deepEqual((await api('GET', 'users/eve')).tags, ['management']);
  await eventually(async () => assert.deepEqual(await api('GET', 'connections/username/eve'), []));
  await tab.sees('the last administrator', tab.row('guest'));
  assert.deepEqual(await tab.row('guest').getByRole('button').allTextContents(), ['Edit']);
});

test('lets someone only look, offers them no button, and lets them out when their last tag goes', async (t) => {
  await api('PUT', 'vhosts/shop', {});
  await api('PUT', 'queues/shop/sales', { durable: true });
  await api('POST', 'bindings/shop/e/amq.direct/q/sales', {});
  await api('PUT', 'policies/shop/p', { pattern: 'sales', definition: { 'max-length': 9 } });
  await api('PUT', 'users/viewer', { password: 'viewer', tags: ['policymaker', 'monitoring'] });
  const admin = await suite.open(t, '/admin/permissions', { vhost: 'shop' });
  await admin.button('Grant access').click();
  await admin.getByLabel('User', { exact: true }).selectOption('viewer');
  await admin.getByLabel('Start from').selectOption('Looking only');
  await admin.sees(/Read matchesnothingLook matches1 queue/);
  await admin.button('Save').click();
  await admin.sees('Gave viewer access to shop.');

  const tab = await suite.open(t, '/', {}, { user: 'viewer' });
  const [{ name: connection }] = await api('GET', 'connections');
  for (const [path, view, loaded] of [
    ['/queues', {}, 'sales'],
    ['/queues/queue', { name: 'sales' }, 'amq.direct'],
    ['/exchanges', { builtIn: true }, 'amq.fanout'],
    ['/exchanges/exchange', { name: 'amq.direct' }, 'sales'],
    ['/topology', { exchange: 'amq.direct' }, 'It would reach 1 queue'],
    ['/policies', {}, 'max-length'],
    ['/connections/connection', { name: connection }, 'confirms'],
  ]) {
    await tab.visit(path, { vhost: 'shop', ...view });
    await tab.sees(loaded);
    assert.deepEqual(await tab.locator('main button:not(th button)').allTextContents(), [], path);
  }
  await api('PUT', 'users/viewer', { tags: [] });
  await tab.sees('You no longer have a tag');
  await tab.button('Log out').click();
  await tab.button('Log in').waitFor();
});

test('asks before it erases the timelines, and says what the file for RabbitMQ lacks', async (t) => {
  await api('PUT', 'vhosts/%2F', { tracing: true });
  await suite.channel.assertQueue('ours', { arguments: { 'x-retry-delays': [1000] } });
  const tab = await suite.open(t, '/trace', { vhost: '/' });
  await tab.button('Stop tracing').click();
  await tab.sees('every timeline', tab.dialog('Stop tracing'));
  assert.equal((await api('GET', 'vhosts/%2F')).tracing, true);
  await tab.button('Stop tracing', tab.dialog('Stop tracing')).click();
  await tab.button('Start tracing').waitFor();
  await tab.visit('/admin/definitions');
  await tab.button('Download for RabbitMQ').click();
  await tab.row("x-retry-delays of queue 'ours'").waitFor();
});

test('searches, sorts and pages consumers and bindings in the URL, and leads nowhere dead', async (t) => {
  const worker = await suite.broker.channel('busy-worker');
  await fill('wide', 2);
  for (let index = 100; index < 160; index++) {
    await worker.consume('wide', () => undefined, { consumerTag: `tag-${index}` });
    await worker.bindQueue('wide', 'amq.topic', `key-${index}`);
  }
  const tab = await suite.open(t, '/connections/consumers', { page: 2 });
  await tab.sees('51–60 of 60');
  await tab.getByRole('searchbox').fill(' TAG-15 ');
  await tab.waitForURL(/search=TAG-15$/);
  await tab.button('Tag').click();
  await tab.button('Tag').click();
  await tab.visit('/queues/queue', { vhost: '/', name: 'wide', 'consumers.page': 2 });
  const bindings = tab.getByRole('region', { name: 'Bindings' });
  await bindings.getByRole('searchbox').fill('key-13');
  await tab.waitForURL(/source\.search=key-13/);
  await tab.button('Routing key').click();
  await tab.waitForURL(/source\.sort=routing_key/);
  await tab.button('Routing key').click();
  await tab.reload();
  await tab.sees('key-139', bindings.getByRole('row').nth(1));
  assert.equal(await bindings.getByRole('row').count(), 11);
  await tab.sees('51–60 of 60');
  await tab.visit('/connections', { search: 'busy' });
  await tab.sees(/^2$/, tab.row('busy-worker').locator('[data-title=Unacked]'));

  await tab.visit('/queues/queue', { vhost: '/', name: 'wide', tab: 'unacked' });
  await tab.getByRole('table').getByRole('link').first().click();
  await tab.button('Close').click();
  await tab.getByRole('dialog').waitFor({ state: 'detached' });
  await tab.goBack();
  await tab.waitForURL(/search=busy/);
  await tab.goto('#/queues/queue');
  await tab.button('Add queue').waitFor();
  await tab.visit('/exchanges', { vhost: 'deleted' });
  await tab.sees('The virtual host deleted does not exist');
  assert.equal(await tab.locator('a[href*=deleted]').count(), 0);
});

test('draws a route in view among many queues, with alternate exchanges as they are', async (t) => {
  const names = Array.from({ length: 40 }, (_, index) => `region-${index}`);
  await api('PUT', 'vhosts/map', {});
  await api('POST', 'definitions/map', {
    queues: names.map((name) => ({ name, durable: true })),
    exchanges: [{ name: 'hub', type: 'headers', durable: true }],
    policies: [{ name: 'spare', pattern: '^hub$', definition: { 'alternate-exchange': 'absent' } }],
    bindings: names.map((name) => ({
      source: 'hub',
      destination: name,
      destination_type: 'queue',
      arguments: { 'x-match': 'any', to: name },
    })),
  });
  const tab = await suite.open(t, '/topology', {
    vhost: 'map',
    exchange: 'hub',
    headers: '{"to": "region-20"}',
  });
  await tab.locator('a.lit.queue').waitFor();
  const bottoms = await tab
    .locator('.lit')
    .evaluateAll((all) => all.map((each) => each.getBoundingClientRect().bottom));
  assert.ok(Math.max(...bottoms) < tab.viewportSize().height);
  assert.equal(await tab.locator('.label.lit title').textContent(), 'any of: to="region-20"');
  assert.match(await tab.locator('.missing').textContent(), /absent.*does not exist/);
  await tab.visit('/topology', { vhost: 'map' });
  await tab.locator('a.lit.queue').waitFor({ state: 'detached' });
  assert.ok((await tab.locator('a.exchange').boundingBox()).y < tab.viewportSize().height);
});

test('shows what an operator has set beside the policies and permissions, and keeps to it', async (t) => {
  await api('PUT', 'vhosts/ruled', { tags: ['production'], default_queue_type: 'quorum' });
  await api('POST', 'vhosts/ruled/deletion/protection', {});
  await api('PUT', 'operator-policies/ruled/ceiling', { pattern: '', definition: { 'max-length': 77 } });
  await api('PUT', 'topic-permissions/ruled/guest', { exchange: 'amq.topic', write: '^eu', read: '' });
  const tab = await suite.open(t, '/admin', { vhost: 'ruled' });
  await tab.sees('protected from deletion', tab.row('production'));
  assert.equal(await tab.button('Delete', tab.row('production')).count(), 0);
  await tab.link('Permissions').click();
  await tab.sees('^eu', tab.row('amq.topic'));
  await tab.link('Policies').click();
  await tab.sees('max-length: 77', tab.row('ceiling'));
  await tab.link('Queues').click();
  await tab.submit(tab.button('Add queue'), { Name: 'capped' });
  await tab.link('capped').click();
  await tab.sees(/Typequorum.*Operator policyceilingSet by policymax-length: 77/);
});

// It comes last, since it breaks the cluster.
test(
  'shows the alarms of a cluster, and the queues that it cannot reach',
  { skip: !IS_CLUSTER },
  async (t) => {
    const { join, owner, postgres } = suite.broker;
    await fill('stranded', 1, { arguments: { 'x-queue-storage': 'local' } });
    const tab = await suite.open(t, '/');
    await join('c', '--memory-limit-bytes', 1);
    await tab.sees(/blocked on the node c.*Memory is over its limit/);
    await tab.row('memory alarm').waitFor();
    await postgres.withoutStandby(() => tab.sees("the standby of the cluster's database does not answer"));
    await owner.stop();
    await tab.sees(/queues? cannot be reached/);
    await tab.row(/^b(no answer|down)/).waitFor();
    await tab.visit('/queues', { search: 'stranded' });
    await tab.sees('unreachable', tab.row('stranded'));
    await tab.sees('?', tab.row('stranded').locator('[data-title=Ready]'));
  },
);
