import assert from 'node:assert/strict';
import { test } from 'node:test';
import { useConsole } from './suite.js';

const suite = useConsole();

const range = (length) => Array.from({ length }, (_, index) => index);
const open = (t, name, view, options) =>
  suite.open(t, '/queues/queue', { vhost: '/', name, ...view }, options);
const firstCells = (tab) => tab.locator('tbody td:first-child').allTextContents();
const enqueue = (queue, id, headers) =>
  suite.channel.put(queue, '{}', { headers: { 'x-nestmq-job-id': id, ...headers } });

async function settle({ fields }, outcome, body, headers) {
  const all = { 'x-delivery-tag': fields.deliveryTag, 'x-outcome': outcome, ...headers };
  suite.channel.publish('amq.nestmq.settle', '', Buffer.from(JSON.stringify(body) ?? ''), { headers: all });
  await suite.channel.waitForConfirms();
}

function parentOf(queue, id) {
  const options = { mandatory: true, headers: { 'x-operation': 'job.parent' } };
  suite.channel.publish('amq.nestmq.settle', queue, Buffer.from(JSON.stringify({ id })), options);
  return new Promise((resolve) =>
    suite.channel.once('return', ({ content }) => resolve(JSON.parse(content))),
  );
}

test('lists jobs with their progress and results, and says what a cancel really did', async (t) => {
  const { channel, broker } = suite;
  await channel.assertQueue('exports');
  await Promise.all(range(52).map((number) => enqueue('exports', `job/${number}`)));
  await settle(await channel.get('exports'), 'complete', { rows: '<b>'.repeat(100), last: 'the end' });
  const running = await channel.get('exports');
  await settle(running, 'progress', { percent: 40 });

  const tab = await open(t, 'exports');
  await tab.link('Jobs 52').click();
  await tab.button('Next').click();
  await tab.row('job/0').getByText('{"rows":"<b><b>').waitFor();
  await tab.reload();
  await tab.row('job/1').getByRole('progressbar', { name: '40%' }).waitFor();
  assert.deepEqual(await firstCells(tab), ['job/1', 'job/0']);
  assert.equal(await tab.button('Cancel').count(), 1);
  assert.deepEqual(await tab.accessibilityFaults(), []);

  await tab.button('Cancel').click();
  await settle(running, 'complete');
  await tab.button('Cancel job').click();
  await tab.sees('The job job/1 had completed already, so nothing was cancelled.');
  await tab.button('Back').click();
  await tab.link('job/0').click();
  await tab.sees('"last": "the end"');
  await tab.button('Close').click();

  await tab.getByLabel('State').selectOption('ready');
  await tab.link('job/51').waitFor();
  await tab.button('Enqueued').click();
  await tab.locator('tbody tr:first-child').getByText('job/2', { exact: true }).waitFor();
  await tab.getByLabel('Find by id').fill(' job/7 ');
  await tab.link('job/2').waitFor({ state: 'detached' });
  await tab.submit(tab.button('Cancel'));
  await tab.sees('The job job/7 is cancelled.');
  assert.equal((await broker.queue('exports')).jobs.cancelled, 1);
  await tab.getByLabel('Find by id').fill('job/');
  await tab.sees('No job has the id “job/”');
});

test('shows the children of a job, and finds the one that failed', async (t) => {
  const { channel } = suite;
  for (const queue of ['pages', 'books']) await channel.assertQueue(queue);
  await enqueue('books', 'book', { 'x-nestmq-children': { pages: 3 } });
  const { token } = await parentOf('books', 'book');
  for (const at of range(3))
    await enqueue('pages', `book:${at}`, { 'x-nestmq-parent-token': token, 'x-nestmq-position': at });
  await settle(await channel.get('pages'), 'complete', 'drawn');
  await settle(await channel.get('pages'), 'dead', undefined, { 'x-error': 'torn' });

  const tab = await open(t, 'books', { tab: 'jobs' });
  await tab.getByRole('progressbar', { name: '2 of 3 children ended' }).waitFor();
  await tab.link('book').click();
  await tab.row('book:0').getByText('"drawn"').waitFor();
  assert.deepEqual(await tab.accessibilityFaults(), []);
  await tab.dialog('Job book').getByLabel('State').selectOption('failed');
  await tab.link('book:0').waitFor({ state: 'detached' });
  await tab.link('book:1').click();
  await tab.sees('torn', tab.dialog('Job book:1'));
});

test('runs a schedule once on a double click, and offers only what the broker would do', async (t) => {
  const { api, queue } = suite.broker;
  await suite.channel.assertQueue('reports');
  await api('PUT', 'queues/%2F/reports/schedules/hourly', { every_ms: 5_400_000 });
  await api('PUT', 'queues/%2F/reports/schedules/yearly', { cron: '0 2 1 7 *', time_zone: 'Europe/Berlin' });
  const tab = await open(t, 'reports');
  await tab.link('Schedules 2').click();
  await tab.row('hourly').getByText('every 90 min').waitFor();
  await tab.button('Run now', tab.row('hourly')).click();
  await tab.button('Run now', tab.getByRole('dialog')).dblclick();
  await tab.row('hourly').getByText('unfinished').waitFor();
  assert.equal((await queue('reports')).messages_ready, 1);
  assert.deepEqual(await tab.row('hourly').getByRole('button').allTextContents(), ['Delete']);
  assert.deepEqual(await tab.accessibilityFaults(), []);

  await tab.button('Delete', tab.row('yearly')).click();
  await api('DELETE', 'queues/%2F/reports/schedules/yearly');
  await tab.button('Delete schedule').click();
  await tab.sees('The schedule yearly is gone, so nothing was done.');
  await tab.button('Back').click();

  await api('PUT', 'users/guard', { password: 'guard', tags: ['management'] });
  await api('PUT', 'permissions/%2F/guard', { configure: '', write: '', read: '', look: '.*' });
  await enqueue('reports', 'audit');
  const looking = await open(t, 'reports', { tab: 'schedules' }, { user: 'guard' });
  await looking.row('hourly').waitFor();
  assert.equal(await looking.locator('tbody button').count(), 0);
  await looking.link('Jobs 1').click();
  await looking.link('audit').waitFor();
  assert.equal(await looking.locator('tbody button').count(), 0);

  await tab.submit(tab.button('Delete', tab.row('hourly')));
  await tab.sees('This queue has no schedules.');
});

test('names the limit that holds a queue back, and lists its fair keys by backlog', async (t) => {
  const { channel } = suite;
  await channel.assertQueue('hooks', { arguments: { 'x-key-max-active': 1, 'x-rate-limit': 100 } });
  for (const key of ['small', 'small', 'large', 'large', 'large'])
    await channel.put('hooks', '{}', { headers: { 'x-fair-key': key } });
  for (const _ of range(2)) await channel.get('hooks');

  const tab = await open(t, 'hooks');
  await tab.link('Show its limits').click();
  await tab.sees('100 in 1 s');
  await tab.sees('1 unacked at once holds it back');
  await tab.link('Fair keys 2').click();
  await tab.row('small').getByText('key active limit').waitFor();
  assert.deepEqual(await firstCells(tab), ['large', 'small']);
  assert.deepEqual(await tab.accessibilityFaults(), []);
  await tab.getByLabel('Search by key').fill('SMA');
  await tab.row('large').waitFor({ state: 'detached' });
  await tab.reload();
  await tab.row('small').waitFor();
  assert.deepEqual(await firstCells(tab), ['small']);
  await tab.sees('held by key active limit');
  await tab.button('Pause').click();
  await tab.getByText('held by key active limit').waitFor({ state: 'detached' });
});

test('offers no page of fair keys beyond the last that the broker gives', async (t) => {
  const { channel } = suite;
  await channel.assertQueue('tenants');
  for (const key of range(10_051))
    channel.sendToQueue('tenants', Buffer.alloc(0), { headers: { 'x-fair-key': `${key}` } });
  await channel.waitForConfirms();
  const tab = await open(t, 'tenants', { tab: 'keys', page: 200 });
  await tab.button('Next').click();
  await tab.sees('10,001–10,050 of 10,051. For the rest, search or reverse the order.');
  assert.ok(await tab.button('Next').isDisabled());
});
