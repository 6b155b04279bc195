import 'reflect-metadata';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { type INestMicroservice, type LoggerService, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { AsyncMicroserviceOptions } from '@nestjs/microservices';
import { BrokerService, MqBrokerModule } from 'nestmq';
import { MqModule, MqRemoteError, MqTransport } from 'nestmq/client';
import { MqOutbox } from 'nestmq/typeorm';
import { DatabaseModule } from './database.module.js';
import { Mailer } from './mailer.js';
import { OrdersService } from './orders.service.js';
import { ShippingController } from './shipping.controller.js';
import { ShopModule } from './shop.module.js';

const folder = mkdtempSync(join(tmpdir(), 'nestmq-demo-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
// Free ports, so that the demo runs beside any other broker.
const [port, managementPort] = await Promise.all([freePort(), freePort()]);

@Module({
  imports: [
    MqBrokerModule.forRoot({ dataDir: join(folder, 'broker'), port, managementPort }),
    MqModule.forRoot({ url: `amqp://guest:guest@127.0.0.1:${port}` }),
    DatabaseModule.forRoot(join(folder, 'shop.db')),
    ShopModule,
  ],
})
class DemoModule {}

step('The shop starts, with the broker inside it');
let app = await start();
const orders = app.get(OrdersService);
const mailer = app.get(Mailer);

step('Three orders are published and consumed. One email fails, and is retried');
mailer.failuresToCome = 1;
const placed = [
  await orders.place({ email: 'ada@example.com', item: 'teapot', quantity: 1 }),
  await orders.place({ email: 'alan@example.com', item: 'mug', quantity: 4 }),
  await orders.place({ email: 'grace@example.com', item: 'kettle', quantity: 2 }),
];
await until(() => mailer.sent.length === placed.length);

step('The stock service answers a request, and turns this order down');
await orders.place({ email: 'ada@example.com', item: 'mug', quantity: 99 }).catch((error: unknown) => {
  if (!(error instanceof MqRemoteError)) throw error;
  say('Demo', `The caller hears: ${error.message}`);
});

step('Shipping is paused, so paid orders wait in its queue');
await app.get(BrokerService).pause('shipping');
for (const { id } of placed) await orders.pay(id);
await app.get(MqOutbox).flush();
await showWaiting(app);

step('The shop and its broker stop, and start again from the files');
await app.close();
app = await start();
await app.get(BrokerService).resume('shipping');
await until(async () => (await app.get(ShippingController).shipped()).length === placed.length);
say('Demo', `All ${placed.length} paid orders were still there after the restart`);

console.log(`\nConsole: http://127.0.0.1:${managementPort} (guest / guest)`);
if (process.stdout.isTTY) console.log('The shop keeps running for you to look at. Ctrl+C stops it.');
else await app.close();

async function start(): Promise<INestMicroservice> {
  const worker = await NestFactory.createMicroservice<AsyncMicroserviceOptions>(DemoModule, {
    inject: [MqTransport],
    useFactory: (strategy: MqTransport) => ({ strategy }),
    logger: briefLogger(),
  });
  MqModule.enableGracefulShutdown(worker);
  await worker.listen();
  return worker;
}

async function showWaiting(shop: INestMicroservice): Promise<void> {
  const { messageCount } = await shop.get(BrokerService).checkQueue('shipping');
  say('Demo', `${messageCount} orders wait in "shipping"`);
}

/** Leaves out Nest's lines about its own start, and stack traces. */
function briefLogger(): LoggerService {
  const write = (message: unknown, ...rest: unknown[]): void => {
    const source = String(rest.at(-1));
    if (!/^(NestFactory|InstanceLoader|NestMicroservice)$/.test(source)) say(source, String(message));
  };
  return { log: write, warn: write, error: write };
}

function step(title: string): void {
  console.log(`\n${title}`);
}

function say(source: string, line: string): void {
  console.log(`  ${source.padEnd(9)} ${line}`);
}

async function until(condition: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = AbortSignal.timeout(30_000);
  while (!(await condition())) await pause(20, undefined, { signal: deadline });
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const address = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return address.port;
}
