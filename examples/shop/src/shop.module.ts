import { Module } from '@nestjs/common';
import { MqOutboxModule } from 'nestmq/typeorm';
import { DeadlinesController } from './deadlines.controller.js';
import { EmailsController } from './emails.controller.js';
import { Mailer } from './mailer.js';
import { OrdersService } from './orders.service.js';
import { ReportsController } from './reports.controller.js';
import { ShippingController } from './shipping.controller.js';
import { StockController } from './stock.controller.js';

/** Whoever imports it also imports `MqModule` and `DatabaseModule`, and so chooses the broker and the database. */
@Module({
  imports: [MqOutboxModule.forRoot()],
  controllers: [
    DeadlinesController,
    EmailsController,
    ReportsController,
    ShippingController,
    StockController,
  ],
  providers: [OrdersService, Mailer],
})
export class ShopModule {}
