import { rmSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { describe, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import type { ConsumeMessage, Message } from 'amqplib';
import { openChannel } from '../support/broker.js';
import { filesIn, spoil } from '../storage/data-directory.js';
import { eventually, until } from '../support/until.js';
import { type Client, consumeAll, HOUR, keyed, MINUTE, range, refusal, scene, take, text } from './scene.js';

// Nest would list every route of the API.
Logger.overrideLogger(['error']);

const offsetOf = (message: Message) => message.properties.headers!['x-stream-offset'];
const labels = (count: number, from = 0) => range(count).map((index) => String(from + index));
const SHORT_RETENTION = { 'x-max-length-bytes': 20_000, 'x-stream-max-segment-size-bytes': 5000 };

/** The stream `log`, which is bound to `amq.topic`. */
async function withStream(streamArguments: object = {}) {
  const broker = await scene({}, { managementPort: 0 });
  const { client, service } = broker;
  const declareStream = async () => {
    await client.assertQueue('log', { arguments: { 'x-queue-type': 'stream', ...streamArguments } });
    await client.bindQueue('log', 'amq.topic', '#');
  };
  await declareStream();
  const http = async (path: string, body?: object, user = 'guest') => {
    const response = await fetch(`http://127.0.0.1:${broker.portOf('http')}/${path}`, {
      method: body ? (/^api\/(users|permissions)/.test(path) ? 'PUT' : 'POST') : 'GET',
      headers: { authorization: `Basic ${btoa(`${user}:guest`)}`, connection: 'close' },
      body: body && JSON.stringify(body),
    });
    const content = await response.text();
    return { status: response.status, content, json: content.startsWith('{') && JSON.parse(content) };
  };
  return {
    ...broker,
    declareStream,
    http,
    group: (args: object = {}, name = 'g', by: Client = client) =>
      by.assertQueue(name, { arguments: { 'x-follow': 'log', ...args } }),
    fill: (bodies: string[], options?: object) =>
      Promise.all(bodies.map((body) => client.put('log', body, options))),
    following: async (name = 'g') => (await service.checkQueue(name)).following!,
  };
}

describe('a queue that follows a stream', () => {
  it('starts where x-follow-from says, and at the end by default', async () => {
    const { client, clock, group, fill } = await withStream();
    await fill(['a', 'b']);
    clock.skip(HOUR);
    const between = clock.wallMs() - HOUR / 2;
    await fill(['c']);
    const starts = {
      first: ['first', 'abcd'],
      next: [undefined, 'd'],
      offset: [1, 'bcd'],
      beyond: [99, 'd'],
      timestamp: [{ '!': 'timestamp', value: Math.floor(between / 1000) }, 'cd'],
      text: [new Date(between).toISOString(), 'cd'],
      age: ['30m', 'cd'],
    };
    for (const [name, [from]] of Object.entries(starts)) await group({ 'x-follow-from': from }, name);
    await fill(['d']);
    for (const [name, [, bodies]] of Object.entries(starts))
      expect([name, (await client.drain(name)).join('')]).toEqual([name, bodies]);
  });

  it('keeps its position and its copies over a restart, whatever it is declared with then', async () => {
    const { client, group, fill, reopen } = await withStream();
    await fill(labels(600), { persistent: false });
    await group({ 'x-follow-from': 'first' });
    client.ack(await take(client, 'g'));
    await take(client, 'g');
    const again = await reopen();
    await group({ 'x-follow-from': 'next' }, 'g', again);
    const first = await take(again, 'g');
    expect([offsetOf(first), first.fields.redelivered]).toEqual([1, true]);
    expect(await consumeAll(again, 598, 'g')).toEqual(labels(598, 2));
  });

  it('copies a window only, shows the rest as its lag, and shares the work among its consumers', async () => {
    const { client, channel, clock, group, fill, has, http } = await withStream();
    await group();
    await fill(labels(2000));
    await eventually(async () => expect((await client.checkQueue('g')).messageCount).toBeGreaterThan(128));
    clock.skip(HOUR);
    const { json } = await http('api/queues/%2F/g');
    expect(json.messages_ready).toBeLessThanOrEqual(256);
    expect(json).toMatchObject({
      follows: 'log',
      messages_lag: 2000 - json.messages_ready,
      messages_missed: 0,
    });
    expect(Math.round(json.lag_age_ms / HOUR)).toBe(1);
    expect((await http('metrics')).content).toContain(
      `nestmq_queue_messages_lag{vhost="/",queue="g"} ${json.messages_lag}\n`,
    );

    const got: number[][] = [[], []];
    const consumers = [client, await channel()];
    for (const consumer of consumers) await consumer.prefetch(5);
    await Promise.all(
      consumers.map((consumer, index) =>
        consumer.consume('g', (message) => (got[index]!.push(offsetOf(message!)), consumer.ack(message!))),
      ),
    );
    await has(
      {
        messageCount: 0,
        unackedCount: 0,
        following: expect.objectContaining({ lag: 0, lagAgeMs: 0 }) as never,
      },
      'g',
    );
    expect(got.flat().sort((a, b) => a - b)).toEqual(range(2000));
    expect(got.every((offsets) => offsets.length > 0)).toBe(true);
  });

  it('is listed with its stream, and has a history of its lag, whose growth calls for attention', async () => {
    const { clock, group, fill, http } = await withStream();
    await group({ 'x-max-length': 1 });
    const groupsOf = async (stream: string) =>
      JSON.parse((await http(`api/queues/%2F?follows=${stream}&columns=name,attention`)).content);
    await eventually(async () => {
      await fill(['m']);
      clock.skip(30_000);
      expect(await groupsOf('log')).toEqual([{ name: 'g', attention: ['growing', 'no_consumers'] }]);
    });
    const { ready, lag } = (await http('api/history/%2F/g?age=300')).json.samples.at(-1);
    expect([ready, lag > 0]).toEqual([1, true]);
    expect(await groupsOf('q')).toEqual([]);
  });

  it('goes past copies that wait for their key or a retry', async () => {
    const { client, group, fill, has } = await withStream();
    await group({ 'x-retry-delays': [HOUR] });
    await fill(labels(1000), keyed('stuck'));
    await fill(labels(600).map((label) => `fails ${label}`));
    await fill(['free']);
    const got: string[] = [];
    await client.consume('g', (message) => {
      if (text(message!).startsWith('fails')) client.nack(message!);
      else got.push(text(message!));
    });
    await has({ messageCount: 999, retryingCount: 600, unackedCount: 2 }, 'g');
    await eventually(() => expect(got).toEqual(['0', 'free']));
  });

  it('stops at a limit of blocked copies, which is low during a disk alarm, and says so', async () => {
    const { client, clock, group, fill, following, has, runtime } = await withStream();
    await group();
    await fill(labels(2000), keyed('stuck'));
    const { flow } = (await runtime.broker()).context;
    const setAlarm = flow.setAlarm.bind(flow);
    setAlarm('disk', true);
    // The store would end the alarm, since its disk has room.
    flow.setAlarm = () => undefined;
    await client.collect('g');
    await eventually(async () => expect((await following()).problems).toEqual(['copies_blocked']));
    expect((await following()).lag).toBeGreaterThan(1400);
    setAlarm('disk', false);
    clock.skip(10_000);
    await has({ messageCount: 1999 }, 'g');
    expect((await following()).problems).toEqual([]);
  });

  it('keeps to a rate, and goes past the copies of a key that is at its limit', async () => {
    const { client, group, fill, has, following, advance } = await withStream();
    await group({ 'x-rate-limit': 1, 'x-rate-window': MINUTE }, 'rated');
    await group({ 'x-key-max-active': 1 });
    await fill(labels(700), { headers: { 'x-fair-key': 'busy' } });
    await fill(['quiet'], { headers: { 'x-fair-key': 'quiet' } });
    const [rated, byKey] = [await client.collect('rated', { noAck: true }), await client.collect('g')];
    await eventually(() => expect(byKey.bodies()).toEqual(['0', 'quiet']));
    await has({ messageCount: 699 }, 'g');
    expect(rated.bodies()).toEqual(['0']);
    expect((await following('rated')).lag).toBeGreaterThan(400);
    await advance(MINUTE + 1000);
    await eventually(() => expect(rated.bodies()).toEqual(['0', '1']));
  });

  it('selects by key and filter, as its latest declaration says', async () => {
    const { client, group, reopen, logs } = await withStream();
    const publish = async (by: Client) => {
      for (const [key, total] of [
        ['order.new', 5],
        ['order.new', 50],
        ['user.new', 5],
        ['user.new', 50],
      ] as const)
        await by.send('amq.topic', key, `${key} ${total}`, { headers: { total } });
      return by.drain('g');
    };
    await group({ 'x-follow-keys': 'order.*' });
    await client.send('amq.topic', 'other', 'copied', { CC: 'order.old' });
    expect(await publish(client)).toEqual(['copied', 'order.new 5', 'order.new 50']);
    await group({ 'x-follow-filter': 'total > 10' });
    expect(logs.join()).toContain('has a new selection from offset 5 on');
    expect(await publish(client)).toEqual(['order.new 50', 'user.new 50']);
    await group({ 'x-follow-keys': ['user.#', { key: '*.new', filter: 'total > 10' }] });
    expect(await publish(await reopen())).toEqual(['order.new 50', 'user.new 5', 'user.new 50']);
  });

  it('is held back by a length limit, and drops nothing', async () => {
    const { client, group, fill, has } = await withStream();
    await fill(labels(50, 10));
    await group({ 'x-follow-from': 'first', 'x-max-length': 3 });
    await group(
      { 'x-follow-from': 'first', 'x-max-length-bytes': 5, 'x-overflow': 'reject-publish' },
      'bytes',
    );
    await has({ messageCount: 3 }, 'g');
    await has({ messageCount: 2 }, 'bytes');
    await fill(['over the limit']);
    for (const name of ['g', 'bytes'])
      expect(await client.drain(name)).toEqual([...labels(50, 10), 'over the limit']);
  });

  it('drops nothing for its length limit when deliveries return, or one message is over it', async () => {
    const { client, channel, group, fill, has } = await withStream();
    await fill(['over the limit', ...labels(9)]);
    await group({ 'x-follow-from': 1, 'x-max-length': 3 });
    await group({ 'x-follow-from': 0, 'x-max-length-bytes': 5 }, 'bytes');
    const leaving = await channel();
    for (const _ of range(3)) await take(leaving, 'g');
    await has({ messageCount: 3, unackedCount: 3 }, 'g');
    await leaving.close();
    await has({ unackedCount: 0 }, 'g');
    expect(await client.drain('g')).toEqual(labels(9));
    expect(await client.drain('bytes')).toEqual(['over the limit', ...labels(9)]);
  });

  it('takes a dead letter of its own that a client has published again', async () => {
    const { client, group, fill } = await withStream();
    await group({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' });
    await fill(['a'], { expiration: 0 });
    const letter = await take(client, 'dead');
    await fill([text(letter)], { headers: letter.properties.headers });
    expect(await client.drain('g')).toEqual(['a']);
  });

  it('dead-letters and redrives, and does not take back what expired into its own stream', async () => {
    const { client, service, group, fill, has, following } = await withStream();
    await group({ 'x-retry-delays': [] });
    await group({ 'x-message-ttl': 0, 'x-dead-letter-exchange': 'amq.topic' }, 'cycle');
    await fill(['a']);
    await eventually(async () => expect(await following('cycle')).toMatchObject({ offset: 2, lag: 0 }));
    client.nack(await take(client, 'g'));
    await has({ messageCount: 1 }, 'g.dlq');
    await service.redrive('g.dlq');
    expect([offsetOf(await take(client, 'g')), offsetOf(await take(client, 'g'))]).toEqual([1, 0]);
    expect((await following('cycle')).offset).toBe(2);
  });

  it('shows the age of its lag while its stream is paused', async () => {
    const { clock, group, fill, following, service } = await withStream();
    await fill(['a', 'b']);
    await service.pause('log');
    clock.skip(HOUR);
    await group({ 'x-follow-from': 'first' });
    const { lag, lagAgeMs } = await following();
    expect([lag, Math.round(lagAgeMs / HOUR)]).toEqual([2, 1]);
  });

  it('is not empty while it has a lag, and keeps its stream in use', async () => {
    const { client, channel, group, fill, service } = await withStream();
    await group();
    await service.pause('log');
    await fill(['a']);
    const removeGroup = (by: Client) => by.deleteQueue('g', { ifEmpty: true });
    const removeStream = (by: Client) => by.deleteQueue('log', { ifUnused: true });
    expect(await refusal(await channel(), removeGroup)).toMatch(/406.*not empty/);
    expect(await refusal(await channel(), removeStream)).toMatch(/406.*in use/);
    await client.purgeQueue('g');
    await removeGroup(client);
    expect(await removeStream(client)).toEqual({ messageCount: 1 });
  });

  it('is emptied by a purge, with its lag', async () => {
    const { client, group, fill } = await withStream();
    await group();
    await fill(labels(700));
    expect(await client.purgeQueue('g')).toEqual({ messageCount: 700 });
    await fill(['later']);
    expect(await client.drain('g')).toEqual(['later']);
  });
});

it('a stream counts its messages by time, and is searched from a place on', async () => {
  const { clock, fill, http } = await withStream();
  const timeline = async () => (await http('api/queues/%2F/log/timeline')).json;
  expect(await timeline()).toMatchObject({ oldest_at: null, intervals: [] });
  clock.skip(HOUR - (clock.wallMs() % HOUR) + MINUTE);
  await fill(['a', 'b']);
  clock.skip(2 * HOUR);
  await fill(['a', 'c', 'd']);
  clock.skip(20 * HOUR);
  await fill(['a']);
  const { interval_ms: spanMs, intervals } = await timeline();
  expect([spanMs, intervals.length, intervals[2].offset]).toEqual([HOUR, 23, 2]);
  expect(intervals.map(({ messages }) => messages).join('')).toBe(`203${'0'.repeat(19)}1`);
  const from = new Date(intervals[2].at).toISOString();
  const { json } = await http('api/queues/%2F/log/messages/search', { from, text: 'a' });
  expect([json.items.map(({ offset }) => offset), json.scanned, json.total]).toEqual([[2, 5], 4, 4]);
  expect((await http('api/queues/%2F/q/timeline')).content).toContain('is no stream');
});

describe('a seek', () => {
  it('discards the waiting copies, lets unsettled ones finish, and lasts', async () => {
    const { client, group, fill, has, http, service, reopen } = await withStream();
    await group({ 'x-retry-delays': [HOUR] });
    await fill(labels(10));
    const held = await take(client, 'g');
    client.nack(await take(client, 'g'));
    await has({ messageCount: 8, retryingCount: 1 }, 'g');
    expect((await http('api/queues/%2F/g/seek', { from: 7 })).json).toEqual({ offset: 7, discarded: 9 });
    await has({ messageCount: 3, retryingCount: 0, unackedCount: 1 }, 'g');
    client.ack(held);
    await has({ unackedCount: 0 }, 'g');
    const again = await reopen();
    expect(await again.drain('g')).toEqual(['7', '8', '9']);

    const { all } = await again.collect('g', { noAck: true });
    await service.seek('g', new Date(0));
    await until(() => all.length === 10);
    expect(all.map((message: ConsumeMessage) => offsetOf(message))).toEqual(range(10));
    expect(await service.seek('g', 'next')).toEqual({ offset: 10, discarded: 0 });
  });

  it('is previewed with what it would replay or skip, which changes nothing', async () => {
    const { client, group, fill, has, http } = await withStream();
    await group({ 'x-retry-delays': [HOUR], 'x-max-length': 3 });
    await group({ 'x-follow-keys': 'other' }, 'choosy');
    await fill(labels(10));
    client.nack(await take(client, 'g'));
    client.ack(await take(client, 'g'));
    await take(client, 'g');
    // Offset 0 waits for a retry, 1 is done, 2 is held, 3 to 5 are ready, and 6 to 9 are the lag.
    await has({ messageCount: 3, retryingCount: 1, unackedCount: 1 }, 'g');
    const preview = async (from: unknown, queue = 'g') =>
      (await http('api/previews/%2F/seek', { queue, from })).json;
    const sure = { discarded: 4, is_exact: true, stored_at: expect.any(Number) };
    expect(await preview('first')).toEqual({ ...sure, offset: 0, replayed: 2, skipped: 0 });
    expect(await preview('1')).toEqual({ ...sure, offset: 1, replayed: 2, skipped: 1 });
    expect(await preview(4)).toEqual({ ...sure, offset: 4, replayed: 0, skipped: 2 });
    expect(await preview('next')).toEqual({ ...sure, offset: 10, replayed: 0, skipped: 8, stored_at: null });
    expect(await preview(0, 'choosy')).toMatchObject({ is_exact: false });
    await has({ messageCount: 3, retryingCount: 1 }, 'g');
    await client.put('choosy', 'direct');
    expect((await preview(0, 'choosy')).reason).toContain('did not come from its stream');
  });

  it('is refused while the group holds a message that its stream does not have', async () => {
    const { client, group, fill, has, service, logs, reopen } = await withStream();
    await group({ 'x-retry-delays': [HOUR] });
    const isRefused = () => expect(service.seek('g', 0)).rejects.toThrow(/did not come from its stream/);
    await client.put('g', 'direct');
    await fill(['a']);
    await isRefused();
    const held = await take(client, 'g');
    await isRefused();
    client.nack(held);
    await has({ retryingCount: 1, messageCount: 1 }, 'g');
    const again = await reopen();
    await isRefused();
    await has({ retryingCount: 1, messageCount: 1 }, 'g');
    await again.purgeQueue('g');
    await again.put('g', 'later', { headers: { 'x-deliver-after': HOUR } });
    await isRefused();
    await again.purgeQueue('g');
    expect(await service.seek('g', 0)).toEqual({ offset: 0, discarded: 0 });
    expect(logs.join()).toContain('was moved from offset 1 to 0');

    const [seek] = await Promise.allSettled([service.seek('g', 'next'), service.publish('', 'g', 'racing')]);
    expect(await again.drain('g')).toEqual(seek.status === 'fulfilled' ? ['racing'] : ['a', 'racing']);
  });
});

describe('a group whose stream goes on without it', () => {
  it('counts, logs and flags what retention has dropped, until a seek', async () => {
    const { client, clock, group, fill, following, logs, http, service, restart } =
      await withStream(SHORT_RETENTION);
    await group({ 'x-max-length': 1 });
    for (const round of range(10)) await fill(labels(10, round * 10).map((label) => label.padEnd(1000)));
    // Nobody asks for its status, so its own timer has to notice.
    await until(() => (clock.skip(10_000), logs.some((line) => /'g'.* has missed offsets 1 to/.test(line))));
    const got = await client.drain('g');
    expect(got.at(-1)!.trim()).toBe('99');
    await restart();
    expect((await http('api/queues/%2F/g')).json).toMatchObject({
      messages_missed: 100 - got.length,
      attention: ['messages_missed'],
    });
    await service.seek('g', 'next');
    expect(await following()).toMatchObject({ missed: 100 - got.length, problems: [] });
  });

  it.each([[[]], [[/queue_stat/]]])('says so if damage has taken its position (without %s)', async (lost) => {
    const { group, fill, following, logs, runtime, restart, service } = await withStream();
    await fill(['a']);
    await group();
    await restart();
    expect((await following()).problems).toEqual([]);
    await runtime.stop();
    spoil(filesIn(runtime.dataDir, /290-.*\.data$/)[0]!, 'streamId');
    for (const file of lost.flatMap((pattern) => filesIn(runtime.dataDir, pattern))) rmSync(file);
    await runtime.start();
    expect(await following()).toMatchObject({ offset: 1, problems: ['position_lost'] });
    expect(logs.join()).toMatch(/'g'.* has lost its position .* at offset 1/);
    await restart();
    expect((await following()).problems).toEqual(['position_lost']);
    await service.seek('g', 0);
    expect((await following()).problems).toEqual([]);
  });

  it('waits for a stream that is deleted, and follows the new one from its start', async () => {
    const { client, group, fill, following, declareStream, logs, service, clock } = await withStream();
    await group();
    await fill(['a', 'b']);
    const { bodies } = await client.collect('g', { noAck: true });
    await until(() => bodies().length === 2);
    await client.deleteQueue('log');
    expect((await following()).problems).toEqual(['stream_unavailable']);
    await expect(service.seek('g', 'first')).rejects.toThrow(/cannot read the stream 'log': .*no stream/);
    await declareStream();
    await fill(['c', 'd', 'e']);
    await eventually(() => expect(bodies().join('')).toBe('abcde'));
    expect(await following()).toMatchObject({ offset: 3, missed: 0, problems: ['stream_replaced'] });
    expect(logs.join()).toContain('deleted and made again');
    clock.skip(25 * HOUR);
    expect((await following()).problems).toEqual([]);
  });

  it('does not wait at the end of a new stream that is no longer than the old one', async () => {
    const { client, group, fill, declareStream, runtime } = await withStream();
    await group();
    await fill(['a', 'b']);
    const { bodies } = await client.collect('g', { noAck: true });
    await until(() => bodies().length === 2);
    await client.deleteQueue('log');
    await declareStream();
    const { handle } = runtime.running!.topology.vhost('/').queue('log');
    const reads = jest.spyOn(handle, 'readStream');
    await fill(['c']);
    await until(() => bodies().length === 3);
    const waitsPastTheEnd = reads.mock.calls.filter(
      ([{ from, waitMs }]) => waitMs && isDeepStrictEqual(from, { offset: 2 }),
    );
    expect([bodies(), waitsPastTheEnd]).toEqual([['a', 'b', 'c'], []]);
  });
});

describe('following is refused', () => {
  it('with arguments that are wrong', async () => {
    const { channel, group, http } = await withStream();
    await group();
    const cases: Array<[object, RegExp, string?]> = [
      [{ 'x-follow': 'nothing' }, /404.*no queue 'nothing'/],
      [{ 'x-follow': 'q' }, /406.*'q'.* is not a stream/],
      [{ 'x-follow': undefined, 'x-follow-keys': 'a' }, /406.*'x-follow-keys' without 'x-follow'/],
      [{ 'x-follow-from': 'yesterday' }, /406.*'x-follow-from'/],
      [{ 'x-follow-keys': [] }, /406.*'x-follow-keys'/],
      [{ 'x-follow-keys': [{ key: 'a', filtre: 'b' }] }, /406.*'x-follow-keys'/],
      [{ 'x-follow-filter': 'a >' }, /406.*filter/, 'g'],
      [{ 'x-follow': undefined }, /406.*inequivalent arg 'x-follow'/, 'g'],
      [{ 'x-queue-type': 'stream' }, /406.*'x-follow'/],
    ];
    for (const [args, reason, name = 'new'] of cases)
      expect(await refusal(await channel(), (client) => group(args, name, client))).toMatch(reason);
    const transient = (client: Client) =>
      client.assertQueue('new', { durable: false, arguments: { 'x-follow': 'log' } });
    expect(await refusal(await channel(), transient)).toMatch(/406.*has to be durable/);
    expect(await http('api/queues/%2F/q/seek', { from: 0 })).toMatchObject({
      status: 400,
      content: expect.stringContaining('follows no stream'),
    });
    for (const body of [{}, { from: 'soon' }, { from: 1.5 }])
      expect((await http('api/queues/%2F/g/seek', body)).status).toBe(400);
  });

  it('without the permission to read the stream, and so is a seek', async () => {
    const { url, group, http } = await withStream();
    await group();
    await http('api/users/app', { password: 'guest', tags: 'management' });
    await http('api/permissions/%2F/app', { configure: '.*', write: '.*', read: '^g' });
    for (const name of ['g', 'g2']) {
      const app = await openChannel(url.replace('guest:', 'app:'));
      expect(await refusal(app, () => group({}, name, app))).toMatch(/403.*'log'/);
    }
    expect((await http('api/queues/%2F/g/seek', { from: 'first' }, 'app')).content).toContain("'log'");
    expect((await http('api/previews/%2F/seek', { queue: 'g', from: 0 }, 'app')).content).toContain("'log'");
    await http('api/permissions/%2F/app', { configure: '.*', write: '.*', read: '^(g|log)' });
    expect((await http('api/queues/%2F/g/seek', { from: 'first' }, 'app')).status).toBe(200);
  });
});

it('exports a group with its start, and imports it before its stream', async () => {
  const source = await withStream();
  await source.group({ 'x-follow-from': { '!': 'timestamp', value: 1_000_000_000 } });
  await source.group({ 'x-follow-keys': 'log' }, 'at-end');
  const { queues } = (await source.http('api/definitions')).json;
  const target = await withStream();
  await target.client.deleteQueue('log');
  const streamLast = [...queues].sort((a, b) => Number(a.name === 'log') - Number(b.name === 'log'));
  expect((await target.http('api/definitions', { queues: streamLast })).status).toBeLessThan(300);
  await target.fill(['a']);
  for (const name of ['g', 'at-end']) {
    expect(await consumeAll(target.client, 1, name)).toEqual(['a']);
    expect((await target.following(name)).problems).toEqual([]);
  }
  expect((await target.http('api/queues/%2F/g')).json.arguments['x-follow-from']).toBe(
    '2001-09-09T01:46:40.000Z',
  );
});
