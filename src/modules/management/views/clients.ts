import type { Connection } from '../../broker/sessions/connection.js';
import type { Consumer } from '../../broker/sessions/consumer.js';
import type { Session } from '../../broker/sessions/session.js';
import { tableView, type View } from './fields.js';

export const channelName = ({ connection, number }: Session): string =>
  `${connection.peer.facts.name} (${number})`;

/** What the client calls itself, which says more than its address. */
function givenName({ facts }: Connection['peer']): string | undefined {
  const name = facts.clientProperties?.connection_name;
  return typeof name === 'string' ? name : undefined;
}

export function connectionView(
  { peer, user, vhost, state, sessions, openedAtMs }: Connection,
  node: string,
): View {
  const { facts } = peer;
  const traffic = peer.traffic?.();
  const { protocol, cipher, certificate } = facts.tlsSession ?? {};
  return {
    name: facts.name,
    node,
    vhost: vhost.name,
    user: user.name,
    type: 'network',
    protocol: facts.protocol,
    state,
    channels: sessions.size,
    messages_unacknowledged: [...sessions].reduce((sum, { deliveries }) => sum + deliveries.count, 0),
    connected_at: openedAtMs,
    host: facts.host ?? null,
    port: facts.port ?? null,
    peer_host: facts.peerHost ?? null,
    peer_port: facts.peerPort ?? null,
    ssl: facts.tls ?? false,
    ssl_protocol: protocol?.toLowerCase() ?? null,
    ssl_cipher: cipher ?? null,
    peer_cert_subject: certificate?.subject ?? null,
    peer_cert_issuer: certificate?.issuer ?? null,
    peer_cert_validity: certificate?.validity ?? null,
    auth_mechanism: facts.authMechanism ?? null,
    timeout: facts.heartbeatSeconds ?? 0,
    frame_max: facts.frameMax ?? 0,
    channel_max: facts.channelMax ?? 0,
    client_properties: tableView(facts.clientProperties),
    user_provided_name: givenName(peer),
    recv_oct: traffic?.bytesIn ?? 0,
    send_oct: traffic?.bytesOut ?? 0,
  };
}

export function channelView(session: Session, node: string): View {
  const { connection, deliveries } = session;
  const { name, peerHost, peerPort } = connection.peer.facts;
  const described = session.peer.describe?.();
  const uncommitted = session.transaction?.uncommitted;
  return {
    name: channelName(session),
    number: session.number,
    node,
    vhost: connection.vhost.name,
    user: connection.user.name,
    state: connection.state,
    user_provided_name: givenName(connection.peer),
    connection_details: { name, peer_host: peerHost, peer_port: peerPort },
    confirm: described?.confirming ?? false,
    transactional: session.transaction !== undefined,
    prefetch_count: described?.prefetch ?? 0,
    global_prefetch_count: deliveries.sharedPrefetch,
    consumer_count: session.consumers.size,
    messages_unacknowledged: deliveries.count,
    messages_unconfirmed: described?.unconfirmed ?? 0,
    messages_uncommitted: uncommitted?.publishes ?? 0,
    acks_uncommitted: uncommitted?.settlements ?? 0,
  };
}

export function consumersOf(sessions: readonly Session[]): Array<[Session, Consumer]> {
  return sessions.flatMap((session) =>
    [...session.consumers.values()].map((consumer): [Session, Consumer] => [session, consumer]),
  );
}

export function consumerView(
  [session, { tag, queue, request, timeoutMs }]: [Session, Consumer],
  node: string,
): View {
  const { user, vhost, peer } = session.connection;
  return {
    consumer_tag: tag,
    queue: { name: queue.name, vhost: vhost.name },
    ack_required: !request.noAck,
    exclusive: request.exclusive,
    prefetch_count: request.prefetch,
    consumer_timeout: timeoutMs ?? queue.settings.consumerTimeoutMs ?? vhost.context.limits.consumerTimeoutMs,
    arguments: tableView(request.arguments),
    // Only the queue knows which of several single active consumers has the turn.
    ...(!queue.settings.singleActiveConsumer && { active: true, activity_status: 'up' }),
    channel_details: {
      name: channelName(session),
      number: session.number,
      connection_name: peer.facts.name,
      user_provided_name: givenName(peer),
      peer_host: peer.facts.peerHost,
      peer_port: peer.facts.peerPort,
      user: user.name,
      node,
    },
  };
}
