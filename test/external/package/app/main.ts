// The main job with the broker embedded. A first run publishes an order, and a second handles it:
// main.js publish|handle PORT MANAGEMENT_PORT CONSOLE_STATUS
import 'reflect-metadata';
import { keepNote } from './notes.js';
import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { BrokerService, MqBrokerModule } from 'nestmq';
import { Inventory, Orders, startOrders } from './orders.js';
import { passThroughOutbox } from './outbox.js';

const [step, port, managementPort, consoleStatus] = process.argv.slice(2);

async function main() {
  const app = await startOrders(`amqp://127.0.0.1:${port}`, [
    MqBrokerModule.forRoot({ port: Number(port), managementPort: Number(managementPort), dataDir: 'data' }),
  ]);
  if (step === 'publish') {
    await app.get(BrokerService).pause('inventory');
    await app.get(Orders).create(7);
    await checkManagement(`http://127.0.0.1:${managementPort}`);
    assert.equal(await keepNote('beside the broker'), 'beside the broker');
    assert.equal(await passThroughOutbox(`amqp://127.0.0.1:${port}`, 'sent'), 'SENT');
  } else {
    await app.get(BrokerService).resume('inventory');
    while (app.get(Inventory).allocated.length === 0) await pause(10);
    assert.deepEqual(app.get(Inventory).allocated, [7]);
  }
  await app.close();
}

async function checkManagement(url: string) {
  const headers = { authorization: `Basic ${btoa('guest:guest')}` };
  const queue = await fetch(`${url}/api/queues/%2F/inventory/`, { headers });
  assert.equal(((await queue.json()) as { messages: number }).messages, 1);
  assert.equal((await fetch(`${url}/api/queues/%2F/absent`, { headers })).status, 404);
  assert.equal((await fetch(`${url}/api/overview`)).status, 401);
  assert.equal((await fetch(url)).status, Number(consoleStatus));
}

void main();
