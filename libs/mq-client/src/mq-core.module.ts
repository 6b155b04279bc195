import {
  type BeforeApplicationShutdown,
  Global,
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
} from '@nestjs/common';
import { MqHealthIndicator } from './mq-health.indicator.js';
import { MqTransport } from './mq-transport.js';
import { declareStreams } from './streams/declare-streams.js';

/** What an app has only once, however many brokers it registers. */
@Global()
@Module({ providers: [MqTransport, MqHealthIndicator], exports: [MqTransport, MqHealthIndicator] })
export class MqCoreModule
  implements OnApplicationBootstrap, BeforeApplicationShutdown, OnApplicationShutdown
{
  constructor(@Inject(MqTransport) private readonly transport: MqTransport) {}

  /** A stream has to exist before other apps publish, even if this one neither publishes nor consumes. */
  async onApplicationBootstrap(): Promise<void> {
    await Promise.all(this.transport.registrations.map(({ runtime }) => declareStreams(runtime)));
  }

  /** An embedded broker is still open here, and may not be in the next hook. */
  async beforeApplicationShutdown(): Promise<void> {
    await this.transport.close();
    await Promise.all(this.transport.registrations.map((registration) => registration.closeConsuming()));
  }

  /** The last HTTP requests, and other modules' hooks, may publish until this hook. */
  async onApplicationShutdown(): Promise<void> {
    await Promise.all(this.transport.registrations.map((registration) => registration.close()));
  }
}
