import type { TopologyChange } from './topology-store.js';

export type Permission = 'configure' | 'write' | 'read';

/** A routing key is written by a publish, and read by a binding. */
export type TopicAction = 'write' | 'read';

/** Only the HTTP API asks for `look`, for a request that changes nothing. The pattern `look` then counts as `read`. */
export type Purpose = 'work' | 'look';

export interface Login {
  readonly username: string;
  /** Absent when the transport has proved the name itself, by a client certificate. */
  readonly password: string | undefined;
  readonly remoteAddress: string;
}

export interface User {
  readonly name: string;
  readonly tags: readonly string[];
}

/** What one user may do in one virtual host. It follows later changes to their permissions. */
export interface Grant {
  /** The user's own limits, over all virtual hosts; `Infinity` where there is none. */
  limit(name: 'max-connections' | 'max-channels' | 'max-queues'): number;
  /** Throws `ACCESS_REFUSED`. It runs for every publish, so it has to be quick. */
  require(permission: Permission, kind: 'queue' | 'exchange', name: string): void;
  /** The same for a routing key of a topic exchange. `clientId` is an MQTT client's, and never changes for one grant. */
  requireTopic(action: TopicAction, exchange: string, routingKey: string, clientId?: string): void;
}

/** Says who may log in, and what they may do. */
export abstract class AccessControl {
  /** Rejects with `ACCESS_REFUSED`. */
  abstract authenticate(login: Login): Promise<User>;
  /** Throws `NOT_ALLOWED` if the user has no access to the virtual host for that purpose, which is `work` by default. */
  abstract grant(user: User, vhost: string, purpose?: Purpose): Grant;
  /** Gives every administrator all permissions in a new virtual host, and stores `creation` in the same transaction. */
  abstract admitAdministrators(vhost: string, creation: readonly TopologyChange[]): Promise<void>;
}
