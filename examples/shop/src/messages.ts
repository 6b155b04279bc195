import { defineMessage } from 'nestmq/client';
import { z } from 'zod';
import { Order, PAYMENT_WINDOW_MS } from './order.js';

/** A queue gets the events of one order in the order of their commits. */
const orderEvent = { exchange: 'shop', schema: Order, orderKey: (order: Order) => order.id };

export const OrderPlaced = defineMessage({ ...orderEvent, routingKey: 'order.placed' });
export const OrderPaid = defineMessage({ ...orderEvent, routingKey: 'order.paid' });
export const OrderExpired = defineMessage({ ...orderEvent, routingKey: 'order.expired' });

export const ReserveStock = defineMessage({
  queue: 'stock.reserve',
  schema: Order,
  reply: z.object({ left: z.int() }),
});

/** Its payload is the order's id. */
export const PaymentDue = defineMessage({
  queue: 'payment-deadlines',
  schema: z.string(),
  delayMs: PAYMENT_WINDOW_MS,
});
