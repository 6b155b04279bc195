import {
  type BeforeApplicationShutdown,
  Inject,
  Injectable,
  Logger,
  type OnApplicationBootstrap,
} from '@nestjs/common';
import { messageOf, quote } from '../text.js';
import { within } from '../within.js';
import { OutboxSettings } from './outbox-settings.js';

const EVERY_MS = 60_000;
const SLICE_ROWS = 500;
const LAST_SLICE_MS = 2_000;

/** Deletes expired records, at the start and then every minute. */
@Injectable()
export class Sweeper implements OnApplicationBootstrap, BeforeApplicationShutdown {
  private readonly log = new Logger('MqOutbox');
  private timer: NodeJS.Timeout | undefined;
  private sweeping: Promise<void> | undefined;

  constructor(@Inject(OutboxSettings) private readonly settings: OutboxSettings) {}

  onApplicationBootstrap(): void {
    const start = (): void => {
      this.sweeping ??= this.sweep().finally(() => (this.sweeping = undefined));
    };
    this.timer = setInterval(start, EVERY_MS).unref();
    start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    clearInterval(this.timer);
    this.timer = undefined;
    if (this.sweeping) await within(LAST_SLICE_MS, this.sweeping);
  }

  private async sweep(): Promise<void> {
    const nowMs = Date.now();
    try {
      for (let isLeft = true; isLeft && this.timer;)
        isLeft = await this.settings.store.sweep(nowMs, SLICE_ROWS);
    } catch (error) {
      this.log.warn(`Cannot delete the inbox's expired records: ${quote(messageOf(error))}`);
    }
  }
}
