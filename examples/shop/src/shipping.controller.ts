import { Controller, Logger } from '@nestjs/common';
import { Payload } from '@nestjs/microservices';
import { MqConsumer } from 'nestmq/client';
import { MqManager, MqOutbox } from 'nestmq/typeorm';
import { EntityManager } from 'typeorm';
import { Shipment } from './entities.js';
import { OrderPaid } from './messages.js';
import { Order } from './order.js';

@Controller()
export class ShippingController {
  private readonly log = new Logger('Shipping');

  constructor(private readonly outbox: MqOutbox) {}

  /** The inbox skips a message that comes again, so an order is shipped once. */
  @MqConsumer('shipping', { message: OrderPaid, inbox: true })
  async ship(@Payload() order: Order, @MqManager() manager: EntityManager): Promise<void> {
    await manager.insert(Shipment, { orderId: order.id });
    this.log.log(`Shipped ${order.id}: ${order.quantity} x ${order.item}`);
  }

  async shipped(): Promise<string[]> {
    const shipments = await this.outbox.transaction((manager: EntityManager) => manager.find(Shipment));
    return shipments.map(({ orderId }) => orderId);
  }
}
