import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually } from './broker.js';
import { useConsole } from './suite.js';

const LATE = 400;
const STREAM = { 'x-queue-type': 'stream' };
const openQueue = (t, name, view, options) =>
  suite.open(t, '/queues/queue', { vhost: '/', name, ...view }, options);
const follow = (name, stream, more) =>
  suite.channel.assertQueue(name, { arguments: { 'x-follow': stream, 'x-follow-from': 'first', ...more } });
const fill = (stream, bodies) => Promise.all(bodies.map((body) => suite.channel.put(stream, body)));
const offered = (tab) => tab.locator('main > header').getByRole('button').allTextContents();
const figure = (tab, label) => tab.locator('.figures div').filter({ hasText: label }).locator('dd');

const suite = useConsole(async () => {
  await suite.channel.assertQueue('history', { arguments: STREAM });
  await follow('search', 'history', { 'x-max-length': 10 });
  await follow('choosy', 'history', { 'x-follow-keys': 'other' });
  await fill('history', ['early', 'early']);
  // The next messages belong in a later bar.
  const second = () => Math.floor(Date.now() / 1000);
  const first = second();
  await eventually(() => assert.ok(second() > first));
  await fill(
    'history',
    Array.from({ length: LATE }, (_, index) => `late ${index}`),
  );
});

test('lists a stream from a time or an offset, and offers nothing that a stream refuses', async (t) => {
  const tab = await openQueue(t, 'history', { tab: 'ready' });
  const messages = tab.getByRole('table', { name: 'Messages' });
  const startsAt = (offset) =>
    eventually(async () =>
      assert.equal(await messages.getByRole('link').first().textContent(), `offset ${offset}`),
    );
  await startsAt(0);
  assert.deepEqual(await offered(tab), ['Publish', 'Pause', 'Delete queue']);
  assert.equal(await messages.getByRole('button').count(), 0);
  assert.equal(await tab.getByRole('link', { name: /Unacked|Retrying/ }).count(), 0);

  const { intervals } = await suite.broker.api('GET', 'queues/%2F/history/timeline');
  await tab.getByRole('navigation', { name: 'Messages by time' }).getByRole('link').last().click();
  assert.ok(intervals.at(-1).offset >= 2);
  await startsAt(intervals.at(-1).offset);
  assert.deepEqual(await tab.accessibilityFaults(), []);

  await tab.getByLabel('List from', { exact: true }).selectOption('an offset');
  await tab.getByLabel('Offset', { exact: true }).fill('300');
  await tab.button('Show').click();
  await startsAt(300);
  await tab.button('Next').click();
  await startsAt(350);
  await tab.link('offset 350').click();
  await tab.sees('late 348', tab.dialog('Message offset 350'));
  assert.deepEqual(
    await tab
      .getByRole('dialog')
      .getByRole('button', { name: /Delete|Redrive/ })
      .count(),
    0,
  );
  await tab.visit('/queues/queue', { vhost: '/', name: 'history', tab: 'ready', from: 9999 });
  await tab.sees('The stream has no message from there on.');
});

test('counts what a seek would skip or replay, and seeks once', async (t) => {
  const tab = await openQueue(t, 'search');
  const hasLag = (lag) =>
    eventually(async () => assert.equal(await figure(tab, 'Lag').textContent(), `${lag}`));
  await hasLag(392);
  await tab.button('Purge').click();
  await tab.sees('It also skips its lag of 392 messages');
  await tab.button('Back').click();

  const seeks = [];
  tab.on(
    'request',
    (request) => request.url().endsWith('/search/seek') && seeks.push(request.postDataJSON()),
  );
  const dialog = tab.dialog('Move search in history');
  await tab.button('Seek').click();
  await dialog.getByLabel('Move to').selectOption('the end');
  await tab.sees('This skips 402 messages');
  await tab.button('Seek', dialog).click();
  await tab.sees('Nothing was changed.');
  assert.deepEqual(await tab.accessibilityFaults(), []);
  await dialog.getByLabel('Go ahead all the same').check();
  await tab.button('Seek', dialog).dblclick();
  await tab.sees('Moved search to offset 402, and discarded 10 waiting messages.');
  assert.deepEqual(seeks, [{ from: 'next' }]);
  await hasLag(0);

  await tab.button('Seek').click();
  await dialog.getByLabel('Local time').fill('2020-01-01T00:00');
  await tab.sees('This replays 402 messages.');
  await dialog.getByLabel('Go ahead all the same').check();
  await tab.button('Seek', dialog).click();
  await tab.sees('Moved search to offset 0');
});

test('explains the flags of a group, and offers no seek without its stream or the right to read that', async (t) => {
  const { channel, broker } = suite;
  await channel.assertQueue('gone', { arguments: STREAM });
  await follow('orphan', 'gone');
  await channel.deleteQueue('gone');
  await broker.api('PUT', 'users/app', { password: 'app', tags: 'management' });
  await broker.api('PUT', 'permissions/%2F/app', {
    configure: '',
    write: '',
    read: '^(search|orphan|gone)$',
  });
  const tab = await openQueue(t, 'orphan', {}, { user: 'app' });
  await tab.sees('Its stream is gone or does not answer');
  assert.deepEqual(await offered(tab), ['Purge']);
  const asked = tab.waitForResponse(/history\?columns=allowed/);
  await tab.visit('/queues/queue', { vhost: '/', name: 'search' });
  await asked;
  await tab.link('history').waitFor();
  assert.deepEqual(await offered(tab), ['Purge']);
});

test("charts the lag of a stream's groups, and keeps their search and order in the URL", async (t) => {
  const tab = await suite.open(t, '/connections');
  // Real samples take ten seconds. Here one group is younger than the other.
  const lags = { search: [10, 20, 30], choosy: [7] };
  await tab.route(/api\/history\/.*\/(search|choosy)\?/, (route) => {
    const own = lags[/(\w+)\?/.exec(route.request().url())[1]];
    const samples = own.map((lag, index) => ({ at: 1e12 + 5000 * (index - own.length), lag }));
    return route.fulfill({ json: { samples } });
  });
  await tab.visit('/queues/queue', { vhost: '/', name: 'history' });
  const groups = tab.getByRole('table', { name: 'Consumer groups' });
  const lists = (names) =>
    eventually(async () => assert.deepEqual(await groups.getByRole('link').allTextContents(), names));
  await lists(['choosy', 'search']);
  await tab.button('Lag', groups).click();
  await lists(['search', 'choosy']);
  await tab.getByRole('img', { name: 'Lag: choosy 7, search 30' }).waitFor();
  assert.deepEqual(await tab.accessibilityFaults(), []);
  await tab.getByRole('region', { name: 'Consumer groups' }).getByRole('searchbox').fill('cho');
  await lists(['choosy']);
  assert.match(tab.url(), /groups.sort=messages_lag.*groups.search=cho/);
  await tab.button('Delete queue').click();
  await tab.sees('It is followed by 2 consumer groups.');
});
