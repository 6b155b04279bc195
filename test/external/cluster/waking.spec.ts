import { describe, expect, it } from '@jest/globals';
import { SystemClock } from '../../../src/common/system-clock.js';
import { LEASE_MS } from '../../../src/modules/cluster/leases.js';
import { transactionalChannel } from '../../broker/scene.js';
import { until } from '../../support/until.js';
import { HERE, startNode } from './in-process-nodes.js';
import { useServer } from './local-cluster.js';

const server = useServer({ standby: false });

/** The clock of a process that wakes from a pause, and reads its input before its timers run. */
class WakingClock extends SystemClock {
  private pausedMs = 0;
  private overdue: Array<() => void> | undefined;

  override monotonicMs() {
    return super.monotonicMs() + this.pausedMs;
  }

  override setTimer(delayMs: number, callback: () => void) {
    let isCancelled = false;
    const fire = () => isCancelled || callback();
    const timer = super.setTimer(delayMs, () => (this.overdue ? this.overdue.push(fire) : fire()));
    return { cancel: () => ((isCancelled = true), timer.cancel()) };
  }

  holdTimers() {
    this.overdue = [];
  }

  skip(durationMs: number) {
    this.pausedMs += durationMs;
  }

  runTimers() {
    const overdue = this.overdue ?? [];
    this.overdue = undefined;
    for (const fire of overdue) fire();
  }
}

describe('a node that wakes from a pause as long as its lease', () => {
  it.each(['its own client', 'another node'])(
    'takes no message from %s until it has renewed the lease',
    async (source) => {
      const { url } = await server.newDatabase();
      const clock = new WakingClock();
      const a = await startNode('a', url, {}, { clock });
      const b = await startNode('b', url);
      const consumer = await a.channel();
      const publisher = await (source === 'another node' ? b : a).channel();
      await consumer.assertQueue('orders', { arguments: HERE });
      await publisher.put('orders', 'before');
      expect(await consumer.drain('orders')).toEqual(['before']);

      clock.holdTimers();
      let confirmed;
      try {
        clock.skip(LEASE_MS);
        confirmed = Promise.all(['one', 'two'].map((body) => publisher.put('orders', body)));
        await until(() => a.hasLogged('Publishers are blocked'));
        expect(await consumer.drain('orders')).toEqual([]);
      } finally {
        clock.runTimers();
      }
      await confirmed;
      expect(await consumer.drain('orders')).toEqual(['one', 'two']);
    },
  );

  it('answers no operation, for itself or another node, until it has renewed the lease', async () => {
    const { url } = await server.newDatabase();
    const clock = new WakingClock();
    const nodes = [await startNode('a', url, {}, { clock }), await startNode('b', url)];
    await (await nodes[0]!.channel()).assertQueue('orders', { arguments: HERE });
    await (await nodes[1]!.channel()).put('orders', 'm');
    const lookUp = () => Promise.allSettled(nodes.map(({ service }) => service.getJob('orders', 'j')));

    clock.holdTimers();
    try {
      clock.skip(LEASE_MS);
      const refused = { reason: { code: 'RESOURCE_ERROR', message: expect.stringContaining('its lease') } };
      expect(await lookUp()).toMatchObject([refused, refused]);
    } finally {
      clock.runTimers();
    }
    await until(async () => (await lookUp()).every(({ status }) => status === 'fulfilled'));
  });

  it('starts no reader of its stream until it has renewed the lease, since the end may have moved', async () => {
    const { url } = await server.newDatabase();
    const clock = new WakingClock();
    const a = await startNode('a', url, {}, { clock });
    const [client, other] = [await a.channel(), await a.channel()];
    await client.assertQueue('history', { arguments: { 'x-queue-type': 'stream' } });
    await client.put('history', 'one');
    await client.prefetch(1);

    clock.holdTimers();
    let reading;
    let hasStarted = false;
    try {
      clock.skip(LEASE_MS);
      reading = client.collect('history', { arguments: { 'x-stream-offset': 'last' } });
      void reading.then(() => (hasStarted = true));
      await until(() => a.hasLogged('Publishers are blocked'));
      expect(await other.checkQueue('history')).toMatchObject({ consumerCount: 0 });
      expect(hasStarted).toBe(false);
    } finally {
      clock.runTimers();
    }
    expect((await (await reading).next()).content.toString()).toBe('one');
  });

  it('delivers nothing of a transaction that is committed after the lease has ended', async () => {
    const { name, url } = await server.newDatabase();
    const clock = new WakingClock();
    const a = await startNode('a', url, {}, { clock });
    const consumer = await a.channel();
    await consumer.assertQueue('orders');
    const { all } = await consumer.collect('orders');
    const publisher = await transactionalChannel(consumer);
    publisher.sendToQueue('orders', Buffer.from('late'));
    await publisher.checkQueue('orders');

    clock.holdTimers();
    let outcome;
    try {
      await server.postgres.query('UPDATE nodes SET epoch = NULL; DELETE FROM leases', undefined, name);
      clock.skip(LEASE_MS);
      outcome = publisher.commit().catch((error: Error) => error);
      await until(() => all.length > 0 || a.hasLogged('Publishers are blocked'));
    } finally {
      clock.runTimers();
    }
    expect(await outcome).toBeInstanceOf(Error);
    expect(all).toEqual([]);
  });
});
