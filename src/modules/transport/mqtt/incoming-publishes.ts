import type { IPublishPacket } from 'mqtt-packet';
import type { Acceptance } from '../../broker/api/types.js';
import type { ClientContext } from './client-context.js';
import { malformed, MqttError, notStored, protocolError, REASON } from './mqtt-error.js';
import { type Outcome, publish } from './publish.js';
import { checkTopicName } from './topics.js';

export const MAX_TOPIC_ALIAS = 64;

/** A client's PUBLISH and PUBREL packets (3.3, 4.3). */
export class IncomingPublishes {
  private topicsByAlias: Map<number, string> | undefined = undefined;

  constructor(private readonly context: ClientContext) {}

  publish(packet: IPublishPacket): void | Promise<void> {
    const { connection, session, vhost } = this.context;
    const { qos, messageId = 0 } = packet;
    if (qos === 0 && packet.dup) throw malformed('a PUBLISH of QoS 0 has the DUP flag');
    this.resolveAlias(packet);
    checkTopicName(packet.topic);
    const { maxMessageBytes } = connection.gateway;
    if (packet.payload.length > maxMessageBytes) {
      const problem = `a message of ${packet.payload.length} bytes is over the limit of ${maxMessageBytes}`;
      throw new MqttError(REASON.packetTooLarge, problem);
    }
    if (qos === 0) return void publish(this.context, packet);
    const arrival = qos === 2 && session.arrivalOf(messageId);
    if (arrival) return this.after(arrival, () => this.publish(packet));
    let outcome: Outcome;
    try {
      if (qos === 1) outcome = publish(this.context, packet);
      else if (session.pending('received')?.has(messageId))
        outcome = { routed: true, accepted: vhost.broker.synced() };
      else outcome = this.publishOnce(packet, messageId);
    } catch (error) {
      if (error instanceof MqttError) throw error;
      const refusal = MqttError.refusal(error);
      return connection.replyAfter(true, () => this.refuse(qos, messageId, refusal));
    }
    const reasonCode = outcome.routed ? REASON.success : REASON.noMatchingSubscribers;
    const { activity } = this.context.client;
    activity.confirmsAsked++;
    connection.replyAfter(outcome.accepted, (accepted) => {
      if (!accepted) return this.refuse(qos, messageId, notStored());
      activity.confirmed++;
      this.context.writer.acknowledge(qos === 1 ? 'puback' : 'pubrec', messageId, reasonCode);
    });
  }

  /** The client reuses the id after our PUBCOMP, so a restart must not bring back the old one. */
  release(packetId: number): void | Promise<void> {
    const { connection, session, writer, vhost } = this.context;
    const arrival = session.arrivalOf(packetId);
    if (arrival) return this.after(arrival, () => this.release(packetId));
    const known = session.pending('received')?.has(packetId);
    const forgotten: Acceptance = known ? session.forget('received', packetId) : vhost.broker.synced();
    connection.replyAfter(forgotten, (accepted) => {
      if (accepted) writer.acknowledge('pubcomp', packetId, known ? REASON.success : REASON.packetIdNotFound);
      else connection.abort(notStored());
    });
  }

  private publishOnce(packet: IPublishPacket, packetId: number): Outcome {
    const { session, vhost } = this.context;
    let routed = true;
    const accepted = vhost.broker.inOrder(
      () => {
        const outcome = publish(this.context, packet);
        routed = outcome.routed;
        return outcome.accepted;
      },
      () => session.remember('received', packetId),
    );
    if (typeof accepted !== 'boolean' && !session.pending('received')?.has(packetId))
      session.expect(packetId, accepted);
    return { routed, accepted };
  }

  /** Holds a packet back until it is known what became of the PUBLISH that has its id. */
  private async after(arrival: Promise<unknown>, handle: () => void | Promise<void>): Promise<void> {
    await arrival;
    this.context.connection.requireOpen();
    await handle();
  }

  /** Before version 5, closing is the only way to say no [MQTT-3.3.5-2]. */
  private refuse(qos: number, packetId: number, refusal: MqttError): void {
    const { connection, session, writer } = this.context;
    if (qos === 2) void session.forget('received', packetId);
    if (writer.protocolVersion < 5) connection.abort(refusal);
    else writer.acknowledge(qos === 1 ? 'puback' : 'pubrec', packetId, refusal.reasonCode, refusal);
  }

  private resolveAlias(packet: IPublishPacket): void {
    const alias = packet.properties?.topicAlias;
    if (alias === undefined) return;
    if (alias < 1 || alias > MAX_TOPIC_ALIAS)
      throw new MqttError(REASON.invalidTopicAlias, `a topic alias must be from 1 to ${MAX_TOPIC_ALIAS}`);
    packet.topic ||= this.topicsByAlias?.get(alias) ?? '';
    if (packet.topic === '') throw protocolError(`the topic alias ${alias} was never set`);
    (this.topicsByAlias ??= new Map()).set(alias, packet.topic);
  }
}
