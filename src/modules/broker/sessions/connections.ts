import { errorMessage } from '../../../common/error-message.js';
import type { Steps } from '../../../common/pacer.js';
import type { Activity } from '../activity.js';
import { BrokerError } from '../broker-error.js';
import type { Hooks } from '../hooks.js';
import type { AccessControl } from '../ports/access-control.js';
import type { Actor } from '../topology/actor.js';
import { Connection } from './connection.js';
import type { ConnectionPeer } from './connection-peer.js';
import { connectionQuotas, QuotaUsage } from './quotas.js';

/** The clients' open connections, and the limits on their number. */
export class Connections {
  /** The connections that operators see, and that the limits count. */
  readonly all = new Set<Connection>();
  readonly usage = new QuotaUsage();
  private readonly unlisted = new Set<Connection>();

  constructor(
    private readonly hooks: Hooks,
    private readonly activity: Activity,
  ) {}

  open(actor: Actor, peer: ConnectionPeer): Connection {
    if (peer.unlisted) return this.openUnlisted(actor, peer);
    if (actor.vhost.topology.frozen)
      throw new BrokerError('CONNECTION_FORCED', 'the broker is shutting down');
    this.usage.take(connectionQuotas(actor));
    const connection = new Connection(actor, peer, this);
    this.all.add(connection);
    this.activity.connections.opened++;
    this.announce('connection.opened', connection);
    return connection;
  }

  forget(connection: Connection): void {
    this.all.delete(connection);
    this.activity.connections.closed++;
    this.usage.release(connectionQuotas(connection));
    this.announce('connection.closed', connection);
  }

  /** Closes the connections and the channels that their users may no longer have. */
  *review(access: AccessControl): Steps {
    for (const connection of Array.from(this.all)) {
      if (connection.state === 'closed') continue;
      try {
        access.grant(connection.user, connection.vhost.name);
      } catch (error) {
        connection.peer.evict(new BrokerError('CONNECTION_FORCED', errorMessage(error)));
      }
      yield;
      for (const session of Array.from(connection.sessions)) yield* session.checkPermissions();
    }
  }

  evict(selected: (connection: Connection) => boolean, reason: string): void {
    for (const { peer } of [...this.all].filter(selected))
      peer.evict(new BrokerError('CONNECTION_FORCED', reason));
  }

  /** Like `evict`, but in steps, and for the unlisted connections too. */
  *evictAll(selected: (connection: Connection) => boolean, reason: string): Steps {
    for (const { peer } of [...this.all, ...this.unlisted].filter(selected)) {
      peer.evict(new BrokerError('CONNECTION_FORCED', reason));
      yield;
    }
  }

  private openUnlisted(actor: Actor, peer: ConnectionPeer): Connection {
    const forget = (closed: Connection): void => void this.unlisted.delete(closed);
    const connection = new Connection(actor, peer, { usage: undefined, forget });
    this.unlisted.add(connection);
    return connection;
  }

  private announce(type: 'connection.opened' | 'connection.closed', { vhost, user, peer }: Connection): void {
    this.hooks.emit({
      type,
      vhost: vhost.name,
      user: user.name,
      name: peer.facts.name,
      protocol: peer.facts.protocol,
    });
  }
}
