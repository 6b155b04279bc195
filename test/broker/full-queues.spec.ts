import { describe, expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import { HOUR, range, scene, text, TO_DEAD } from './scene.js';

describe('a queue that dead-letters what its limit pushes out', () => {
  const labels = (from: number, to: number) => range(to).slice(from).map(String);

  it.each([{ 'x-max-length': 173 }, { 'x-max-length-bytes': 17_300 }])(
    'is at its limit when a burst is confirmed: %j',
    async (limit) => {
      const { client, ready } = await scene({ ...limit, ...TO_DEAD });
      await Promise.all(labels(0, 400).map((label) => client.put('q', label.padEnd(100))));
      expect((await client.checkQueue('q')).messageCount).toBe(173);
      expect([await ready('dead'), await ready()]).toEqual([labels(0, 227), labels(227, 400)]);
    },
  );

  it.each([
    [{}, 3],
    [{ 'x-max-priority': 9 }, 3],
    // A quorum queue drops nothing that a consumer can take.
    [{ 'x-queue-type': 'quorum' }, 1],
  ])('neither drops nor delivers while the disk is behind: %j', async (kind, dropped) => {
    const { client, runtime, ready } = await scene({ 'x-max-length': 5, ...kind, ...TO_DEAD });
    for (const label of labels(0, 5)) await client.put('q', label.padEnd(160_000));
    const { flow } = (await runtime.broker()).context;
    flow.setCongested(true);
    for (const label of labels(5, 8)) await client.put('q', label);
    const { all } = await client.collect('q');
    expect([(await client.checkQueue('q')).messageCount, all.length]).toEqual([7, 0]);
    flow.setCongested(false);
    await until(() => all.length === 8 - dropped);
    expect([await ready('dead'), all.map(text)]).toEqual([labels(0, dropped), labels(dropped, 8)]);
  });
});

describe('a redrive into a queue with a limit', () => {
  it.each([
    { 'x-max-length': 3 },
    { 'x-max-length-bytes': 3 },
    { 'x-max-length': 3, 'x-max-priority': 9 },
    { 'x-max-length': 3, 'x-overflow': 'reject-publish-dlx' },
    { 'x-max-length': 3, 'x-queue-type': 'quorum' },
  ])('moves what fits, and pushes nothing out: %j', async (limit) => {
    const { client, service, ready } = await scene({ ...limit, ...TO_DEAD });
    await client.put('q', 'h');
    const headers = { 'x-original-queue': 'q' };
    await Promise.all(
      range(5).map((priority) => client.put('dead', String(priority), { headers, priority })),
    );
    expect(await service.redrive('dead')).toEqual({ redriven: 2, skipped: 3 });
    expect([await ready(), await ready('dead')]).toEqual([
      ['h', '0', '1'],
      ['2', '3', '4'],
    ]);
  });
});

describe('full queues that dead-letter to one another', () => {
  async function onOneFanout(count: number, overflow: string) {
    const broker = await scene();
    const args = { 'x-max-length': 1, 'x-overflow': overflow, 'x-dead-letter-exchange': 'amq.fanout' };
    const names = range(count).map((index) => `full-${index}`);
    for (const name of names) await broker.service.declareQueue(name, { durable: false, arguments: args });
    for (const name of [...names, 'dead']) await broker.service.bind(name, 'amq.fanout', '');
    await broker.client.send('amq.fanout', '', 'first');
    return { ...broker, names };
  }

  it('send a refused publish on a bounded number of times', async () => {
    const { client, ready } = await onOneFanout(12, 'reject-publish-dlx');
    await expect(client.send('amq.fanout', '', 'second')).rejects.toThrow('nacked');
    const { length } = await ready('dead');
    expect(length).toBeGreaterThanOrEqual(2 + 12);
    expect(length).toBeLessThanOrEqual(2 + 2 * 12);
  });

  it('come to rest under drop-head, and say why', async () => {
    const { client, service, names, logs } = await onOneFanout(12, 'drop-head');
    await client.send('amq.fanout', '', 'second');
    const counts = () =>
      Promise.all(names.map(async (name) => (await service.checkQueue(name)).messageCount));
    await until(async () => (await counts()).every((count) => count === 1));
    expect((await service.checkQueue('dead')).messageCount).toBeLessThan(12 * 100);
    expect(logs).toContainEqual(expect.stringContaining('because they multiply'));
    const kept = await until(async () => {
      const letters = await Promise.all(names.map((name) => service.browse(`${name}.dlq`).catch(() => [])));
      return letters.flat()[0];
    });
    expect(JSON.stringify(kept)).toContain('because they multiply');
  });

  it('pass a message down a chain that is longer than one turn allows', async () => {
    const { client, service, has } = await scene();
    for (const index of range(50)) {
      const next = { ...TO_DEAD, 'x-dead-letter-routing-key': index < 49 ? `link-${index + 1}` : 'dead' };
      await service.declareQueue(`link-${index}`, {
        durable: false,
        arguments: { ...next, 'x-max-length': 0 },
      });
    }
    await client.put('link-0', 'x');
    await has({ messageCount: 1 }, 'dead');
  });
});

describe('many messages', () => {
  it('are listed in order, however they are spread over priorities', async () => {
    const { client, ready } = await scene({ 'x-max-priority': 255 });
    const priorityOf = (index: number) => (index < 1500 ? 0 : index % 200);
    await Promise.all(
      range(2500).map((index) =>
        client.put('q', String(index), { priority: priorityOf(index), persistent: index % 3 > 0 }),
      ),
    );
    expect(await ready()).toEqual(range(2500).map(String));
  });

  it('fall due in order when their delays are scattered, but for those that were cancelled', async () => {
    const { client, service, clock, advance, ready } = await scene();
    const startMs = clock.wallMs() + HOUR;
    const turns = range(200).map((index) => (index * 77) % 200);
    const options = (turn: number) => ({
      messageId: String(turn),
      headers: { 'x-deliver-at': startMs + 5 * turn },
    });
    await Promise.all(turns.map((turn) => client.put('q', String(turn), options(turn))));
    await advance(startMs + 20 - clock.wallMs());
    const cancelled = await service.cancelDelayed('q', '199');
    await advance(HOUR);
    expect(await ready()).toEqual(range(200 - cancelled).map(String));
  });
});
