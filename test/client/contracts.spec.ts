import { describe, expect, test } from '@jest/globals';
import { Controller, Inject, Injectable, Scope, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { Payload } from '@nestjs/microservices';
import { type } from 'arktype';
import { Transform, Type } from 'class-transformer';
import { IsInt, IsString, Min, Validate, ValidateNested, ValidatorConstraint } from 'class-validator';
import * as v from 'valibot';
import { z } from 'zod';
import {
  defineMessage,
  MqAsyncApi,
  MqClient,
  MqConsumer,
  type MqContext,
  type MqContract,
  type MqModuleOptions,
  MqPublish,
  MqReject,
} from '../../libs/mq-client/src/index.js';
import { MqOutbox, MqOutboxModule } from '../../libs/mq-client/src/typeorm/index.js';
import { until } from '../support/until.js';
import { consumerOf, createApp, failureOf, gate, startApp, testBroker } from './app.js';

const VERSION = 'x-message-version';
const placed = { exchange: 'shop', routingKey: 'order.placed' };
const Placed = defineMessage({ ...placed, schema: z.object({ id: z.string() }) });

/** An app whose one handler takes a contract's messages from the queue `orders`. */
async function serve(
  message: MqContract,
  handle: (payload: never, context: MqContext) => unknown = () => undefined,
  { options = {}, settings = {} }: { options?: object; settings?: Partial<MqModuleOptions> } = {},
) {
  const broker = await testBroker();
  const handled: unknown[] = [];
  const controllers = [
    consumerOf('orders', { message, ...options } as object, (payload, context) => {
      handled.push(payload);
      return handle(payload as never, context);
    }),
  ];
  const deadLetters = async () => {
    await broker.idle();
    return (await broker.messages('orders.dlq')).map(({ headers }) => headers['x-error']);
  };
  return {
    broker,
    handled,
    deadLetters,
    ...(await startApp({ url: broker.url, ...settings }, { controllers })),
  };
}

@ValidatorConstraint({ async: true })
class IsKnown {
  validate = async (sku: string) => sku !== 'unknown';
}

class Item {
  @IsString() @Validate(IsKnown) sku!: string;
  @Transform(({ value }) => Number(value) * 100) @IsInt() @Min(100) price!: number;
}

class Order {
  @ValidateNested({ each: true }) @Type(() => Item) items!: Item[];
}

const isKnown = async (sku: string) => sku !== 'unknown';
const toCents = (price: string) => Number(price) * 100;
const zodOrder = (sku: z.ZodType<string>) =>
  z.object({
    items: z.array(z.object({ sku, price: z.string().transform(toCents).pipe(z.int().min(100)) })),
  });
const valibotPrice = v.pipe(v.string(), v.transform(toCents), v.minValue(100));

describe.each([
  ['zod', zodOrder(z.string()), false],
  ['asynchronous zod', zodOrder(z.string().refine(isKnown)), true],
  ['valibot', v.object({ items: v.array(v.object({ sku: v.string(), price: valibotPrice })) }), false],
  [
    'asynchronous valibot',
    v.objectAsync({
      items: v.arrayAsync(
        v.objectAsync({ sku: v.pipeAsync(v.string(), v.checkAsync(isKnown)), price: valibotPrice }),
      ),
    }),
    true,
  ],
  [
    'arktype',
    type({
      items: type({ sku: 'string', price: type('string').pipe(toCents, type('number >= 100')) }).array(),
    }),
    false,
  ],
  ['class-validator', Order, true],
])('a schema of %s', (_name, schema, isAsync) => {
  test('transforms once, and refuses at both ends with the path', async () => {
    const contract: MqContract = defineMessage({ ...placed, schema });
    const { mq, handled, deadLetters } = await serve(contract);
    const good = { sku: 'a', price: '2' };
    await mq.publish(contract, { items: [good] });
    const cases = [{ bad: { sku: 'a', price: '0' }, path: 'items[1].price: ' }];
    if (isAsync) cases.push({ bad: { sku: 'unknown', price: '2' }, path: 'items[1].sku: ' });
    for (const { bad, path } of cases) {
      expect(await failureOf(mq.publish(contract, { items: [good, bad] }))).toMatchObject({
        name: 'MqPublishError',
        outcome: 'not-sent',
        message: expect.stringContaining(`does not fit "order.placed": ${path}`),
      });
      await mq.publish(placed, { items: [good, bad] });
    }
    await mq.publish(placed, null);
    expect(await deadLetters()).toEqual([
      ...cases.map(({ path }) => expect.stringContaining(path)),
      expect.stringContaining('the payload does not fit "order.placed": '),
    ]);
    expect(handled).toEqual([{ items: [{ sku: 'a', price: 200 }] }]);
  });
});

describe('a publish by a contract', () => {
  test('takes its routing key and options from the validated payload, under those of the call', async () => {
    const contract = defineMessage({
      exchange: 'shop',
      routingKey: ({ region }) => `order.${region}`,
      schema: z.object({ region: z.string().default('eu') }),
      orderKey: ({ region }) => region,
      fairKey: ({ region }) => `tenant ${region}`,
      tag: 'usual',
      headers: { source: 'contract', kept: true },
    });
    const seen: unknown[] = [];
    const { mq, broker, logs } = await serve(
      contract,
      (_, { routingKey, headers }) => seen.push({ routingKey, headers }),
      {
        options: { routingKey: 'order.*' },
      },
    );
    await mq.publish(
      contract,
      {},
      { tag: 'rush', orderKey: undefined, headers: { source: 'call', [VERSION]: 7 } },
    );
    await broker.idle();
    const headers = {
      'x-order-key': 'eu',
      'x-fair-key': 'tenant eu',
      'x-tag': 'rush',
      source: 'call',
      kept: true,
      [VERSION]: 1,
    };
    expect(seen).toMatchObject([{ routingKey: 'order.eu', headers }]);
    expect(logs).toEqual([]);
  });

  test('is refused if its handler could not read it after JSON', async () => {
    const Coerced = defineMessage({ ...placed, schema: z.object({ at: z.coerce.date() }) });
    const { mq, broker, handled } = await serve(Coerced);
    const Dated = defineMessage({ ...placed, schema: z.object({ at: z.date() }) });
    await expect(mq.publish(Dated, { at: new Date(5) })).rejects.toThrow(
      /as serialised.*at: .*received string/,
    );
    await mq.publish(Coerced, { at: new Date(5) });
    await broker.idle();
    expect(handled).toEqual([{ at: new Date(5) }]);
  });

  test('names ten fields at most, on one line', async () => {
    const { mq } = await serve(Placed);
    const contract: MqContract = defineMessage({ ...placed, schema: v.record(v.string(), v.number()) });
    const payload = Object.fromEntries(
      Array.from({ length: 500 }, (_, index) => [`a\n${index}`, 'b\n'.repeat(999)]),
    );
    const { message } = await failureOf(mq.publish(contract, payload));
    expect(message).toMatch(/^.*: \["a\\n0"]: .*; and 490 more$/);
    expect(message.length).toBeLessThan(2_500);
  });

  function slowContract() {
    const { open, opened } = gate();
    const schema = v.pipeAsync(
      v.number(),
      v.checkAsync(async (n) => (n === 1 ? opened.then(() => true) : n !== 2)),
    );
    return { open, Slow: defineMessage({ ...placed, schema }) };
  }

  test('keeps its place while its schema is slow, and shutdown waits for it', async () => {
    const { open, Slow } = slowContract();
    const { broker, handled } = await serve(Slow);
    const { mq, app } = await startApp({ url: broker.url });
    const sent = Promise.allSettled([
      mq.publish(Slow, 1),
      mq.publish(Slow, 2),
      mq.publish(Slow, 3),
      mq.publish(placed, 4),
    ]);
    const closed = app.close();
    await broker.idle();
    open();
    await closed;
    expect((await sent).map(({ status }) => status)).toEqual([
      'fulfilled',
      'rejected',
      'fulfilled',
      'fulfilled',
    ]);
    await broker.idle();
    expect(handled).toEqual([1, 3, 4]);
  });

  test('waits for its schema only so long, and only so many wait', async () => {
    const { Slow } = slowContract();
    const { mq } = await serve(Placed, undefined, {
      settings: { publishTimeoutMs: 50, maxPendingMessages: 1 },
    });
    const stuck = failureOf(mq.publish(Slow, 1));
    await expect(mq.publish(placed, 4)).rejects.toThrow('too many publishes wait for a schema');
    expect(await stuck).toMatchObject({
      outcome: 'not-sent',
      message: expect.stringContaining('no answer within 50 ms'),
    });
  });
});

describe('a handler of a contract', () => {
  test("gets a class's instance that no pipe transforms again, and publishes by another contract", async () => {
    const Ordered = defineMessage({ queue: 'items', schema: Item });
    const seen: Item[] = [];

    @Controller()
    class Items {
      @MqConsumer('items', { message: Ordered })
      @MqPublish(Placed, { key: ({ id }) => id })
      async take(@Payload() item: Item) {
        seen.push(item);
        return { id: item.sku };
      }
    }

    const { broker, handled } = await serve(Placed, (_, { headers }) => handled.push(headers['x-key']));
    const providers = [{ provide: APP_PIPE, useValue: new ValidationPipe({ transform: true }) }];
    const { mq } = await startApp({ url: broker.url }, { controllers: [Items], providers });
    await mq.publish(Ordered, { sku: 'a', price: 2 });
    await broker.idle();
    expect(seen).toStrictEqual([Object.assign(new Item(), { sku: 'a', price: 200 })]);
    expect(handled).toEqual([{ id: 'a' }, 'a']);
  });

  test('gets the good items of a batch', async () => {
    const { mq, handled, deadLetters } = await serve(Placed, undefined, {
      options: { batch: { size: 3, maxWaitMs: 9_000 } },
    });
    for (const id of ['a', 2, 'c']) await mq.publish(placed, { id });
    expect(await deadLetters()).toEqual([expect.stringContaining('id: ')]);
    expect(handled).toEqual([[{ id: 'a' }, { id: 'c' }]]);
  });

  type LookUp = () => Promise<boolean>;

  test.each([
    ['valibot', (lookUp: LookUp) => v.pipeAsync(v.number(), v.checkAsync(lookUp))],
    ['zod', (lookUp: LookUp) => z.number().refine(lookUp)],
  ])('is retried if a schema of %s itself fails', async (_name, schemaOf) => {
    let isDown = true;
    let lookUps = 0;
    const lookUp = async () => (lookUps++, isDown ? Promise.reject(new Error('the database is down')) : true);
    const contract: MqContract = defineMessage({ ...placed, schema: schemaOf(lookUp) });
    const { mq, broker, handled, deadLetters } = await serve(contract);
    await expect(mq.publish(contract, 1)).rejects.toThrow(
      'Cannot publish "order.placed": the database is down',
    );
    await mq.publish(placed, 2);
    await broker.idle();
    isDown = false;
    await broker.advance(1_000);
    expect(await deadLetters()).toEqual([]);
    expect(handled).toEqual([2]);
    // One more would be a promise whose rejection nobody handles.
    expect(lookUps).toBe(3);
  });

  test('may be subscribed at run time, and to dead letters without a binding', async () => {
    const { mq, broker } = await serve(Placed, () => Promise.reject(new Error('no')), {
      options: { retry: { delaysMs: [] } },
    });
    const seen: string[] = [];
    await mq.subscribe('copies', ({ id }) => seen.push(`copy ${id}`), { message: Placed });
    await mq.subscribe('orders.dlq', ({ id }) => seen.push(`dead ${id}`), { message: Placed });
    await mq.publish(Placed, { id: 'a' });
    await broker.idle();
    expect(seen.sort()).toEqual(['copy a', 'dead a']);
  });

  test.each([
    [
      defineMessage({ queue: 'quotes', schema: Item }),
      'Jobs.run consumes "orders", but "quotes" is sent to the queue "quotes"',
    ],
    [defineMessage({ exchange: 'shop', routingKey: () => 'a', schema: Item }), 'Jobs.run needs a routingKey'],
    [undefined, 'Jobs.run: message must be a result of defineMessage, but is undefined'],
  ])('fails the boot if its messages would not come (%#)', async (message, problem) => {
    await expect(serve(message!)).rejects.toThrow(problem);
  });
});

describe('a reply', () => {
  const request = { queue: 'orders', schema: z.object({ answer: z.unknown().optional(), id: z.string() }) };
  const Asked = defineMessage({
    ...request,
    reply: z.object({ total: z.string().transform(Number) }),
    delayMs: 60_000,
  });
  const echo = ({ answer }: { answer: unknown }) => answer;

  test("is the schema's output, and a bad request is answered with its issues", async () => {
    const { mq } = await serve(Asked, echo);
    expect(await mq.request(Asked, { id: 'a', answer: { total: '7' } })).toEqual({ total: 7 });
    expect(await failureOf(mq.request('orders', { id: 1 }))).toMatchObject({
      name: 'MqRemoteError',
      details: { issues: [{ path: 'id', message: expect.any(String) }] },
    });
  });

  test("that does not fit is the handler's failure, with no retry", async () => {
    const { mq, logs, deadLetters } = await serve(Asked, echo);
    await expect(mq.request(Asked, { id: 'a', answer: { total: 7 } })).rejects.toThrow(
      'Internal server error',
    );
    await mq.publish('orders', { id: 'a' });
    expect(await deadLetters()).toEqual([expect.stringContaining('received undefined')]);
    expect(logs[0]).toMatch(/result does not fit the reply of .*: total: /);
  });

  test('is checked by its caller too', async () => {
    const { mq } = await serve(defineMessage(request), echo);
    expect(await failureOf(mq.request(Asked, { id: 'a', answer: { total: 7 } }))).toMatchObject({
      reason: 'unreadable',
      message: expect.stringContaining('The reply does not fit "orders": total: '),
    });
  });
});

describe('versions', () => {
  const First = defineMessage({ ...placed, schema: z.object({ euros: z.number() }), orderKey: 'k' });
  const third = {
    ...placed,
    version: 3,
    schema: z.object({ cents: z.int(), currency: z.string() }),
    orderKey: 'k',
  };
  const upgrade = {
    1: async ({ euros }: { euros: number }) => ({ cents: euros * 100 }),
    2: (second: object) => ({ ...second, currency: 'EUR' }),
  };
  const Third = defineMessage({ ...third, upgrade });

  test('an older message is brought forward step by step, afresh on a retry', async () => {
    const { mq, broker, handled, deadLetters } = await serve(Third, (_, { attempt }) => {
      if (handled.length === 1 && attempt === 1) throw new Error('once');
    });
    await mq.publish(First, { euros: 1 });
    await broker.idle();
    await broker.advance(1_000);
    await broker.idle();
    await mq.publish(placed, { euros: 2 });
    await mq.publish(placed, { cents: 3 }, { headers: { [VERSION]: '2' } });
    await mq.publish(Third, { cents: 4, currency: 'USD' });
    await mq.publish(First, { euros: 0.001 });
    expect(await deadLetters()).toEqual([
      expect.stringMatching(/upgraded from version 1, does not fit .*: cents: /),
    ]);
    const euros = [100, 100, 200, 3].map((cents) => ({ cents, currency: 'EUR' }));
    expect(handled).toEqual([...euros, { cents: 4, currency: 'USD' }]);
  });

  test('one that no upgrade reaches, or that is no number, is dead-lettered', async () => {
    const { mq, deadLetters } = await serve(defineMessage({ ...third, upgrade: { 2: upgrade[2] } }));
    await mq.publish(First, { euros: 1 });
    for (const version of ['two', 0, 1.5]) await mq.publish(placed, {}, { headers: { [VERSION]: version } });
    expect(await deadLetters()).toEqual([
      expect.stringContaining('version 1 of "order.placed", from which no upgrade leads to version 3'),
      ...Array(3).fill(expect.stringContaining(`${VERSION} must be a whole number`)),
    ]);
  });

  test('an upgrade that throws is named and retried, unless it rejects the message', async () => {
    const check = (second: { cents: number }) => {
      if (second.cents < 0) throw new MqReject('a refund');
      return upgrade[2](second);
    };
    const contract = defineMessage({ ...third, upgrade: { ...upgrade, 2: check } });
    const { mq, broker, deadLetters } = await serve(contract, undefined, {
      options: { retry: { delaysMs: [60_000] } },
    });
    await mq.publish(placed, null);
    await mq.publish(First, { euros: -1 });
    expect(await deadLetters()).toEqual(['a refund']);
    await broker.advance(60_000);
    expect((await deadLetters())[1]).toMatch(/^the upgrade of "order.placed" from version 1 failed: Cannot /);
  });

  test('a newer message waits for a newer instance, at no attempt and ahead of its key', async () => {
    const { mq, broker, handled } = await serve(First);
    await mq.publish(Third, { cents: 1, currency: 'USD' });
    await mq.publish(First, { euros: 2 });
    await broker.idle();
    expect(handled).toEqual([]);
    const controllers = [
      consumerOf('orders', { message: Third } as object, (_, { attempt }) => handled.push(attempt)),
    ];
    await startApp({ url: broker.url }, { controllers });
    await until(() => broker.advance(5_000).then(() => handled.length === 2));
    expect(handled[0]).toBe(1);
  });

  test('and is dead-lettered if none comes', async () => {
    const { mq, broker, deadLetters } = await serve(First);
    await mq.publish(Third, { cents: 1, currency: 'USD' });
    expect(await deadLetters()).toEqual([]);
    await broker.advance(600_000);
    expect(await deadLetters()).toEqual([expect.stringContaining('this instance knows only version 1')]);
  });
});

describe('a contract of a queue', () => {
  const Export = defineMessage({
    queue: 'orders',
    version: 2,
    upgrade: { 1: () => ({ pages: -1 }) },
    schema: v.objectAsync({ pages: v.number() }),
    reply: z.string().transform(Number),
  });
  const count = ({ pages }: { pages: number }) => String(pages);

  test("checks a job's payload, and reads its result", async () => {
    const { mq } = await serve(Export, count);
    await expect(mq.enqueue(Export, { pages: 'a' } as never)).rejects.toThrow('pages: ');
    expect(await (await mq.enqueue(Export, { pages: 3 }, { jobId: 'a' })).result()).toBe(3);
    expect(await mq.job(Export, 'a').status()).toMatchObject({ state: 'completed', result: 3 });
    expect(await mq.job('orders', 'a').result()).toBe('3');

    const Other = defineMessage({ queue: 'orders', schema: z.any(), reply: z.boolean() });
    expect(await failureOf(mq.job(Other, 'a').result())).toMatchObject({
      name: 'MqJobError',
      reason: 'unreadable',
    });
    const bad = await mq.enqueue('orders', {}, { headers: { [VERSION]: 2 } });
    await expect(bad.result()).rejects.toThrow('failed: the payload does not fit "orders": pages: ');
    expect(() => mq.job(Placed, 'a')).toThrow(
      '"order.placed" is sent to an exchange, and this needs a queue',
    );
  });

  test('does the same for enqueueAll, which sends nothing if one job is wrong', async () => {
    const { mq, handled } = await serve(Export, count);
    const job = (pages: number) => ({ queue: Export, payload: { pages } });
    await expect(mq.enqueueAll([job(0), job('a' as never)], { after: job(0) })).rejects.toThrow('pages: ');
    const { children, after } = await mq.enqueueAll([job(1), job(2)], { after: job(3) });
    expect(await Promise.all([...children, after].map((each) => each.result()))).toEqual([1, 2, 3]);
    expect(handled).toHaveLength(3);
  });

  test("checks a schedule's payload, and gives its ticks the version", async () => {
    const options = { schedule: { everyMs: 60_000, payload: { pages: 1 } } };
    const { mq, broker, handled } = await serve(Export, count, { options });
    const timing = { everyMs: 90_000 };
    await expect(mq.schedule(Export, 'a', timing, { pages: 'a' } as never)).rejects.toThrow('pages: ');
    await mq.schedule(Export, 'a', timing, { pages: 2 });
    await broker.advance(90_000);
    await broker.idle();
    expect(handled).toEqual([{ pages: 1 }, { pages: 2 }]);
    expect(await mq.unschedule(Export, 'a')).toBe(true);
  });

  test.each([Export, Placed])(
    "fails the boot if a handler's own ticks would not fit (%#)",
    async (contract) => {
      const booting = serve(contract, count, { options: { schedule: { everyMs: 60_000 } } });
      await expect(booting).rejects.toThrow(/Jobs.run.*does not fit/);
    },
  );
});

test("a stream's group and its reader get a contract's messages, in the present version", async () => {
  const Second = defineMessage({
    ...placed,
    version: 2,
    schema: z.object({ code: z.string() }),
    upgrade: { 1: async ({ id }) => ({ code: id }) },
  });
  const { mq, handled, deadLetters } = await serve(Second, undefined, {
    options: { stream: 'history', from: 'first' },
    settings: { streams: { history: { exchange: 'shop' } } },
  });
  await mq.publish(Placed, { id: 'a' });
  await mq.publish({ exchange: 'shop', routingKey: 'order.paid' }, 1);
  await mq.publish(placed, { id: 2 });
  await mq.publish(Second, { code: 'b' });
  await until(() => handled.length === 2);
  expect(handled).toEqual([{ code: 'a' }, { code: 'b' }]);
  expect(await deadLetters()).toEqual([expect.stringContaining('code: ')]);

  const read = [];
  for await (const message of mq.read('history', { message: Second })) read.push(message);
  expect(read.map(({ offset }) => offset)).toEqual([0, 2, 3]);
  expect([read[0]!.payload, read[2]!.payload]).toEqual(handled);
  expect(() => read[1]!.payload).toThrow('code: ');
});

test.each([
  [{}, 'defineMessage: give either queue or exchange'],
  [{ queue: 'q', exchange: 'e' }, 'give either queue or exchange'],
  [{ queue: 'q', routingKey: 'k' }, 'routingKey needs exchange'],
  [{ exchange: 'e', routingKey: 'order.*' }, 'and no pattern'],
  [{ queue: 'q', schema: undefined }, 'defineMessage of "q": schema must be a Standard Schema or a class'],
  [{ queue: 'q', reply: () => true }, 'reply must be a Standard Schema or a class'],
  [{ queue: 'q', version: 0 }, 'version must be a whole number'],
  [{ queue: 'q', version: 2, upgrade: { 2: String } }, 'a version before this one'],
  [{ queue: 'q', version: 2, upgrade: [String] }, 'upgrade must be an object'],
  [{ queue: 'q', version: 3, upgrade: { 1: String } }, 'needs one for version 2'],
])('defineMessage refuses %j', (definition, problem) => {
  expect(() => defineMessage({ schema: Item, ...definition } as never)).toThrow(problem);
});

// AsyncAPI's own parser reads a larger document in test/external/contracts.
test('the AsyncAPI document also has what the app has subscribed to and published while it ran', async () => {
  const broker = await testBroker();
  const { app, mq } = await createApp({ url: broker.url });
  const info = { title: 'Shop', version: '1' };
  expect(MqAsyncApi.createDocument(app, info).operations).toEqual({});
  await mq.subscribe('orders', () => undefined, { message: Placed });
  await mq.publish(Placed, { id: 'a' });
  const { operations, components } = MqAsyncApi.createDocument(app, info, {
    toJsonSchema: () => ({ title: 'own' }),
  });
  const channel = { $ref: '#/channels/shop_order_placed' };
  expect(Object.values(operations)).toMatchObject([
    { action: 'receive', channel },
    { action: 'send', channel },
  ]);
  expect(components.schemas).toEqual({ order_placed: { title: 'own' } });
  expect(() => MqAsyncApi.createDocument(app, { title: 'Shop' } as never)).toThrow(
    'info.version must be a string',
  );
});

test('the AsyncAPI document names the classes whose calls it cannot see, until they are listed', async () => {
  @Injectable({ scope: Scope.REQUEST })
  class Checkout {
    constructor(@Inject(MqOutbox) readonly outbox: MqOutbox) {}
  }
  @Controller()
  class Refunds {
    @Inject(MqClient) readonly mq!: MqClient;
  }
  @Injectable()
  class Decorated {
    @MqPublish(Placed) async place() {
      return { id: 'a' };
    }
  }

  const { url } = await testBroker();
  const { app, logs } = await createApp(
    { url },
    {
      imports: [MqOutboxModule.forRoot({ store: {} as never })],
      controllers: [Refunds],
      providers: [Checkout, Decorated],
    },
  );
  const info = { title: 'Shop', version: '1' };
  MqAsyncApi.createDocument(app, info, { sends: [] });
  expect(logs).toEqual([]);
  MqAsyncApi.createDocument(app, info);
  expect(logs).toEqual([expect.stringContaining('may lack what is sent by Refunds, Checkout, since')]);
});
