import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { BrokerClient } from '../../broker/api/broker-client.js';
import type { Broker } from '../../broker/broker.js';
import { BrokerError } from '../../broker/broker-error.js';
import { type Endpoint, endpointOf } from '../../../common/endpoint.js';
import { HANDSHAKE_TIMEOUT_MS } from '../../../common/listener.js';
import type { Log } from '../../../common/log.js';
import type { User } from '../../broker/ports/access-control.js';
import type { Connection } from '../../broker/sessions/connection.js';
import { channelQuota, connectionQuotas } from '../../broker/sessions/quotas.js';
import { LINGER_MS } from './client-socket.js';
import type { Gateway, GatewayLogin, GatewayPeer } from '../../plugins/plugin.js';

/** Logs in the client of one socket and connects it to a virtual host. Every protocol enters this way. */
export class SocketGateway implements Gateway {
  readonly endpoint: Endpoint;
  private deadline: NodeJS.Timeout | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly socket: Duplex,
    /** The TCP or TLS socket, which differs from `socket` only under a WebSocket. */
    private readonly tcpSocket: Socket,
    private readonly protocol: string,
  ) {
    this.endpoint = endpointOf(tcpSocket);
    this.deadline = setTimeout(() => {
      this.warn('it was dropped: it did not finish its handshake in time');
      socket.destroy();
    }, HANDSHAKE_TIMEOUT_MS).unref();
    socket.on('error', () => socket.destroy());
    socket.once('close', () => clearTimeout(this.deadline));
  }

  get certifiedName(): string | undefined {
    return this.endpoint.certifiedName;
  }

  get maxMessageBytes(): number {
    return this.broker.context.limits.maxMessageBytes;
  }

  get log(): Log {
    return this.broker.context.log;
  }

  get clusterName(): string | undefined {
    return this.broker.topology.clusterName;
  }

  get nodeAddresses(): string[] | undefined {
    return this.broker.context.coordinator.clientAddresses?.slice();
  }

  authenticate(username: string, password: string | undefined): Promise<User> {
    return this.broker.access.authenticate({ username, password, remoteAddress: this.endpoint.peerHost });
  }

  admit(user: User, vhost: string, open: () => void): void | Promise<void> {
    const { broker } = this;
    return broker.context.coordinator.admit(connectionQuotas(broker.actor(user, vhost)), open);
  }

  connect(user: User, vhost: string, peer: GatewayPeer): Connection {
    const facts = { ...this.endpoint, ...peer.facts };
    const connection = this.broker.connect(this.broker.actor(user, vhost), { ...peer, facts });
    clearTimeout(this.deadline);
    this.deadline = undefined;
    return connection;
  }

  warn(text: string): void {
    this.log.warn(`${this.protocol} connection ${this.endpoint.name}: ${text}`);
  }

  async logIn(request: GatewayLogin): Promise<BrokerClient> {
    const { vhost = '/' } = request;
    const username = request.username ?? this.certifiedName;
    if (username === undefined) throw new BrokerError('ACCESS_REFUSED', 'a user name is needed');
    const password = request.username === undefined ? undefined : (request.password ?? '');
    const user = await this.authenticate(username, password);
    const actor = this.broker.actor(user, vhost);
    const quotas = [...connectionQuotas(actor), channelQuota(actor)];
    return this.broker.context.coordinator.admit(quotas, () => this.openClient(user, vhost, request));
  }

  private openClient(user: User, vhost: string, request: GatewayLogin): BrokerClient {
    const { socket, tcpSocket } = this;
    const { protocol = this.protocol, clientProperties, clientId, heartbeatSeconds } = request;
    if (socket.destroyed) throw new BrokerError('CONNECTION_FORCED', 'the socket closed during the login');
    const evict = (reason: BrokerError): void => {
      try {
        request.evicted?.(reason.message);
      } catch {
        // The socket is closed either way.
      }
      void connection.close('closed');
      socket.end(() => socket.destroy());
      // If the client reads nothing, `end` never finishes.
      setTimeout(() => socket.destroy(), LINGER_MS).unref();
    };
    const connection = this.connect(user, vhost, {
      facts: { protocol, clientProperties, clientId, heartbeatSeconds },
      evict,
      traffic: () => ({ bytesIn: tcpSocket.bytesRead, bytesOut: tcpSocket.bytesWritten }),
    });
    socket.once('close', () => void connection.close('lost'));
    const client = new BrokerClient(connection, {
      ready: () => request.ready?.() ?? !socket.writableNeedDrain,
      failed: evict,
      shared: request.shared,
    });
    if (!request.ready) socket.on('drain', () => client.resume());
    return client;
  }
}
