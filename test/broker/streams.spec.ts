import { join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import type { Message } from 'amqplib';
import { SelectorCache } from '../../src/modules/broker/queues/stream/selector-cache.js';
import { LOCATE_IN_STREAM } from '../../src/modules/broker/queues/stream/stream-operations.js';
import { startManaged } from '../management/api-client.js';
import { openStomp } from '../stomp/clients.js';
import { filesIn, spoil } from '../storage/data-directory.js';
import { startBroker } from '../support/broker.js';
import { nestmq } from '../support/broker-process.js';
import { temporaryDirectory } from '../support/cleanup.js';
import { eventually, until } from '../support/until.js';
import {
  after,
  type Client,
  headers,
  HOUR,
  MINUTE,
  range,
  refusal,
  scene,
  text,
  transactionalChannel,
} from './scene.js';

const STREAM = { 'x-queue-type': 'stream' };
const offsetOf = (message: Message) => message.properties.headers!['x-stream-offset'] as number;
const labelOf = (message: Message) => `${text(message)}@${offsetOf(message)}`;
const fill = (client: Client, count: number, bytes = 0) =>
  Promise.all(range(count).map((index) => client.put('q', String(index).padEnd(bytes))));

/** Reads `count` messages of the stream `q`, on a channel of its own. */
async function read(client: Client, count: number, from: unknown, args: object = {}) {
  const channel = await client.model.createChannel();
  const all: Message[] = [];
  await channel.prefetch(count);
  await channel.consume('q', (message) => all.push(message!), {
    arguments: { 'x-stream-offset': from, ...args },
  });
  await until(() => all.length === count);
  await channel.close();
  return all.map(labelOf);
}

describe('a stream', () => {
  it('keeps transient messages too, and numbers on after a restart', async () => {
    const { client, reopen, has } = await scene(STREAM);
    await client.put('q', 'a', { persistent: false });
    await client.put('q', 'b');
    expect(await read(client, 2, 'first')).toEqual(['a@0', 'b@1']);
    const next = await reopen();
    await next.put('q', 'c');
    expect(await read(next, 3, 0)).toEqual(['a@0', 'b@1', 'c@2']);
    await has({ messageCount: 3, unackedCount: 0, firstOffset: 0, nextOffset: 3 });
  });

  it('finds offsets and times in files that it has not read since its start', async () => {
    const { client, reopen, clock } = await scene({ ...STREAM, 'x-stream-max-segment-size-bytes': 100_000 });
    const times: string[] = [];
    for (let hour = 0; hour < 5; hour++, clock.skip(10 * MINUTE)) {
      times.push(new Date(clock.wallMs() - MINUTE).toISOString());
      await fill(client, 700, 200);
    }
    const next = await reopen();
    expect(await read(next, 2, 2999)).toEqual(['199@2999', '200@3000']);
    for (const index of [3, 1, 4, 0]) expect(await read(next, 1, times[index])).toEqual([`0@${700 * index}`]);
    expect(await read(next, 1, '25m')).toEqual(['0@2100']);
  });

  it('starts a reader that is past the end at the next message, and gives a refused one no second time', async () => {
    const { client, clock, has } = await scene(STREAM);
    await client.put('q', 'old');
    await client.prefetch(1);
    const future = { '!': 'timestamp', value: Math.floor((clock.wallMs() + HOUR) / 1000) };
    for (const from of [1000, future]) {
      const { next, consumerTag } = await client.collect('q', { arguments: { 'x-stream-offset': from } });
      for (const body of 'ab') await client.put('q', body);
      for (const body of 'ab') {
        const message = await next();
        expect(text(message)).toBe(body);
        client.nack(message, false, true);
      }
      await client.cancel(consumerTag);
    }
    await has({ messageCount: 5, unackedCount: 0 });
  });

  it('selects by a filter and by filter values together', async () => {
    const { client } = await scene(STREAM);
    const put = (total: number, region?: string) =>
      client.put('q', `${region}${total}`, headers({ total, 'x-stream-filter-value': region }));
    await Promise.all([...range(500).map(() => put(1, 'eu')), put(50, 'us'), put(60, 'eu')]);
    expect(await read(client, 2, 'first', { 'x-filter': 'total > 10' })).toEqual(['us50@500', 'eu60@501']);
    expect(await read(client, 1, 'first', { 'x-filter': 'total > 10', 'x-stream-filter': 'eu' })).toEqual([
      'eu60@501',
    ]);
  });

  it.each([
    [{ 'x-max-age': '7d' }, "'x-max-age'"],
    [{ 'x-max-age': 7 }, "'x-max-age'"],
    [{ 'x-max-age': '0s' }, "'x-max-age'"],
    [{ 'x-max-length': 5 }, "'x-max-length'"],
    [{ 'x-retry-delays': [5] }, "'x-retry-delays'"],
  ])('refuses the declaration %j', async (args, cause) => {
    const { client } = await scene();
    const reason = await refusal(client, () =>
      client.assertQueue('s', { arguments: { ...STREAM, ...args } }),
    );
    expect([reason.includes(cause), (await client.failure).code]).toEqual([true, 406]);
  });

  it('refuses a consumer whose arguments it cannot follow', async () => {
    const { channel, has } = await scene(STREAM);
    const starts = ['oldest', -1, 1.5, '1w', true, '2026-13-01T00:00Z', '2026-02-30T00:00Z'].map((from) => ({
      'x-stream-offset': from,
    }));
    for (const args of [
      ...starts,
      { 'x-filter': 'a = = 1' },
      { 'x-stream-filter': [1] },
      { 'x-retry-delays': [1] },
    ]) {
      const client = await channel();
      await client.prefetch(1);
      expect(await refusal(client, () => client.collect('q', { arguments: args }))).toContain(
        Object.keys(args)[0],
      );
      expect((await client.failure).code).toBe(406);
    }
    await has({ consumerCount: 0 });
  });

  it('holds a consumer to its concurrency, and refuses limits that only a queue can keep', async () => {
    const { client, channel, has } = await scene(STREAM);
    await fill(client, 5);
    await client.prefetch(10);
    const { next } = await client.collect('q', { arguments: { 'x-stream-offset': 0, 'x-concurrency': 2 } });
    for (const offset of range(3)) {
      const message = await next();
      expect(offsetOf(message)).toBe(offset);
      await has({ unackedCount: 2 });
      client.ack(message);
    }
    for (const name of ['x-rate-limit', 'x-key-rate-limit', 'x-max-active', 'x-key-max-active']) {
      const other = await channel();
      await other.prefetch(1);
      const reason = await refusal(other, () => other.collect('q', { arguments: { [name]: 1 } }));
      expect(reason).toContain('takes no limits');
    }
  });

  it('is the only type of queue whose consumers may have a filter', async () => {
    const { client } = await scene();
    const reason = await refusal(client, () => client.collect('q', { arguments: { 'x-filter': 'a = 1' } }));
    expect(reason).toContain("'x-filter': queue 'q' in vhost '/' is no stream");
  });

  it('gives no offset to a repeat, a rollback or a cancelled delay, and one to a delay when it is due', async () => {
    const { client, service, advance, reopen } = await scene(STREAM);
    await client.put('q', 'late', after(MINUTE));
    await client.put('q', 'never', after(MINUTE, { messageId: 'never' }));
    await client.put('q', 'once', headers({ 'x-dedup-id': 1 }));
    const inTransaction = await transactionalChannel(client);
    inTransaction.sendToQueue('q', Buffer.from('undone'));
    await inTransaction.rollback();
    inTransaction.sendToQueue('q', Buffer.from('committed'));
    await inTransaction.commit();
    const next = await reopen();
    await next.put('q', 'twice', headers({ 'x-dedup-id': 1 }));
    expect(await service.cancelDelayed('q', 'never')).toBe(1);
    await advance(MINUTE);
    await next.put('q', 'end');
    expect(await read(next, 4, 'first')).toEqual(['once@0', 'committed@1', 'late@2', 'end@3']);
  });

  it('reports a damaged message and reads past it, and its offset is not given again', async () => {
    const { client, runtime, channel, logs } = await scene(STREAM);
    for (const body of ['before', 'spoilt', 'after', 'spoilt too']) await client.put('q', body);
    await runtime.stop();
    const [file] = filesIn(runtime.dataDir, /285-.*\.data$/);
    for (const body of ['spoilt too', 'spoilt']) spoil(file!, body);
    await runtime.start();
    const next = await channel();
    // A reader that waits for the last offset has to be able to learn that it will not come.
    const { handle } = runtime.running!.topology.vhost('/').queue('q');
    expect(await handle.call(LOCATE_IN_STREAM, { from: 1 })).toMatchObject({ offset: 2 });
    expect(await handle.call(LOCATE_IN_STREAM, { from: 3 })).toMatchObject({ offset: 4 });
    await next.put('q', 'new');
    expect(await read(next, 3, 'first')).toEqual(['before@0', 'after@2', 'new@4']);
    expect(logs.join()).toContain('damaged');
  });

  it('takes dead letters, and delivers nothing while it is paused', async () => {
    const { client, service, has } = await scene(STREAM);
    await service.pause('q');
    await client.prefetch(5);
    const { next } = await client.collect('q');
    const toStream = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'q' };
    await client.assertQueue('source', { arguments: { 'x-max-length': 0, ...toStream } });
    await client.put('source', 'dead');
    await has({ nextOffset: 1, unackedCount: 0, paused: true });
    await service.resume('q');
    expect(labelOf(await next())).toBe('dead@0');
  });
});

it('a stream compiles a selection once, and forgets those that are idle or too many', () => {
  let nowMs = 0;
  const cache = new SelectorCache({ monotonicMs: () => nowMs });
  const selectorOf = (key: string) => cache.get({ keys: [{ key }] });
  const [idle, busy] = [selectorOf('idle'), selectorOf('busy')];
  for (; nowMs <= 2 * MINUTE; nowMs += 10_000) expect(selectorOf('busy')).toBe(busy);
  expect(selectorOf('idle')).not.toBe(idle);
  for (const index of range(25)) cache.get({ values: [String(index).padEnd(100_000)] });
  expect(selectorOf('busy')).not.toBe(busy);
});

describe('retention', () => {
  it('drops the oldest segments under a slow reader, who goes on from what is left', async () => {
    const { client, service, runtime } = await scene({ ...STREAM, 'x-max-length-bytes': 100_000 });
    await client.prefetch(1);
    const { next } = await client.collect('q');
    await client.put('q', 'first');
    const held = await next();
    await fill(client, 500, 1000);
    await eventually(async () => expect((await service.checkQueue('q')).messageCount).toBeLessThan(95));
    const { firstOffset, messageCount } = await service.checkQueue('q');
    expect([messageCount > 80, firstOffset! + messageCount]).toEqual([true, 501]);
    client.ack(held);
    expect(offsetOf(await next())).toBe(firstOffset);
    await client.deleteQueue('q');
    await eventually(() => expect(runtime.running!.context.memory).toMatchObject({ ready: 0, reading: 0 }));
  });

  it('drops nothing at a restart because its newest message has large headers', async () => {
    const { client, reopen, has } = await scene({ ...STREAM, 'x-max-length-bytes': 200_000 });
    await fill(client, 300, 50);
    await client.put('q', 'failed', headers({ stack: 'x'.repeat(8000) }));
    const next = await reopen();
    await fill(next, 300, 50);
    expect(await read(next, 1, 'first')).toEqual(['0@0']);
    await has({ firstOffset: 0, nextOffset: 601 });
  });

  it('empties a stream by age, which then numbers on through restarts', async () => {
    const { client, advance, reopen, has } = await scene({ ...STREAM, 'x-max-age': '1h' });
    await fill(client, 3);
    await advance(40 * MINUTE);
    await client.put('q', 'newer');
    await advance(19 * MINUTE);
    expect(await read(client, 1, 'first')).toEqual(['0@0']);
    await advance(2 * MINUTE);
    expect(await read(client, 1, 'first')).toEqual(['newer@3']);
    await reopen();
    await advance(HOUR);
    await has({ messageCount: 0, firstOffset: 4, nextOffset: 4 });
    await reopen();
    const next = await reopen();
    await next.put('q', 'again');
    expect(await read(next, 1, 'first')).toEqual(['again@4']);
  });

  it('follows a policy, which wins over the arguments unless it has a key of another type', async () => {
    const { client, advance, setPolicy, has } = await scene({ ...STREAM, 'x-max-age': '1h' });
    await setPolicy({ 'max-age': '1D' });
    await fill(client, 3);
    await advance(2 * HOUR);
    expect(await read(client, 1, 'first')).toEqual(['0@0']);
    await expect(setPolicy({ 'max-age': 'long' })).rejects.toThrow("invalid arg 'max-age'");
    await setPolicy({ 'max-age': '1D', 'message-ttl': 5 });
    await has({ messageCount: 0, firstOffset: 3 });
  });
});

describe("an operator's tools", () => {
  it('browse, count, export, back up and verify a stream', async () => {
    const { api, channel, clock, runtime } = await startManaged();
    const client = await channel();
    await client.assertQueue('q', { arguments: STREAM });
    await api.put('policies/%2F/kept', {
      pattern: '',
      'apply-to': 'streams',
      definition: { 'max-age': '1h' },
    });
    for (const count of [2, 3, 4]) {
      clock.skip(40 * MINUTE);
      await fill(client, count);
    }
    const figures = { type: 'stream', messages: 7, first_offset: 2, next_offset: 9, attention: [] };
    await eventually(async () => expect(await api.get('queues/%2F/q')).toMatchObject(figures));
    const { body: metrics } = await api.call('GET', '/metrics');
    expect(metrics).toContain('nestmq_queue_stream_first_offset{vhost="/",queue="q"} 2\n');

    const browse = async (query: string) => {
      const { items, next_after } = await api.get(`queues/%2F/q/messages?${query}`);
      return [items.map(({ offset }) => offset), next_after];
    };
    expect(await browse('limit=2')).toEqual([[2, 3], 4]);
    expect(await browse('from=5m&after=6')).toEqual([[6, 7, 8], null]);
    expect(await browse('from=5m&limit=1')).toEqual([[5], 6]);
    expect(await browse('id=5')).toEqual([[4], null]);
    expect(await api.status('GET', 'queues/%2F/q/messages?from=soon')).toBe(400);
    expect(await api.status('POST', 'queues/%2F/q/messages/delete', { ids: [5] })).toBe(400);
    expect(await api.status('DELETE', 'queues/%2F/q/contents')).toBe(400);
    const peek = await nestmq(['peek', 'q', '--from', '8'], { env: { NESTMQ_DATA_DIR: runtime.dataDir } })
      .exited;
    expect(peek.stdout).toMatch(/^offset\b.*\n8\b.*3\n$/);

    const other = await startManaged();
    await other.api.post('definitions', await api.get('definitions'));
    expect(await other.api.get('queues/%2F/q')).toMatchObject({
      type: 'stream',
      policy: 'kept',
      next_offset: 0,
    });

    const dataDir = join(temporaryDirectory(), 'copy');
    await api.post('broker/backup', { path: dataDir });
    const { stdout } = await nestmq(['verify', '--data-dir', dataDir]).exited;
    expect(stdout).toMatch(
      / 7 +0 +0 +7 {2}"\/" "q"\nThe stream "\/" "q" goes on at offset 9\.\nNothing is damaged/,
    );
    const restored = await (await startBroker({ dataDir }, { clock })).channel();
    await restored.put('q', 'new');
    expect(await read(restored, 2, 8)).toEqual(['3@8', 'new@9']);
  });
});

it('a STOMP client declares a stream, and reads it from an offset', async () => {
  const { portOf } = await startBroker({ stompPort: 0 });
  const client = await openStomp(portOf('stomp'));
  const destination = '/queue/q';
  for (const value of ['eu', 'us', 'eu'])
    await client.call(
      'SEND',
      { destination, ...STREAM, 'x-max-age': '1D', 'x-stream-filter-value': value },
      value,
    );
  const reading = {
    ack: 'client',
    'prefetch-count': 5,
    'x-stream-offset': 'offset=1',
    'x-stream-filter': 'eu,asia',
  };
  await client.call('SUBSCRIBE', { id: 1, destination, ...reading });
  expect(await client.message()).toMatchObject({ body: 'eu', headers: { 'x-stream-offset': '2' } });
});
