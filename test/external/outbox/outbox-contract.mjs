import assert from 'node:assert/strict';
import { MqHealthIndicator, until } from './app.mjs';
import { addEffect, range } from './scene.mjs';

/** What the outbox does on every store. `test` hands each body a new scene. */
export function outboxContract(test, database) {
  test('a committed event is published as it was given, and a rolled-back one never', async (scene) => {
    const { outbox, transaction, commit, effects, outside } = await scene.replica();
    const failing = transaction(async (manager) => {
      await addEffect(manager, 'lost');
      await outbox.publish(manager, 'events', 'lost');
      throw new Error('boom');
    });
    await assert.rejects(failing, /boom/);
    await assert.rejects(outbox.publish(outside, 'events', 'outside'), /of an open transaction/);
    await assert.rejects(outbox.publish(undefined, 'events', 'none'), /the manager must be/);
    await assert.rejects(commit('events', 1, { priority: 256 }), { outcome: 'not-sent' });

    const headers = { text: "é😀'?\\", bytes: Buffer.of(0, 255), table: { list: [1, true] } };
    const body = Buffer.from(range(256));
    const options = { headers, orderKey: '😀', priority: 3, properties: { correlationId: 'c' } };
    const { messageId } = await commit('events', body, options);
    await commit('events', Buffer.alloc(0), { orderKey: '😀', messageId });
    await outbox.flush();
    const [message, twin, ...others] = await scene.broker.messages('events');
    assert.deepEqual([message.body, twin.body.length, others], [body, 0, []]);
    const { 'x-dedup-id': _, ...received } = message.headers;
    assert.deepEqual(structuredClone(received), structuredClone({ ...headers, 'x-order-key': '😀' }));
    const { priority, correlationId } = message.properties;
    assert.deepEqual([message.properties.messageId, priority, correlationId], [messageId, 3, 'c']);
    assert.deepEqual(await effects(), []);
    assert.deepEqual(await outbox.backlog(), { count: 0, failed: 0, ageMs: 0 });
  });

  test('publishes that are under way when their transaction fails are not sent', async (scene) => {
    const { outbox, transaction, commit } = await scene.replica();
    await commit('events', 'first');
    for (const turns of [0, 5, 10, 15, 20, 30, 50]) {
      let publishes = Promise.resolve();
      const failing = transaction(async (manager) => {
        publishes = Promise.allSettled(
          range(3).map((n) => outbox.publish(manager, 'events', n, { orderKey: 'k' })),
        );
        for (const _ of range(turns)) await Promise.resolve();
        throw new Error('boom');
      });
      await assert.rejects(failing, /boom/);
      await publishes;
    }
    await outbox.flush();
    assert.deepEqual(await scene.payloads(), ['first']);
  });

  test('a refused event is kept, holds up only its key, and can be retried or dropped', async (scene) => {
    const { app, outbox, transaction, commit, logs } = await scene.replica();
    const { messageId } = await commit('missing-é', 'a', { orderKey: 'a' });
    await commit('never', 'b', { orderKey: 'b' });
    await transaction(async (manager) => {
      for (const n of range(45)) await outbox.publish(manager, 'events', `a${n}`, { orderKey: 'a' });
      await outbox.publish(manager, 'events', 'b0', { orderKey: 'b' });
      await outbox.publish(manager, 'events', 'A0', { orderKey: 'A' });
    });
    await outbox.flush();
    assert.deepEqual(await scene.payloads(), ['A0']);
    const [first, second] = await outbox.failed();
    assert.deepEqual(
      [first.messageId, first.routingKey, first.headers],
      [messageId, 'missing-é', { 'x-order-key': 'a' }],
    );
    assert.match(first.error, /there is no such queue/);
    assert.match(logs.join(), /kept in the outbox/);
    assert.deepEqual(
      (await outbox.failed({ after: first.id })).map(({ id }) => id),
      [second.id],
    );
    const { mq: health } = await app.get(MqHealthIndicator).isHealthy();
    assert.deepEqual([health.status, health.outbox.count, health.outbox.failed], ['up', 48, 2]);
    assert.ok(health.outbox.ageMs > 0 && health.outbox.ageMs <= Date.now() - first.createdAt);

    assert.deepEqual([await outbox.drop(second.id + 1), await outbox.retry(second.id + 1)], [false, false]);
    assert.deepEqual([await outbox.drop(second.id), await outbox.drop(second.id)], [true, false]);
    await outbox.flush();
    assert.equal(await outbox.retry(first.id), true);
    await outbox.flush();
    assert.ok((await outbox.failed())[0].attempts > first.attempts);
    await scene.broker.service.declareQueue('missing-é');
    await outbox.retry(first.id);
    await outbox.flush();
    assert.deepEqual(await scene.payloads('missing-é'), ['a']);
    assert.deepEqual(await scene.payloads(), ['A0', 'b0', ...range(45).map((n) => `a${n}`)]);
    assert.equal((await outbox.backlog()).count, 0);
  });

  test('events that are committed while the broker is away are sent once it is back', async (scene) => {
    const proxy = await scene.proxy();
    const { outbox, transaction, mq } = await scene.replica({ mq: { url: proxy.url } });
    await mq.publish('events', 'connected');
    proxy.close();
    await transaction((manager) =>
      Promise.all(range(1_100).map((n) => outbox.publish(manager, 'events', n, { orderKey: n % 500 }))),
    );
    await assert.rejects(outbox.flush({ timeoutMs: 0 }), /still has events to send/);
    proxy.server.listen(proxy.port, '127.0.0.1');
    await outbox.flush({ timeoutMs: 20_000 });
    const [, ...payloads] = await scene.payloads();
    const byKey = (a, b) => (a % 500) - (b % 500);
    assert.deepEqual(payloads.toSorted(byKey), range(1_100).toSorted(byKey));
    assert.deepEqual(await outbox.failed(), []);
  });

  test('an event that is sent again, after a crash before its removal, arrives once', async (scene) => {
    const { outbox, transaction, query } = await scene.replica();
    const { messageId } = await transaction(async (manager) => {
      const published = await outbox.publish(manager, 'events', 'once');
      await outbox.publish(manager, 'events', 'once');
      // The second row becomes what the first would be, had the relay not lived to remove it.
      await manager.query(
        'UPDATE mq_outbox SET envelope = (SELECT envelope FROM (SELECT envelope FROM mq_outbox ORDER BY id LIMIT 1) e)',
      );
      return published;
    });
    await outbox.flush();
    const ids = (await scene.broker.messages('events')).map(({ properties }) => properties.messageId);
    assert.deepEqual([ids, await query('SELECT id FROM mq_outbox')], [[messageId], []]);
  });

  if (database.hasReplicas) {
    test("several replicas keep the order of each key's commits", async (scene) => {
      const replicas = [await scene.replica(), await scene.replica(), await scene.replica()];
      const committed = [];
      await Promise.all(
        replicas.map(async ({ outbox }, index) => {
          for (const n of range(30)) {
            await outbox.transaction(async (manager) => {
              await outbox.publish(manager, 'events', `${n % 2}:${index}:${n}`, { orderKey: n % 2 });
              // The key is locked, so this is the order of the commits.
              committed.push(`${n % 2}:${index}:${n}`);
            });
          }
        }),
      );
      await replicas[0].outbox.flush();
      const byKey = (a, b) => a[0] - b[0];
      assert.deepEqual((await scene.payloads()).toSorted(byKey), committed.toSorted(byKey));
    });
  }

  if (database.isServer) {
    test('an open transaction holds up the publishers of its key, and neither other keys nor the relay', async (scene) => {
      const { outbox, transaction, commit } = await scene.replica();
      const [written, finish] = [scene.gate(), scene.gate()];
      const slow = transaction(async (manager) => {
        await outbox.publish(manager, 'events', 'slow', { orderKey: 'k' });
        written.open();
        await finish.opened;
      });
      await written.opened;
      const later = commit('events', 'later', { orderKey: 'k' });
      await transaction(async (manager) => {
        for (const n of range(10)) await outbox.publish(manager, 'events', n, { orderKey: 'other' });
        await outbox.publish(manager, 'missing', 'refused');
      });
      await outbox.flush();
      assert.deepEqual(await scene.payloads(), range(10));
      finish.open();
      await Promise.all([slow, later]);
      await outbox.flush();
      assert.deepEqual(await scene.payloads(), [...range(10), 'slow', 'later']);
    });

    test('a relay that loses its database in the middle of a turn goes on', async (scene) => {
      const proxy = await scene.proxy();
      const { outbox, commit, mq, query, logs } = await scene.replica({ mq: { url: proxy.url } });
      await mq.publish('events', 'connected');
      proxy.cut();
      await commit('events', 'in doubt');
      const holder =
        database.type === 'postgres'
          ? "SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND query LIKE '%envelope%' AND state <> 'active'"
          : "SELECT IS_USED_LOCK(MD5(CONCAT(DATABASE(), '`mq_outbox`'))) AS pid";
      const pid = await until(async () => (await query(holder))[0].pid);
      await query(database.type === 'postgres' ? `SELECT pg_terminate_backend(${pid})` : `KILL ${pid}`);
      proxy.heal();
      await outbox.flush({ timeoutMs: 20_000 });
      assert.deepEqual(await scene.payloads(), ['connected', 'in doubt']);
      assert.match(logs.join(), /The relay cannot use the database/);
    });
  }
}
