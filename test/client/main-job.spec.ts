import { describe, expect, test } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Module, SetMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, Payload } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import {
  MqClient,
  MqConsumer,
  MqContext,
  MqModule,
  MqPublish,
  MqTransport,
} from '../../libs/mq-client/src/index.js';
import { BrokerService, MqBrokerModule } from '../../src/index.js';
import { onCleanup, temporaryDirectory } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { failureOf, gate, recordingLogger, relayTo, startApp, testBroker } from './app.js';

@Injectable()
class Orders {
  calls = 0;

  @SetMetadata('above', 1)
  @MqPublish({ exchange: 'shop', routingKey: (order) => `order.${order.state}`, key: (order) => order.id })
  @SetMetadata('below', 2)
  async save(order: { id: number; state: string } | null | Error) {
    this.calls++;
    if (order instanceof Error) throw order;
    return order;
  }
}

@Controller()
class Inventory {
  seen: Array<{ order: unknown; context: MqContext }> = [];

  @MqConsumer('inventory', { exchange: 'shop', routingKey: 'order.*' })
  allocate(@Payload() order: unknown, @Ctx() context: MqContext) {
    this.seen.push({ order, context });
  }
}

const shop = { controllers: [Inventory], providers: [Orders] };

describe('from @MqPublish to @MqConsumer', () => {
  test('the result is published, handled and acked', async () => {
    const broker = await testBroker();
    const { app, logs } = await startApp({ url: broker.url }, shop);
    const order = { id: 7, state: 'created' };

    expect(await app.get(Orders).save(order)).toBe(order);
    await broker.idle();

    const [{ order: received, context }] = app.get(Inventory).seen;
    expect(received).toEqual(order);
    expect(context).toMatchObject({
      queue: 'inventory',
      exchange: 'shop',
      routingKey: 'order.created',
      attempt: 1,
      redelivered: false,
      headers: { 'x-key': '7' },
      messageId: expect.stringMatching(/^[0-9a-f-]{36}$/),
    });
    expect(context.rawBody.toString()).toBe('{"id":7,"state":"created"}');
    expect(await broker.messages('inventory')).toEqual([]);
    expect(logs).toEqual([]);
  });

  test('a throw or a null publishes nothing, and the method runs once', async () => {
    const broker = await testBroker();
    const { app } = await startApp({ url: broker.url }, shop);
    await expect(app.get(Orders).save(new Error('no'))).rejects.toThrow('no');
    expect(await app.get(Orders).save(null)).toBeNull();
    await broker.idle();
    expect([app.get(Orders).calls, app.get(Inventory).seen]).toEqual([2, []]);
  });

  test('other decorators keep their metadata, and an instance that Nest did not make is refused', async () => {
    const save = Reflect.get(Orders.prototype, 'save');
    expect([save.name, Reflect.getMetadata('above', save), Reflect.getMetadata('below', save)]).toEqual([
      'save',
      1,
      2,
    ]);
    const orders = new Orders();
    await expect(orders.save(null)).rejects.toThrow('Orders.save has @MqPublish');
    expect(orders.calls).toBe(0);
  });

  test('two apps in one process share no state', async () => {
    const brokers = [await testBroker(), await testBroker()];
    const first = await startApp({ url: brokers[0].url }, shop);
    const second = await startApp({ url: brokers[1].url }, shop);
    await first.app.get(Orders).save({ id: 1, state: 'a' });
    await brokers[0].idle();
    await first.app.close();
    await second.app.get(Orders).save({ id: 2, state: 'b' });
    await brokers[1].idle();
    const orders = [first, second].map(({ app }) => app.get(Inventory).seen.map(({ order }) => order));
    expect(orders).toEqual([[{ id: 1, state: 'a' }], [{ id: 2, state: 'b' }]]);
  });

  test.each(['auto', 'manual'] as const)(
    'with ack %s, an output that fails keeps the input, and a repeat has the same id',
    async (ack) => {
      @Controller()
      class Step {
        @MqPublish('out')
        @MqConsumer('in', { ack, retry: { delaysMs: [60_000] } })
        async double(@Payload() value: number, @Ctx() context: MqContext) {
          if (ack === 'manual') context.ack();
          return value * 2;
        }
      }
      const broker = await testBroker();
      const { mq } = await startApp({ url: broker.url }, { controllers: [Step] });
      await mq.publish('in', 1, { messageId: 'a' });
      await broker.idle();
      await broker.service.declareQueue('out');
      await broker.advance(60_000);
      await broker.idle();
      await mq.publish('in', 1, { messageId: 'a' });
      await mq.publish('in', 1, { messageId: 'b' });
      await broker.idle();

      const outputs = await broker.messages('out');
      const [first, repeat, other] = outputs.map(({ properties }) => properties.messageId);
      expect(outputs.map(({ payload }) => payload)).toEqual([2, 2, 2]);
      expect(repeat).toBe(first);
      expect(other).not.toBe(first);
    },
  );

  test('with two outputs, the input is kept until both are confirmed, and their ids differ', async () => {
    @Controller()
    class Step {
      @MqPublish('second')
      @MqPublish('first')
      @MqConsumer('in', { ack: 'manual', retry: { delaysMs: [60_000] } })
      async copy(@Payload() value: number, @Ctx() context: MqContext) {
        context.ack();
        return value;
      }
    }
    const broker = await testBroker();
    const { mq } = await startApp({ url: broker.url, queues: { first: {} } }, { controllers: [Step] });
    await mq.publish('in', 1);
    await broker.idle();
    expect((await broker.service.checkQueue('in')).retryingCount).toBe(1);
    await broker.service.declareQueue('second');
    await broker.advance(60_000);
    await broker.idle();
    const [[first], [second]] = [await broker.messages('first'), await broker.messages('second')];
    expect(second.properties.messageId).not.toBe(first.properties.messageId);
  });
});

describe('beside an HTTP app', () => {
  test('no handler runs before the providers have initialised', async () => {
    const broker = await testBroker();
    await broker.service.declareQueue('jobs');
    await broker.service.publish('', 'jobs', Buffer.from('1'));
    const events: string[] = [];
    const database = gate();

    @Controller()
    class Jobs {
      async onModuleInit() {
        events.push('opening');
        await database.opened;
        events.push('open');
      }

      @MqConsumer('jobs')
      run() {
        events.push('handled');
      }
    }
    @Module({ imports: [MqModule.forRoot({ url: broker.url })], controllers: [Jobs] })
    class AppModule {}

    const app = await NestFactory.create(AppModule, new ExpressAdapter(), { logger: false });
    onCleanup(() => app.close());
    app.connectMicroservice({ strategy: app.get(MqTransport) }, { inheritAppConfig: true });
    await app.startAllMicroservices();
    const initialising = app.init();
    await until(() => events.length > 0);
    await broker.idle();
    database.open();
    await initialising;
    await broker.idle();
    expect(events).toEqual(['opening', 'open', 'handled']);
  });

  test.each(['broker first', 'client first'])('one app embeds the broker: %s', async (order) => {
    const probe = await testBroker();
    await probe.close();
    const modules = [
      MqBrokerModule.forRoot({ dataDir: temporaryDirectory(), port: Number(new URL(probe.url).port) }),
      MqModule.forRootAsync({ useFactory: () => ({ url: probe.url }) }),
    ];

    @Controller()
    class Api {
      constructor(@Inject(Orders) private readonly orders: Orders) {}

      @Get()
      create() {
        return this.orders.save({ id: 1, state: 'created' });
      }
    }
    @Module({
      imports: order === 'broker first' ? modules : modules.reverse(),
      controllers: [Inventory, Api],
      providers: [Orders],
    })
    class AppModule {}

    const { logs, logger } = recordingLogger();
    const app = await NestFactory.create(AppModule, new ExpressAdapter(), { logger });
    onCleanup(() => app.close());
    app.connectMicroservice({ strategy: app.get(MqTransport) }, { inheritAppConfig: true });
    MqModule.enableGracefulShutdown(app);
    await app.startAllMicroservices();
    await app.listen(0, '127.0.0.1');

    expect(probe.url).toContain(new URL(app.get(BrokerService).url).host);
    expect((await fetch(await app.getUrl())).status).toBe(200);
    await until(() => app.get(Inventory).seen.length === 1);
    const mq = app.get(MqClient);
    await app.close();
    expect(logs).toEqual([]);
    expect(await failureOf(mq.publish('inventory', 1))).toMatchObject({ outcome: 'not-sent' });
  });

  test('@MqPublish resolves only after the confirm', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    const publisher = await startApp({ url: relay.url }, { providers: [Orders] });
    const consumer = await startApp({ url: broker.url }, { controllers: [Inventory] });
    await publisher.app.get(Orders).save({ id: 1, state: 'a' });
    relay.mute();
    let resolved = false;
    const saving = publisher.app
      .get(Orders)
      .save({ id: 2, state: 'a' })
      .then(() => (resolved = true));
    await until(() => consumer.app.get(Inventory).seen.length === 2);
    expect(resolved).toBe(false);
    relay.cut();
    relay.up();
    await saving;
    await broker.idle();
    const ids = consumer.app.get(Inventory).seen.map(({ context }) => context.messageId);
    expect(ids).toEqual([ids[0], ids[1], ids[1]]);
  });
});
