import assert from 'node:assert/strict';
import { once } from 'node:events';
import { consumerOf, MqPublish, until } from './app.mjs';
import { addEffect, range } from './scene.mjs';

const AT_ONCE = { inbox: true, retry: { delaysMs: [0, 0, 0] } };

/** What the inbox does on every store. `test` hands each body a new scene. */
export function inboxContract(test, database) {
  test('a message has its effect once for each queue, and one without an id is dead-lettered', async (scene) => {
    const handler = (queue) =>
      consumerOf(queue, { inbox: true, concurrency: 4 }, (name, _, manager) =>
        addEffect(manager, `${queue}:${name}`),
      );
    const { mq, effects } = await scene.replica({ controllers: [handler('a'), handler('b')] });
    const ids = ['id', 'ID', 'id ', '😀', '😁', 'é'.repeat(127)];
    const all = [...ids, ...ids].map((messageId) => mq.publish('a', ids.indexOf(messageId), { messageId }));
    await Promise.all([...all, mq.publish('b', 0, { messageId: 'id' })]);
    await scene.broker.service.publish('', 'b', Buffer.from('1'));
    await mq.publish('b', 2, { messageId: 'a\0b' });
    await scene.broker.idle();
    assert.deepEqual((await effects()).sort(), [...range(6).map((n) => `a:${n}`), 'b:0']);
    const errors = (await scene.broker.messages('b.dlq')).map(({ headers }) => headers['x-error']);
    assert.match(errors.sort().join(), /has no id.*is not text/);
  });

  test('an attempt that throws, nacks or times out leaves neither an effect nor an event', async (scene) => {
    const handle = async (_, context, manager) => {
      const { attempt } = context;
      await addEffect(manager, attempt);
      await mq.publish('events', `published ${attempt}`, { orderKey: 'k' });
      await outbox.transaction((same) =>
        outbox.publish(same, 'events', `joined ${attempt}`, { orderKey: 'k' }),
      );
      if (attempt === 1) {
        context.ack();
        throw new Error('boom');
      }
      if (attempt === 2) context.nack();
      if (attempt === 3 && !context.signal.aborted) await once(context.signal, 'abort');
      return `returned ${attempt}`;
    };
    const options = { ...AT_ONCE, timeoutMs: 500 };
    const controllers = [consumerOf('a', options, handle, MqPublish({ queue: 'events', orderKey: 'k' }))];
    const { mq, outbox, effects } = await scene.replica({ controllers });
    await mq.publish('a', null);
    await until(async () => (await scene.payloads()).length === 3);
    assert.deepEqual(await scene.payloads(), ['published 4', 'joined 4', 'returned 4']);
    assert.deepEqual(await effects(), ['4']);
  });

  test('records are deleted once they have expired, and no others', async (scene) => {
    const on = await scene.connect();
    const rows = range(1_201).map((n) => `('a', '${n}', ${n === 0 ? Date.now() + 60_000 : n})`);
    await on.query(`INSERT INTO mq_inbox (queue, message_id, expires_at) VALUES ${rows.join()}`);
    const { mq, query } = await scene.replica({
      on,
      controllers: [consumerOf('b', AT_ONCE, () => undefined)],
    });
    await mq.publish('b', null);
    await scene.broker.idle();
    const left = await until(async () => {
      const records = await query('SELECT expires_at FROM mq_inbox ORDER BY queue');
      return records.length === 2 && records;
    });
    assert.deepEqual(
      left.map((row) => Math.round((row.expires_at - Date.now()) / 86_400_000) + 0),
      [0, 7],
    );
  });

  if (database.isServer) {
    test('more handlers than the pool has connections can each make a query beside their transaction', async (scene) => {
      const handle = async (n, _, manager) => {
        await query('SELECT 1');
        await addEffect(manager, n);
      };
      const { mq, effects, query } = await scene.replica({
        on: await scene.connect({ poolSize: 3 }),
        controllers: [consumerOf('a', { inbox: true, concurrency: 10 }, handle)],
      });
      await Promise.all(range(20).map((n) => mq.publish('a', n)));
      await scene.broker.idle();
      assert.equal((await effects()).length, 20);
    });

    for (const firstFails of [false, true]) {
      test(`two replicas that get a message at once have one effect, if the first ${firstFails ? 'fails' : 'commits'}`, async (scene) => {
        let calls = 0;
        const waiting =
          database.type === 'postgres'
            ? 'SELECT 1 FROM pg_locks WHERE NOT granted'
            : "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'INSERT%mq_inbox%'";
        const handle = async (_, __, manager) => {
          const call = ++calls;
          await addEffect(manager, call);
          if (call > 1) return;
          await until(async () => (await query(waiting)).length > 0);
          if (firstFails) throw new Error('boom');
        };
        const start = () =>
          scene.replica({ controllers: [consumerOf('a', { ...AT_ONCE, prefetch: 1 }, handle)] });
        const [{ mq, effects, query }] = [await start(), await start()];
        await Promise.all(range(2).map(() => mq.publish('a', null, { messageId: 'same' })));
        await until(async () => (await effects()).length > 0);
        await scene.broker.idle();
        assert.deepEqual([await effects(), calls], firstFails ? [['2'], 2] : [['1'], 1]);
      });
    }
  }

  if (database.type === 'postgres') {
    test('a handler that hides a failed statement is not acked, since its transaction cannot commit', async (scene) => {
      const handle = async (_, { attempt }, manager) => {
        await addEffect(manager, attempt);
        if (attempt === 1) await manager.query('SELECT 1 / 0').catch(() => undefined);
      };
      const { mq, effects } = await scene.replica({ controllers: [consumerOf('a', AT_ONCE, handle)] });
      await mq.publish('a', null);
      await until(async () => (await effects()).length > 0);
      assert.deepEqual(await effects(), ['2']);
    });
  }
}
