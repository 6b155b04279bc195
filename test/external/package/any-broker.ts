// One app that uses what the library offers on every broker: any-broker.js URL [rabbitmq]
// For amqps, TLS_CA is the path of the certificate to trust.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import {
  Controller,
  type INestMicroservice,
  Inject,
  Injectable,
  Module,
  ParseIntPipe,
  Scope,
  type Type,
  UseGuards,
} from '@nestjs/common';
import {
  CONTEXT,
  Ctx,
  MessagePattern,
  Payload,
  type RequestContext,
  RpcException,
} from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { connect } from 'amqplib';
import {
  defineMessage,
  MqClient,
  MqConsumer,
  MqContext,
  MqDefer,
  MqModule,
  MqPublish,
  MqRetry,
  MqTransport,
} from 'nestmq/client';
import { lastValueFrom } from 'rxjs';

const [url, brand] = process.argv.slice(2) as [string, string?];
const trust = process.env.TLS_CA ? { ca: readFileSync(process.env.TLS_CA) } : {};
const prefix = `client-${randomUUID().slice(0, 8)}`;
const named = (name: string) => `${prefix}.${name}`;
const shop = named('shop');
const seen: Record<string, unknown[]> = {};
const note = (what: string, value: unknown) => (seen[what] ??= []).push(value);

@Injectable()
class Orders {
  @MqPublish({ exchange: shop, routingKey: (order: { state: string }) => `order.${order.state}` })
  async announce(state: string) {
    return { state };
  }
}

@Controller()
class Handlers {
  @MqConsumer(named('orders'), { exchange: shop, routingKey: 'order.created', retry: { delaysMs: [20, 40] } })
  created(@Payload() order: unknown) {
    note('created', order);
  }

  @MqConsumer(named('orders'), { exchange: shop, routingKey: 'order.doomed', retry: { delaysMs: [20, 40] } })
  doomed(@Ctx() context: MqContext) {
    note('doomed', [context.attempt, context.routingKey]);
    throw context.attempt === 1 ? new MqRetry({ delayMs: 123 }) : new Error('no luck');
  }

  @MqConsumer(named('cache'), {
    exchange: shop,
    routingKey: 'flush',
    broadcast: true,
    retry: { delaysMs: [20] },
  })
  flush(@Ctx() context: MqContext) {
    note('flush', context.attempt);
    throw new Error('no cache');
  }

  @UseGuards({ canActivate: () => false })
  @MqConsumer(named('guarded'), { retry: { delaysMs: [] } })
  guarded() {}

  @MqConsumer(named('batch'), { batch: { size: 3, maxWaitMs: 60_000 } })
  batch(@Payload(ParseIntPipe) numbers: number[]) {
    note('batch', numbers);
  }

  @MqConsumer(named('halve'))
  halve(@Payload() value: number) {
    if (value % 2) throw new RpcException({ odd: value });
    return value / 2;
  }

  @MessagePattern({ cmd: 'sum' })
  sum(values: number[]) {
    return values.reduce((sum, value) => sum + value);
  }
}

@Controller({ scope: Scope.REQUEST })
class Scoped {
  constructor(@Inject(CONTEXT) private readonly request: RequestContext) {}

  @MqConsumer(named('scoped'))
  echo(@Payload(ParseIntPipe) value: number) {
    return [this.request.data, value];
  }
}

async function start(controllers: Type[], patternQueue?: string, tls = trust) {
  @Module({ imports: [MqModule.forRoot({ url, patternQueue, tls })], controllers, providers: [Orders] })
  class AppModule {}

  // Before 11.1.2, Nest's `createMicroservice` ignores a strategy that comes from a factory.
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const worker = module.createNestMicroservice({ strategy: module.get(MqTransport), logger: false });
  MqModule.enableGracefulShutdown(worker);
  await worker.listen();
  return worker;
}

async function until<Result>(condition: () => Result | Promise<Result>) {
  for (const deadline = AbortSignal.timeout(20_000); ; await pause(10, undefined, { signal: deadline })) {
    const result = await condition();
    if (result) return result;
  }
}

async function deadLetterOf(queue: string) {
  const letter = await until(() => mq.get(named(`${queue}.dlq`)));
  letter.ack();
  return letter;
}

let app: INestMicroservice;
let mq: MqClient;

before(async () => {
  app = await start([Handlers, Scoped], named('patterns'));
  mq = app.get(MqClient);
});

after(async () => {
  await app.close();
  const connection = await connect(url, trust);
  const channel = await connection.createChannel();
  const queues = [
    'orders',
    'cache',
    'guarded',
    'batch',
    'halve',
    'scoped',
    'patterns',
    'slow',
    'deferred',
    'typed',
  ];
  for (const queue of queues.flatMap((name) => [name, `${name}.dlq`]))
    await channel.deleteQueue(named(queue));
  await channel.deleteExchange(shop);
  await connection.close();
});

void test('a published result reaches its handler', async () => {
  await app.get(Orders).announce('created');
  assert.deepEqual(await until(() => seen.created), [{ state: 'created' }]);
  await assert.rejects(app.get(Orders).announce('mistyped'), { outcome: 'refused' });
});

void test('a failing message returns to the same handler, and ends in the dead-letter queue', async () => {
  await app.get(Orders).announce('doomed');
  const { payload, headers } = await deadLetterOf('orders');
  assert.deepEqual(
    seen.doomed,
    [1, 2, 3].map((attempt) => [attempt, 'order.doomed']),
  );
  assert.deepEqual(
    [payload, headers['x-attempt'], headers['x-error'], headers['x-original-exchange']],
    [{ state: 'doomed' }, 3, 'no luck', shop],
  );
});

void test('a broadcast is retried, and dead-lettered to the shared queue', async () => {
  await mq.publish({ exchange: shop, routingKey: 'flush' }, 'all');
  assert.equal((await deadLetterOf('cache')).payload, 'all');
  assert.deepEqual(seen.flush, [1, 2]);
});

void test("a guard's refusal is the dead letter's error", async () => {
  await mq.publish(named('guarded'), 1);
  assert.equal((await deadLetterOf('guarded')).headers['x-error'], 'Forbidden resource');
});

void test('pipes run on each item of a batch', async () => {
  for (const item of ['1', 'two', '3']) await mq.publish(named('batch'), item);
  assert.equal((await deadLetterOf('batch')).payload, 'two');
  assert.deepEqual(await until(() => seen.batch), [[1, 3]]);
});

void test('requests are answered, in request scope and by pattern too', async () => {
  assert.equal(await mq.request(named('halve'), 8), 4);
  await assert.rejects(mq.request(named('halve'), 7), { name: 'MqRemoteError', details: { odd: 7 } });
  assert.deepEqual(await mq.request(named('scoped'), '5'), ['5', 5]);
  assert.equal(await lastValueFrom(mq.proxy(named('patterns')).send({ cmd: 'sum' }, [1, 2, 3])), 6);
});

void test('a contract upgrades an older message, refuses a bad one, and lets a newer one wait', async () => {
  const validate = (value: unknown) =>
    typeof value === 'number' ? { value } : { issues: [{ message: 'is no number' }] };
  const queue = named('typed');
  const schema = { '~standard': { vendor: 'test', validate } };
  const versionOf = (version: number) => defineMessage({ queue, schema, version });
  const message = defineMessage({
    queue,
    schema,
    version: 2,
    upgrade: { 1: (euros: number) => euros * 100 },
  });
  const options = { message, unmatchedGraceMs: 200 };
  const subscription = await mq.subscribe(queue, (cents) => note('typed', cents), options);
  await mq.publish(versionOf(1), 3);
  assert.deepEqual(await until(() => seen.typed), [300]);
  await mq.publish(queue, 'three', { headers: { 'x-message-version': 2 } });
  assert.match(String((await deadLetterOf('typed')).headers['x-error']), /is no number/);
  await mq.publish(versionOf(3), 3);
  assert.match(String((await deadLetterOf('typed')).headers['x-error']), /knows only version 2/);
  await subscription.unsubscribe();
});

void test('a deferral uses no attempt, and a timeout fails only its own', async () => {
  const attempts: number[] = [];
  const run = (_: unknown, { attempt }: MqContext) => {
    if (attempts.push(attempt) < 3) throw new MqDefer({ delayMs: 20 });
    return new Promise(() => undefined);
  };
  await mq.subscribe(named('deferred'), run, { timeoutMs: 50, retry: { delaysMs: [] } });
  await mq.publish(named('deferred'), 1);
  assert.match(String((await deadLetterOf('deferred')).headers['x-error']), /timed out after 50 ms/);
  assert.deepEqual(attempts, [1, 1, 1]);
});

void test('what a quick handler has read ahead goes to another instance when a call is slow', async () => {
  const queue = named('slow');
  const [other, taken] = [await start([]), [] as unknown[]];
  let [quick, isOver] = [0, false];
  await mq.subscribe(queue, (job) => (job === 'slow' ? until(() => isOver) : quick++));
  await Promise.all(Array.from({ length: 100 }, () => mq.publish(queue, 'quick')));
  await until(() => quick === 100);
  await Promise.all(['slow', 1, 2, 3].map((job) => mq.publish(queue, job)));
  await other.get(MqClient).subscribe(queue, (job, { attempt }) => taken.push([job, attempt]));
  await until(() => taken.length === 3);
  isOver = true;
  await other.close();
  assert.deepEqual(
    taken,
    [1, 2, 3].map((job) => [job, 1]),
  );
});

if (trust.ca) {
  void test('a certificate that is not trusted fails the boot at once', async () => {
    await assert.rejects(start([Scoped], undefined, {}), /Cannot connect to .* TLS failed/);
  });
}

if (brand === 'rabbitmq') {
  void test('what needs NestMQ is refused, never ignored', async () => {
    for (const options of [{ delayMs: 1 }, { deliverAt: new Date() }, { orderKey: 'a' }, { dedupId: 'a' }]) {
      const message = new RegExp(`${Object.keys(options)[0]} needs NestMQ`);
      await assert.rejects(mq.publish(named('halve'), 2, options), { outcome: 'not-sent', message });
    }
    await assert.rejects(mq.read(named('history')).next(), /read failed .* needs NestMQ/);
    for (const options of [{ tags: ['a'] }, { filter: 'a = 1' }, { stream: named('history') }]) {
      @Controller()
      class Picky {
        @MqConsumer(named('picky'), 'stream' in options ? options : { exchange: shop, ...options })
        pick() {}
      }
      await assert.rejects(
        start([Picky]),
        new RegExp(`Picky.pick .* ${Object.keys(options)[0]} needs NestMQ`),
      );
    }
  });
}
