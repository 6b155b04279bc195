import type { Duplex } from 'node:stream';
import type { Clock } from '../../../common/clock.js';
import { BrokerError } from '../../broker/broker-error.js';
import { errorMessage } from '../../../common/error-message.js';
import type { Message } from '../../broker/message/message.js';
import type { Acceptance, Directives, Target } from '../../broker/queues/queue-handle.js';
import type { OwnedQueue } from '../queues/owned-queue.js';
import { QueueChannel } from '../queues/queue-channel.js';
import { PeerLink, type LinkReceiver } from './peer-link.js';
import type { Hello, NodeCommand, QueueCall, Request, Response } from './protocol.js';
import { staleAnswerRefusal } from '../queues/stale-answers.js';

/** What a node offers to those that dial it. */
export interface RequestHandler {
  /** Calls `admit` at the moment when it knows the other node to be a member, and rejects if it is none. */
  checkHello(hello: Hello, admit: (protocol: number) => void): Promise<void>;
  command(command: NodeCommand): Promise<unknown>;
  surrender(store: number, name: string, request: string): Promise<void>;
  answer(topic: string, content: unknown, give: (item: unknown) => void): Promise<void>;
  ownedQueue(id: string): Promise<OwnedQueue>;
  findReplyAddress(vhost: string, address: string): Target | undefined;
  /** Resolves when this node is sure of its lease again; `undefined` if it is now. */
  untilLeased(): Promise<void> | undefined;
  /** Resolves when this node has room for more messages; `undefined` if it has now. */
  untilRoom(): Promise<void> | undefined;
}

export interface InboundPeerObserver {
  /** It is called just before the peer takes this epoch. */
  admitted(epoch: number): void;
  closed(): void;
}

/** Consecutive messages that share their outcome. */
interface ConfirmRange {
  readonly acceptance: Acceptance;
  readonly first: number;
  last: number;
}

/** Another node, through the link that it dialled. */
export class InboundPeer implements LinkReceiver<Request> {
  readonly link: PeerLink<Response, Request>;
  epoch: number | undefined = undefined;
  /** The version that the two nodes have agreed on. It is 0 until the other is admitted. */
  protocol = 0;
  private readonly channels = new Map<number, QueueChannel>();
  private range: ConfirmRange | undefined = undefined;

  constructor(
    socket: Duplex,
    clock: Clock,
    private readonly handler: RequestHandler,
    private readonly observer: InboundPeerObserver,
  ) {
    this.link = new PeerLink(socket, clock, this);
  }

  receive(requests: Request[], unpack: (at: number) => Message): void {
    const toWake = new Set<QueueChannel>();
    for (const request of requests) {
      if (request[0] === 'hello') this.answer(request[1], this.greet(request[2]));
      else if (this.epoch === undefined) throw new Error('a request came before the greeting');
      else if (request[0] === 'enqueue')
        this.accept(request[1], this.enqueue(request[2], unpack(request[3]), request[4] ?? undefined));
      else if (request[0] === 'reply') {
        const target = this.handler.findReplyAddress(request[2], request[3]);
        this.accept(request[1], target?.enqueue(unpack(request[4])) ?? true);
      } else if (request[0] === 'command') this.answer(request[1], this.handler.command(request[2]));
      else if (request[0] === 'surrender')
        this.answer(request[1], this.handler.surrender(request[2], request[3], request[4]));
      else if (request[0] === 'question') {
        const give = (item: unknown): void => this.link.send(['item', request[1], item]);
        this.answer(request[1], this.handler.answer(request[2], request[3], give));
      } else if (request[0] === 'visit') this.answer(request[1], this.openChannel(request[2], request[3]));
      else if (request[0] === 'call') {
        const channel = this.channels.get(request[2]);
        // The acks and credits that came before this call have to show in its answer.
        if (channel && toWake.delete(channel)) channel.wake();
        this.answerLate(request[1], this.call(request[2], request[3]));
      } else {
        const channel = this.channels.get(request[1]);
        channel?.follow(request);
        if (channel) toWake.add(channel);
      }
    }
    this.endRange();
    for (const channel of toWake) channel.wake();
  }

  closed(): void {
    this.observer.closed();
    for (const channel of this.channels.values()) channel.abandon();
  }

  private async greet(hello: Hello): Promise<number> {
    await this.handler.checkHello(hello, (protocol) => {
      this.observer.admitted(hello.epoch);
      this.epoch = hello.epoch;
      this.protocol = protocol;
    });
    return this.protocol;
  }

  private async openChannel(number: number, queue: string): Promise<void> {
    const owned = await this.handler.ownedQueue(queue);
    if (owned.closing || this.link.closed) throw new BrokerError('NOT_FOUND', 'the queue has moved');
    this.channels.set(number, new QueueChannel(number, owned, this.link, () => this.channels.delete(number)));
  }

  /** A queue that may have a new owner takes nothing, since the message could overtake what that one holds. */
  private enqueue(channel: number, message: Message, directives: Directives | undefined): Acceptance {
    const renewal = this.handler.untilLeased();
    if (!renewal) return this.channels.get(channel)?.queue.enqueue(message, directives) ?? false;
    message.retain();
    return renewal.then(() => !this.link.closed && this.enqueue(channel, message, directives));
  }

  /** A stream that may have a new owner is not read, since its end could lie before what the reader has seen. */
  private call(channel: number, call: QueueCall): Promise<() => unknown> {
    const renewal = call[0] === 'readStream' && !this.link.closed && this.handler.untilLeased();
    if (renewal) return renewal.then(() => this.call(channel, call));
    const refusal = call[0] === 'operation' ? staleAnswerRefusal(call[1], this.handler) : undefined;
    return (
      refusal ??
      this.channels.get(channel)?.call(call) ??
      Promise.reject(new BrokerError('NOT_FOUND', 'the queue has moved'))
    );
  }

  private accept(request: number, acceptance: Acceptance): void {
    if (this.range?.acceptance === acceptance && this.range.last === request - 1) this.range.last = request;
    else {
      this.endRange();
      this.range = { acceptance, first: request, last: request };
    }
  }

  private endRange(): void {
    if (this.range) void this.confirm(this.range);
    this.range = undefined;
  }

  /** The other node stops its publishers while too much is unanswered, so a late answer is the backpressure. */
  private async confirm({ acceptance, first, last }: ConfirmRange): Promise<void> {
    const accepted = await acceptance;
    // A failed write is no refusal: the message may be stored, and a dead letter must be sent again.
    if (!accepted && acceptance !== false) return this.link.close('a write failed');
    await this.handler.untilRoom();
    this.link.send(['accepted', first, last, accepted]);
  }

  private answer(request: number, work: Promise<unknown>): void {
    this.answerLate(
      request,
      work.then((value) => () => value),
    );
  }

  /** The answer is made as it is sent, since messages in it must go into the same frame. */
  private answerLate(request: number, work: Promise<() => unknown>): void {
    work.then(
      (make) => this.link.send(['answer', request, make() ?? null]),
      (error: unknown) => {
        const code = error instanceof BrokerError ? error.code : 'INTERNAL_ERROR';
        this.link.send(['error', request, code, errorMessage(error)]);
      },
    );
  }
}
