import { Duplex, Transform } from 'node:stream';
import type { Broker } from '../broker/broker.js';
import { connectionQuotas } from '../broker/sessions/quotas.js';
import { AmqpConnection } from '../transport/amqp/amqp-connection.js';
import type { AmqpGateway } from '../transport/amqp/handshake.js';
import { OutputPool } from '../transport/socket/output-pool.js';
import type { AmqpUri } from './client/amqp-uri.js';

const LOOPBACK = '127.0.0.1';

/**
 * Connects to the broker in this process, through no port. As in RabbitMQ, a URI that names no user has every
 * permission in its virtual host.
 */
export function directSocket(broker: Broker, uri: AmqpUri, name: string): Duplex {
  const { log, limits, coordinator } = broker.context;
  const isTrusted = uri.username === undefined;
  const address = { peerHost: LOOPBACK, peerPort: 0, host: LOOPBACK, port: 0, tls: false };
  const gateway: AmqpGateway = {
    certifiedName: undefined,
    nodeAddresses: undefined,
    clusterName: broker.topology.clusterName,
    maxMessageBytes: limits.maxMessageBytes,
    endpoint: { ...address, name, certifiedName: undefined },
    log,
    authenticate: async (username, password) =>
      isTrusted
        ? broker.trustedActor(uri.vhost ?? '/').user
        : broker.access.authenticate({ username, password, remoteAddress: LOOPBACK }),
    admit: (user, vhost, open) =>
      isTrusted ? open() : coordinator.admit(connectionQuotas(broker.actor(user, vhost)), open),
    connect: (user, vhost, peer) =>
      broker.connect(isTrusted ? broker.trustedActor(vhost) : broker.actor(user, vhost), {
        ...peer,
        facts: { ...peer.facts, ...address, name },
        unlisted: isTrusted,
      }),
  };
  const [inward, outward] = [copyingPipe(), copyingPipe()];
  new AmqpConnection(Duplex.from({ readable: inward, writable: outward }), gateway, new OutputPool());
  return Duplex.from({ readable: outward, writable: inward });
}

/** A writer uses its buffer again once it is written, while a reader keeps what it gets. */
function copyingPipe(): Transform {
  return new Transform({ transform: (chunk: Buffer, _encoding, done) => done(null, Buffer.from(chunk)) });
}
