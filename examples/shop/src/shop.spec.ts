import 'reflect-metadata';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import type { INestMicroservice } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { MqModule, MqTransport } from 'nestmq/client';
import { TestBroker } from 'nestmq/testing';
import { MqOutbox } from 'nestmq/typeorm';
import { DatabaseModule } from './database.module.js';
import { Mailer } from './mailer.js';
import { PAYMENT_WINDOW_MS } from './order.js';
import { OrdersService } from './orders.service.js';
import { ReportsController } from './reports.controller.js';
import { ShippingController } from './shipping.controller.js';
import { ShopModule } from './shop.module.js';
import { StockController } from './stock.controller.js';

const MUGS = { email: 'ada@example.com', item: 'mug', quantity: 4 };
let broker: TestBroker;
let app: INestMicroservice;
let orders: OrdersService;

beforeEach(async () => {
  broker = await TestBroker.start();
  const module = await Test.createTestingModule({
    imports: [MqModule.forRoot({ url: broker.url }), DatabaseModule.forRoot(':memory:'), ShopModule],
  }).compile();
  app = module.createNestMicroservice({ strategy: module.get(MqTransport), logger: false });
  await app.listen();
  orders = app.get(OrdersService);
});

afterEach(async () => {
  await app.close();
  await broker.close();
});

/** A handler may write to the outbox, whose events lead to further handlers. */
async function settle() {
  const outbox = app.get(MqOutbox);
  await broker.idle();
  await outbox.flush();
  await broker.idle();
}

async function pass(durationMs: number) {
  await settle();
  await broker.advance(durationMs);
  await settle();
}

test('a paid order is confirmed and shipped, and does not expire', async () => {
  const { id } = await orders.place(MUGS);
  await orders.pay(id);
  await pass(PAYMENT_WINDOW_MS);
  expect(app.get(Mailer).sent).toEqual(['ada@example.com']);
  expect(await app.get(ShippingController).shipped()).toEqual([id]);
  expect(await orders.stateOf(id)).toBe('paid');
});

test('an order is turned down if there is too little stock, or it is invalid', async () => {
  await expect(orders.place({ ...MUGS, quantity: 11 })).rejects.toMatchObject({ details: { left: 10 } });
  await expect(orders.place({ ...MUGS, quantity: 0 })).rejects.toThrow('quantity must not be less than 1');
});

test('an unpaid order expires and frees its stock, even over a restart of the broker', async () => {
  const { id } = await orders.place(MUGS);
  await pass(PAYMENT_WINDOW_MS - 60_000);
  expect(app.get(StockController).available('mug')).toBe(6);

  await broker.restart();
  await pass(60_000);
  expect(await orders.stateOf(id)).toBe('expired');
  expect(app.get(StockController).available('mug')).toBe(10);
});

test('an email is retried until the mail server takes it', async () => {
  app.get(Mailer).failuresToCome = 2;
  await orders.place(MUGS);
  await pass(1_000);
  expect(app.get(Mailer).sent).toEqual([]);
  await pass(10_000);
  expect(app.get(Mailer).sent).toEqual(['ada@example.com']);
});

test('an email with no address is dead-lettered at once', async () => {
  await orders.place({ ...MUGS, email: 'ada' });
  await settle();
  const [letter] = await broker.messages('emails.dlq');
  expect(letter?.headers['x-error']).toBe('ada is not an address');
});

test('the paid orders are reported each night at two, in Berlin', async () => {
  await orders.pay((await orders.place(MUGS)).id);
  // The day on which the clocks go back has 25 hours.
  await pass(25 * 3_600_000);
  const [time, paid] = [...app.get(ReportsController).reports].at(-1)!;
  expect([time, paid]).toEqual([expect.stringMatching(/T0[01]:00:00.000Z$/), 1]);
});
