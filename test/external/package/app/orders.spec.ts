// Runs under Jest and under Vitest, with each one's globals.
import { keepNote } from './notes.js';
import { TestBroker } from 'nestmq/testing';
import { Inventory, Orders, startOrders } from './orders.js';
import { passThroughOutbox } from './outbox.js';

test('an app runs on TestBroker, over a restart', async () => {
  // These ports load the parts of the broker that are imported only when used.
  const broker = await TestBroker.start({ managementPort: 0, mqttPort: 0, stompWsPort: 0 });
  const app = await startOrders(broker.url);
  await app.get(Orders).create(1);
  await broker.idle();
  await broker.restart();
  await app.get(Orders).create(2);
  await broker.idle();
  expect(app.get(Inventory).allocated).toEqual([1, 2]);
  expect(await keepNote('beside the broker')).toBe('beside the broker');
  expect(await passThroughOutbox(broker.url, 'sent')).toBe('SENT');
  await app.close();
  await broker.close();
}, 60_000);
