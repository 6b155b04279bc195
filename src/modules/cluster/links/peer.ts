import type { Duplex } from 'node:stream';
import type { Clock } from '../../../common/clock.js';
import { BrokerError } from '../../broker/broker-error.js';
import { MIB } from '../../broker/limits.js';
import type { Message } from '../../broker/message/message.js';
import { PeerLink, type LinkReceiver } from './peer-link.js';
import { type Request, type Response, weightOf } from './protocol.js';

const MAX_UNANSWERED_BYTES = 8 * MIB;

/** The outcome of a request is unknown, since its link or its queue's owner went away. */
export class UnreachableError extends BrokerError {
  constructor(message: string) {
    super('NOT_FOUND', message);
  }
}

/** This node's end of a channel to a queue that the peer owns. */
export interface ChannelReceiver {
  deliver(consumer: number, id: number, message: Message, redelivered: boolean): void;
  withdrawn(consumer: number, id: number): void;
  ended(): void;
}

export interface PeerObserver {
  congested(active: boolean): void;
  closed(reason: string): void;
}

interface PendingRequest {
  resolve(value: unknown, unpack: (at: number) => Message): void;
  reject(error: Error): void;
  take?(item: unknown): void;
}

/** Another node, through the link that this one dialled. */
export class Peer implements LinkReceiver<Response> {
  readonly link: PeerLink<Request, Response>;
  /** The version that the two nodes have agreed on. It is 0 until the greeting is answered. */
  protocol = 0;
  readonly channels = new Map<number, ChannelReceiver>();
  private readonly requests = new Map<number, PendingRequest>();
  private readonly publishes = new Map<number, { resolve: (accepted: boolean) => void; bytes: number }>();
  private unansweredBytes = 0;
  private congested = false;
  private lastNumber = 0;

  constructor(
    readonly name: string,
    socket: Duplex,
    clock: Clock,
    private readonly observer: PeerObserver,
  ) {
    this.link = new PeerLink(socket, clock, this);
  }

  get idle(): boolean {
    return this.publishes.size === 0;
  }

  nextNumber(): number {
    return ++this.lastNumber;
  }

  ask<Answer, Result = Answer>(
    request: (number: number) => Request,
    read: (answer: Answer, unpack: (at: number) => Message) => Result = (answer) => answer as never,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.link.closed) throw this.unreachable();
      const number = this.nextNumber();
      this.requests.set(number, {
        resolve: (answer, unpack) => resolve(read(answer as Answer, unpack)),
        reject,
      });
      this.link.send(request(number));
    });
  }

  /** Resolves after the last item of the answer. */
  inquire(topic: string, request: unknown, take: (item: unknown) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.link.closed) throw this.unreachable();
      const number = this.nextNumber();
      this.requests.set(number, { resolve: () => resolve(), reject, take });
      this.link.send(['question', number, topic, request]);
    });
  }

  /** Resolves with `false` if the message was refused, or its fate is unknown. */
  publish(message: Message, request: (number: number, at: number) => Request): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.link.closed) return resolve(false);
      const [number, bytes] = [this.nextNumber(), weightOf(message)];
      this.publishes.set(number, { resolve, bytes });
      this.link.send(request(number, this.link.pack(message)));
      if ((this.unansweredBytes += bytes) > MAX_UNANSWERED_BYTES) this.setCongested(true);
    });
  }

  receive(responses: Response[], unpack: (at: number) => Message): void {
    for (const response of responses) {
      if (response[0] === 'deliver')
        this.channels.get(response[1])?.deliver(response[2], response[3], unpack(response[4]), response[5]);
      else if (response[0] === 'accepted') {
        for (let number = response[1]; number <= response[2]; number++)
          this.settlePublish(number, response[3]);
      } else if (response[0] === 'item') this.requests.get(response[1])?.take?.(response[2]);
      else if (response[0] === 'withdraw')
        this.channels.get(response[1])?.withdrawn(response[2], response[3]);
      else if (response[0] === 'leave') {
        this.endChannel(response[1]);
        this.link.send(['left', response[1]]);
      } else {
        const pending = this.requests.get(response[1]);
        this.requests.delete(response[1]);
        if (response[0] === 'answer') pending?.resolve(response[2], unpack);
        else if (response[2] === 'NOT_FOUND') pending?.reject(new UnreachableError(response[3]));
        else pending?.reject(new BrokerError(response[2], response[3]));
      }
    }
    if (this.unansweredBytes <= MAX_UNANSWERED_BYTES / 2) this.setCongested(false);
  }

  closed(reason: string): void {
    this.observer.closed(reason);
    for (const channel of this.channels.keys()) this.endChannel(channel);
    for (const number of this.publishes.keys()) this.settlePublish(number, false);
    for (const pending of this.requests.values()) pending.reject(this.unreachable());
    this.requests.clear();
    this.setCongested(false);
  }

  private endChannel(channel: number): void {
    const receiver = this.channels.get(channel);
    this.channels.delete(channel);
    receiver?.ended();
  }

  private settlePublish(number: number, accepted: boolean): void {
    const publish = this.publishes.get(number);
    if (!publish) return;
    this.publishes.delete(number);
    this.unansweredBytes -= publish.bytes;
    publish.resolve(accepted);
  }

  private setCongested(congested: boolean): void {
    if (congested !== this.congested) this.observer.congested((this.congested = congested));
  }

  private unreachable(): UnreachableError {
    return new UnreachableError(`the link to the node '${this.name}' was lost`);
  }
}
