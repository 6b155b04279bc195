import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { z } from 'zod';
import { defineMessage, mqOutboxEntities, until } from './app.mjs';
import { range } from './scene.mjs';

/** What is particular to TypeORM, on each of its databases. `test` hands each body a new scene. */
export function typeOrmContract(test, { type, typeorm }) {
  const entities = () => mqOutboxEntities(typeorm.EntitySchema, type);

  test('the migration makes what the entities describe, and is not reverted over unsent events', async (scene) => {
    if (type === 'postgres') await (await scene.connect()).query('CREATE SCHEMA "odd?"');
    const place = { entityPrefix: 'app_', ...(type === 'postgres' && { schema: 'odd?' }) };
    const on = await scene.connect({ ...place, entities: entities() });
    const { upQueries } = await on.dataSource.driver.createSchemaBuilder().log();
    assert.deepEqual(upQueries, []);
    const { outbox, commit, stop } = await scene.replica({ on });
    await commit('missing', 1, { orderKey: 'k' });
    await outbox.flush();
    await assert.rejects(on.dataSource.undoLastMigration(), /has events that were not sent/);
    await outbox.drop((await outbox.failed())[0].id);
    await stop();
    await on.dataSource.undoLastMigration();
    await assert.rejects(scene.replica({ on }), /cannot read its table.*Has its migration run/);

    await on.dataSource.synchronize();
    const synchronized = await scene.replica({ on });
    await synchronized.commit('events', 2, { orderKey: 'k' });
    await synchronized.outbox.flush();
    assert.deepEqual(await scene.payloads(), [2]);
  });

  test('a savepoint that is rolled back takes its events with it, and none is sent before the commit', async (scene) => {
    const { outbox, transaction, mq } = await scene.replica();
    const failing = transaction(async (manager) => {
      await manager.transaction((inner) => outbox.publish(inner, 'events', 'released'));
      await mq.publish('events', 'direct');
      await mq.publish('events', 'direct');
      throw new Error('boom');
    });
    await assert.rejects(failing, /boom/);
    await transaction(async (manager) => {
      const inner = manager.transaction(async (nested) => {
        await outbox.publish(nested, 'events', 'undone');
        throw new Error('boom');
      });
      await assert.rejects(inner, /boom/);
      await outbox.publish(manager, 'events', 'kept');
    });
    await outbox.flush();
    assert.deepEqual(await scene.payloads(), ['direct', 'direct', 'kept']);
  });

  test('a publish that is not awaited shares the fate of the transaction or savepoint that it was called in', async (scene) => {
    const { outbox, transaction } = await scene.replica();
    const Slow = defineMessage({ queue: 'events', schema: z.string().refine(() => pause(20, true)) });
    const start = (manager, name) =>
      void outbox.publish(manager, Slow, name, { orderKey: 'k' }).catch(() => undefined);
    await transaction(async (manager) => {
      start(manager, 'before');
      const inner = manager.transaction(async (nested) => {
        start(nested, 'undone');
        throw new Error('boom');
      });
      await assert.rejects(inner, /boom/);
      await outbox.publish(manager, 'events', 'after', { orderKey: 'k' });
      start(manager, 'last');
    });
    await outbox.flush();
    assert.deepEqual(await scene.payloads(), ['before', 'after', 'last']);
  });

  if (type === 'postgres') {
    test('a commit that fails takes with it the publishes that were not awaited', async (scene) => {
      const { outbox, transaction, query, commit } = await scene.replica();
      await commit('events', 'first');
      await query('CREATE TABLE seats (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
      let publishes = Promise.resolve();
      const failing = transaction(async (manager) => {
        await manager.query('INSERT INTO seats VALUES (1), (1)');
        const oneByOne = async () => {
          for (const n of range(5)) await outbox.publish(manager, 'events', n);
        };
        publishes = Promise.allSettled([
          ...range(3).map((n) => outbox.publish(manager, 'events', n)),
          oneByOne(),
        ]);
      });
      await assert.rejects(failing, /duplicate key/);
      await publishes;
      await outbox.flush();
      assert.deepEqual(await scene.payloads(), ['first']);
    });
  }

  test('a flush that meets the end of a turn leaves no sent event in the table', async (scene) => {
    const { outbox, commit, query, dataSource } = await scene.replica();
    const flushed = scene.gate();
    let isFlushing = false;
    dataSource.subscribers.push({
      beforeQuery({ query: sql }) {
        if (isFlushing || !/(UPDATE|DELETE).*mq_outbox\b/.test(sql)) return;
        isFlushing = true;
        void outbox.flush().then(flushed.open);
      },
    });
    await commit('events', 1);
    await flushed.opened;
    assert.deepEqual(await query('SELECT id FROM mq_outbox'), []);
  });

  test('the relay keeps up with transactions that follow each other without a gap', async (scene) => {
    const { outbox, transaction, mq } = await scene.replica();
    let committed = 0;
    for (let n = 0, arrived = 0; arrived < 10; n++) {
      assert.ok(n < 2_000, 'the relay never had a turn');
      await transaction(async (manager) => {
        await outbox.publish(manager, 'events', n, { orderKey: 'k' });
        await mq.publish('nowhere', null, { allowUnrouted: true });
        arrived = (await scene.payloads()).length;
        if (n % 2 === 1) throw new Error('boom');
        committed++;
      }).catch((error) => assert.equal(error.message, 'boom'));
    }
    await outbox.flush();
    assert.deepEqual(
      await scene.payloads(),
      range(committed).map((n) => 2 * n),
    );
  });

  test('a commit wakes the relay, and an idle one makes a single query at each poll', async (scene, t) => {
    const on = await scene.connect();
    const queries = t.mock.method(on.dataSource.logger, 'logQuery').mock;
    // The relay's poll comes only when the test says so.
    const polls = [];
    const { setTimeout } = globalThis;
    t.mock.method(globalThis, 'setTimeout', (callback, ms, ...rest) =>
      ms === 1_000 && new Error().stack.includes('relay.js')
        ? (polls.push(callback), setTimeout(() => undefined))
        : setTimeout(callback, ms, ...rest),
    );
    const { commit, outbox } = await scene.replica({ on });
    for (const n of range(3)) {
      await commit('events', n);
      await until(async () => (await scene.payloads()).length > n);
    }
    await until(async () => (await outbox.backlog()).count === 0);
    await until(async () => {
      const count = polls.length;
      queries.resetCalls();
      polls.at(-1)();
      await until(() => polls.length > count);
      return queries.callCount() === 1;
    }, 2_000);
  });
}
