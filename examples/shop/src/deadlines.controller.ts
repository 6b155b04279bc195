import { Controller } from '@nestjs/common';
import { Payload } from '@nestjs/microservices';
import { MqConsumer, MqPublish } from 'nestmq/client';
import { MqManager } from 'nestmq/typeorm';
import { EntityManager } from 'typeorm';
import { OrderExpired, PaymentDue } from './messages.js';
import type { Order } from './order.js';
import { OrdersService } from './orders.service.js';

@Controller()
export class DeadlinesController {
  constructor(private readonly orders: OrdersService) {}

  /** The event commits with the order's new state. A paid order returns nothing, so nothing is published. */
  @MqConsumer('payment-deadlines', { message: PaymentDue, inbox: true })
  @MqPublish(OrderExpired)
  expire(@Payload() orderId: string, @MqManager() manager: EntityManager): Promise<Order | undefined> {
    return this.orders.conclude(manager, orderId, 'expired');
  }
}
