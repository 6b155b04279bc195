import { performance } from 'node:perf_hooks';
import Denque from 'denque';
import type { QoS } from 'mqtt-packet';
import { encodeFieldTable } from '../../../codec/field-table.js';
import type { Acceptance, Delivery } from '../../broker/api/types.js';
import { both } from '../../broker/flow/acceptance.js';
import { MIB } from '../../broker/limits.js';
import type { ClientContext } from './client-context.js';
import { InFlight, type Outgoing } from './in-flight.js';
import { HEADER, qosOf, toMqttProperties } from './message-mapping.js';
import { notStored, protocolError, REASON } from './mqtt-error.js';
import type { Content } from './retained-messages.js';
import type { Publish } from './session-records.js';
import type { Subscription } from './subscription-table.js';
import { isTopicName, matches, swapSeparators } from './topics.js';

/** The lower packet ids are for the session's own queue, and the others for shared and retained messages. */
const OWN_PACKET_IDS = 32_768;
const OTHER_PACKET_IDS = 65_535 - OWN_PACKET_IDS;
/** Past this, the client's queues deliver no more until some of it has been sent. */
const MAX_WAITING_BYTES = 4 * MIB;
/** Past this, no more is sent until the client has acknowledged some. */
const MAX_IN_FLIGHT_BYTES = 16 * MIB;
const MESSAGE_OVERHEAD_BYTES = 512;
const MAX_TURN_MS = 1;

/**
 * Sends PUBLISH packets within the client's receive maximum (4.3, 4.9): first what an earlier connection left
 * unacknowledged, then the retained messages of new subscriptions, then what the queues deliver. The packet id of
 * a message from the session's own queue comes from its number there, so it is the same even after a crash.
 */
export class OutgoingPublishes {
  private readonly inFlight: InFlight;
  private readonly resends: Denque<Outgoing>;
  private readonly waiting = new Denque<Outgoing>();
  /** Messages that the client had when it came back. In a cluster their acks may not have been stored. */
  private readonly releasedBefore: ReadonlySet<number | undefined> | undefined;
  private waitingBytes = 0;
  /** The bytes of packets that have their place in the order, but wait for the disk. */
  private unwrittenBytes = 0;
  private otherCount = 0;
  private started = false;
  private paused = false;

  constructor(
    private readonly context: ClientContext,
    readonly window: number,
  ) {
    const released = context.session.pending('released');
    this.releasedBefore = released && new Set(released.values());
    this.inFlight = new InFlight(context);
    this.resends = new Denque(this.inFlight.restore());
  }

  get hasRoom(): boolean {
    return this.waitingBytes < MAX_WAITING_BYTES;
  }

  /** To be called after the CONNACK. */
  start(): void {
    const { session, writer } = this.context;
    for (const packetId of session.pending('released')?.keys() ?? []) writer.acknowledge('pubrel', packetId);
    this.started = true;
    this.sendWaiting();
  }

  close(): void {
    this.inFlight.close();
  }

  /** To be called before a subscription changes, since what is in flight could then not be made again from it. */
  saveInFlight(): void {
    void this.inFlight.saveAll();
  }

  add(queue: string, isShared: boolean, delivery: Delivery): void {
    const { client, session, connection } = this.context;
    if (connection.closing || (delivery.redelivered && this.inFlight.absorb(queue, delivery))) return;
    // It was on its way when this member left, and the rest of the group still wants it.
    if (isShared && !session.subscriptions.sharing(queue)) return void client.nack(delivery);
    if (delivery.redelivered && !isShared && this.releasedBefore?.has(delivery.sequence))
      return void client.ack(delivery);
    const topic = swapSeparators(delivery.routingKey);
    const subscriptions = this.subscriptionsFor(isShared ? queue : undefined, topic, delivery);
    const isWanted = subscriptions.length > 0 || (!isShared && this.mayBeInFlight(topic, delivery));
    if (!isWanted || !isTopicName(topic)) return void client.ack(delivery);
    const { headers } = delivery.properties;
    const retain =
      headers?.[HEADER.retainedFor] !== undefined ||
      (headers?.[HEADER.retain] === true && subscriptions.some((each) => each.retainAsPublished));
    const outgoing = newOutgoing(publishOf(topic, delivery, subscriptions, retain), {
      delivery,
      queue,
      isShared,
    });
    this.waiting.push(outgoing);
    this.waitingBytes += outgoing.bytes;
    this.sendWaiting();
  }

  acknowledged(packetId: number): void {
    const outgoing = this.find(packetId, 1);
    if (outgoing) this.finish(outgoing);
    this.sendWaiting();
  }

  /** From its PUBREC on, the client owns the message, and only the packet id is kept [MQTT-4.3.3-6]. */
  received(packetId: number, reasonCode: number = REASON.success): void {
    const { client, session, vhost, connection, writer } = this.context;
    const outgoing = this.find(packetId, 2);
    if (!outgoing) return;
    if (reasonCode >= REASON.unspecified) {
      this.finish(outgoing);
      return this.sendWaiting();
    }
    const stored = vhost.broker.inOrder(
      () => {
        const remembered = session.remember('released', packetId, outgoing.sequence);
        if (remembered !== false) this.inFlight.delete(outgoing);
        return remembered;
      },
      () => {
        if (outgoing.delivery) client.ack(outgoing.delivery);
        return true;
      },
    );
    connection.replyAfter(stored, (accepted) =>
      accepted ? writer.acknowledge('pubrel', packetId) : connection.abort(notStored()),
    );
  }

  completed(packetId: number): void {
    void this.context.session.forget('released', packetId);
    this.sendWaiting();
  }

  /** Sends what the client has room for, over as many turns of the event loop as that takes. */
  sendWaiting(): void {
    const { client, connection, session } = this.context;
    if (!this.started || this.paused) return;
    if (this.waiting.isEmpty() && this.resends.isEmpty() && session.backlog.isEmpty) return;
    const hadRoom = this.hasRoom;
    const endsAtMs = performance.now() + MAX_TURN_MS;
    while (!connection.closing && connection.socket.output.writable && this.sendNext()) {
      if (performance.now() < endsAtMs) continue;
      this.paused = true;
      client.afterDeliveries(() => this.resume());
      break;
    }
    if (!hadRoom && this.hasRoom) client.resume();
  }

  private resume(): void {
    this.paused = false;
    try {
      this.sendWaiting();
    } catch (error) {
      this.context.connection.failed(error);
    }
  }

  private find(packetId: number, qos: QoS): Outgoing | undefined {
    const outgoing = this.inFlight.get(packetId) ?? this.takeResend(packetId);
    if (outgoing && outgoing.publish.qos !== qos)
      throw protocolError(
        `packet ${packetId} has QoS ${outgoing.publish.qos}, and was acknowledged as QoS ${qos}`,
      );
    return outgoing;
  }

  /** A client may acknowledge a message of its last connection before that has been sent again. */
  private takeResend(packetId: number): Outgoing | undefined {
    const index = this.resends.toArray().findIndex((each) => each.packetId === packetId);
    return index < 0 ? undefined : this.resends.removeOne(index);
  }

  private finish(outgoing: Outgoing): void {
    this.inFlight.delete(outgoing);
    if (outgoing.delivery) this.context.client.ack(outgoing.delivery);
  }

  /** The exchange knows neither No Local nor `$` topics, and takes a literal `*` for a wildcard. */
  private subscriptionsFor(
    sharedQueue: string | undefined,
    topic: string,
    { properties }: Delivery,
  ): Subscription[] {
    const { subscriptions, clientId } = this.context.session;
    if (sharedQueue !== undefined)
      return [subscriptions.sharing(sharedQueue)!].filter(({ filter }) => matches(filter, topic));
    const retainedFor = properties.headers?.[HEADER.retainedFor];
    if (typeof retainedFor === 'string') return [subscriptions.find(retainedFor) ?? []].flat();
    const found = subscriptions.ownMatching(topic);
    return properties.headers?.[HEADER.publisher] === clientId
      ? found.filter(({ noLocal }) => !noLocal)
      : found;
  }

  /** A delivery that has begun is completed even after an UNSUBSCRIBE [MQTT-3.10.4-3], also if it has no copy. */
  private mayBeInFlight(topic: string, { redelivered, properties }: Delivery): boolean {
    const isOwn = properties.headers?.[HEADER.publisher] === this.context.session.clientId;
    return redelivered && qosOf(properties) > 0 && !isOwn && !topic.startsWith('$');
  }

  private get isWindowFull(): boolean {
    const released = this.context.session.pending('released')?.size ?? 0;
    return (
      this.inFlight.size + released >= this.window ||
      this.inFlight.bytes + this.unwrittenBytes >= MAX_IN_FLIGHT_BYTES
    );
  }

  /** Takes one step, and says whether there may be another. */
  private sendNext(): boolean {
    const { backlog } = this.context.session;
    const resend = this.resends.peekFront();
    if (resend) return this.send(resend) && this.resends.shift() !== undefined;
    if (!backlog.isEmpty) {
      this.inFlight.checkLater();
      return !this.isWindowFull && this.sendRetained();
    }
    const next = this.waiting.peekFront();
    if (!next || !this.send(next)) return false;
    this.waiting.shift();
    this.waitingBytes -= next.bytes;
    return true;
  }

  private sendRetained(): true {
    const { session, vhost } = this.context;
    const found = session.backlog.step(vhost.retained);
    if (found)
      this.send(
        newOutgoing(publishOf(found.topic, found.content, [session.subscriptions.find(found.filter)!], true)),
      );
    return true;
  }

  /** Returns `false` if the message has to wait for an acknowledgement from the client. */
  private send(outgoing: Outgoing): boolean {
    const { session, vhost } = this.context;
    const { qos, properties } = outgoing.publish;
    if ((qos > 0 || this.unwrittenBytes > 0) && this.isWindowFull) return false;
    const packetId = qos === 0 ? undefined : this.packetIdFor(outgoing);
    if (packetId !== undefined && this.isTaken(packetId)) return false;
    const packet = this.encode(outgoing, packetId);
    if (!packet) {
      this.finish(outgoing);
      return true;
    }
    if (packetId !== undefined) this.inFlight.add(packetId, outgoing);
    // After a crash, no queue would deliver these again.
    const needsCopy = qos > 0 && (properties.expiration !== undefined || (qos === 2 && !outgoing.delivery));
    const saved = !needsCopy || this.inFlight.saveAll();
    // If a crash lost the message, its packet id could go to another one, which the client would drop as a repeat.
    this.write(outgoing, packet, qos === 2 && session.isStored ? both(saved, vhost.broker.synced()) : true);
    return true;
  }

  private write(outgoing: Outgoing, packet: readonly Buffer[], stored: Acceptance): void {
    const { connection, writer } = this.context;
    const write = (): void => {
      writer.write(packet);
      if (outgoing.publish.qos === 0) this.finish(outgoing);
    };
    if (stored === true && this.unwrittenBytes === 0) return write();
    this.unwrittenBytes += outgoing.bytes;
    connection.replyAfter(Promise.resolve(stored), (accepted) => {
      this.unwrittenBytes -= outgoing.bytes;
      if (!accepted) return connection.abort(notStored());
      if (!connection.closing) write();
      if (this.unwrittenBytes === 0) this.sendWaiting();
    });
  }

  private isTaken(packetId: number): boolean {
    return (
      this.inFlight.get(packetId) !== undefined ||
      this.context.session.pending('released')?.has(packetId) === true
    );
  }

  private packetIdFor({ packetId, sequence }: Outgoing): number {
    if (packetId !== undefined) return packetId;
    if (sequence !== undefined) return sequence % OWN_PACKET_IDS || OWN_PACKET_IDS;
    for (;;) {
      const other = OWN_PACKET_IDS + 1 + (this.otherCount++ % OTHER_PACKET_IDS);
      if (!this.isTaken(other)) return other;
    }
  }

  private encode({ publish, dup }: Outgoing, messageId: number | undefined): Buffer[] | undefined {
    const { writer, vhost } = this.context;
    const { topic, body: payload, qos, retain, identifiers } = publish;
    const properties =
      writer.protocolVersion === 5 ? toMqttProperties(publish.properties, vhost.broker.nowMs()) : undefined;
    if (properties && identifiers.length > 0) properties.subscriptionIdentifier = [...identifiers];
    return writer.encodePublish({ cmd: 'publish', topic, payload, qos, dup, retain, messageId, properties });
  }
}

/** Without a subscription, the message is one that may have been in flight, and keeps its own QoS. */
function publishOf(
  topic: string,
  { properties, body }: Content,
  subscriptions: readonly Subscription[],
  retain: boolean,
): Publish {
  let granted = subscriptions.length > 0 ? 0 : 2;
  const identifiers: number[] = [];
  for (const { qos, identifier } of subscriptions) {
    granted = Math.max(granted, qos);
    if (identifier !== undefined) identifiers.push(identifier);
  }
  return { topic, properties, body, qos: Math.min(granted, qosOf(properties)) as QoS, retain, identifiers };
}

function newOutgoing(
  publish: Publish,
  from?: { delivery: Delivery; queue: string; isShared: boolean },
): Outgoing {
  const own = from && !from.isShared ? from.delivery : undefined;
  const { headers } = publish.properties;
  return {
    publish,
    bytes: MESSAGE_OVERHEAD_BYTES + publish.body.length + (headers ? encodeFieldTable(headers).length : 0),
    dup: publish.qos > 0 && own?.redelivered === true,
    delivery: from?.delivery,
    queue: from?.queue,
    sequence: own?.sequence,
    packetId: undefined,
    order: 0,
    saved: undefined,
  };
}
