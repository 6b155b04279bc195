import { errorMessage } from '../../../common/error-message.js';
import { Pacer, type Steps } from '../../../common/pacer.js';
import type { Grant, User } from '../ports/access-control.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { Actor } from '../topology/actor.js';
import { retireQueue } from '../topology/queue-operations.js';
import type { VirtualHost } from '../topology/virtual-host.js';
import type { ConnectionPeer } from './connection-peer.js';
import { PublishGate } from './publish-gate.js';
import { channelQuota, type QuotaUsage } from './quotas.js';
import { Session, type SessionConnection, type SessionPeer } from './session.js';
import { SuspectLock } from './suspect-lock.js';

/** Where a connection is counted. */
interface ConnectionRegistry {
  readonly usage: QuotaUsage | undefined;
  forget(connection: Connection): void;
}

/** A logged-in client of any protocol. */
export class Connection implements SessionConnection {
  readonly vhost: VirtualHost;
  readonly user: User;
  readonly grant: Grant;
  readonly clientId: string | undefined;
  readonly exclusiveQueues = new Set<DeclaredQueue>();
  readonly sessions = new Set<Session>();
  readonly openedAtMs: number;
  readonly suspectLock: SuspectLock;
  readonly publishGate: PublishGate;
  /** Says when its requests have had their share of a turn of the event loop. */
  readonly pacer: Pacer;
  state: 'running' | 'blocked' | 'closed' = 'running';
  private unfinished: Promise<void> | undefined = undefined;

  constructor(
    actor: Actor,
    readonly peer: ConnectionPeer,
    private readonly registry: ConnectionRegistry,
  ) {
    ({ vhost: this.vhost, user: this.user, grant: this.grant } = actor);
    this.clientId = peer.facts.clientId;
    this.openedAtMs = this.vhost.context.clock.wallMs();
    this.suspectLock = new SuspectLock(this.vhost.context.clock);
    this.pacer = new Pacer(this.vhost.context.clock);
    this.publishGate = new PublishGate(this.vhost.context, (reason) => this.setBlocked(reason));
  }

  openSession(peer: SessionPeer, number: number = 1): Session {
    this.registry.usage?.take([channelQuota(this)]);
    const session = new Session(this, peer, number);
    this.sessions.add(session);
    if (!this.peer.unlisted) this.vhost.context.activity.channels.opened++;
    return session;
  }

  forgetSession(session: Session): void {
    if (!this.sessions.delete(session)) return;
    this.registry.usage?.release([channelQuota(this)]);
    if (!this.peer.unlisted) this.vhost.context.activity.channels.closed++;
  }

  /** Takes over work that a closed session has left. */
  finishLater(steps: Steps): void {
    this.unfinished = Promise.resolve(this.unfinished)
      .then(() => this.pacer.run(steps))
      .catch((error: unknown) =>
        this.vhost.context.log.error(`Cannot close a channel: ${errorMessage(error)}`),
      );
  }

  /** Requeues its deliveries at once, and resolves when its exclusive queues are gone. It never rejects. */
  async close(cause: 'closed' | 'lost'): Promise<void> {
    if (this.state === 'closed') return;
    this.state = 'closed';
    this.publishGate.close();
    for (const session of this.sessions) session.close(cause);
    this.registry.forget(this);
    try {
      // An exclusive queue is only deleted once its consumers have left.
      if (this.unfinished) await this.unfinished;
      // A declaration may still be under way.
      await this.vhost.topology.inspect(() => undefined);
      for (const { name, definition } of this.exclusiveQueues)
        await retireQueue(this.vhost, name, definition.id);
    } catch (error) {
      for (const queue of this.exclusiveQueues) queue.owner = undefined;
      this.vhost.context.log.error(`Cannot delete an exclusive queue: ${errorMessage(error)}`);
    }
  }

  private setBlocked(reason: string | undefined): void {
    const state = reason === undefined ? 'running' : 'blocked';
    if (this.state === state || this.state === 'closed') return;
    this.state = state;
    this.peer.blocked?.(reason);
  }
}
