import 'reflect-metadata';
import { expect, test } from '@jest/globals';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ManagementHandler, MqBrokerModule } from '../../src/index.js';
import { onCleanup, temporaryDirectory } from '../support/cleanup.js';
import { apiClient, basic } from './api-client.js';

test("is mounted under a path of an app's own", async () => {
  const onHangUp = process.listeners('SIGHUP');
  const app = await NestFactory.create(
    MqBrokerModule.forRoot({ port: false, dataDir: temporaryDirectory() }),
    new FastifyAdapter(),
  );
  onCleanup(() => app.close());
  app.use('/mq', app.get(ManagementHandler).handle);
  await app.listen(0, '127.0.0.1');
  const api = apiClient(`${await app.getUrl()}/mq`, basic('guest', 'guest'));
  await api.put('queues/%2F/a%2Fb%25', { durable: true });
  expect(await api.get('queues/%2F?columns=name,durable')).toEqual([{ name: 'a/b%', durable: true }]);
  expect(await api.get('../metrics')).toContain('nestmq_queues 1');
  expect(process.listeners('SIGHUP')).toEqual(onHangUp);
  expect((await api.call('POST', 'broker/stop')).body.reason).toMatch(/embedded/);
});
