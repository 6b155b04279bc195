import type { ConfirmChannel, Message } from 'amqplib';
import type { Connector } from '../connection/connector.js';
import { refusalCode, type Connection } from '../connection/connection.js';
import type { Topology } from '../connection/topology.js';
import type { MqPublishError } from '../errors.js';
import type { Settings } from '../settings.js';
import { messageOf, quote } from '../text.js';
import { CallOrder } from './call-order.js';
import { obstacleTo } from './obstacle.js';
import { JOB_ID_HEADER, type Outgoing } from './outgoing.js';
import { Publication } from './publication.js';

/** What may be on the wire unanswered. The rest waits here, where a failure is known to be `not-sent`. */
const WINDOW_MESSAGES = 4096;
const WINDOW_BYTES = 16 * 1024 * 1024;
const REOPEN_MS = 500;

/** A confirm channel, and what holds only for as long as it is open. */
interface Outlet {
  readonly connection: Connection;
  readonly channel: ConfirmChannel;
  readonly declaredExchanges: Set<string>;
  readonly declaredQueues: Set<string>;
  unansweredMessages: number;
  unansweredBytes: number;
  carriesSuspect: boolean;
}

export interface PublisherRole {
  /** Whether a message is sent again when its channel is lost before the confirm. */
  readonly resends: boolean;
  /** Runs on each new channel before anything is published on it. */
  prepare?(channel: ConfirmChannel): Promise<void>;
}

/** Sends messages in order, and settles each one's promise by its confirm or its deadline. */
export class Publisher {
  readonly callOrder: CallOrder;
  private waiting = new Set<Publication>();
  private readonly inFlight = new Set<Publication>();
  private pendingBytes = 0;
  private outlet: Outlet | undefined;
  /** Opening a channel or declaring, which the waiting messages must not overtake. */
  private preparing = false;

  constructor(
    private readonly connector: Connector,
    private readonly topology: Topology,
    private readonly settings: Settings,
    private readonly role: PublisherRole,
  ) {
    this.callOrder = new CallOrder(settings.maxPendingMessages);
    connector.on('connect', () => this.pump()).on('unblocked', () => this.pump());
    connector.on('refused', (error) => this.failAll(error.message));
  }

  publish(message: Outgoing, timeoutMs: number = this.settings.publishTimeoutMs): Promise<void> {
    const publication = new Publication(message, timeoutMs, this.expire);
    const refusal = this.connector.closed ? 'the app has shut down' : this.overflow(message);
    if (refusal) {
      publication.fail('not-sent', refusal);
    } else {
      this.pendingBytes += message.body.length;
      this.submit(publication);
    }
    return publication.confirmed;
  }

  /** Resolves when every publish made so far is settled, or overdue. */
  async flush(): Promise<void> {
    if (this.callOrder.cleared) await this.callOrder.cleared;
    const awaited = [...this.inFlight, ...this.waiting].filter(({ overdue }) => !overdue);
    await Promise.allSettled(awaited.map(({ confirmed }) => confirmed));
  }

  /** Shutdown has several steps, and a later one must not wait for these publishes all over again. */
  markOverdue(): void {
    for (const publication of [...this.inFlight, ...this.waiting]) publication.overdue = true;
  }

  private overflow({ body }: Outgoing): string | undefined {
    const { maxPendingMessages, maxPendingBytes } = this.settings;
    const isFull = this.waiting.size + this.inFlight.size >= maxPendingMessages;
    if (!isFull && this.pendingBytes + body.length <= maxPendingBytes) return undefined;
    const limit = isFull
      ? `maxPendingMessages is ${maxPendingMessages}`
      : `maxPendingBytes is ${maxPendingBytes}`;
    return `the buffer of unconfirmed publishes is full (${limit}); ${this.connector.problem ?? 'await some first'}`;
  }

  private submit(publication: Publication): void {
    const { outlet } = this;
    const isNext = this.waiting.size === 0 && this.canSend;
    if (isNext && outlet && hasRoom(outlet) && this.isDeclared(outlet, publication.message))
      return this.send(outlet, publication);
    this.waiting.add(publication);
    this.connector.start();
    this.pump();
  }

  private get canSend(): boolean {
    return !this.preparing && !this.connector.problem && this.connector.connection?.open === true;
  }

  private pump(): void {
    const { outlet, connector } = this;
    if (this.waiting.size === 0 || !this.canSend) return;
    if (!outlet) return this.prepare(this.openOutlet(connector.connection!));
    if (!hasRoom(outlet)) return;
    for (const publication of this.waiting) {
      if (!hasRoom(outlet) || (publication.suspect && outlet.unansweredMessages > 0)) return;
      if (!this.isDeclared(outlet, publication.message))
        return this.prepare(this.declare(outlet, publication));
      this.waiting.delete(publication);
      this.send(outlet, publication);
    }
  }

  private prepare(work: Promise<void>): void {
    this.preparing = true;
    const resume = (): void => {
      this.preparing = false;
      this.pump();
    };
    // If the connection failed, the next one resumes the work. The timer is for any other cause.
    work.then(resume, () => {
      this.preparing = false;
      setTimeout(() => this.pump(), REOPEN_MS).unref();
    });
  }

  private async openOutlet(connection: Connection): Promise<void> {
    const channel = await connection.confirmChannel();
    const outlet: Outlet = {
      connection,
      channel,
      declaredExchanges: new Set(),
      declaredQueues: new Set(),
      unansweredMessages: 0,
      unansweredBytes: 0,
      carriesSuspect: false,
    };
    let refusal: Error | undefined;
    channel.on('error', (error) => (refusal = error));
    channel.on('return', (message) => this.markReturned(message));
    // Ahead of amqplib's own listener, which reports each unanswered publish as it would a nack.
    channel.prependListener('close', () => this.loseOutlet(outlet, refusal));
    this.outlet = outlet;
    await this.role.prepare?.(channel);
  }

  private isDeclared(outlet: Outlet, { exchange, routingKey }: Outgoing): boolean {
    if (exchange) return outlet.declaredExchanges.has(exchange);
    return !this.topology.listsQueue(routingKey) || outlet.declaredQueues.has(routingKey);
  }

  private async declare(outlet: Outlet, publication: Publication): Promise<void> {
    const { exchange, routingKey } = publication.message;
    try {
      await outlet.connection.declare((channel) =>
        exchange
          ? this.topology.declareExchange(channel, exchange)
          : this.topology.declareQueue(channel, routingKey),
      );
      (exchange ? outlet.declaredExchanges : outlet.declaredQueues).add(exchange || routingKey);
    } catch (error) {
      const isRefusal = refusalCode(error) !== undefined;
      if (!isRefusal && !outlet.connection.open) throw error;
      const option = `MqModule's "${exchange ? 'exchanges' : 'queues'}"`;
      const hint = isRefusal ? `Describe it in ${option} as it exists.` : `Check its entry in ${option}.`;
      this.fail(publication, isRefusal ? 'refused' : 'not-sent', `${messageOf(error)}. ${hint}`);
    }
  }

  private send(outlet: Outlet, publication: Publication): void {
    const { exchange, routingKey, body, properties } = publication.message;
    const obstacle = obstacleTo(publication.message, outlet.connection);
    this.inFlight.add(publication);
    if (obstacle) return this.fail(publication, 'not-sent', obstacle);
    // amqplib makes the headers a prototype, which V8 does slowly, even for an empty object.
    const options =
      Object.keys(properties.headers).length > 0 ? properties : { ...properties, headers: undefined };
    try {
      outlet.channel.publish(exchange, routingKey, body, options, (nack) =>
        this.answered(outlet, publication, nack),
      );
    } catch (error) {
      return this.fail(publication, 'not-sent', messageOf(error));
    }
    publication.returned = false;
    outlet.unansweredMessages++;
    outlet.unansweredBytes += body.length;
    outlet.carriesSuspect = publication.suspect;
  }

  /** A return precedes its confirm, and carries no sequence number. Users may give two messages one id. */
  private markReturned(returned: Message): void {
    const { fields, properties } = returned;
    let likeliest: Publication | undefined;
    for (const publication of this.inFlight) {
      const { message } = publication;
      if (publication.returned || message.properties.messageId !== properties.messageId) continue;
      if (message.exchange !== fields.exchange || message.routingKey !== fields.routingKey) continue;
      if (!message.properties.mandatory) continue;
      likeliest ??= publication;
      if (!hasSameContent(message, returned)) continue;
      likeliest = publication;
      break;
    }
    if (likeliest) likeliest.returned = true;
  }

  private answered(outlet: Outlet, publication: Publication, nack: unknown): void {
    if (outlet !== this.outlet) return;
    const { exchange, routingKey, body } = publication.message;
    outlet.unansweredMessages--;
    outlet.unansweredBytes -= body.length;
    outlet.carriesSuspect = false;
    if (nack) {
      this.fail(publication, 'refused', `the broker did not take it; ${causesOfNack(publication.message)}`);
    } else if (publication.returned) {
      if (!exchange) outlet.declaredQueues.delete(routingKey);
      this.fail(publication, 'refused', exchange ? NO_BINDING : NO_QUEUE);
    } else if (this.forget(publication)) {
      publication.succeed();
    }
    this.pump();
  }

  private loseOutlet(outlet: Outlet, channelRefusal: Error | undefined): void {
    const refusal = channelRefusal ?? outlet.connection.frameRefusal;
    this.outlet = undefined;
    for (const publication of this.inFlight) {
      // When the whole connection ends, the cause may have been on another channel.
      publication.inDoubt ||= !channelRefusal;
      if (refusal && (outlet.carriesSuspect || (!this.role.resends && outlet.unansweredMessages === 1))) {
        this.fail(publication, 'refused', refusal.message);
        continue;
      }
      // One that was alone in flight is what the broker refused, so it has not arrived.
      publication.inDoubt ||= outlet.unansweredMessages > 1;
      publication.suspect = refusal !== undefined;
      if (!this.role.resends)
        this.fail(publication, 'unknown', refusal?.message ?? 'the connection was lost');
    }
    this.waiting = new Set([...this.inFlight, ...this.waiting]);
    this.inFlight.clear();
    // By then amqplib has finished closing, and it is known whether the connection went too.
    queueMicrotask(() => this.pump());
  }

  private readonly expire = (publication: Publication, timeoutMs: number): void => {
    const reason = `no confirm within ${timeoutMs} ms (${this.connector.problem ?? 'the broker is slow to answer'})`;
    this.fail(publication, this.inFlight.has(publication) ? 'unknown' : 'not-sent', reason);
  };

  private failAll(reason: string): void {
    for (const publication of this.inFlight) this.fail(publication, 'unknown', reason);
    for (const publication of this.waiting) this.fail(publication, 'not-sent', reason);
  }

  private fail(publication: Publication, outcome: MqPublishError['outcome'], reason: string): void {
    if (this.forget(publication)) publication.fail(outcome, reason);
  }

  private forget(publication: Publication): boolean {
    const wasPending = this.inFlight.delete(publication) || this.waiting.delete(publication);
    if (wasPending) this.pendingBytes -= publication.message.body.length;
    return wasPending;
  }
}

const NO_QUEUE = `there is no such queue. Check the name, start its consumer first, or list it in MqModule's "queues".`;
const NO_BINDING =
  'no queue is bound to take it. Check the routing key, start its consumer first, or set allowUnrouted.';

/** Of the headers, only plain values are sure to come back as they were sent. */
function hasSameContent({ body, properties: { headers } }: Outgoing, returned: Message): boolean {
  const theirs: Record<string, unknown> = returned.properties.headers ?? {};
  const isAlike = (name: string): boolean =>
    headers[name] === theirs[name] || (typeof headers[name] === 'object' && name in theirs);
  return body.equals(returned.content) && Object.keys({ ...headers, ...theirs }).every(isAlike);
}

function hasRoom({ unansweredMessages, unansweredBytes, carriesSuspect }: Outlet): boolean {
  return !carriesSuspect && unansweredMessages < WINDOW_MESSAGES && unansweredBytes < WINDOW_BYTES;
}

/** A nack gives no reason, so this names those that the message can have met. */
function causesOfNack({ properties: { headers } }: Outgoing): string {
  const causes = ['a queue may be at its length limit'];
  if ('x-fair-key' in headers) causes.push('the queue may have too many fair keys');
  if (JOB_ID_HEADER in headers) causes.push('the broker may have no room for more records of jobs');
  if ('x-nestmq-children' in headers || 'x-nestmq-parent-token' in headers)
    causes.push(`another unfinished job may have the id ${quote(String(headers[JOB_ID_HEADER]))}`);
  return [...causes, 'a disk or a node may have failed'].join(', or ');
}
