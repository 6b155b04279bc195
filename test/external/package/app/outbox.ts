// The outbox and the inbox, on the app's own TypeORM, which may be another major than the broker's.
import 'reflect-metadata';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Payload } from '@nestjs/microservices';
import { MqConsumer, MqModule, MqTransport } from 'nestmq/client';
import { MqManager, MqOutbox, mqOutboxEntities, MqOutboxMigration, MqOutboxModule } from 'nestmq/typeorm';
import { DataSource, EntityManager, EntitySchema } from 'typeorm';

/** Commits an event, and resolves with what its handler makes of it. */
export async function passThroughOutbox(url: string, text: string): Promise<string> {
  let finish!: (result: string) => void;
  const handled = new Promise<string>((resolve) => (finish = resolve));

  @Controller()
  class Shouting {
    @MqConsumer('shouting', { inbox: true })
    async shout(@Payload() payload: string, @MqManager() manager: EntityManager) {
      finish((await manager.query('SELECT upper(?) AS text', [payload]))[0].text);
    }
  }

  const source = await new DataSource({
    type: 'sqljs',
    entities: mqOutboxEntities(EntitySchema, 'sqljs'),
    migrations: [MqOutboxMigration],
    migrationsRun: true,
  }).initialize();

  @Module({
    imports: [MqModule.forRoot({ url }), MqOutboxModule.forRoot()],
    controllers: [Shouting],
    providers: [{ provide: DataSource, useValue: source }],
  })
  class AppModule {}

  const app = await NestFactory.create(AppModule, { logger: ['warn', 'error'] });
  app.connectMicroservice({ strategy: app.get(MqTransport) });
  await app.startAllMicroservices();
  await app.init();
  await source.transaction((manager) => app.get(MqOutbox).publish(manager, 'shouting', text));
  const result = await handled;
  await app.close();
  await source.destroy();
  return result;
}
