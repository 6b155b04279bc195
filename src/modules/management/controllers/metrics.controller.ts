import { Controller, Get, Query, StreamableFile } from '@nestjs/common';
import { z } from 'zod';
import { Caller, Who } from '../http/caller.js';
import { streamed } from '../http/listing.js';
import { Operation } from '../http/operation.js';
import { Metrics } from '../observing/metrics.js';
import { RabbitmqMetrics } from '../observing/rabbitmq/rabbitmq-metrics.js';

const TEXT_FORMAT = 'text/plain; version=0.0.4; charset=utf-8';
const repeatable = z.union([z.string(), z.array(z.string())]).optional();
const DETAILS = z.object({ family: repeatable, vhost: repeatable });

@Controller('metrics')
export class MetricsController {
  constructor(
    private readonly own: Metrics,
    private readonly rabbitmq: RabbitmqMetrics,
  ) {}

  @Get()
  @Operation("Metrics for Prometheus: NestMQ's own, and RabbitMQ's as sums", { role: 'monitoring' })
  aggregated(@Who() caller: Caller): StreamableFile {
    return streamed(this.both(caller, 'aggregated'), TEXT_FORMAT);
  }

  @Get('per-object')
  @Operation("The same, with RabbitMQ's for each queue and channel", { role: 'monitoring' })
  perObject(@Who() caller: Caller): StreamableFile {
    return streamed(this.both(caller, 'per-object'), TEXT_FORMAT);
  }

  @Get('detailed')
  @Operation("Chosen families of RabbitMQ's metrics", { role: 'monitoring', query: DETAILS })
  detailed(@Query() { family = [], vhost }: z.output<typeof DETAILS>): StreamableFile {
    const vhosts = vhost === undefined ? undefined : new Set([vhost].flat());
    return streamed(this.rabbitmq.detailed([family].flat(), vhosts), TEXT_FORMAT);
  }

  private async *both(caller: Caller, endpoint: 'aggregated' | 'per-object'): AsyncGenerator<string> {
    yield* this.own.text(({ name, definition }) => caller.allowedOn(definition.vhost, 'queue', name).look!);
    yield* this.rabbitmq.text(endpoint);
  }
}
