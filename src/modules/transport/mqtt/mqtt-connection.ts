import type { Duplex } from 'node:stream';
import type { IConnectPacket, IDisconnectPacket, Packet } from 'mqtt-packet';
import { both } from '../../broker/flow/acceptance.js';
import { KIB } from '../../broker/limits.js';
import type { Gateway } from '../../plugins/plugin.js';
import { INCOMPLETE } from '../socket/frame-input.js';
import { ProtocolConnection } from '../socket/protocol-connection.js';
import type { ProtocolResources } from '../socket/protocol-resources.js';
import { loginOf, refuseLogin, sessionRequestOf, willOf } from './connect.js';
import { IncomingPublishes, MAX_TOPIC_ALIAS } from './incoming-publishes.js';
import type { ClientContext } from './client-context.js';
import { MqttError, protocolError, REASON, RETURN_CODES } from './mqtt-error.js';
import type { MqttSession } from './mqtt-session.js';
import { OutgoingPublishes } from './outgoing-publishes.js';
import { CONNECT_TYPE, type PacketDecoder, packetEnd, versionOf } from './packet-decoder.js';
import { PacketWriter } from './packet-writer.js';
import { PUBLISH_TYPE } from './plain-publish.js';
import type { MqttVhost, SessionOwner } from './mqtt-vhost.js';
import { stored, Subscriptions } from './subscriptions.js';
import { swapSeparators, TOPIC_EXCHANGE } from './topics.js';

/** The limit of every packet but a PUBLISH, which may have a payload beside this. */
const MAX_CONTROL_PACKET_BYTES = 256 * KIB;
const MAX_MQTT_PACKET_BYTES = 2 ** 28 - 1;
/** Unacknowledged deliveries to one client, unless its receive maximum is lower. */
const MAX_IN_FLIGHT = 128;

/** What the connections of one broker share. */
export interface MqttServer {
  readonly resources: ProtocolResources;
  readonly decoder: PacketDecoder;
  readonly stopping: boolean;
  vhostNamed(vhost: string): Promise<MqttVhost>;
}

/** One client's socket: it opens and closes the session, and hands every other packet to its handler. */
export class MqttConnection extends ProtocolConnection implements SessionOwner {
  private readonly writer = new PacketWriter(this.socket.output);
  private context: ClientContext | undefined = undefined;
  private incoming: IncomingPublishes | undefined = undefined;
  private outgoing: { publishes: OutgoingPublishes; subscriptions: Subscriptions } | undefined = undefined;
  private window = MAX_IN_FLIGHT;
  /** Set once a CONNACK has accepted the client. */
  private connected = false;

  constructor(
    stream: Duplex,
    gateway: Gateway,
    private readonly server: MqttServer,
  ) {
    super(stream, gateway, server.resources);
  }

  cut(bytes: Buffer, start: number): number {
    const type = bytes[start]! >> 4;
    if ((type === CONNECT_TYPE) === this.connected)
      throw protocolError('the first packet, and no other, must be a CONNECT');
    const end = packetEnd(
      bytes,
      start,
      type === PUBLISH_TYPE ? this.maxPacketBytes : MAX_CONTROL_PACKET_BYTES,
    );
    if (end === INCOMPLETE) return end;
    const packet = bytes.subarray(start, end);
    if (!this.connected) this.writer.protocolVersion = versionOf(packet);
    const step = this.handle(this.server.decoder.decode(packet, this.writer.protocolVersion));
    if (step) this.socket.hold(step);
    return end;
  }

  attached(session: MqttSession, vhost: MqttVhost): void {
    this.context = { connection: this, writer: this.writer, client: this.client!, vhost, session };
  }

  override closed(): void {
    super.closed();
    if (!this.context) return;
    const { vhost, session } = this.context;
    this.outgoing?.publishes.close();
    if (!this.connected) void vhost.wills.withdraw(session.clientId);
    vhost.detach(session);
  }

  override drained(): void {
    this.outgoing?.publishes.sendWaiting();
    super.drained();
  }

  protected override takesDeliveries(): boolean {
    return super.takesDeliveries() && this.outgoing?.publishes.hasRoom !== false;
  }

  protected sendError(cause: unknown): string {
    const { writer } = this;
    const error = MqttError.from(cause);
    const isForced = error.reasonCode === REASON.administrativeAction;
    const properties = writer.reason(error);
    if (!this.connected) {
      const reasonCode =
        isForced || error.reasonCode === REASON.sessionTakenOver
          ? REASON.serverUnavailable
          : error.reasonCode;
      const returnCode = RETURN_CODES[reasonCode];
      if (writer.protocolVersion === 5 || returnCode)
        writer.send({ cmd: 'connack', sessionPresent: false, reasonCode, returnCode, properties });
    } else if (writer.protocolVersion === 5) {
      const reasonCode = isForced && this.server.stopping ? REASON.shuttingDown : error.reasonCode;
      writer.send({ cmd: 'disconnect', reasonCode, properties });
    }
    return error.reasonCode === REASON.unspecified ? String((cause as Error).stack) : error.message;
  }

  private get maxPacketBytes(): number {
    return Math.min(this.gateway.maxMessageBytes + MAX_CONTROL_PACKET_BYTES, MAX_MQTT_PACKET_BYTES);
  }

  /** These are made on demand, since most devices only publish or only subscribe. */
  private get deliveries(): { publishes: OutgoingPublishes; subscriptions: Subscriptions } {
    if (this.outgoing) return this.outgoing;
    const publishes = new OutgoingPublishes(this.context!, this.window);
    if (this.connected) publishes.start();
    return (this.outgoing = { publishes, subscriptions: new Subscriptions(this.context!, publishes) });
  }

  private handle(packet: Packet): void | Promise<void> {
    switch (packet.cmd) {
      case 'publish':
        return this.whenUnblocked(() =>
          (this.incoming ??= new IncomingPublishes(this.context!)).publish(packet),
        );
      case 'pubrel':
        return (this.incoming ??= new IncomingPublishes(this.context!)).release(packet.messageId!);
      case 'puback':
        return this.deliveries.publishes.acknowledged(packet.messageId!);
      case 'pubrec':
        return this.deliveries.publishes.received(packet.messageId!, packet.reasonCode);
      case 'pubcomp':
        return this.deliveries.publishes.completed(packet.messageId!);
      case 'subscribe':
        return this.deliveries.subscriptions.subscribe(packet);
      case 'unsubscribe':
        return this.deliveries.subscriptions.unsubscribe(packet);
      case 'pingreq':
        return void this.writer.send({ cmd: 'pingresp' });
      case 'connect':
        return this.connect(packet);
      case 'disconnect':
        return this.disconnect(packet);
      default:
        throw protocolError(`a client may not send ${packet.cmd.toUpperCase()}`);
    }
  }

  private async connect(packet: IConnectPacket): Promise<void> {
    this.writer.applyLimits(packet);
    this.window = Math.min(packet.properties?.receiveMaximum ?? Infinity, MAX_IN_FLIGHT);
    const request = sessionRequestOf(packet);
    const login = loginOf(packet, request.clientId);
    const client = await this.logIn(login).catch(refuseLogin);
    if (packet.will) client.requireTopic('write', TOPIC_EXCHANGE, swapSeparators(packet.will.topic));
    const vhost = await this.server.vhostNamed(login.vhost);
    const sessionPresent = await vhost.attach(request, client, this);
    this.requireOpen();
    const will = packet.will && willOf(packet.will, client.connection.user.name);
    await stored(
      both(this.context!.session.save(), !will || vhost.wills.put(request.clientId, will, this.context)),
    );
    this.requireOpen();
    if (sessionPresent) await this.deliveries.subscriptions.resume();
    this.keepAlive(packet.keepalive ?? 0);
    const properties = {
      maximumPacketSize: this.maxPacketBytes,
      topicAliasMaximum: MAX_TOPIC_ALIAS,
      assignedClientIdentifier: packet.clientId === '' ? request.clientId : undefined,
    };
    this.writer.send({
      cmd: 'connack',
      sessionPresent,
      reasonCode: REASON.success,
      returnCode: 0,
      properties,
    });
    this.connected = true;
    this.outgoing?.publishes.start();
  }

  /** A client that is silent for one and a half times its keep-alive is closed [MQTT-3.1.2-22]. */
  private keepAlive(seconds: number): void {
    this.watch({
      sendWithinMs: 0,
      expectWithinMs: seconds * 1500,
      beat: () => undefined,
      dead: () =>
        this.abort(new MqttError(REASON.keepAliveTimeout, `it missed its keep-alive of ${seconds} s`)),
    });
  }

  private disconnect({ reasonCode = REASON.success, properties }: IDisconnectPacket): void {
    const { session, vhost } = this.context!;
    const expirySeconds = properties?.sessionExpiryInterval ?? session.expirySeconds;
    if (expirySeconds > 0 && session.expirySeconds === 0)
      throw protocolError('a session that was to end with its connection cannot be prolonged');
    if (expirySeconds !== session.expirySeconds) {
      session.expirySeconds = expirySeconds;
      void session.save();
    }
    if (reasonCode === REASON.success) void vhost.wills.withdraw(session.clientId);
    this.leave();
  }
}
