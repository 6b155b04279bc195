import { crc32 } from 'node:zlib';
import { SlidingMap } from '../../../common/sliding-map.js';
import type { Acceptance, Delivery } from '../../broker/api/types.js';
import { both } from '../../broker/flow/acceptance.js';
import { MIB } from '../../broker/limits.js';
import type { ClientContext } from './client-context.js';
import type { Publish, SentRecord } from './session-records.js';

/** A session stores no further copy once its copies have reached this size. */
const MAX_SAVED_BYTES = 8 * MIB;
/** A message that is still unacknowledged at the second check gets a stored copy, which then survives a crash. */
const CHECK_INTERVAL_MS = 500;

/** A PUBLISH on its way to a client. */
export interface Outgoing {
  readonly publish: Publish;
  /** Roughly what it takes in memory. */
  readonly bytes: number;
  readonly dup: boolean;
  /** A retained message has no delivery, and a stored copy has none until its queue delivers the original again. */
  delivery: Delivery | undefined;
  readonly queue: string | undefined;
  /** The message's number in the session's own queue. */
  readonly sequence: number | undefined;
  /** Set once it has been sent, on this connection or an earlier one. */
  packetId: number | undefined;
  order: number;
  /** Set while the session has a stored copy of it. */
  saved: Pick<SentRecord, 'origin'> | undefined;
}

/**
 * The messages that a client has been sent and has not acknowledged. They must be sent again unchanged when it
 * comes back [MQTT-4.4.0-1], but by then their queue may have expired them or given them to another member of a
 * group. So the session stores copies: when the connection ends, and earlier for those that take long.
 */
export class InFlight {
  bytes = 0;
  private readonly byPacketId = new SlidingMap<Outgoing>();
  /** The copies from earlier connections whose originals have not come from their queues. */
  private readonly byOrigin = new Map<string, Outgoing>();
  private lastOrder = 0;
  private lastOrderAtCheck = 0;
  private savedBytes = 0;
  private cancelCheck: (() => void) | undefined = undefined;
  private warned = false;

  constructor(private readonly context: ClientContext) {}

  get size(): number {
    return this.byPacketId.size;
  }

  /** Returns what earlier connections left unacknowledged. */
  restore(): Outgoing[] {
    const { session } = this.context;
    const restored: Outgoing[] = [];
    for (const [packetId, { order, bytes, origin, sequence, ...publish }] of session.sentRecords()) {
      if (session.pending('released')?.has(packetId)) {
        session.deleteSent(packetId);
        continue;
      }
      const saved = { origin };
      const outgoing = {
        publish,
        bytes,
        dup: true,
        delivery: undefined,
        queue: undefined,
        sequence,
        packetId,
        order,
        saved,
      };
      if (origin !== undefined) this.byOrigin.set(origin, outgoing);
      this.savedBytes += bytes;
      this.lastOrder = order;
      restored.push(outgoing);
    }
    return restored;
  }

  /** Says whether a redelivery is the original of a stored copy, in which case it is settled with that copy. */
  absorb(queue: string, delivery: Delivery): boolean {
    const { session, client } = this.context;
    if (!session.isStored) return false;
    const origin = originOf(queue, delivery);
    const copy = this.byOrigin.get(origin);
    if (copy) copy.delivery = delivery;
    else if (session.takeCompleted(origin)) client.ack(delivery);
    else return false;
    this.byOrigin.delete(origin);
    return true;
  }

  get(packetId: number): Outgoing | undefined {
    return this.byPacketId.get(packetId);
  }

  add(packetId: number, outgoing: Outgoing): void {
    outgoing.packetId = packetId;
    if (!outgoing.saved) outgoing.order = ++this.lastOrder;
    this.byPacketId.add(packetId, outgoing);
    this.bytes += outgoing.bytes;
    this.checkLater();
  }

  /** Forgets the message and its stored copy. The caller settles its delivery. */
  delete(outgoing: Outgoing): void {
    const { session } = this.context;
    const { packetId, saved, bytes } = outgoing;
    if (packetId === undefined) return;
    if (this.byPacketId.take(packetId)) this.bytes -= bytes;
    if (!saved) return;
    session.deleteSent(packetId);
    this.savedBytes -= bytes;
    if (saved.origin !== undefined && this.byOrigin.delete(saved.origin)) session.noteCompleted(saved.origin);
  }

  /** Stores a copy if there is room. Without one, the message is still sent again if its queue has it. */
  private save(outgoing: Outgoing): Acceptance {
    const { session, connection } = this.context;
    const { publish, order, bytes, sequence, delivery, queue, packetId } = outgoing;
    if (this.savedBytes < MAX_SAVED_BYTES) {
      const origin = delivery && originOf(queue!, delivery);
      const acceptance = session.saveSent(packetId!, { ...publish, order, bytes, origin, sequence });
      if (acceptance !== false) {
        outgoing.saved = { origin };
        this.savedBytes += bytes;
        return acceptance;
      }
    }
    if (!this.warned)
      connection.gateway.warn('there is no room to store copies of all its unacknowledged messages');
    this.warned = true;
    return true;
  }

  /** Copies are sent again before all else, so a message gets one only together with those before it. */
  saveAll(upToOrder: number = Infinity): Acceptance {
    let saved: Acceptance = true;
    if (!this.context.session.outlastsConnection) return saved;
    for (const outgoing of this.byPacketId.values().sort((left, right) => left.order - right.order))
      if (outgoing.order <= upToOrder && !outgoing.saved) saved = both(saved, this.save(outgoing));
    return saved;
  }

  /** Makes sure that a check follows, which also stores how far the retained messages have been sent. */
  checkLater(): void {
    const { session, vhost, client, connection } = this.context;
    if (!session.outlastsConnection) return;
    // Copying a large message takes a while, so a check takes turns with the other clients' deliveries.
    this.cancelCheck ??= vhost.broker.at(vhost.broker.nowMs() + CHECK_INTERVAL_MS, () =>
      client.afterDeliveries(() => {
        try {
          if (!connection.closing) this.check();
        } catch (error) {
          connection.failed(error);
        }
      }),
    );
  }

  close(): void {
    const { session } = this.context;
    this.cancelCheck?.();
    void this.saveAll();
    if (session.outlastsConnection) session.saveBacklog();
  }

  private check(): void {
    const hasNewer = this.lastOrder > this.lastOrderAtCheck;
    this.cancelCheck = undefined;
    // The stored position of a backlog must not pass a retained message that has no copy.
    const hasRetained = this.byPacketId.values().some(({ delivery, saved }) => !delivery && !saved);
    void this.saveAll(hasRetained ? Infinity : this.lastOrderAtCheck);
    this.lastOrderAtCheck = this.lastOrder;
    this.context.session.saveBacklog();
    if (hasNewer) this.checkLater();
  }
}

/** The checksum keeps a message from being taken for an older one, should a queue ever use a number again. */
function originOf(queue: string, { sequence, routingKey, body }: Delivery): string {
  return `${sequence}:${crc32(body, crc32(routingKey))}:${queue}`;
}
