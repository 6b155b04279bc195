import { Controller } from '@nestjs/common';
import { Payload } from '@nestjs/microservices';
import { MqConsumer, MqReject } from 'nestmq/client';
import { Mailer } from './mailer.js';
import { OrderPlaced } from './messages.js';
import { Order } from './order.js';

@Controller()
export class EmailsController {
  constructor(private readonly mailer: Mailer) {}

  /**
   * The mail server takes 20 a second, from all instances together. If the mailer throws, this runs again after
   * 1 s, 10 s and 60 s.
   */
  @MqConsumer('emails', { message: OrderPlaced, concurrency: 5, rate: { max: 20, perMs: 1_000 } })
  async confirm(@Payload() order: Order): Promise<void> {
    if (!order.email.includes('@')) throw new MqReject(`${order.email} is not an address`);
    await this.mailer.send(order.email, `Your order ${order.id}`);
  }
}
