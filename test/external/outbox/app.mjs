// What the outbox's tests and its benchmark share. It needs only the packages of the repository's root.
import 'reflect-metadata';
import { setTimeout as pause } from 'node:timers/promises';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, Payload } from '@nestjs/microservices';
import { MqClient, MqConsumer, MqModule, MqTransport } from '../../../dist/libs/mq-client/src/index.js';
import { MqManager, MqOutbox, MqOutboxModule } from '../../../dist/libs/mq-client/src/typeorm/index.js';

export * from '../../../dist/libs/mq-client/src/index.js';
export * from '../../../dist/libs/mq-client/src/typeorm/index.js';

/** Starts a worker. Its data source is provided under its class, as `TypeOrmModule` does. */
export async function startApp({ mq, dataSource, outbox, imports = [], controllers = [], providers = [] }) {
  class AppModule {}
  Module({
    imports: [
      MqModule.forRoot(mq),
      ...(outbox === false ? [] : [MqOutboxModule.forRoot(outbox)]),
      ...imports,
    ],
    controllers,
    providers: [
      ...providers,
      ...(dataSource ? [{ provide: dataSource.constructor, useValue: dataSource }] : []),
    ],
  })(AppModule);
  const logs = [];
  const record = (line) => void logs.push(String(line));
  const app = await NestFactory.createMicroservice(AppModule, {
    inject: [MqTransport],
    useFactory: (strategy) => ({ strategy }),
    logger: { log: () => undefined, warn: record, error: record },
    abortOnError: false,
  });
  try {
    await app.listen();
  } catch (error) {
    await app.close().catch(() => undefined);
    throw error;
  }
  return { app, logs, mq: app.get(MqClient), outbox: app.get(MqOutbox) };
}

/** A controller whose one handler calls `handle(payload, context)`, with the manager as well if it has an inbox. */
export function consumerOf(queue, options, handle, ...decorators) {
  class Handlers {
    async run(...args) {
      return handle(...args);
    }
  }
  const { prototype } = Handlers;
  Payload()(prototype, 'run', 0);
  Ctx()(prototype, 'run', 1);
  if (options.inbox) MqManager()(prototype, 'run', 2);
  const descriptor = Object.getOwnPropertyDescriptor(prototype, 'run');
  const all = [MqConsumer(queue, options), ...decorators];
  Object.defineProperty(prototype, 'run', Reflect.decorate(all, prototype, 'run', descriptor));
  Controller()(Handlers);
  return Handlers;
}

/** Resolves with the first truthy result of `condition`. An error counts as not yet. */
export async function until(condition, timeoutMs = 20_000) {
  const endMs = performance.now() + timeoutMs;
  for (let waitMs = 1; ; waitMs = Math.min(2 * waitMs, 50)) {
    let failure;
    try {
      const result = await condition();
      if (result) return result;
    } catch (error) {
      failure = error;
    }
    if (performance.now() > endMs) throw failure ?? new Error(`still false: ${String(condition)}`);
    await pause(waitMs);
  }
}
