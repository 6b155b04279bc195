import type { PermissionRecord, TopicPermissionRecord, UserRecord } from '../../auth/user-store.js';
import type { VhostDefinition } from '../../broker/ports/topology-store.js';
import type { View } from './fields.js';

export const VHOST_LIMITS = { 'max-connections': 'maxConnections', 'max-queues': 'maxQueues' } as const;
export const USER_LIMITS = { ...VHOST_LIMITS, 'max-channels': 'maxChannels' } as const;

export function limitsView(
  owner: Partial<Record<(typeof USER_LIMITS)[keyof typeof USER_LIMITS], number | null>>,
): View {
  return Object.fromEntries(
    Object.entries(USER_LIMITS).flatMap(([name, field]) =>
      typeof owner[field] === 'number' ? [[name, owner[field]]] : [],
    ),
  );
}

export function userView(user: UserRecord): View {
  const { name, passwordHash, hashingAlgorithm, tags } = user;
  return {
    name,
    password_hash: passwordHash,
    hashing_algorithm: hashingAlgorithm,
    tags,
    limits: limitsView(user),
  };
}

export function permissionView({ username, vhost, configure, write, read, look }: PermissionRecord): View {
  return { user: username, vhost, configure, write, read, ...(look !== '' && { look }) };
}

export function topicPermissionView({ username, vhost, exchange, write, read }: TopicPermissionRecord): View {
  return { user: username, vhost, exchange, write, read };
}

export function vhostFields(vhost: VhostDefinition): View {
  const { name, description, tags, defaultQueueType, protectedFromDeletion } = vhost;
  const shared = { description, tags, default_queue_type: defaultQueueType };
  return {
    name,
    ...shared,
    metadata: { ...shared, ...(protectedFromDeletion && { protected_from_deletion: true }) },
  };
}

/** RabbitMQ keeps a virtual host's limits as a parameter. */
export function limitParameters(vhost: VhostDefinition): View[] {
  const value = limitsView(vhost);
  return Object.keys(value).length > 0
    ? [{ vhost: vhost.name, component: 'vhost-limits', name: 'limits', value }]
    : [];
}
