import type { TopologyChange } from '../broker/ports/topology-store.js';

export interface UserRecord {
  readonly name: string;
  readonly passwordHash: string;
  readonly hashingAlgorithm: string;
  readonly tags: string[];
  /** `null` where there is no limit. */
  readonly maxConnections: number | null;
  readonly maxChannels: number | null;
  readonly maxQueues: number | null;
}

/** Regular expressions over the names of queues and exchanges. */
export interface PermissionRecord {
  readonly username: string;
  readonly vhost: string;
  readonly configure: string;
  readonly write: string;
  readonly read: string;
  /** What the HTTP API shows as if it could be read. It allows no change, and nothing over other protocols. */
  readonly look: string;
}

/** Two regular expressions over the routing keys of one topic exchange. */
export interface TopicPermissionRecord {
  readonly username: string;
  readonly vhost: string;
  readonly exchange: string;
  readonly write: string;
  readonly read: string;
}

/** Removing a user removes their permissions of both kinds too. */
export type UserChange =
  | { readonly action: 'put' | 'remove'; readonly user: UserRecord }
  | { readonly action: 'put' | 'remove'; readonly permission: PermissionRecord }
  | { readonly action: 'put' | 'remove'; readonly topicPermission: TopicPermissionRecord };

export interface StoredUsers {
  readonly users: readonly UserRecord[];
  readonly permissions: readonly PermissionRecord[];
  readonly topicPermissions: readonly TopicPermissionRecord[];
}

/** Keeps users and permissions. Logins read the directory's copy in memory. */
export abstract class UserStore {
  /** A store that has never had users first takes the changes that `seed` makes for its virtual hosts. */
  abstract load(seed: (vhosts: readonly string[]) => Promise<readonly UserChange[]>): Promise<StoredUsers>;
  /** Applies all of the changes, of both kinds, or none, and resolves once they are on disk. */
  abstract apply(changes: readonly UserChange[], topologyChanges: readonly TopologyChange[]): Promise<void>;
  /** Deletes everybody, so that the next `load` seeds the store again. */
  abstract clear(): Promise<void>;
}
