import { once } from 'node:events';
import { expect, it } from '@jest/globals';
import { consumerOf, startApp } from '../../client/app.js';
import { eventually, until } from '../../support/until.js';
import { HERE, startNode } from './in-process-nodes.js';
import { useServer } from './local-cluster.js';

const server = useServer({ standby: false });

it('jobs are watched, cancelled and joined from other nodes, and outlive the node of their queue', async () => {
  const { url } = await server.newDatabase();
  const [a, b] = [await startNode('a', url), await startNode('b', url)];
  await a.service.declareQueue('far', { arguments: HERE });
  for (const name of ['near', 'merge']) await b.service.declareQueue(name, { arguments: HERE });
  const { mq } = await startApp({ url: b.runtime.url });

  let hasStopped = false;
  const long = await mq.enqueue('far', 'long');
  const first = await mq.subscribe(
    'far',
    async (_payload, context) => {
      context.progress('begun');
      await once(context.signal, 'abort');
      hasStopped = true;
    },
    { declare: false },
  );
  await eventually(async () =>
    expect(await long.status()).toMatchObject({ state: 'active', progress: 'begun' }),
  );
  expect(await long.cancel()).toBe(true);
  await until(() => hasStopped);
  await first.unsubscribe();

  const children = Array.from({ length: 10_000 }, (_, page) => ({
    queue: page % 2 ? 'far' : 'near',
    payload: page,
  }));
  const { after, children: jobs } = await mq.enqueueAll(children, { after: { queue: 'merge', payload: {} } });
  const results = Promise.all([after.result(), jobs.at(-1)!.result()]);
  let merges = 0;
  await mq.subscribe(
    'merge',
    async (_payload, context) => {
      let sum = 0;
      merges++;
      for await (const { result } of context.children<number>()) sum += result!;
      return sum;
    },
    { declare: false },
  );
  for (const queue of ['far', 'near'])
    await mq.subscribe(queue, (page) => page, { declare: false, concurrency: 100 });
  await jobs[101]!.result();
  await a.runtime.close();
  expect([await results, merges]).toEqual([[(9999 * 10_000) / 2, 9999], 1]);
  expect(await long.status()).toMatchObject({ state: 'cancelled' });
});

it("a boot is warned of its app's schedule that no decorator names, on another node", async () => {
  const { url } = await server.newDatabase();
  const [a, b] = [await startNode('a', url), await startNode('b', url)];
  const controllers = [consumerOf('reports', { schedule: { cron: '0 2 * * *' } })];
  await (await startApp({ url: a.runtime.url, name: 'shop' }, { controllers })).app.close();
  for (const { runtime } of [a, b]) {
    const { logs } = await startApp({ url: runtime.url, name: 'shop' });
    await until(() => logs.length > 0);
    expect(logs).toEqual([expect.stringContaining('The schedule "default" of the queue "reports"')]);
  }
});
