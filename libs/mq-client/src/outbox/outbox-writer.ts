import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { Inject, Injectable } from '@nestjs/common';
import { invalid } from '../checks.js';
import { MqPublishError } from '../errors.js';
import type { MaybePromise } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import { describeTarget, type Outgoing } from '../publishing/outgoing.js';
import { obstacleTo } from '../publishing/obstacle.js';
import { messageOf } from '../text.js';
import { orderKeyOf, writeEnvelope } from './envelope.js';
import { OutboxSettings } from './outbox-settings.js';

const FIRST_CONNECTION_MS = 1_000;

/** Writes messages to the outbox, and tells of the commits that it makes. */
@Injectable()
export class OutboxWriter extends EventEmitter<{ commit: [] }> {
  /** By transaction, the end of its latest write. Each waits for the one before, to keep the order of the calls. */
  private readonly lastWrites = new WeakMap<object, Promise<unknown>>();
  private firstConnection: Promise<unknown> | undefined;

  constructor(@Inject(OutboxSettings) private readonly settings: OutboxSettings) {
    super();
  }

  /** A write that `work` did not wait for still belongs to the transaction. */
  async transaction<Result>(work: (transaction: object) => Promise<Result>): Promise<Result> {
    let hasWritten = false;
    const result = await this.settings.store.transaction(async (transaction) => {
      try {
        return await work(transaction);
      } finally {
        const lastWrite = this.lastWrites.get(transaction);
        this.lastWrites.delete(transaction);
        hasWritten = lastWrite !== undefined;
        await lastWrite;
      }
    });
    if (hasWritten) this.emit('commit');
    return result;
  }

  async write(transaction: object, runtime: MqRuntime, prepared: MaybePromise<Outgoing>): Promise<Outgoing> {
    const ready = Promise.allSettled([prepared, this.lastWrites.get(transaction)]);
    if (Object(transaction) !== transaction)
      throw invalid('the manager', 'that of a transaction', transaction);
    const write = async (): Promise<Outgoing> => {
      await ready;
      const message = await prepared;
      await runtime.tracing.send(message, () => this.add(transaction, runtime, message));
      return message;
    };
    const writing = this.settings.store.enlist?.(transaction, write) ?? write();
    this.lastWrites.set(
      transaction,
      writing.catch(() => undefined),
    );
    return writing;
  }

  private async add(transaction: object, runtime: MqRuntime, message: Outgoing): Promise<void> {
    let envelope: string;
    try {
      await this.check(runtime, message);
      // The message's id will not do, since a user may give two events the same.
      envelope = writeEnvelope(message, randomUUID());
    } catch (cause) {
      const text = `Cannot publish to ${describeTarget(message)}: ${messageOf(cause)}`;
      throw new MqPublishError(text, 'not-sent', message.properties.messageId!, { cause });
    }
    const event = { orderKey: orderKeyOf(message), envelope, body: message.body, createdAtMs: Date.now() };
    await this.settings.store.add(transaction, event);
  }

  /** During an outage, the broker is taken to be what it was. One that was never reached is taken to be able. */
  private async check({ settings, publishing }: MqRuntime, message: Outgoing): Promise<void> {
    if (settings.connection !== this.settings.connection)
      throw new Error("the handler has inbox: true, and MqOutboxModule serves another broker's connection");
    if (!publishing.latest)
      await (this.firstConnection ??= publishing.ready(FIRST_CONNECTION_MS).catch(() => undefined));
    const obstacle = publishing.latest && obstacleTo(message, publishing.latest);
    if (obstacle) throw new Error(obstacle);
  }
}
