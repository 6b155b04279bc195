import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually } from './broker.js';
import { startWorker } from './nest-worker.js';
import { useConsole } from './suite.js';

const suite = useConsole();
const openQueue = (t, name, view) => suite.open(t, '/queues/queue', { vhost: '/', name, ...view });
const failedIn = (queue, error = 'down') => ({ headers: { 'x-original-queue': queue, 'x-error': error } });
const hasReady = (name, count) =>
  eventually(async () => assert.equal((await suite.channel.checkQueue(name)).messageCount, count));

test('finds dead letters by their error from the overview, and redrives one, a group and all', async (t) => {
  const timeouts = Array.from({ length: 450 }, (_, index) => [`slow-${index}`, 'gateway timed out']);
  await suite.channel.deadLetter('payments', {
    a: 'card declined',
    b: 'card declined',
    c: 'no such user',
    ...Object.fromEntries(timeouts),
  });
  const tab = await suite.open(t, '/');
  await tab.link('payments.dlq').click();
  await tab.link('card declined').click();
  const messages = tab.getByRole('table', { name: 'Messages' });
  await eventually(async () =>
    assert.deepEqual(await messages.getByRole('link').allTextContents(), ['a', 'b']),
  );

  await tab.button('Redrive', messages).last().click();
  await tab.sees('Redrove b to payments.');
  assert.equal((await suite.channel.get('payments', { noAck: true })).properties.messageId, 'b');

  await tab.button('Redrive', tab.row('gateway timed out')).click();
  await tab.button('Redrive', tab.dialog('Redrive 450 messages?')).click();
  await tab.sees('Redrove 450 messages.');
  await hasReady('payments', 450);

  await tab.button('Redrive all').click();
  await tab.button('Redrive', tab.dialog('Redrive 2 messages?')).click();
  await tab.sees('There are no dead letters.');
  await hasReady('payments', 452);
});

test('a redrive outlives its tab, and sends no letter twice though all fail again', async (t) => {
  const { channel } = suite;
  await Promise.all(['bulk', 'bulk.dlq'].map((name) => channel.assertQueue(name)));
  const fail = (body, queue) => channel.sendToQueue('bulk.dlq', Buffer.from(body), failedIn(queue));
  for (let index = 0; index < 400; index++) fail(`${index}`, index < 100 ? 'nowhere' : 'bulk');
  await hasReady('bulk.dlq', 400);
  const seen = [];
  await channel.consume('bulk', ({ content }) => seen.push(`${content}`) && fail(content, 'bulk'), {
    noAck: true,
  });
  const tab = await openQueue(t, 'bulk.dlq');
  await tab.button('Redrive all').click();
  const started = tab.waitForResponse((response) => response.status() === 202);
  await tab.button('Redrive', tab.dialog('Redrive 400 messages?')).click();
  await started;
  await tab.reload();
  await tab.sees(/The last redrive.*Redrove 300 messages. 100 stayed/);
  await hasReady('bulk.dlq', 400);
  assert.deepEqual([seen.length, new Set(seen).size], [300, 300]);

  // A real redrive is over too soon to be watched.
  const running = { id: 'r', state: 'running', selection: {}, done: 150, scanned: 250, total: 400 };
  await tab.route('**/redrives', (route) => route.fulfill({ json: [running] }));
  await tab.button('Refresh').click();
  await tab.sees('150 sent back, 250 of 400 looked at');
  await tab.button('Stop redrive').waitFor();
  await tab.unroute('**/redrives');
  await tab.sees('A restart or a move of the queue ended a redrive.');
});

test('shows letters that arrive in an empty list, and does not call a redrive of none a success', async (t) => {
  await Promise.all(['late', 'late.dlq'].map((name) => suite.channel.assertQueue(name)));
  const tab = await openQueue(t, 'late.dlq');
  await tab.sees('There are no dead letters.');
  await tab.sees('There are no ready messages.');
  const error = 'ошибка\n'.repeat(580);
  await suite.channel.put('late.dlq', 'short', { ...failedIn('late'), messageId: 'other' });
  await tab.link('other').waitFor();
  await suite.channel.put('late.dlq', 'long', { ...failedIn('late', error), messageId: 'long' });
  await tab.sees('The count has changed since this list was read.');
  await tab.getByRole('link', { name: /^ошибка/ }).click();
  await tab.link('other').waitFor({ state: 'detached' });
  await tab.link('long').waitFor();

  await tab
    .button('Redrive', tab.getByRole('table', { name: 'Errors' }))
    .first()
    .click();
  await suite.channel.purgeQueue('late.dlq');
  await tab.button('Redrive', tab.dialog('Redrive 1 message?')).click();
  await tab.sees('Nothing was redriven', tab.getByRole('alert'));
});

test('edits and redrives what failed in a Nest handler', async (t) => {
  const worker = await startWorker(t, suite.broker, 'emails', ({ to }) => {
    if (!to.includes('@')) throw new Error(`cannot send to ${to}`, { cause: new TypeError('no domain') });
  });
  await worker.publish({ to: 'ada' }, 'welcome');
  await hasReady('emails.dlq', 1);
  const tab = await openQueue(t, 'emails.dlq');
  await tab.getByRole('link', { name: /cannot send to ada.*no domain/ }).click();
  await tab.link('welcome').click();
  await tab.button('Edit and redrive').click();
  const [form, body] = [tab.dialog('Edit welcome'), tab.getByLabel('New body')];
  await form.waitFor();
  assert.equal(await tab.locator('.backdrop').count(), 2);
  const fixed = (await body.inputValue()).replace('ada', 'ada@example.com');
  await body.fill(fixed.slice(1));
  await tab.button('Redrive', form).click();
  await tab.sees('The body was JSON, and this is not.', form);
  await body.fill(fixed);
  await tab.button('Redrive', form).dblclick();
  await tab.sees('Redrove welcome to emails, with the new body.');
  await tab.sees('There are no dead letters.');
  await eventually(() => assert.deepEqual(worker.handled, [{ to: 'ada@example.com' }]));
});

test('acts once on a double click, and says when a message has gone', async (t) => {
  const { channel } = suite;
  await Promise.all(['twice', 'twice.dlq'].map((name) => channel.assertQueue(name)));
  for (const messageId of ['one', 'two']) {
    await channel.put('twice', '', { messageId, headers: { 'x-deliver-after': 3_600_000 } });
    await channel.put('twice.dlq', '', { messageId, ...failedIn('twice') });
  }
  const tab = await openQueue(t, 'twice.dlq');
  // The second click comes when the next row has moved under the pointer.
  const doubleClick = async (label) => {
    await tab
      .button(label, tab.getByRole('table', { name: 'Messages' }))
      .first()
      .click();
    await tab.link('one').waitFor({ state: 'detached' });
    await tab.mouse.down({ clickCount: 2 });
    await tab.mouse.up({ clickCount: 2 });
  };
  await doubleClick('Redrive');
  await tab.visit('/queues/queue', { vhost: '/', name: 'twice', tab: 'delayed' });
  await tab.link('Delayed 2').waitFor();
  await doubleClick('Release');

  await tab.button('Cancel delivery', tab.row('two')).click();
  assert.equal((await suite.broker.api('POST', 'queues/%2F/twice/messages/release', {})).done, 1);
  await tab.button('Cancel message').click();
  await tab.sees('There are no delayed messages.');
  await tab.sees('two is no longer delayed, so nothing was done.', tab.dialog('Cancel two?'));
  await tab.button('Back').click();
  await tab.link('Ready 3').click();
  await tab.button('Delete', tab.row('two')).click();
  for (let taken = 0; taken < 3; taken++) await channel.get('twice');
  await tab.button('Delete message').click();
  await tab.sees('There are no ready messages.');
  await tab.sees('two is no longer ready, so nothing was done.', tab.dialog('Delete two?'));
  await hasReady('twice.dlq', 1);
});

test('publishes once, with large integers whole, and says what each queue did', async (t) => {
  const { channel } = suite;
  await channel.assertExchange('both', 'fanout');
  await channel.assertQueue('roomy');
  await channel.assertQueue('tight', { arguments: { 'x-max-length': 1, 'x-overflow': 'reject-publish' } });
  for (const name of ['roomy', 'tight']) await channel.bindQueue(name, 'both', '');
  const tab = await suite.open(t, '/exchanges/exchange', { vhost: '/', name: 'both' });
  const publish = async (headers) => {
    await tab.button('Publish').click();
    await tab.getByLabel('Headers').fill(headers);
    await tab.button('Publish', tab.dialog('Publish')).dblclick();
  };
  await publish('{"n": 1234567890123456789, "x-dedup-id": "a"}');
  await tab.sees('Published 1 message.');
  await publish('{"x-dedup-id": "a"}');
  await tab.sees('Not published: roomy, tight dropped it as a repeat');
  await tab.button('Back').click();
  await publish('{}');
  await tab.sees('Published to roomy only. tight refused it');
  await hasReady('roomy', 2);
  const search = { tab: 'ready', by: 'filter', find: 'n = 1234567890123456789' };
  await tab.visit('/queues/queue', { vhost: '/', name: 'roomy', ...search });
  await tab.getByRole('link', { name: /^#\d+$/ }).click();
  await tab.sees('n: 1234567890123456789');
});

test('searches all states with progress, and offers someone who only looks no action', async (t) => {
  const { channel, broker } = suite;
  await Promise.all(['sought', 'sought.dlq'].map((name) => channel.assertQueue(name)));
  await channel.put('sought', 'for ada', { messageId: 'waits', headers: { 'x-deliver-after': 3_600_000 } });
  await channel.put('sought', 'for bob', { messageId: 'unrelated' });
  await channel.put('sought.dlq', 'for ada', { messageId: 'died', ...failedIn('sought') });
  await broker.api('PUT', 'users/support', { password: 'support', tags: 'management' });
  await broker.api('PUT', 'permissions/%2F/support', { configure: '', write: '', read: '', look: '.*' });
  const tab = await suite.open(
    t,
    '/queues/queue',
    { vhost: '/', name: 'sought', tab: 'ready' },
    { user: 'support' },
  );
  await tab.link('unrelated').waitFor();
  const steps = [];
  await tab.route('**/search', (route) => (steps.push(route) === 2 ? undefined : route.continue()));
  await tab.getByLabel('Search for').fill('  ada ');
  await tab.button('Find').click();
  await tab.sees('Searched 1 of 3 messages…');
  await tab.sees('delayed', tab.row('waits'));
  await tab.button('Stop').click();
  await eventually(() => steps[1].continue());
  await tab.sees('Searched 2 of 3 messages. Press Next to search on.');
  await tab.button('Next').click();
  await tab.sees('dead letter in sought.dlq', tab.row('died'));
  assert.deepEqual(await tab.accessibilityFaults(), []);
  await tab.link('died').click();
  await tab.sees('for ada', tab.dialog('Message died'));
  const [number] = (await tab.dialog('Message died').textContent()).match(/#\d+/);
  assert.deepEqual(await tab.dialog('Message died').getByRole('button').allTextContents(), ['Close']);
  await tab.button('Close').click();
  await tab.getByLabel('Search by', { exact: true }).selectOption('number');
  await tab.getByLabel('Search for').fill(` ${number}`);
  await tab.button('Find').click();
  await tab.sees('ready', tab.row('died'));
  assert.equal(await tab.getByRole('button', { name: /Redrive|Delete|Purge/ }).count(), 0);

  await tab.route('**/search', (route) => route.abort());
  await tab.getByLabel('Search for').fill('999999');
  await tab.button('Find').click();
  await tab.sees(/^The broker did not answer\.$/);
});

test('a search of all states shows its buttons whole on a laptop', async (t) => {
  const { channel } = suite;
  await Promise.all(['wide', 'wide.dlq'].map((name) => channel.assertQueue(name)));
  await channel.put('wide', 'found', { headers: { 'x-deliver-after': 3_500_000 } });
  await channel.put('wide.dlq', 'found', failedIn('wide'));
  const tab = await openQueue(t, 'wide', { tab: 'ready', find: 'found' });
  await tab.sees('dead letter in wide.dlq');
  const list = tab.getByRole('group', { name: 'Messages' });
  assert.ok(await list.evaluate(({ scrollWidth, clientWidth }) => scrollWidth <= clientWidth));
});

test('offers no message action that a stream or an exclusive queue would refuse', async (t) => {
  await suite.channel.assertQueue('log', { arguments: { 'x-queue-type': 'stream' } });
  await suite.channel.put('log', '', { messageId: 'kept', ...failedIn('elsewhere') });
  await suite.channel.assertQueue('private', { exclusive: true });
  const tab = await openQueue(t, 'log', { tab: 'ready' });
  await tab.link('kept').click();
  await tab.sees('Failed in', tab.dialog('Message kept'));
  assert.deepEqual(await tab.dialog('Message kept').getByRole('button').allTextContents(), ['Close']);
  await tab.visit('/queues/queue', { vhost: '/', name: 'private', tab: 'ready' });
  await tab.sees('Only the connection that declared this exclusive queue');
});

test('says so when dead letters have no queue to go back to', async (t) => {
  await suite.channel.deadLetter('gone', { a: 'failed' });
  await suite.channel.deleteQueue('gone');
  const tab = await openQueue(t, 'gone.dlq');
  await tab.button('Redrive all').click();
  await tab.button('Redrive', tab.dialog('Redrive 1 message?')).click();
  await tab.sees('Redrove 0 messages. 1 stayed');
  await hasReady('gone.dlq', 1);
});

test('reads and redrives a dead letter by keyboard alone', async (t) => {
  await suite.channel.deadLetter('typed', { stuck: 'no mouse' });
  const tab = await openQueue(t, 'typed.dlq');
  const press = async (target) => {
    await target.waitFor();
    await eventually(async () => {
      await tab.keyboard.press('Tab');
      assert.ok(await target.evaluate((element) => element.matches(':focus')));
    });
    await tab.keyboard.press('Enter');
  };
  await press(tab.link('stuck'));
  const dialog = tab.dialog('Message stuck');
  await tab.sees('Routing keytypedArrived', dialog);
  await press(tab.button('Redrive', dialog));
  await tab.sees('Redrove stuck to typed.');
  await hasReady('typed', 1);
});

test('cancels one delayed message and releases another', async (t) => {
  await suite.channel.assertQueue('reminders');
  for (const messageId of ['unwanted', 'urgent', 'later']) {
    await suite.channel.put('reminders', messageId, { messageId, headers: { 'x-deliver-after': 3_600_000 } });
  }
  const tab = await openQueue(t, 'reminders');
  await tab.link('Delayed 3').click();
  await tab.button('Cancel delivery', tab.row('unwanted')).click();
  await tab.sees('1 message', tab.dialog('Cancel unwanted?'));
  await tab.button('Cancel message').click();
  await tab.link('Delayed 2').waitFor();
  await tab.button('Release', tab.row('urgent')).click();
  await tab.link('Delayed 1').waitFor();
  await hasReady('reminders', 1);
  assert.equal((await suite.channel.get('reminders', { noAck: true })).content.toString(), 'urgent');
});

test('pages, searches and deletes, and leaves the other messages as they were', async (t) => {
  await suite.channel.assertQueue('backlog');
  for (let index = 0; index < 51; index++) {
    await suite.channel.put('backlog', 'body', {
      messageId: `m-${index}`,
      headers: { 'x-key': `order-${index}` },
    });
  }
  const tab = await openQueue(t, 'backlog', { tab: 'ready' });
  await tab.button('Next').click();
  await tab.submit(tab.button('Delete', tab.row('m-50')));
  await tab.link('m-0').waitFor();
  // Opening a message leaves no step in the history.
  const steps = await tab.evaluate('history.length');
  await tab.link('m-1').click();
  await tab.button('Close').click();
  assert.equal(await tab.evaluate('history.length'), steps);
  await tab.getByLabel('Search by').selectOption('key');
  await tab.getByLabel('Search for').fill('order-7');
  await tab.button('Find').click();
  await tab.link('m-7').click();
  await tab.reload();
  await tab.submit(tab.button('Delete', tab.dialog('Message m-7')));
  await tab.sees('No message matches.');
  await hasReady('backlog', 49);
  const { fields, properties } = await suite.channel.get('backlog');
  assert.deepEqual([properties.messageId, fields.redelivered], ['m-0', false]);
  await tab.visit('/queues/queue', { vhost: '/', name: 'backlog', tab: 'unacked' });
  await tab.link('m-0').waitFor();
});

test('shows JSON indented with its numbers intact, and binary as hex', async (t) => {
  await suite.channel.assertQueue('bodies');
  await suite.channel.put('bodies', '{"id":9007199254740993,"tags":[],"note":"a, \\"b\\": {c}"}', {
    messageId: 'json',
  });
  await suite.channel.put('bodies', [0xff, 0x00, 0x41], { messageId: 'binary' });
  await suite.channel.put('bodies', [0x08, 0x01, 0x41], { messageId: 'protobuf' });
  const tab = await openQueue(t, 'bodies', { tab: 'ready' });
  const body = tab.getByRole('group', { name: 'Body' });
  await tab.link('json').click();
  assert.equal(
    await body.textContent(),
    '{\n  "id": 9007199254740993,\n  "tags": [],\n  "note": "a, \\"b\\": {c}"\n}',
  );
  await tab.keyboard.press('Escape');
  await tab.link('binary').click();
  assert.match(await body.textContent(), /^00000000 {2}ff 00 41 +\.\.A$/);
  await tab.keyboard.press('Escape');
  await tab.link('protobuf').click();
  assert.match(await body.textContent(), /^00000000 {2}08 01 41 +\.\.A$/);
});

test('pauses a queue, and asks with the count before a purge or a deletion', async (t) => {
  await suite.channel.assertQueue('scratch');
  await suite.channel.put('scratch', 'now');
  await suite.channel.put('scratch', 'later', { headers: { 'x-deliver-after': 3_600_000 } });
  const tab = await openQueue(t, 'scratch');
  await tab.button('Pause').click();
  await tab.button('Resume').waitFor();
  assert.equal((await suite.broker.queue('scratch')).paused, true);

  await tab.button('Delete queue').click();
  await tab.sees('its 2 messages', tab.dialog('Delete scratch?'));
  // The focus starts on the harmless button.
  await eventually(async () => assert.equal(await tab.locator(':focus').textContent(), 'Back'));
  await tab.keyboard.press('Enter');
  await tab.button('Purge').click();
  await tab.sees('deletes 2 messages', tab.dialog('Purge scratch?'));
  await tab.button('Purge', tab.dialog('Purge scratch?')).click();
  await tab.link('Delayed 0').waitFor();
  await tab.submit(tab.button('Delete queue'));
  await assert.rejects(suite.broker.queue('scratch'), /404/);
});

test('never lets a name that a browser would resolve stand for another queue', async (t) => {
  await suite.channel.assertQueue('.');
  const tab = await suite.open(t, '/queues');
  await tab.link('.').click();
  await tab.sees('A browser cannot address');
  assert.equal(await tab.button('Purge').count(), 0);
});

test('lights up a route, publishes along it, and traces the message', async (t) => {
  await suite.channel.assertExchange('events', 'topic');
  for (const [queue, key] of Object.entries({ placed: 'order.placed', refunds: 'refund.*' })) {
    await suite.channel.assertQueue(queue);
    await suite.channel.bindQueue(queue, 'events', key);
  }
  await suite.channel.assertQueue('large');
  await suite.channel.bindQueue('large', 'events', '#', { 'x-filter': 'total > 100' });
  const tab = await suite.open(t, '/trace');
  await tab.button('Start tracing').click();
  await tab.button('Stop tracing').waitFor();
  await tab.link('Topology').click();
  await tab.getByRole('combobox', { name: 'Exchange' }).selectOption('events');
  await tab.getByLabel('Routing key').fill('order.placed');
  await tab.sees('It would reach 1 queue: placed');
  await tab.getByLabel('Headers, as JSON').fill('{"total":');
  await tab.sees('Cannot read the headers as JSON');
  await tab.getByLabel('Headers, as JSON').fill('{"total": 500}');
  await tab.sees('It would reach 2 queues');
  assert.deepEqual((await tab.locator('a.lit title').allTextContents()).sort(), [
    'events',
    'large',
    'placed',
  ]);
  await hasReady('placed', 0);

  await tab.submit(tab.button('Publish'), { Body: 'hello', 'Message id': 'probe' });
  await hasReady('large', 1);
  await tab.getByRole('link', { name: /^placed/ }).click();
  await tab.link('Ready 1').click();
  await tab.link('probe').click();
  await tab.link('Trace', tab.dialog('Message probe')).click();
  const steps = tab.getByRole('list', { name: 'Steps' }).locator('strong');
  await eventually(async () =>
    assert.deepEqual(await steps.allTextContents(), ['published', 'enqueued', 'enqueued']),
  );
});
