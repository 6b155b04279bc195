import { describe, expect, it } from '@jest/globals';
import type { SearchOptions } from '../../src/modules/broker/api/types.js';
import {
  LIST_REDRIVES,
  START_REDRIVE,
  STOP_REDRIVE,
} from '../../src/modules/broker/queues/features/dead-letters/redrive-operations.js';
import { until } from '../support/until.js';
import {
  after,
  bulky,
  consumeAll,
  headers,
  HOUR,
  MINUTE,
  range,
  scene,
  take,
  text,
  TO_DEAD,
} from './scene.js';

describe('a paused queue', () => {
  it('takes messages and acks but delivers nothing, over a restart, until it is resumed', async () => {
    const { client, service, has, reopen } = await scene();
    await client.put('q', 'held');
    const held = await (await client.collect('q')).next();
    await service.pause('q');
    await client.put('q', 'waiting');
    client.ack(held);
    await has({ paused: true, messageCount: 1, unackedCount: 0 });
    const reader = await reopen();
    await reader.assertQueue('q');
    const { next } = await reader.collect('q');
    expect(await reader.get('q')).toBe(false);
    await has({ paused: true, messageCount: 1 });
    await service.resume('q');
    expect(text(await next())).toBe('waiting');
  });

  it('still expires and limits its messages', async () => {
    const { client, service, advance, has } = await scene({ 'x-max-length': 1, ...TO_DEAD });
    await service.pause('q');
    for (const body of ['dropped', 'expired']) await client.put('q', body, { expiration: MINUTE });
    await advance(MINUTE);
    await has({ messageCount: 2 }, 'dead');
  });
});

describe('browsing and deleting', () => {
  it('tells the states apart, and deletes from all but a consumer', async () => {
    const { client, service, has } = await scene({ 'x-retry-delays': [HOUR] });
    for (const body of ['unsettled', 'retrying', 'ready']) await client.put('q', body, { messageId: 'same' });
    await client.put('q', 'delayed', after(HOUR, { messageId: 'same' }));
    await take(client);
    client.nack(await take(client));
    await has({ retryingCount: 1 });
    for (const state of ['unsettled', 'retrying', 'ready', 'delayed'] as const)
      expect((await service.browse('q', { state })).map(({ body }) => body.toString())).toEqual([state]);
    expect(await service.deleteMessage('q', 'same')).toBe(3);
    await has({ messageCount: 0, delayedCount: 0, retryingCount: 0, unackedCount: 1 });
  });

  it.each([
    ['persistent', () => true],
    ['transient', () => false],
    ['mixed', (index: number) => index % 3 === 0],
  ])('pages through a %s backlog on disk without disturbing it', async (kind, isPersistent) => {
    const { client, service, has, reopen } = await scene({ 'x-max-priority': 1 });
    await Promise.all(
      range(1200).map((index) =>
        client.put(
          'q',
          bulky(index),
          headers(
            { 'x-key': index % 400 },
            { persistent: isPersistent(index), messageId: `${index}`, priority: index % 2 },
          ),
        ),
      ),
    );
    const seen: Array<string | undefined> = [];
    for (
      let page, last = 0;
      (page = await service.browse('q', { after: last, limit: 250 })).length > 0;
      last = page.at(-1)!.sequence
    )
      seen.push(...page.map(({ properties }) => properties.messageId));
    expect(seen).toEqual(range(1200).map(String));
    expect((await service.browse('q', { key: '399' })).map(({ properties }) => properties.messageId)).toEqual(
      ['399', '799', '1199'],
    );
    const deleted = [0, 1, 900, 1199];
    for (const id of deleted) expect(await service.deleteMessage('q', `${id}`)).toBe(1);
    const reader = kind === 'persistent' ? await reopen() : client;
    await has({ messageCount: 1196 });
    const left = range(1200).filter((index) => !deleted.includes(index));
    expect(await consumeAll(reader, 1196)).toEqual(left.sort((a, b) => (b % 2) - (a % 2)).map(String));
  });

  it('deletes beside a consumer, and each message goes one way only', async () => {
    const { client, service, has } = await scene();
    await Promise.all(
      range(1500).map((index) =>
        client.put('q', bulky(index), { messageId: `${index % 2}`, persistent: index % 3 === 0 }),
      ),
    );
    const received = new Set<string>();
    await client.prefetch(20);
    await client.consume('q', (message) => (received.add(text(message!)), client.ack(message!)));
    const deleted = await service.deleteMessage('q', '1');
    await has({ messageCount: 0, unackedCount: 0 });
    expect(received.size + deleted).toBe(1500);
  });

  it('redrives a backlog on disk in order', async () => {
    const { client, service, has, reopen } = await scene({ 'x-message-ttl': HOUR, ...TO_DEAD });
    await Promise.all(range(1200).map((index) => client.put('q', bulky(index), { expiration: 0 })));
    await has({ messageCount: 1200 }, 'dead');
    expect(await service.redrive('dead')).toEqual({ redriven: 1200, skipped: 0 });
    expect(await consumeAll(await reopen(), 1200)).toEqual(range(1200).map(String));
    await has({ messageCount: 0 }, 'dead');
  });
});

describe("a message's number", () => {
  it.each([true, false])('is never given again (durable: %s)', async (durable) => {
    const { service, reopen } = await scene();
    const numbers: number[] = [];
    const passOne = async () => {
      await service.declareQueue('n', { durable });
      await service.publish('', 'n', 'x');
      numbers.push((await service.get('n', { noAck: true }))!.sequence);
    };
    for (const between of [
      () => service.deleteQueue('n'),
      reopen,
      () => service.deleteQueue('n').then(reopen),
    ]) {
      await passOne();
      await between();
    }
    await passOne();
    expect(numbers).toEqual([...new Set(numbers)].sort((left, right) => left - right));
  });
});

describe('a search', () => {
  it.each(['classic', 'stream'])(
    'of a %s queue ends its turns early, and refuses what it cannot decide',
    async (type) => {
      const { service } = await scene({ 'x-queue-type': type });
      const long = 'ab'.repeat(300);
      await Promise.all(
        range(30).map((index) =>
          service.publish('', 'q', `${long}ab${index}.`, { headers: { index, note: 'a'.repeat(1000) } }),
        ),
      );
      const found = async (options: SearchOptions) =>
        (await service.search('q', options)).map(({ properties }) => properties.headers!.index);
      const progress: number[][] = [];
      const costly = `note LIKE '%${'a'.repeat(40)}b' OR index IN (3, 29)`;
      expect(await found({ filter: costly, onProgress: (...counts) => progress.push(counts) })).toEqual([
        3, 29,
      ]);
      expect(progress.at(-1)).toEqual([30, 30]);
      expect(await found({ text: `${long}17.` })).toEqual([17]);
      expect(await found({ text: 'ab2', limit: 2 })).toEqual([2, 20]);
      await expect(found({ signal: AbortSignal.abort(new Error('enough')) })).rejects.toThrow('enough');

      await service.publish('', 'q', 'ab'.repeat(200_000));
      await expect(found({ text: `${long}c` })).rejects.toThrow('steps for one message');
    },
  );

  it('takes steps of a bounded size, and misses nothing between them', async () => {
    const { service } = await scene();
    await Promise.all(
      range(21_500).map((index) => service.publish('', 'q', `<${index}>`, { deliveryMode: 1 })),
    );
    const steps: number[] = [];
    const found = await service.search('q', { text: '000>', onProgress: (scanned) => steps.push(scanned) });
    expect(found.map(({ body }) => body.toString())).toEqual(range(21).map((index) => `<${index + 1}000>`));
    expect([steps[0] <= 21_000, steps.at(-1)]).toEqual([true, 21_500]);
  });
});

describe('a redrive in the background', () => {
  it('is joined by a repeat, can be stopped, and ends at a restart with each letter in one place', async () => {
    const { service, runtime, restart, ready } = await scene();
    const letters = range(2500).map(String);
    await Promise.all(
      letters.map((body) => service.publish('', 'dead', body, { headers: { 'x-original-queue': 'q' } })),
    );
    const dead = async () => (await runtime.broker()).topology.vhost('/').queue('dead').handle;
    const handle = await dead();
    const [{ id }, repeat] = await Promise.all([
      handle.call(START_REDRIVE, {}),
      handle.call(START_REDRIVE, {}),
    ]);
    expect(repeat.id).toBe(id);
    await handle.call(STOP_REDRIVE, { id });
    const stopped = await until(async () =>
      (await handle.call(LIST_REDRIVES, {})).find(({ endedAtMs }) => endedAtMs),
    );
    expect(stopped).toMatchObject({ state: 'stopped', done: (await ready()).length });
    expect(await ready('dead')).not.toEqual([]);

    await handle.call(START_REDRIVE, {});
    await new Promise(setImmediate);
    await restart();
    expect(await (await dead()).call(LIST_REDRIVES, {})).toEqual([]);
    expect([...(await ready()), ...(await ready('dead'))]).toEqual(letters);
  });
});
