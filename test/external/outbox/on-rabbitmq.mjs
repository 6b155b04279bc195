// The outbox and the inbox on RabbitMQ: node on-rabbitmq.mjs URL. It needs only the packages of the repository's root.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { consumerOf, MqOutboxMigration, startApp, until } from './app.mjs';

const { DataSource } = createRequire(new URL('../../../package.json', import.meta.url))('typeorm');
const dataSource = new DataSource({ type: 'sqlite', database: ':memory:', migrations: [MqOutboxMigration] });
await (await dataSource.initialize()).runMigrations();

const queue = `outbox-${randomUUID()}`;
const seen = [];
const handle = (payload, { headers }) => void seen.push([payload, headers['x-dedup-id']]);
const { app, outbox } = await startApp({
  mq: { url: process.argv[2] },
  dataSource,
  controllers: [consumerOf(queue, { inbox: true }, handle)],
});
try {
  await outbox.transaction(async (manager) => {
    for (const option of ['orderKey', 'dedupId', 'delayMs'])
      await assert.rejects(
        outbox.publish(manager, queue, 0, { [option]: 1 }),
        new RegExp(`${option} needs NestMQ`),
      );
    assert.deepEqual(await manager.query('SELECT id FROM mq_outbox'), []);
    for (const payload of ['first', 'repeat'])
      await outbox.publish(manager, queue, payload, { messageId: 'same' });
    await outbox.publish(manager, queue, 'last');
    await outbox.publish(manager, `${queue}-missing`, 'refused');
  });
  await outbox.flush();
  await until(() => seen.length === 2);
  assert.deepEqual(seen, [
    ['first', undefined],
    ['last', undefined],
  ]);
  assert.match((await outbox.failed())[0].error, /there is no such queue/);
  console.log('The outbox and the inbox work on RabbitMQ');
} finally {
  await app.close();
  await dataSource.destroy();
}
