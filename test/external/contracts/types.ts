// The compiler is this file's test: it refuses each line under a @ts-expect-error, and no other. Nothing here runs.
import { applyDecorators, UseGuards } from '@nestjs/common';
import { Ctx, Payload, type RmqContext } from '@nestjs/microservices';
import { type } from 'arktype';
import { IsString } from 'class-validator';
import {
  defineMessage,
  MqClient,
  MqConsumer,
  type MqConsumerOptions,
  MqContext,
  type MqJob,
  type MqPayload,
  MqPublish,
} from 'nestmq/client';
import type { MqOutbox } from 'nestmq/typeorm';
import { type Observable, of } from 'rxjs';
import type { EntityManager } from 'typeorm';
import * as v from 'valibot';
import { z } from 'zod';

type Same<Left, Right> =
  (<T>() => T extends Left ? 1 : 2) extends <T>() => T extends Right ? 1 : 2 ? true : false;
declare function same<Left, Right>(proof: Same<Left, Right>): void;
declare const mq: MqClient;

export class Note {
  @IsString() text!: string;
}

export const Placed = defineMessage({
  exchange: 'shop',
  routingKey: 'order.placed',
  schema: z.object({ id: z.string(), total: z.string().transform(Number) }),
  orderKey: (order) => order.total.toFixed(),
});
export const Quote = defineMessage({
  queue: 'quotes',
  schema: v.object({ sku: v.string() }),
  reply: v.pipe(v.string(), v.transform(Number)),
});
export const Counted = defineMessage({ queue: 'counts', schema: type({ count: 'string.numeric.parse' }) });
export const Noted = defineMessage({ exchange: 'notes', routingKey: (note) => note.text, schema: Note });

type Order = MqPayload<typeof Placed>;
same<Order, { id: string; total: number }>(true);
same<MqPayload<typeof Counted>, { count: number }>(true);
same<MqPayload<typeof Noted>, Note>(true);

// @ts-expect-error The payload has no such field.
defineMessage({ queue: 'q', schema: Note, orderKey: (note) => note.customerId });
// @ts-expect-error A contract has one address.
defineMessage({ queue: 'q', exchange: 'e', schema: Note });
// @ts-expect-error This is no schema.
defineMessage({ queue: 'q', schema: { text: 'string' } });

export async function publishing() {
  await mq.publish(Placed, { id: 'a', total: '1' }, { delayMs: 1 });
  await mq.publish(Counted, { count: '1' });
  await mq.publish(Noted, { text: 'a' });
  // @ts-expect-error A publisher gives the schema's input.
  await mq.publish(Placed, { id: 'a', total: 1 });
  // @ts-expect-error A field is missing.
  await mq.publish(Placed, { id: 'a' });
  // @ts-expect-error The same holds for valibot,
  await mq.publish(Quote, { sku: 1 });
  // @ts-expect-error for arktype,
  await mq.publish(Counted, { count: 1 });
  // @ts-expect-error and for a class.
  await mq.publish(Noted, { text: 1 });
  // @ts-expect-error The payload does not widen the contract.
  await mq.publish(Noted, {} as unknown);

  const price = await mq.request(Quote, { sku: 'a' });
  same<typeof price, number>(true);
  // @ts-expect-error The request is wrong.
  await mq.request(Quote, { id: 'a' });
  // @ts-expect-error A caller gets the output of the reply's schema.
  const text: string = await mq.request(Quote, { sku: 'a' });
  return text;
}

export async function subscribing() {
  await mq.subscribe('q', (order) => same<typeof order, Order>(true), { message: Placed });
  await mq.subscribe('q', (orders: Order[]) => orders, { message: Placed, batch: { size: 2 } });
  await mq.subscribe('quotes', async ({ sku }) => sku, { message: Quote });
  // @ts-expect-error The parameter is wrong.
  await mq.subscribe('q', (note: Note) => note, { message: Placed });
  // @ts-expect-error A batch is an array.
  await mq.subscribe('q', (order: Order) => order, { message: Placed, batch: { size: 2 } });
  // @ts-expect-error The result is wrong.
  await mq.subscribe('quotes', () => 1, { message: Quote });
}

export async function enqueueing(skus: string[]) {
  const job = await mq.enqueue(Quote, { sku: 'a' });
  same<Awaited<ReturnType<typeof job.result>>, number>(true);
  const found = await mq.job(Quote, 'a').status();
  same<NonNullable<typeof found>['result'], number | undefined>(true);
  // @ts-expect-error The payload is wrong.
  await mq.enqueue(Quote, { sku: 1 });

  const quotes = skus.map((sku) => ({ queue: Quote, payload: { sku } }));
  const { children, after } = await mq.enqueueAll(quotes, { after: { queue: Quote, payload: { sku: 'a' } } });
  same<[typeof after, typeof children], [typeof job, (typeof job)[]]>(true);
  const plain = await mq.enqueueAll(skus.map((sku) => ({ queue: 'q', payload: sku })));
  same<typeof plain.after, MqJob | undefined>(true);
  const counted = { queue: Counted, payload: { count: '1' } };
  await mq.enqueueAll([counted, { queue: 'q', payload: 1 }, quotes[0]!], {
    after: { queue: 'q', payload: 1 },
  });
  // @ts-expect-error The children's payloads are wrong.
  await mq.enqueueAll(skus.map((sku) => ({ queue: Counted, payload: { sku } })));
  // @ts-expect-error The payload is that of the other child's contract.
  await mq.enqueueAll([counted, { queue: Quote, payload: { count: '1' } }]);
  // @ts-expect-error The payload of `after` is wrong.
  await mq.enqueueAll(quotes, { after: { queue: Quote, payload: { sku: 1 } } });
}

export async function scheduling() {
  await mq.schedule(Counted, 'a', { everyMs: 1_000 }, { count: '1' });
  await mq.unschedule(Counted, 'a');
  // @ts-expect-error The payload is wrong.
  await mq.schedule(Counted, 'a', { everyMs: 1_000 }, { count: 1 });
  MqConsumer('counts', { message: Counted, schedule: { everyMs: 1_000, payload: { count: '1' } } });
  const Chosen = defineMessage({ queue: 'q', schema: z.object({ kind: z.enum(['daily', 'weekly']) }) });
  MqConsumer('q', { message: Chosen, schedule: { everyMs: 1_000, payload: { kind: 'daily' } } });
  // @ts-expect-error So is that of a handler's own schedule.
  MqConsumer('counts', { message: Counted, schedule: { everyMs: 1_000, payload: { count: 1 } } });
}

export async function throughOutbox(outbox: MqOutbox, manager: EntityManager) {
  await outbox.publish(manager, Noted, { text: 'a' });
  // @ts-expect-error The payload is wrong.
  await outbox.publish(manager, Noted, { text: 1 });
}

export async function reading() {
  for await (const { payload } of mq.read('history', { message: Placed })) same<typeof payload, Order>(true);
}

declare const shared: MqConsumerOptions;
const Guarded = () => applyDecorators(MqConsumer('q', { message: Placed }), UseGuards());

export class Handlers {
  @MqConsumer('q', { message: Placed }) plain(@Payload() _order: Order) {}
  @MqConsumer('q', { message: Placed }) none() {}
  @MqConsumer('q', { message: Placed }) wider(@Payload() _order: { id: string }) {}
  @MqConsumer('q', { message: Placed }) untyped(@Payload() _order: unknown) {}
  @MqConsumer('q', { message: Placed }) contextOnly(@Ctx() _context: MqContext) {}
  @MqConsumer('q', { message: Placed }) contextFirst(@Ctx() _context: RmqContext, @Payload() _order: Order) {}
  @MqConsumer('q', { message: Placed }) managerFirst(_manager: EntityManager, @Payload() _order: Order) {}
  @MqConsumer('q', { message: Placed, batch: { size: 2 } }) batch(@Payload() _orders: Order[]) {}
  @Guarded() composed(@Payload() _order: Order) {}
  @MqConsumer('q', { ...shared, message: Placed }) spread(@Payload() _order: Order) {}
  // @ts-expect-error Shared options do not hide a mistake.
  @MqConsumer('q', { ...shared, message: Placed }) spreadWrongly(@Payload() _note: Note) {}

  @MqConsumer('q', {
    message: Placed,
    // @ts-expect-error The misspelled option is blamed, and neither the contract nor the method.
    concurency: 2,
  })
  misspelled(@Payload() _order: Order) {}

  @MqConsumer('q', { message: Placed })
  @MqConsumer('q', { message: Noted })
  either(@Payload() _message: Order | Note) {}

  // @ts-expect-error The parameter is another message's.
  @MqConsumer('q', { message: Placed }) wrong(@Payload() _note: Note) {}
  // @ts-expect-error A handler gets the schema's output.
  @MqConsumer('q', { message: Placed }) input(@Payload() _order: { id: string; total: string }) {}
  // @ts-expect-error The message has no such field.
  @MqConsumer('q', { message: Placed }) narrower(@Payload() _order: Order & { paid: boolean }) {}
  // @ts-expect-error A context does not hide the mistake,
  @MqConsumer('q', { message: Placed }) behind(@Ctx() _context: MqContext, @Payload() _note: Note) {}
  // @ts-expect-error nor does a parameter that takes anything,
  @MqConsumer('q', { message: Placed }) beside(@Payload() _note: Note, @Ctx() _context: unknown) {}
  // @ts-expect-error nor does leaving it optional.
  @MqConsumer('q', { message: Placed }) optional(@Payload() _note?: Note) {}
  // @ts-expect-error A batch is an array,
  @MqConsumer('q', { message: Placed, batch: { size: 2 } }) single(@Payload() _order: Order) {}
  // @ts-expect-error and nothing else is.
  @MqConsumer('q', { message: Placed }) several(@Payload() _orders: Order[]) {}

  @MqConsumer('quotes', { message: Quote }) answers() {
    return '1';
  }
  @MqConsumer('quotes', { message: Quote }) async answersLater() {
    return '1';
  }
  @MqConsumer('quotes', { message: Quote }) observes(): Observable<string> {
    return of('1');
  }
  // @ts-expect-error A handler returns the input of the reply's schema.
  @MqConsumer('quotes', { message: Quote }) async answersWrongly() {
    return 1;
  }
  // @ts-expect-error The caller waits for a result.
  @MqConsumer('quotes', { message: Quote }) async isSilent() {}

  @MqPublish(Placed, { key: (order) => order.id }) async places() {
    return Math.random() < 0.5 ? { id: 'a', total: '1' } : undefined;
  }
  @MqConsumer('q', { message: Noted })
  @MqPublish(Placed)
  async chains(@Payload() note: Note) {
    return { id: note.text, total: '1' };
  }
  // @ts-expect-error The result is not the contract's payload.
  @MqPublish(Placed) async placesWrongly() {
    return { id: 1 };
  }
  // @ts-expect-error It would never publish.
  @MqPublish(Placed) async placesNothing() {}
}
