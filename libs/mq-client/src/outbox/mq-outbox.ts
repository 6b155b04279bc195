import { Inject, Injectable } from '@nestjs/common';
import { checkDuration, checkWhole, MAX_TIMER_MS } from '../checks.js';
import type { MqContract } from '../contracts/contract.js';
import { MqRuntime } from '../mq-runtime.js';
import type { MqPublishOptions, MqTarget } from '../options.js';
import { preparePublish } from '../publishing/prepare.js';
import { readEnvelope } from './envelope.js';
import { OutboxSettings } from './outbox-settings.js';
import type { MqFailedEntry } from './outbox-store.js';
import { OutboxWriter } from './outbox-writer.js';
import { handlerTransactions, type MqOutboxBacklog } from './ports.js';
import { dropEvent } from './relay-pass.js';
import { Relay } from './relay.js';

const MAX_COUNTED_EVENTS = 100_000;
const MAX_LISTED_EVENTS = 1_000;

/** An event that the broker has not taken. It is tried again, and the later events of its key wait for it. */
export interface MqFailedEvent {
  /** Its row in the outbox. */
  id: number;
  messageId: string;
  /** Empty for a message to a queue, whose name is then the routing key. */
  exchange: string;
  routingKey: string;
  headers: Record<string, unknown>;
  error: string;
  attempts: number;
  createdAt: Date;
  retryAt: Date;
}

/** Publishes within a transaction of the app's database. */
@Injectable()
export class MqOutbox {
  /** @internal */
  constructor(
    @Inject(OutboxSettings) private readonly settings: OutboxSettings,
    @Inject(MqRuntime) private readonly runtime: MqRuntime,
    @Inject(OutboxWriter) private readonly writer: OutboxWriter,
    @Inject(Relay) private readonly relay: Relay,
  ) {}

  /** As `MqClient.publish`, but the message is sent once the transaction of `manager` commits, and only then. */
  async publish<Input = unknown>(
    manager: object,
    target: MqTarget | MqContract<Input>,
    payload: NoInfer<Input>,
    options: MqPublishOptions = {},
  ): Promise<{ messageId: string }> {
    const prepared = preparePublish(this.runtime, 'MqOutbox.publish', target, payload, options);
    const { properties } = await this.writer.write(manager, this.runtime, prepared);
    return { messageId: properties.messageId! };
  }

  /**
   * Runs `work` in a transaction of the store, or in that of the `inbox: true` handler that calls it.
   * On SQLite it waits for the others, which `DataSource.transaction` does not.
   */
  transaction<Manager extends object, Result>(work: (manager: Manager) => Promise<Result>): Promise<Result> {
    const current = handlerTransactions.getStore();
    if (current?.isOpen) return current.join((manager) => work(manager as Manager));
    return this.writer.transaction((manager) => work(manager as Manager));
  }

  /** Resolves when every committed event is confirmed, has failed, or waits behind one that has. */
  async flush({ timeoutMs = 10_000 }: { timeoutMs?: number } = {}): Promise<void> {
    await this.relay.flush(checkDuration('timeoutMs', timeoutMs, 0, MAX_TIMER_MS));
  }

  async backlog(): Promise<MqOutboxBacklog> {
    const { count, failed, oldestAtMs } = await this.settings.store.backlog(MAX_COUNTED_EVENTS);
    return { count, failed, ageMs: oldestAtMs === undefined ? 0 : Math.max(Date.now() - oldestAtMs, 0) };
  }

  /** Lists failed events, oldest first. For the next page, `after` is the last `id` of this one. */
  async failed({ after = 0, limit = 100 }: { after?: number; limit?: number } = {}): Promise<
    MqFailedEvent[]
  > {
    const entries = await this.settings.store.failed(
      checkWhole('after', after, 0, Number.MAX_SAFE_INTEGER),
      checkWhole('limit', limit, 1, MAX_LISTED_EVENTS),
    );
    return entries.map(({ id, envelope, error, attempts, createdAtMs, dueAtMs }) => {
      const { exchange, routingKey, properties } = readEnvelope(envelope);
      const { messageId = '', headers } = properties;
      const times = { createdAt: new Date(createdAtMs), retryAt: new Date(dueAtMs) };
      return { id, messageId, exchange, routingKey, headers, error, attempts, ...times };
    });
  }

  /** Makes a failed event due now. Resolves with `false` if no failed event has this id. */
  async retry(id: number): Promise<boolean> {
    const event = await this.findFailed(id);
    if (!event) return false;
    const { attempts, error } = event;
    await this.relay.inTurn((turn) => turn.apply([], [{ ids: [id], dueAtMs: Date.now(), attempts, error }]));
    return true;
  }

  /** Deletes a failed event, so that its key goes on. Resolves with `false` if no failed event has this id. */
  async drop(id: number): Promise<boolean> {
    const event = await this.findFailed(id);
    let isDropped = false;
    if (event) await this.relay.inTurn(async (turn) => void (isDropped = await dropEvent(turn, event)));
    return isDropped;
  }

  private async findFailed(id: number): Promise<MqFailedEntry | undefined> {
    const [event] = await this.settings.store.failed(checkWhole('id', id, 1, Number.MAX_SAFE_INTEGER) - 1, 1);
    return event?.id === id ? event : undefined;
  }
}
