import { randomUUID } from 'node:crypto';
import { Injectable, Logger } from '@nestjs/common';
import { MqClient } from 'nestmq/client';
import { MqOutbox } from 'nestmq/typeorm';
import type { EntityManager } from 'typeorm';
import { OrderRow, type OrderState } from './entities.js';
import { OrderPaid, OrderPlaced, PaymentDue, ReserveStock } from './messages.js';
import type { Order } from './order.js';

/** SQLite has one connection, so its transactions go through `outbox.transaction`, which runs one at a time. */
@Injectable()
export class OrdersService {
  private readonly log = new Logger('Orders');

  constructor(
    private readonly mq: MqClient,
    private readonly outbox: MqOutbox,
  ) {}

  /** Rejects with `MqRemoteError` if the stock service has too few. */
  async place(details: Omit<Order, 'id'>): Promise<Order> {
    const order = { id: randomUUID().slice(0, 8), ...details };
    await this.mq.request(ReserveStock, order, { timeoutMs: 5_000 });
    // The row and both messages commit together, or none of them does.
    await this.outbox.transaction(async (manager: EntityManager) => {
      await manager.insert(OrderRow, { ...order, state: 'placed' });
      await this.outbox.publish(manager, OrderPlaced, order);
      await this.outbox.publish(manager, PaymentDue, order.id);
    });
    this.log.log(`Placed ${order.id}: ${order.quantity} x ${order.item}`);
    return order;
  }

  async pay(id: string): Promise<void> {
    await this.outbox.transaction(async (manager: EntityManager) => {
      const order = await this.conclude(manager, id, 'paid');
      if (order) await this.outbox.publish(manager, OrderPaid, order);
    });
  }

  /** Resolves with the order, unless it has been paid or has expired already. */
  async conclude(manager: EntityManager, id: string, state: OrderState): Promise<Order | undefined> {
    const { affected } = await manager.update(OrderRow, { id, state: 'placed' }, { state });
    if (!affected) return undefined;
    this.log.log(`Order ${id} is ${state}`);
    const { email, item, quantity } = await manager.findOneByOrFail(OrderRow, { id });
    return { id, email, item, quantity };
  }

  count(state: OrderState): Promise<number> {
    return this.outbox.transaction((manager: EntityManager) => manager.countBy(OrderRow, { state }));
  }

  stateOf(id: string): Promise<OrderState | undefined> {
    return this.outbox.transaction(
      async (manager: EntityManager) => (await manager.findOneBy(OrderRow, { id }))?.state,
    );
  }
}
