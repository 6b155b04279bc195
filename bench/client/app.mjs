// One app that publishes and handles, and prints its rate:
//   app.mjs URL SECONDS WARM_UP_SECONDS nestmq|embedded|rmq|bullmq CONCURRENCY
// Each side stores its messages, confirms them, and acks after the handler. `embedded` takes a directory as its URL.
import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { Controller, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, Ctx, EventPattern, Payload, Transport } from '@nestjs/microservices';
import { connect } from 'amqplib';
import { MqConsumer, MqModule, MqPublish, MqTransport } from 'nestmq/client';
import { lastValueFrom } from 'rxjs';
import { freePort } from '../../scripts/local-cluster/ports.mjs';

/** Messages that are published and not yet handled. It keeps either side from building a backlog. */
const WINDOW = 500;
const [url, seconds, warmUp, library, concurrency] = process.argv.slice(2);
const queue = `bench-${randomUUID()}`;
const note = 'x'.repeat(200);
const waiting = new Map();
let handled = 0;

function finish({ id }) {
  handled++;
  waiting.get(id)?.();
}

function decorate(target, method, decorator) {
  const descriptor = Object.getOwnPropertyDescriptor(target.prototype, method);
  decorator(target.prototype, method, descriptor);
  Object.defineProperty(target.prototype, method, descriptor);
}

async function startNestMq(modules) {
  class Orders {
    async create(id) {
      return { id, note };
    }
  }
  class Handlers {
    async handle(order) {
      finish(order);
    }
  }
  class AppModule {}
  decorate(Orders, 'create', MqPublish(queue));
  Payload()(Handlers.prototype, 'handle', 0);
  decorate(Handlers, 'handle', MqConsumer(queue, { concurrency: Number(concurrency) }));
  Injectable()(Orders);
  Controller()(Handlers);
  Module({ imports: modules, controllers: [Handlers], providers: [Orders] })(AppModule);
  const options = { inject: [MqTransport], useFactory: (strategy) => ({ strategy }), logger: false };
  const app = await NestFactory.createMicroservice(AppModule, options);
  await app.listen();
  const orders = app.get(Orders);
  return { publish: (id) => orders.create(id), close: () => app.close() };
}

async function startRmq() {
  class Handlers {
    async handle(order, context) {
      finish(order);
      context.getChannelRef().ack(context.getMessage());
    }
  }
  class AppModule {}
  Payload()(Handlers.prototype, 'handle', 0);
  Ctx()(Handlers.prototype, 'handle', 1);
  decorate(Handlers, 'handle', EventPattern('order'));
  Controller()(Handlers);
  Module({ controllers: [Handlers] })(AppModule);
  const shared = {
    urls: [url],
    queue,
    persistent: true,
    socketOptions: { connectionOptions: { noDelay: true } },
  };
  // The transport runs every message that it holds, so its prefetch is its concurrency.
  const options = { ...shared, noAck: false, prefetchCount: Number(concurrency) };
  const app = await NestFactory.createMicroservice(AppModule, {
    transport: Transport.RMQ,
    options,
    logger: false,
  });
  await app.listen();
  const client = ClientProxyFactory.create({ transport: Transport.RMQ, options: shared });
  await client.connect();
  return {
    publish: (id) => lastValueFrom(client.emit('order', { id, note })),
    close: () => Promise.all([client.close(), app.close()]),
  };
}

async function startEmbedded() {
  const { MqBrokerModule } = await import('nestmq');
  const port = await freePort();
  const broker = MqBrokerModule.forRoot({ dataDir: url, port });
  return startNestMq([broker, MqModule.forRoot({ url: `amqp://127.0.0.1:${port}` })]);
}

const { publish, close } = await {
  nestmq: () => startNestMq([MqModule.forRoot({ url })]),
  embedded: startEmbedded,
  rmq: startRmq,
  bullmq: async () =>
    (await import('./bullmq/start.mjs')).startBullMq({ url, queue, note, finish, concurrency }),
}[library]();
const run = { stopped: false };
const publishers = Array.from({ length: WINDOW }, async (_, id) => {
  while (!run.stopped) {
    const arrived = new Promise((resolve) => waiting.set(id, resolve));
    await publish(id);
    await arrived;
  }
});
await pause(Number(warmUp) * 1000);
const start = { handled, atMs: performance.now(), cpu: process.cpuUsage() };
await pause(Number(seconds) * 1000);
const [count, { user, system }] = [handled - start.handled, process.cpuUsage(start.cpu)];
const rate = Math.round((1000 * count) / (performance.now() - start.atMs));
console.log(JSON.stringify({ msgs_per_s: rate, app_cpu_us_per_msg: (user + system) / count }));
run.stopped = true;
await Promise.all(publishers);
await close();

if (url.startsWith('amqp:')) {
  const connection = await connect(url);
  const channel = await connection.createChannel();
  for (const name of [queue, `${queue}.dlq`]) await channel.deleteQueue(name);
  await connection.close();
}
