import type { Grant, User } from '../ports/access-control.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { VirtualHost } from './virtual-host.js';

export const TRUSTED_USER = 'nestmq';

/** Someone who works in a virtual host: a connection, an HTTP request, or the embedding app. */
export interface Actor {
  readonly vhost: VirtualHost;
  readonly user: User;
  readonly grant: Grant;
  /** An MQTT client's id, which a topic permission can refer to. */
  readonly clientId?: string | undefined;
  /** Absent for one that cannot own exclusive queues. */
  readonly exclusiveQueues?: Set<DeclaredQueue>;
}

/** The broker itself, or the app that embeds it. */
export function trustedActor(vhost: VirtualHost): Actor {
  return {
    vhost,
    user: { name: TRUSTED_USER, tags: ['impersonator'] },
    grant: { require: () => undefined, requireTopic: () => undefined, limit: () => Infinity },
  };
}
