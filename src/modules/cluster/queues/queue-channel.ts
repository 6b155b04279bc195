import Denque from 'denque';
import type { Message } from '../../broker/message/message.js';
import type {
  QueueHandle,
  ConsumerOptions,
  Settlement,
  Subscriber,
} from '../../broker/queues/queue-handle.js';
import { ACK } from '../../broker/sessions/session.js';
import { Deferred } from '../../../common/deferred.js';
import type { PeerLink } from '../links/peer-link.js';
import { type QueueCall, type Request, type Response, weightOf, WINDOW_BYTES } from '../links/protocol.js';
import type { QueueUser, OwnedQueue } from './owned-queue.js';

/** The loss of a link does not count as a failure of the messages that were delivered over it. */
const ABANDONED: Settlement = { outcome: 'abandon', cause: 'closed' };
const UNSEEN: Settlement = { outcome: 'abandon', cause: 'closed', unseen: true };

type Notice = Extract<Request, [type: 'credit' | 'unsubscribe' | 'settle' | 'touch' | 'left', ...unknown[]]>;

/** Stands in for a consumer on another node, and counts what that holds. */
class RemoteConsumer implements Subscriber {
  unsettledCount = 0;
  /** Nothing is sent before the first credit. */
  limit = 0;
  /** The deliveries that were sent, and are not yet known to have reached the client. */
  readonly inFlight = new Denque<{ id: number; bytes: number }>();
  private inFlightBytes = 0;

  constructor(
    readonly options: ConsumerOptions,
    private readonly send: Subscriber['deliver'],
    readonly withdrawn: (id: number) => void,
  ) {}

  ready(): boolean {
    return this.unsettledCount < this.limit && this.inFlightBytes < WINDOW_BYTES;
  }

  readyForIsolation(): boolean {
    return this.unsettledCount === 0;
  }

  /** The other consumers of the client's connection are not known here, so they cannot be held back. */
  setIsolated(): void {}

  deliver(id: number, message: Message, redelivered: boolean): void {
    const bytes = weightOf(message);
    this.unsettledCount++;
    this.inFlight.push({ id, bytes });
    this.inFlightBytes += bytes;
    this.send(id, message, redelivered);
  }

  arrived(count: number): void {
    while (count-- > 0) this.inFlightBytes -= this.inFlight.shift()!.bytes;
  }

  /** The consumer's own node cancels it, on hearing that the queue was deleted. */
  cancelled(): void {}
}

/** The owner's side of another node's use of one queue. */
export class QueueChannel implements QueueUser {
  readonly queue: QueueHandle;
  private readonly consumers = new Map<number, RemoteConsumer>();
  private readonly unsettled = new Map<number, RemoteConsumer | undefined>();
  private readonly toWake = new Set<RemoteConsumer>();
  private closing: Deferred<void> | undefined = undefined;
  private abandoned = false;

  constructor(
    private readonly number: number,
    private readonly owned: OwnedQueue,
    private readonly link: PeerLink<Response, Request>,
    private readonly forget: () => void,
  ) {
    this.queue = owned.queue;
    owned.users.add(this);
  }

  /** Resolves with the function that makes the answer. */
  async call(call: QueueCall): Promise<() => unknown> {
    const { queue, link } = this;
    if (call[0] === 'get') {
      const fetched = await queue.get();
      if (fetched) this.unsettled.set(fetched.id, undefined);
      if (this.abandoned) this.abandon();
      return () => fetched && { ...fetched, message: link.pack(fetched.message) };
    }
    if (call[0] === 'browse' || call[0] === 'readStream') {
      const page = await (call[0] === 'browse' ? queue.browse(call[1]) : queue.readStream(call[1]));
      return () => ({
        ...page,
        messages: page.messages.map((each) => ({ ...each, message: link.pack(each.message) })),
      });
    }
    if (call[0] === 'operation') {
      const answer = await queue.call({ name: call[1] }, call[2]);
      return () => answer;
    }
    if (call[0] === 'prepare' || call[0] === 'finish') {
      const { participant } = this.owned;
      const outcome = await (call[0] === 'prepare'
        ? participant.prepare(call[1], this)
        : participant.finish(call[1]));
      return () => outcome;
    }
    const answer = await (call[0] === 'subscribe'
      ? this.subscribe(call[1], call[2])
      : call[0] === 'act'
        ? queue.act(call[1], call[2], call[3])
        : queue[call[0]]());
    return () => answer;
  }

  /** Applies a request that has no answer. The caller has to call `wake` after the last one of a frame. */
  follow(notice: Notice): void {
    if (notice[0] === 'settle') this.settle(notice[2], notice[3] ?? ACK);
    else if (notice[0] === 'credit' || notice[0] === 'unsubscribe') {
      const consumer = this.consumers.get(notice[2]);
      if (!consumer) return;
      consumer.arrived(notice[3]);
      if (notice[0] === 'unsubscribe') return this.unsubscribe(notice[2], consumer);
      if (!this.closing) consumer.limit = notice[4] || Infinity;
      this.toWake.add(consumer);
    } else if (notice[0] === 'touch') this.queue.touch();
    else this.closing?.resolve();
  }

  wake(): void {
    for (const consumer of this.toWake) this.queue.wake(consumer);
    this.toWake.clear();
    this.queue.wake();
  }

  requestClose(): Promise<void> {
    for (const consumer of this.consumers.values()) consumer.limit = 0;
    if (!this.closing) this.link.send(['leave', this.number]);
    return (this.closing ??= new Deferred()).promise;
  }

  disconnect(): void {
    void this.requestClose();
    this.forget();
  }

  /** Requeues the other node's unsettled deliveries, once the link is gone. */
  abandon(): void {
    this.abandoned = true;
    this.closing?.resolve();
    this.owned.users.delete(this);
    for (const consumer of this.consumers.values()) this.queue.unsubscribe(consumer);
    // A transaction that is being committed may ack some of them. If this node stops first, the next owner looks.
    const resolved = this.owned.participant.resolve(this);
    if (resolved)
      resolved.then(
        () => this.requeue(),
        () => undefined,
      );
    else this.requeue();
  }

  private requeue(): void {
    if (this.owned.participant.isClosed) return;
    for (const id of this.unsettled.keys()) this.settle(id, ABANDONED);
    this.queue.wake();
  }

  private async subscribe(number: number, options: ConsumerOptions): Promise<void> {
    const consumer: RemoteConsumer = new RemoteConsumer(
      options,
      (id, message, redelivered) => {
        this.unsettled.set(id, consumer);
        this.link.send(['deliver', this.number, number, id, this.link.pack(message), redelivered]);
      },
      (id) => this.link.send(['withdraw', this.number, number, id]),
    );
    this.consumers.set(number, consumer);
    await this.queue.subscribe(consumer).catch((error: unknown) => {
      this.consumers.delete(number);
      throw error;
    });
  }

  private unsubscribe(number: number, consumer: RemoteConsumer): void {
    this.consumers.delete(number);
    this.queue.unsubscribe(consumer);
    for (const { id } of consumer.inFlight.toArray()) this.settle(id, UNSEEN);
  }

  private settle(id: number, settlement: Settlement): void {
    const consumer = this.unsettled.get(id);
    if (!this.unsettled.delete(id)) return;
    this.queue.settle(id, settlement);
    if (!consumer) return;
    consumer.unsettledCount--;
    this.toWake.add(consumer);
  }
}
