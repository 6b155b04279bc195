// One replica of the app that kills.mjs runs. It places the orders that it is sent, and awards points for all.
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { z } from 'zod';
import { consumerOf, defineMessage, MqPublish, startApp } from './app.mjs';

const { url, typeorm, database } = JSON.parse(process.argv[2]);
const { DataSource } = await import(typeorm);
process.on('disconnect', () => process.exit());

const terms = {
  exchange: 'shop',
  schema: z.object({ id: z.uuid(), customer: z.int() }),
  orderKey: (order) => order.customer,
};
const OrderPlaced = defineMessage({ ...terms, routingKey: 'order.placed' });
const PointsAwarded = defineMessage({ ...terms, routingKey: 'points.awarded' });

/** Each kill uses up an attempt of the messages that were running. */
function recorder(table, message, ...decorators) {
  const options = { message, inbox: true, concurrency: 3, retry: { delaysMs: Array(50).fill(100) } };
  const record = async (order, _, manager) => {
    await manager.query(`INSERT INTO ${table} (id, customer) VALUES ('${order.id}', ${order.customer})`);
    return order;
  };
  return consumerOf(table, options, record, ...decorators);
}

const dataSource = await new DataSource({ ...database, poolSize: 14 }).initialize();
const { outbox } = await startApp({
  mq: { url },
  dataSource,
  controllers: [
    recorder('awards', OrderPlaced, MqPublish(PointsAwarded)),
    recorder('receipts', PointsAwarded),
  ],
});

function place({ number, customer, dawdles }, rollsBack) {
  const id = randomUUID();
  return dataSource.transaction(async (manager) => {
    await outbox.publish(manager, OrderPlaced, { id, customer });
    // But for the outbox's lock, another order of this customer could now get a later id and commit first.
    if (dawdles) await pause(10);
    // The customer's row stays locked until the commit, so its counter tells the order of the commits.
    await manager.query(`UPDATE customers SET placed = placed + 1 WHERE id = ${customer}`);
    await manager.query(
      `INSERT INTO orders SELECT ${number}, '${id}', id, placed FROM customers WHERE id = ${customer}`,
    );
    if (rollsBack) throw new RangeError('rolled back');
  });
}

async function placeOnce(order) {
  if (order.rollsBackFirst) await place(order, true).catch(() => undefined);
  // A replica that was killed may have committed it, and then its number is taken. MariaDB may report a deadlock.
  while (
    !(await place(order, false).then(
      () => true,
      () => false,
    ))
  ) {
    if ((await dataSource.query(`SELECT 1 FROM orders WHERE number = ${order.number}`)).length > 0) break;
  }
  process.send(order.number);
}

process.on('message', (order) => void placeOnce(order));
process.send('ready');
