import { Controller, Logger } from '@nestjs/common';
import { Ctx } from '@nestjs/microservices';
import { MqConsumer, MqContext } from 'nestmq/client';
import { OrdersService } from './orders.service.js';

@Controller()
export class ReportsController {
  /** The number of paid orders, by the time of each report. A tick that comes again replaces its own entry. */
  readonly reports = new Map<string, number>();
  private readonly log = new Logger('Reports');

  constructor(private readonly orders: OrdersService) {}

  /** This runs once a night, however many instances the shop has. */
  @MqConsumer('reports', { schedule: { cron: '0 2 * * *', timeZone: 'Europe/Berlin' } })
  async nightly(@Ctx() context: MqContext): Promise<void> {
    const time = (context.scheduledAt ?? new Date()).toISOString();
    const paid = await this.orders.count('paid');
    this.reports.set(time, paid);
    this.log.log(`Report of ${time}: ${paid} paid orders`);
  }
}
