import { batched } from '../../../common/batched.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { refusesAny } from '../../broker/queues/features/length-limit.js';
import type { QueueHandle } from '../../broker/queues/queue-handle.js';
import type { QueueSettings } from '../../broker/queues/settings/queue-settings.js';
import { ACK } from '../../broker/sessions/session.js';
import type { CommitEndpoint, Intent, TransactionId } from './commit-endpoint.js';
import { decodePart } from './parts.js';
import type { StoredPart, TransactionLog } from './transaction-log.js';

export interface PartStore {
  /** Deletes the part in the same commit as the changes of this turn, and resolves with whether that is safe. */
  partTaken(id: string): Promise<boolean>;
  /** Resolves with whether all changes so far are safe. */
  synced(): Promise<boolean>;
}

const keyOf = ({ epoch, number }: TransactionId): string => `${epoch}.${number}`;

/** The owner's side of the transactions on one replicated queue. */
export class Participant implements CommitEndpoint {
  /** Undecided transactions with acks. Their deliveries must not return to the queue, as they may yet commit. */
  private readonly prepared = new Map<string, { id: TransactionId; user: object | undefined }>();
  /** The parts that the queue has taken, and that the database may still have. */
  private readonly taken = new Set<string>();
  private stored = Promise.resolve(true);
  private state: 'open' | 'closing' | 'closed' = 'open';

  constructor(
    private readonly handle: {
      readonly definition: { readonly id: string };
      readonly settings: QueueSettings;
    },
    private readonly queue: QueueHandle,
    private readonly transactions: TransactionLog,
    private readonly store: PartStore,
  ) {}

  get isClosed(): boolean {
    return this.state === 'closed';
  }

  /** Takes what an earlier owner has left. `start` configures the queue, which must not deliver yet. */
  async recover(start: () => void): Promise<void> {
    const { transactions } = this;
    const waiting = await transactions.persist(() => transactions.queuesWithParts());
    if (!waiting.has(this.handle.definition.id)) return;
    if (!this.handle.settings.type.isLog) await transactions.persist(() => this.deleteAcked());
    start();
    // A full database must not keep the queue from opening, so this does not wait for the store.
    await this.takeAll(false);
  }

  /** `user` is the other node's use of the queue, over which the deliveries went. */
  async prepare(intent: Intent, user?: object): Promise<number> {
    const { publishCount, bodyBytes, hasAcks } = intent;
    if (hasAcks && this.state !== 'open') throw preconditionFailed('it is moving to another node');
    if (hasAcks) this.prepared.set(keyOf(intent), { id: intent, user });
    if (
      publishCount > 0 &&
      refusesAny(this.handle.settings, await this.queue.status(), publishCount, bodyBytes)
    )
      throw preconditionFailed('it has no room');
    // A message is delivered before it is stored, and until then its number means nothing to the next owner.
    if (hasAcks && !(await this.store.synced())) throw preconditionFailed('its owner is stopping');
    return this.transactions.epoch;
  }

  async finish(id: TransactionId): Promise<void> {
    this.prepared.delete(keyOf(id));
    await this.catchUp();
    await this.stored;
  }

  /** Takes the parts that were committed before the call. */
  readonly catchUp: () => Promise<void> = batched(() => this.takeAll(true));

  /**
   * Settles the fate of a user's undecided transactions, or of all, after which what is still unacked may return
   * to the queue. It returns nothing if there are none.
   */
  resolve(user?: object): Promise<void> | undefined {
    const inDoubt = [...this.prepared].filter(([, each]) => user === undefined || each.user === user);
    if (inDoubt.length === 0) return undefined;
    return Promise.all(inDoubt.map(([, { id }]) => this.transactions.abortUnlessCommitted(id))).then(
      async () => {
        await this.catchUp();
        for (const [key] of inDoubt) this.prepared.delete(key);
      },
    );
  }

  /** Resolves once no transaction can commit an ack that the next owner would miss. */
  async beginClosing(): Promise<void> {
    if (this.state === 'open') this.state = 'closing';
    // It fails if this node is stopping, and then the end of its lease does the same.
    await this.resolve()?.catch(() => undefined);
  }

  close(): void {
    this.state = 'closed';
  }

  /** To a new owner the acked messages are ready ones, which might expire as soon as the queue starts. */
  private async deleteAcked(): Promise<void> {
    for (const seen: string[] = []; ;) {
      const { parts, isLast } = await this.transactions.partsOf(this.handle.definition.id, seen);
      seen.push(...parts.map(({ id }) => id));
      const ids = parts.flatMap((part) => decodePart(part).acks);
      if (ids.length > 0) await this.queue.act('ack', { ids }, Infinity);
      if (isLast) return;
    }
  }

  private takeAll(atStorePace: boolean): Promise<void> {
    const { transactions, handle } = this;
    return transactions.persist(async () => {
      while (!this.isClosed) {
        const { parts, isLast } = await transactions.partsOf(handle.definition.id, [...this.taken]);
        if (this.isClosed) return;
        for (const part of parts) this.take(part);
        if (isLast) return;
        if (atStorePace) await this.stored;
      }
    });
  }

  private take(part: StoredPart): void {
    const { queue } = this;
    const { acks, publishes } = decodePart(part);
    for (const id of acks) queue.settle(id, ACK);
    for (const { message, directives } of publishes)
      void queue.enqueue(message, { ...directives, isCommitted: true });
    this.taken.add(part.id);
    this.stored = this.store.partTaken(part.id);
    void this.stored.then((isSafe) => isSafe && this.taken.delete(part.id));
    queue.wake();
  }
}
