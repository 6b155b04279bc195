import type {
  MessageStore,
  QueueIdentity,
  QueueStore,
  StoreObserver,
} from '../../broker/ports/message-store.js';
import type { Storage } from '../cluster-view.js';
import type { Backpressure } from '../backpressure.js';
import type { ReplicatedStore } from './replicated-store.js';

/**
 * A node's two stores as the broker sees them. Each queue gets the one that holds its messages from
 * `forQueue`.
 */
export class NodeStore implements MessageStore {
  constructor(
    private readonly files: MessageStore,
    private readonly replicated: ReplicatedStore,
    private readonly backpressure: Backpressure,
    private readonly isInFiles: (queue: QueueIdentity) => boolean,
  ) {}

  get writable(): boolean {
    return this.files.writable && this.replicated.writable;
  }

  /**
   * Whether writes to the files are behind. Transient messages are confirmed at once, so no late confirm
   * shows it.
   */
  get congested(): boolean {
    return this.backpressure.has(this.files);
  }

  async forQueue(queue: QueueIdentity, storage: Storage): Promise<MessageStore> {
    if (storage !== 'replicated') return this.files;
    await this.replicated.load(queue);
    return this.replicated;
  }

  /** Congested files are one of several causes of backpressure, so the broker hears of them through that. */
  open(queues: readonly QueueIdentity[], observer: StoreObserver): Promise<void> {
    return this.files.open(queues.filter(this.isInFiles), {
      ...observer,
      congested: (active) => this.backpressure.set(this.files, active),
    });
  }

  async close(): Promise<void> {
    await Promise.all([this.files.close(), this.replicated.close()]);
  }

  durable(queue: QueueIdentity): QueueStore {
    return this.files.durable(queue);
  }

  scratch(queue: QueueIdentity): QueueStore {
    return this.files.scratch(queue);
  }

  begin(isAck?: boolean): void {
    this.files.begin(isAck);
    this.replicated.begin();
  }

  commit(): void {
    this.files.commit();
    this.replicated.commit();
  }

  async synced(): Promise<boolean> {
    return (await Promise.all([this.files.synced(), this.replicated.synced()])).every(Boolean);
  }
}
