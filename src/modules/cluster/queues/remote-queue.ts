import Denque from 'denque';
import { Counters } from '../../broker/counters.js';
import type { Message } from '../../broker/message/message.js';
import type {
  ActionResult,
  BrowsedMessage,
  BrowsedPage,
  BrowseRequest,
  Directives,
  Fetched,
  MessageAction,
  MessageSelector,
  QueueStatus,
  Settlement,
  Subscriber,
} from '../../broker/queues/queue-handle.js';
import { JOB_ID_HEADER } from '../../broker/queues/features/jobs/job-request.js';
import type { OperationName } from '../../broker/queues/queue-operation.js';
import type { StreamMessage, StreamPage, StreamRead } from '../../broker/queues/stream/stream-read.js';
import type { Peer, ChannelReceiver } from '../links/peer.js';
import { type Packed, type QueueCall, weightOf, WINDOW_BYTES } from '../links/protocol.js';
import type { CommitEndpoint } from '../transactions/commit-endpoint.js';
import type { QueueEndpoint } from './queue-endpoint.js';

/** Deliveries that have crossed the link, and wait for their consumer to have room. */
interface Inbox {
  readonly number: number;
  readonly subscriber: Subscriber;
  readonly waiting: Denque<{ id: number; message: Message; redelivered: boolean; isWithdrawn?: boolean }>;
  /** How much the consumer has taken since the last credit was sent. */
  takenCount: number;
  takenBytes: number;
  /** The prefetch as the owner knows it, which is `undefined` until the consumer has started. */
  prefetch: number | undefined;
  /** How many cuts of the prefetch the owner has yet to confirm. Nothing is handed on meanwhile. */
  pendingCuts: number;
}

/** A queue on another node, for as long as that owns it and the link holds. */
export class RemoteQueue implements QueueEndpoint, ChannelReceiver {
  readonly isRemote = true;
  readonly commits: CommitEndpoint = {
    prepare: (intent) => this.ask(['prepare', intent]),
    finish: (id) => this.ask(['finish', id]),
  };
  private readonly channel: number;
  private readonly inboxes = new Map<Subscriber | number, Inbox>();

  /** Who holds each delivery that is a job. A consumer that was cancelled may still be working on one. */
  private readonly holders = new Map<number, Subscriber>();

  private constructor(
    private readonly peer: Peer,
    private readonly onEnd: (endpoint: QueueEndpoint) => void,
  ) {
    this.channel = peer.nextNumber();
  }

  static async open(
    peer: Peer,
    queue: string,
    onEnd: (endpoint: QueueEndpoint) => void,
  ): Promise<RemoteQueue> {
    const remote = new RemoteQueue(peer, onEnd);
    // An owner that is giving the queue away may end the channel before it has answered.
    peer.channels.set(remote.channel, remote);
    await peer
      .ask((request) => ['visit', request, remote.channel, queue])
      .catch((error: unknown) => {
        peer.channels.delete(remote.channel);
        throw error;
      });
    return remote;
  }

  enqueue(message: Message, directives?: Directives): Promise<boolean> {
    return this.peer.publish(message, (request, at) => [
      'enqueue',
      request,
      this.channel,
      at,
      directives ?? null,
    ]);
  }

  async subscribe(subscriber: Subscriber): Promise<void> {
    const number = this.peer.nextNumber();
    const inbox: Inbox = {
      number,
      subscriber,
      waiting: new Denque(),
      takenCount: 0,
      takenBytes: 0,
      prefetch: undefined,
      pendingCuts: 0,
    };
    this.inboxes.set(subscriber, inbox).set(number, inbox);
    // The owner keeps even a no-ack delivery until it has reached the consumer.
    await this.ask(['subscribe', number, { ...subscriber.options, noAck: false }]).catch((error: unknown) => {
      for (const key of [subscriber, number]) this.inboxes.delete(key);
      throw error;
    });
  }

  unsubscribe(subscriber: Subscriber): void {
    const inbox = this.inboxes.get(subscriber);
    if (!inbox) return;
    for (const key of [subscriber, inbox.number]) this.inboxes.delete(key);
    this.peer.link.send(['unsubscribe', this.channel, inbox.number, inbox.takenCount]);
  }

  wake(subscriber?: Subscriber): void {
    const inbox = subscriber && this.inboxes.get(subscriber);
    if (inbox) this.drain(inbox);
  }

  settle(id: number, settlement: Settlement): void {
    if (this.holders.size > 0) this.holders.delete(id);
    const isPlainAck = settlement.outcome === 'ack' && settlement.result === undefined;
    this.peer.link.send(isPlainAck ? ['settle', this.channel, id] : ['settle', this.channel, id, settlement]);
  }

  get(): Promise<Fetched | undefined> {
    return this.ask(['get'], (fetched: Packed<Fetched> | null, unpack) =>
      fetched ? { ...fetched, message: unpack(fetched.message) } : undefined,
    );
  }

  status(): Promise<QueueStatus> {
    return this.ask(['status'], (status: QueueStatus) => ({
      ...status,
      counters: Object.assign(new Counters(), status.counters),
    }));
  }

  touch(): void {
    this.peer.link.send(['touch', this.channel]);
  }

  purge(): Promise<number> {
    return this.ask(['purge']);
  }

  browse(request: BrowseRequest): Promise<BrowsedPage> {
    return this.ask(
      ['browse', { ...request, limit: finite(request.limit) }],
      (page: Omit<BrowsedPage, 'messages'> & { messages: Array<Packed<BrowsedMessage>> }, unpack) => ({
        ...page,
        messages: page.messages.map((each) => ({ ...each, message: unpack(each.message) })),
      }),
    );
  }

  readStream(request: StreamRead): Promise<StreamPage> {
    const limits = { maxMessages: finite(request.maxMessages), maxBytes: finite(request.maxBytes) };
    return this.ask(
      ['readStream', { ...request, ...limits }],
      (page: Omit<StreamPage, 'messages'> & { messages: Array<Packed<StreamMessage>> }, unpack) => ({
        ...page,
        messages: page.messages.map((each) => ({ ...each, message: unpack(each.message) })),
      }),
    );
  }

  act(action: MessageAction, selector: MessageSelector, limit: number): Promise<ActionResult> {
    return this.ask(['act', action, selector, finite(limit)]);
  }

  call<Request, Answer>({ name }: OperationName<Request, Answer>, request: Request): Promise<Answer> {
    return this.ask(['operation', name, request]);
  }

  deliver(consumer: number, id: number, message: Message, redelivered: boolean): void {
    const inbox = this.inboxes.get(consumer);
    if (!inbox) return;
    inbox.waiting.push({ id, message, redelivered });
    this.drain(inbox);
  }

  withdrawn(consumer: number, id: number): void {
    const inbox = this.inboxes.get(consumer);
    const waiting = inbox?.waiting.toArray().find((each) => each.id === id);
    if (waiting) waiting.isWithdrawn = true;
    else this.holders.get(id)?.withdrawn?.(id);
  }

  ended(): void {
    this.inboxes.clear();
    this.onEnd(this);
  }

  private drain(inbox: Inbox): void {
    const { subscriber, waiting } = inbox;
    if (inbox.prefetch === undefined && !subscriber.ready()) return;
    const prefetch = subscriber.prefetch ?? 0;
    const isCut = inbox.prefetch !== undefined && (prefetch || Infinity) < (inbox.prefetch || Infinity);
    // No other consumer of a stream waits for these messages, and it would not deliver them again.
    if (isCut && !subscriber.options.stream) this.returnSurplus(inbox, prefetch);
    while (inbox.pendingCuts === 0 && waiting.length > 0 && subscriber.ready()) {
      const { id, message, redelivered, isWithdrawn } = waiting.shift()!;
      inbox.takenCount++;
      inbox.takenBytes += weightOf(message);
      if (!isWithdrawn && !subscriber.options.noAck && message.brokerHeader(JOB_ID_HEADER) !== undefined)
        this.holders.set(id, subscriber);
      if (!isWithdrawn) subscriber.deliver(id, message, redelivered);
      if (isWithdrawn || subscriber.options.noAck) this.peer.link.send(['settle', this.channel, id]);
    }
    if (inbox.takenBytes >= WINDOW_BYTES / 4 || prefetch !== inbox.prefetch) this.sendCredit(inbox, prefetch);
  }

  /**
   * What the owner sent under a larger prefetch would wait here, while other consumers may be idle. The answer
   * to any call follows the last such delivery, so then they can all go back, in their order.
   */
  private returnSurplus(inbox: Inbox, prefetch: number): void {
    const giveBack = (): void => {
      inbox.pendingCuts--;
      if (!this.inboxes.has(inbox.number)) return;
      const surplus = inbox.waiting.toArray();
      inbox.waiting.clear();
      inbox.takenCount += surplus.length;
      this.sendCredit(inbox, inbox.prefetch!);
      for (const { id } of surplus) this.settle(id, { outcome: 'abandon', cause: 'closed', unseen: true });
    };
    inbox.pendingCuts++;
    this.sendCredit(inbox, prefetch);
    this.ask(['status']).then(giveBack, giveBack);
  }

  private sendCredit(inbox: Inbox, prefetch: number): void {
    this.peer.link.send([
      'credit',
      this.channel,
      inbox.number,
      inbox.takenCount,
      (inbox.prefetch = prefetch),
    ]);
    inbox.takenCount = inbox.takenBytes = 0;
  }

  private ask<Answer, Result = Answer>(
    call: QueueCall,
    read?: (answer: Answer, unpack: (at: number) => Message) => Result,
  ): Promise<Result> {
    return this.peer.ask((request) => ['call', request, this.channel, call], read);
  }
}

/** JSON has no infinity. */
function finite(limit: number): number {
  return Math.min(limit, Number.MAX_SAFE_INTEGER);
}
