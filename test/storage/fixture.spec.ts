import { cpSync } from 'node:fs';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import type { GetMessage } from 'amqplib';
import { putPolicy } from '../../src/modules/broker/topology/vhost-operations.js';
import { MovableClock } from '../../src/testing/movable-clock.js';
import { startBroker } from '../support/broker.js';
import { temporaryDirectory } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { filesIn } from './data-directory.js';

const inBoth = (body: string) => [`${body} in segment`, `${body} in journal`];

const SERIES_OF_FORMAT_2 = [262, 263, 270, 271, 275, 276, 278, 280, 281, 285, 286, 290, 1024];

function copyOf(fixture: string) {
  const dataDir = temporaryDirectory();
  cpSync(fileURLToPath(new URL(`../fixtures/${fixture}`, import.meta.url)), dataDir, { recursive: true });
  return dataDir;
}

it.each([1, 2])('opens a data directory of format %i whole', async (format) => {
  const dataDir = copyOf(`format-${format}`);
  const series = new Set(filesIn(dataDir, /\.data$/).map((path) => parseInt(basename(path))));
  expect(series).toEqual(new Set([0, 2, 256, 257, 258, 259, 260, ...(format > 1 ? SERIES_OF_FORMAT_2 : [])]));
  for (const kind of [/\.log$/, /\.acks$/]) expect(filesIn(dataDir, kind)).not.toEqual([]);

  const clock = new MovableClock();
  clock.skip(Date.UTC(2026, 0, 1, 0, 1) - clock.wallMs());
  const broker = await startBroker({ dataDir }, { clock });
  const channel = await broker.channel();
  const take = async (queue: string) => {
    const { content, fields, properties } = (await until(() =>
      channel.get(queue, { noAck: true }),
    )) as GetMessage;
    return { body: String(content), redelivered: fields.redelivered, ...properties.headers };
  };

  expect(await channel.drain('priority')).toEqual([...inBoth('high'), ...inBoth('fan-out')]);
  expect(await take('quorum')).toMatchObject({
    body: 'fan-out in segment',
    'x-delivery-count': 1,
    count: 3,
    list: ['é', null],
  });
  expect(await take('acks')).toEqual({ body: 'delivered', redelivered: true });
  expect(await take('acks')).toEqual({ body: 'untouched', redelivered: false });
  for (const place of ['segment', 'journal']) {
    expect(await take(`due-${place}`)).toMatchObject({ body: `retry in ${place}`, 'x-attempt': 2 });
    await channel.put('dedup', 'repeat', { headers: { 'x-dedup-id': place } });
  }
  expect(await channel.drain('dedup')).toEqual(inBoth('once'));
  await channel.send('shop', 'order.paid', 'routed');
  expect(await channel.drain('quorum')).toEqual(['fan-out in journal', 'routed']);

  for (const queue of ['delayed', 'retrying', 'acks']) expect(await channel.drain(queue)).toEqual([]);
  clock.skip(3_600_000);
  for (const body of inBoth('retry')) expect(await take('retrying')).toMatchObject({ body, 'x-attempt': 2 });
  for (const body of inBoth('after')) expect(await take('delayed')).toMatchObject({ body });
  clock.skip(3_600_000);
  for (const body of inBoth('at')) expect(await take('delayed')).toMatchObject({ body });
  if (format > 1) expect(await channel.drain('ttl')).toEqual(['expiring in journal']);
  expect(broker.logs.filter((line) => !line.startsWith('Listening'))).toEqual([]);
});

it('opens the streams, groups, limits, schedules and jobs of format 2', async () => {
  const clock = new MovableClock();
  clock.skip(Date.UTC(2026, 0, 1, 0, 1) - clock.wallMs());
  const { service, logs, channel: open } = await startBroker({ dataDir: copyOf('format-2') }, { clock });
  const channel = await open();
  const trimmed = (bodies: string[]) => bodies.map((body) => body.trim());
  const take = async (queue: string) =>
    String((await until(() => service.get(queue, { noAck: true })))!.body);

  await channel.put('stream', 'new');
  await channel.prefetch(100);
  const { all, bodies } = await channel.collect('stream', { arguments: { 'x-stream-offset': 'first' } });
  await until(() => bodies().includes('new'));
  const offsets = all.map(({ properties }) => properties.headers!['x-stream-offset']);
  const firstKept = 84;
  const tail = ['97 in segment', '98 in segment', '99 in segment', '0 in journal', '1 in journal', 'new'];
  expect(offsets).toEqual(Array.from({ length: 103 - firstKept }, (_, index) => firstKept + index));
  expect(trimmed(bodies()).slice(-6)).toEqual(tail);
  channel.ackAll();
  expect(trimmed(await channel.drain('group'))).toEqual(tail);
  expect((await service.checkQueue('group')).following).toMatchObject({
    offset: 103,
    missed: 0,
    problems: [],
  });

  const [busy, quiet] = [inBoth('busy'), inBoth('quiet')];
  expect(await channel.drain('fair')).toEqual([busy[0], quiet[0], busy[0], quiet[1], busy[1], busy[1]]);

  for (const place of ['segment', 'journal']) {
    expect(await service.getJob('parents', place)).toMatchObject({
      state: 'delayed',
      children: { total: 2, ended: 1 },
    });
    expect(await service.getJob(`children-${place}`, `${place}:0`)).toMatchObject({ state: 'completed' });
    service.ack((await service.get(`children-${place}`))!);
    expect(await take('parents')).toBe(place);
  }

  await channel.put('rated', 'over the limit');
  expect([await channel.drain('rated'), await channel.drain('ticks')]).toEqual([[], []]);
  clock.skip(7_200_000);
  expect(await take('rated')).toBe('over the limit');
  expect([await take('ticks'), await take('ticks')].sort()).toEqual(inBoth('tick').sort());
  expect(logs.filter((line) => !line.startsWith('Listening'))).toEqual([]);
});

// A clean stop left this directory, with one message in each of two queues, and a TTL of an hour for `expiring`.
it('gives the messages of format 1 the TTL that is in force at the upgrade', async () => {
  const clock = new MovableClock();
  clock.skip(Date.parse('2026-12-29T06:45:00Z') - clock.wallMs());
  const broker = await startBroker({ dataDir: copyOf('format-1-policy') }, { clock });
  const vhost = (await broker.runtime.broker()).topology.vhost('/');
  const definition = { 'message-ttl': 1 };
  await putPolicy(vhost, { name: 'ttl', pattern: '', applyTo: 'queues', priority: 0, definition });
  await broker.service.pause('expiring');
  await broker.restart();
  clock.skip(60_000);
  const channel = await broker.channel();
  await broker.service.resume('expiring');
  channel.nack((await channel.get('expiring')) as GetMessage);
  await until(async () => (await channel.checkQueue('expiring')).messageCount === 1);
  clock.skip(3_600_000);
  expect([await channel.drain('expiring'), await channel.drain('lasting')]).toEqual([[], ['old']]);
});

it('lets the numbers among the arguments of format 1 be redeclared as integers or as floats', async () => {
  const broker = await startBroker({ dataDir: copyOf('format-1') });
  await broker.restart();
  const { definition } = (await broker.runtime.broker()).topology.vhost('/').queues.get('priority')!;
  const value = definition.arguments['x-max-priority'];
  const channel = await broker.channel();
  for (const type of ['int', 'double']) {
    const declared = channel.assertQueue('priority', {
      arguments: { 'x-max-priority': { '!': type, value } },
    });
    await expect(declared).resolves.toMatchObject({ queue: 'priority' });
  }
});
