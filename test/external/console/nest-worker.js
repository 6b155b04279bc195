import 'reflect-metadata';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { MqClient, MqConsumer, MqModule, MqTransport } from '../../../dist/libs/mq-client/src/index.js';

/** A Nest app for one test, whose handler of `queue` fails when `check` throws, and is then tried once more. */
export async function startWorker(test, broker, queue, check) {
  const handled = [];
  class Worker {
    handle(payload) {
      check(payload);
      handled.push(payload);
    }
  }
  const method = Object.getOwnPropertyDescriptor(Worker.prototype, 'handle');
  MqConsumer(queue, { retry: { delaysMs: [1] } })(Worker.prototype, 'handle', method);
  Controller()(Worker);
  class AppModule {}
  Module({ imports: [MqModule.forRoot({ url: broker.amqpUrl })], controllers: [Worker] })(AppModule);
  const app = await NestFactory.createMicroservice(AppModule, {
    inject: [MqTransport],
    useFactory: (strategy) => ({ strategy }),
    logger: false,
  });
  test.after(() => app.close());
  await app.listen();
  return {
    handled,
    publish: (payload, messageId) => app.get(MqClient).publish(queue, payload, { messageId }),
  };
}
