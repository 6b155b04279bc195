import { type DynamicModule, Module, type OnApplicationShutdown } from '@nestjs/common';
import { mqOutboxEntities } from 'nestmq/typeorm';
import { DataSource, EntitySchema } from 'typeorm';
import { OrderRow, Shipment } from './entities.js';

/** It provides the data source as `TypeOrmModule.forRoot` would. A real shop has migrations in place of `synchronize`. */
@Module({})
export class DatabaseModule implements OnApplicationShutdown {
  constructor(private readonly dataSource: DataSource) {}

  static forRoot(database: string): DynamicModule {
    const entities = [OrderRow, Shipment, ...mqOutboxEntities(EntitySchema, 'sqlite')];
    const useFactory = (): Promise<DataSource> =>
      new DataSource({ type: 'sqlite', database, entities, synchronize: true }).initialize();
    return { module: DatabaseModule, providers: [{ provide: DataSource, useFactory }] };
  }

  async onApplicationShutdown(): Promise<void> {
    await this.dataSource.destroy();
  }
}
