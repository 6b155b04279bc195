import { Controller } from '@nestjs/common';
import { Payload, RpcException } from '@nestjs/microservices';
import { MqConsumer } from 'nestmq/client';
import { OrderExpired, ReserveStock } from './messages.js';
import { Order } from './order.js';

const ON_THE_SHELF = 10;

@Controller()
export class StockController {
  /** By order, so that a message that comes twice changes nothing the second time. */
  private readonly reservations = new Map<string, Order>();

  @MqConsumer('stock.reserve', { message: ReserveStock })
  reserve(@Payload() order: Order): { left: number } {
    const left = this.available(order.item);
    if (!this.reservations.has(order.id) && order.quantity > left) {
      throw new RpcException({ message: `only ${left} x ${order.item} left`, left });
    }
    this.reservations.set(order.id, order);
    return { left: this.available(order.item) };
  }

  @MqConsumer('stock.release', { message: OrderExpired })
  release(@Payload() order: Order): void {
    this.reservations.delete(order.id);
  }

  available(item: string): number {
    const reserved = [...this.reservations.values()].filter((order) => order.item === item);
    return reserved.reduce((left, { quantity }) => left - quantity, ON_THE_SHELF);
  }
}
