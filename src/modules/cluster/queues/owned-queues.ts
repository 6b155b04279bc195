import pLimit from 'p-limit';
import type { Clock } from '../../../common/clock.js';
import type { Log } from '../../../common/log.js';
import { Pacer } from '../../../common/pacer.js';
import { pause } from '../../../common/timers.js';
import { BrokerError } from '../../broker/broker-error.js';
import type { BrokerContext } from '../../broker/context.js';
import { errorMessage } from '../../../common/error-message.js';
import type { MessageStore } from '../../broker/ports/message-store.js';
import { createQueue } from '../../broker/queues/types/queue-types.js';
import type { QueueHandle, Target } from '../../broker/queues/queue-handle.js';
import type { QueueHost } from '../../broker/queues/queue-host.js';
import { describeResource } from '../../broker/quote.js';
import type { ClusterView } from '../cluster-view.js';
import type { NodeStore } from '../store/node-store.js';
import { carryMessages } from './carry-messages.js';
import { Participant, type PartStore } from '../transactions/participant.js';
import type { TransactionLog } from '../transactions/transaction-log.js';
import { ClusterQueue } from './cluster-queue.js';
import { OwnedQueue } from './owned-queue.js';
import type { Retirements } from './retirements.js';
import { transfer } from './transfer.js';

const RETRY_MS = 500;
const CARRIED_AT_ONCE = 8;

interface Entry {
  readonly opened: Promise<OwnedQueue>;
  owned?: OwnedQueue;
}

/** The queues that this node owns. Each runs the same code as on a single broker. */
export class OwnedQueues {
  private readonly entries = new Map<ClusterQueue, Entry>();
  private readonly pacer: Pacer;
  private readonly inLine = pLimit(1);
  private closed = false;

  constructor(
    private readonly store: NodeStore,
    private readonly view: ClusterView,
    private readonly retirements: Retirements,
    private readonly transactions: TransactionLog,
    private readonly parts: PartStore,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.pacer = new Pacer(clock);
  }

  /** Opens a queue that is placed here, unless it is open. */
  async provide(handle: ClusterQueue): Promise<OwnedQueue> {
    if (!this.entries.has(handle) && !this.closed && handle.isOpen && this.view.isMine(handle.definition.id))
      this.entries.set(handle, { opened: Promise.resolve().then(() => this.open(handle)) });
    const owned = await this.entries.get(handle)?.opened;
    if (!owned || owned.closing) throw notHere();
    return owned;
  }

  opened(handle: ClusterQueue): OwnedQueue | undefined {
    return this.entries.get(handle)?.owned;
  }

  /** Lets the queues take the parts of transactions whose node could not tell them of the commit. */
  async takeMissedParts(): Promise<void> {
    const waiting = await this.transactions.queuesWithParts();
    if (waiting.size === 0) return;
    for (const [{ definition }, { owned }] of this.entries)
      if (waiting.has(definition.id)) owned?.participant.catchUp().catch(() => undefined);
  }

  configure(handle: ClusterQueue): void {
    const owned = this.opened(handle);
    if (owned && !owned.closing) owned.queue.configure(handle.settings, handle.paused);
  }

  /**
   * Closes the queues, and keeps them closed while `meanwhile` gives them away. A transient queue's messages
   * are nowhere else, so they are then sent after it.
   */
  async release(handles: readonly ClusterQueue[], meanwhile: () => Promise<void>): Promise<void> {
    const transient = new Map<ClusterQueue, OwnedQueue>();
    await Promise.all(
      handles.map(async (handle) => {
        const owned = await this.provide(handle).catch(() => undefined);
        if (!owned) return;
        await this.dismissUsers(handle, owned);
        if (handle.definition.durable) owned.close();
        else transient.set(handle, owned);
      }),
    );
    await meanwhile();
    for (const handle of handles) if (!transient.has(handle)) this.entries.delete(handle);
    const limit = pLimit(CARRIED_AT_ONCE);
    await Promise.all([...transient].map(([handle, owned]) => limit(() => this.sendAfter(handle, owned))));
  }

  async closeGracefully(): Promise<void> {
    this.closed = true;
    await Promise.all(
      [...this.entries].map(async ([handle, { owned }]) => {
        if (!owned || owned.closing) return;
        await this.dismissUsers(handle, owned);
        owned.close();
      }),
    );
  }

  close(): void {
    this.closed = true;
    for (const { owned } of this.entries.values()) owned?.close();
  }

  /** Deletes the queue's messages, once its definition is gone. */
  destroy(handle: ClusterQueue): void {
    const owned = this.entries.get(handle)?.owned;
    this.entries.delete(handle);
    owned?.destroy().catch((error: unknown) => this.report('delete', handle, error));
  }

  private async sendAfter(handle: ClusterQueue, owned: OwnedQueue): Promise<void> {
    // One that found no taker opens here anew, and gets its messages in the same way.
    if (this.view.isMine(handle.definition.id)) this.entries.delete(handle);
    await carryMessages(owned.queue, handle).catch((error: unknown) => {
      if (handle.isOpen) this.report('move all messages of', handle, error);
    });
    if (this.entries.get(handle)?.owned === owned) this.entries.delete(handle);
    owned.close();
  }

  private dismissUsers(handle: ClusterQueue, owned: OwnedQueue): Promise<void> {
    owned.queue.configure(handle.settings, true);
    return owned.dismissUsers();
  }

  private async open(handle: ClusterQueue): Promise<OwnedQueue> {
    const { definition } = handle;
    const wanted = (): boolean => !this.closed && handle.isOpen;
    for (let failures = 0; wanted(); failures++) {
      let queue: QueueHandle | undefined;
      try {
        // No other node can have numbered the messages of a queue that has a random name and never moves.
        if (!(definition.exclusive && definition.name.startsWith('amq.gen-')))
          await handle.context.numbers.catchUp();
        const { storage } = this.view.placements.get(definition.id)!;
        const store = await this.store.forQueue(definition, storage);
        // The queues of a takeover are loaded together, and making them all in one go would hold up heartbeats.
        await this.inLine(() => (this.pacer.isDue ? this.pacer.nextTurn() : undefined));
        queue = createQueue(
          withStore(handle.context, store),
          this.hostFor(handle),
          definition,
          handle.settings,
        );
        await queue.open();
        const participant = new Participant(handle, queue, this.transactions, this.parts);
        if (storage === 'replicated')
          await participant.recover(() => queue!.configure(handle.settings, true));
        if (!wanted()) {
          if (this.closed) queue.close();
          else await queue.destroy();
          break;
        }
        const owned = (this.entries.get(handle)!.owned = new OwnedQueue(queue, participant, this.clock));
        this.configure(handle);
        return owned;
      } catch (error) {
        queue?.close();
        if (failures === 0 && wanted()) this.report('open', handle, error);
        await pause(this.clock, RETRY_MS);
      }
    }
    throw notHere();
  }

  /**
   * Wraps the queue's virtual host. A target on another node or in another store gets `transfer`, as no move
   * to it is atomic.
   */
  private hostFor(queue: ClusterQueue): QueueHost {
    const { host, definition } = queue;
    const storageOf = (id: string): unknown => this.view.placements.get(id)?.storage;
    const marked = (target: Target): Target => {
      const handle = host.findTarget(target.name);
      if (!(handle instanceof ClusterQueue)) return target;
      if (handle.isHere && storageOf(handle.definition.id) === storageOf(definition.id)) return target;
      return {
        name: target.name,
        enqueue: (message, directives) => target.enqueue(message, directives),
        transfer: (message, directives) => transfer(message, directives, target, handle),
      };
    };
    return {
      get tracer() {
        return host.tracer;
      },
      routeThrough: (exchange, routingKey, message) =>
        host.routeThrough(exchange, routingKey, message).map(marked),
      findTarget: (name) => {
        const target = host.findTarget(name);
        return target && marked(target);
      },
      findStream: (name) => host.findStream(name),
      findQueue: (name) => host.findQueue(name),
      provideQueue: (name, durable) => host.provideQueue(name, durable),
      retireQueue: (_name, _id, cause) => void this.retirements.retire(queue, cause),
    };
  }

  private report(verb: string, { name, definition }: ClusterQueue, error: unknown): void {
    this.log.error(
      `Cannot ${verb} ${describeResource('queue', name, definition.vhost)}: ${errorMessage(error)}`,
    );
  }
}

function withStore(context: BrokerContext, store: MessageStore): BrokerContext {
  return {
    ...context,
    store,
  };
}

function notHere(): BrokerError {
  return new BrokerError('NOT_FOUND', 'the queue is not on this node');
}
