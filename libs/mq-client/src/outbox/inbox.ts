import { Inject, Injectable } from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import type { Delivery } from '../consuming/delivery.js';
import { MqPublishError, MqReject } from '../errors.js';
import { messageOf } from '../text.js';
import { OutboxSettings } from './outbox-settings.js';
import { OutboxWriter } from './outbox-writer.js';
import { type HandlerTransaction, handlerTransactions, type InboxPort, REPEAT } from './ports.js';
import { Slots } from './slots.js';

/**
 * One is for the relay, and one for the app's other queries. Handlers that held the whole pool would wait for ever
 * once each of them made a query outside its transaction.
 */
const SPARE_CONNECTIONS = 2;

/** Runs the handlers that have `inbox: true`. */
@Injectable()
export class Inbox implements InboxPort {
  private slots: Slots | undefined;

  constructor(
    @Inject(OutboxSettings) private readonly settings: OutboxSettings,
    @Inject(OutboxWriter) private readonly writer: OutboxWriter,
  ) {}

  async once(
    delivery: Delivery,
    handle: () => Promise<unknown>,
    check?: (result: unknown) => Promise<void>,
  ): Promise<unknown> {
    const { store, inboxRetentionMs } = this.settings;
    const { queue } = delivery.source;
    const record = { queue, messageId: idOf(delivery), expiresAtMs: Date.now() + inboxRetentionMs };
    let isCommitted = false;
    // A handler that acks by itself must not do so before its work is safe.
    delivery.holdAck();
    const work = async (manager: object): Promise<unknown> => {
      if (!(await store.record(manager, record))) return REPEAT;
      const result = await this.runWith(manager, () => committing, handle);
      if (!delivery.failure) await check?.(result);
      // It timed out, was nacked or has a bad result, so its retry has to find no record.
      if (delivery.failure) throw delivery.failure.error;
      return result;
    };
    this.slots ??= new Slots(Math.max((store.poolSize ?? Infinity) - SPARE_CONNECTIONS, 1));
    const committing: Promise<unknown> = this.slots.run(delivery.signal, () => this.writer.transaction(work));
    try {
      const result = await committing;
      isCommitted = true;
      return result;
    } finally {
      delivery.releaseAck(isCommitted);
    }
  }

  /**
   * The transaction stays open until the handler ends, even after a timeout. Were it rolled back sooner, the handler's
   * next query could run outside it, and take effect.
   */
  private async runWith(
    manager: object,
    outcome: () => Promise<unknown>,
    handle: () => Promise<unknown>,
  ): Promise<unknown> {
    let failedPart: Error | undefined;
    const transaction: HandlerTransaction & { isOpen: boolean } = {
      manager,
      isOpen: true,
      join: async (work) => {
        try {
          return await work(manager);
        } catch (cause) {
          const text = `the handler cannot commit, since an MqOutbox.transaction within it failed: ${messageOf(cause)}`;
          failedPart ??= new Error(text, { cause });
          throw cause;
        }
      },
      publish: async (runtime, prepared, sendNow) => {
        if (transaction.isOpen) {
          await this.writer.write(manager, runtime, prepared);
          return;
        }
        const { messageId = '' } = (await prepared).properties;
        await outcome().catch((cause: unknown) => {
          const text = 'Cannot publish: the transaction of its handler was rolled back';
          throw new MqPublishError(text, 'not-sent', messageId, { cause });
        });
        await sendNow();
      },
    };
    try {
      const value: unknown = await handlerTransactions.run(transaction, async () => {
        const result = await handle();
        return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result;
      });
      if (failedPart) throw failedPart;
      return value;
    } finally {
      transaction.isOpen = false;
    }
  }
}

function idOf({ messageId }: Delivery): string {
  if (!messageId) throw new MqReject('the message has no id, which inbox: true needs');
  // Bytes that are not UTF-8 all read as one character, so two such ids could pass for one.
  if (messageId.includes('\0') || messageId.includes('\uFFFD'))
    throw new MqReject("the message's id is not text, which inbox: true needs");
  return messageId;
}
