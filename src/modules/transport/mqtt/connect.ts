import { randomUUID } from 'node:crypto';
import type { IConnectPacket } from 'mqtt-packet';
import { BrokerError } from '../../broker/broker-error.js';
import type { GatewayLogin } from '../../plugins/plugin.js';
import { type Published, toAmqpProperties } from './message-mapping.js';
import { malformed, MqttError, REASON } from './mqtt-error.js';
import { NEVER_EXPIRES, SESSION_QUEUE_PREFIX } from './mqtt-session.js';
import type { SessionRequest } from './mqtt-vhost.js';
import { checkTopicName, MAX_NAME_BYTES } from './topics.js';
import type { WillRecord } from './wills.js';

const MAX_CLIENT_ID_BYTES = MAX_NAME_BYTES - SESSION_QUEUE_PREFIX.length;
const VERSION_NAMES = { 3: 'MQTT 3.1', 4: 'MQTT 3.1.1', 5: 'MQTT 5.0' };

/** Checks a CONNECT (3.1), and says which session it asks for. */
export function sessionRequestOf(packet: IConnectPacket): SessionRequest {
  const { clientId, clean: cleanStart = true, properties, will } = packet;
  const isVersion5 = packet.protocolVersion === 5;
  if (properties?.authenticationMethod !== undefined || properties?.authenticationData)
    throw new MqttError(REASON.badAuthenticationMethod, 'enhanced authentication is not supported');
  if (!isVersion5 && packet.password && packet.username === undefined)
    throw malformed('a password needs a user name');
  if (will) {
    if (will.qos! > 2) throw malformed('the will has QoS 3');
    checkTopicName(will.topic);
    toAmqpProperties(will, 0);
  }
  if (clientId === '' && !cleanStart && !isVersion5)
    throw new MqttError(REASON.invalidClientId, 'a persistent session needs a client id');
  if (Buffer.byteLength(clientId) > MAX_CLIENT_ID_BYTES)
    throw new MqttError(REASON.invalidClientId, `a client id may have ${MAX_CLIENT_ID_BYTES} bytes`);
  const expirySeconds = properties?.sessionExpiryInterval ?? (isVersion5 || cleanStart ? 0 : NEVER_EXPIRES);
  return { clientId: clientId || randomUUID(), cleanStart, expirySeconds };
}

/** As in RabbitMQ, the user name `vhost:user` picks a virtual host. */
export function loginOf(packet: IConnectPacket, clientId: string): GatewayLogin & { vhost: string } {
  const colon = packet.username?.lastIndexOf(':') ?? -1;
  return {
    vhost: colon < 0 ? '/' : packet.username!.slice(0, colon),
    username: packet.username?.slice(colon + 1) || undefined,
    password: packet.password?.toString(),
    protocol: VERSION_NAMES[packet.protocolVersion ?? 4],
    clientProperties: { client_id: clientId },
    clientId,
    heartbeatSeconds: packet.keepalive,
  };
}

export function refuseLogin(error: unknown): never {
  if (!(error instanceof BrokerError)) throw error;
  if (error.code === 'ACCESS_REFUSED') throw new MqttError(REASON.badCredentials, error.message);
  throw error;
}

export function willOf(will: Published & NonNullable<IConnectPacket['will']>, user: string): WillRecord {
  const { topic, payload, qos, retain, userProperties } = will;
  const { willDelayInterval = 0, userProperties: _grouped, ...properties } = will.properties ?? {};
  return {
    message: { topic, payload, qos, retain, properties, userProperties },
    delaySeconds: willDelayInterval,
    user,
  };
}
