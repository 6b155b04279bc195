import { Inject, Injectable } from '@nestjs/common';
import { forEachInSlices } from '../../common/slices.js';
import { type BrokerSettings, SETTINGS } from '../../environment.js';
import { preconditionFailed } from '../broker/broker-error.js';
import { CurrentBroker } from '../broker/current-broker.js';
import { Hooks } from '../broker/hooks.js';
import { BoundedPattern } from '../broker/patterns/bounded-pattern.js';
import type { Permission } from '../broker/ports/access-control.js';
import type { TopologyChange } from '../broker/ports/topology-store.js';
import { quote } from '../broker/quote.js';
import { checkName } from '../broker/topology/names.js';
import { HASHING_ALGORITHMS, Passwords, RABBITMQ_SHA256, SCRYPT } from './passwords.js';
import { PermissionPattern } from './permission-pattern.js';
import { checkTopicPermission, TopicPermissions } from './topic-permissions.js';
import { type PermissionRecord, type UserChange, type UserRecord, UserStore } from './user-store.js';

export const GUEST = 'guest';

export type Patterns = Readonly<Record<Permission | 'look', PermissionPattern | undefined>>;
type Sources = Record<Permission, string> & { readonly look?: string };

export const NO_LIMITS = { maxConnections: null, maxChannels: null, maxQueues: null } as const;

export function allPermissions(username: string, vhost: string): UserChange {
  return {
    action: 'put',
    permission: { username, vhost, configure: '.*', write: '.*', read: '.*', look: '' },
  };
}

/** Throws `PRECONDITION_FAILED` for an invalid pattern. */
export function compilePatterns(sources: Sources): Patterns {
  return patternsOf(sources, (source) => BoundedPattern.checked(source));
}

/** An empty pattern allows nothing. */
function patternsOf(
  { configure, write, read, look = '' }: Sources,
  create: (source: string) => BoundedPattern,
): Patterns {
  const compile = (source: string): PermissionPattern | undefined =>
    source === '' ? undefined : new PermissionPattern(create(source));
  return { configure: compile(configure), write: compile(write), read: compile(read), look: compile(look) };
}

/** Patterns that are all empty still let a user connect, as in RabbitMQ. One who may only look gets not even that. */
export function onlyLooks({ configure, write, read, look }: Patterns | PermissionRecord): boolean {
  return !!look && !configure && !write && !read;
}

export function checkUserChange(change: UserChange): void {
  if ('topicPermission' in change) return checkTopicPermission(change.topicPermission);
  if ('permission' in change) return void compilePatterns(change.permission);
  const { name, hashingAlgorithm } = change.user;
  checkName('user name', name);
  if (name === '') throw preconditionFailed('a user needs a name');
  if (!HASHING_ALGORITHMS.includes(hashingAlgorithm))
    throw preconditionFailed(`unknown hashing algorithm ${quote(hashingAlgorithm)}`);
}

/** Users and their permissions, which are written to the store and read from memory. */
@Injectable()
export class UserDirectory {
  readonly users = new Map<string, UserRecord>();
  readonly topicPermissions = new TopicPermissions();
  readonly passwords = new Passwords();
  /** Rises with every change, so that a grant knows when to look again. */
  revision = 0;
  private readonly byUser = new Map<string, Map<string, { record: PermissionRecord; patterns: Patterns }>>();

  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    private readonly store: UserStore,
    private readonly current: CurrentBroker,
    hooks: Hooks,
  ) {
    hooks.observers.push((event) => {
      if (event.type === 'vhost.deleted') this.forgetVhost(event.vhost);
    });
  }

  /** Reads the store, also again after another node has changed it. The very first start creates an administrator. */
  async open(): Promise<void> {
    const stored = await this.store.load((vhosts) => this.firstAdministrator(vhosts));
    this.users.clear();
    this.byUser.clear();
    this.topicPermissions.clear();
    for (const user of stored.users) this.apply({ action: 'put', user });
    for (const permission of stored.permissions) this.apply({ action: 'put', permission });
    for (const topicPermission of stored.topicPermissions) this.apply({ action: 'put', topicPermission });
    await this.current.running?.reviewAccess();
  }

  /** Forgets everybody, and creates the first administrator again. */
  async reset(): Promise<void> {
    await this.store.clear();
    await this.open();
  }

  permissions(): PermissionRecord[] {
    return [...this.byUser.values()].flatMap((byVhost) => [...byVhost.values()].map(({ record }) => record));
  }

  permission(username: string, vhost: string): { record: PermissionRecord; patterns: Patterns } | undefined {
    return this.byUser.get(username)?.get(vhost);
  }

  /** `topologyChanges` are stored in the same transaction. */
  async commit(
    changes: readonly UserChange[],
    topologyChanges: readonly TopologyChange[] = [],
  ): Promise<void> {
    await forEachInSlices(changes, checkUserChange);
    await this.store.apply(changes, topologyChanges);
    for (const change of changes) this.apply(change);
    await this.current.running?.reviewAccess();
    await this.current.running?.context.coordinator.spreadUsers();
  }

  /** The store removes a virtual host's permissions together with it, so only memory has to follow. */
  private forgetVhost(vhost: string): void {
    for (const byVhost of this.byUser.values()) byVhost.delete(vhost);
    this.topicPermissions.forgetVhost(vhost);
    this.revision++;
  }

  private apply(change: UserChange): void {
    this.revision++;
    if ('topicPermission' in change) return this.topicPermissions[change.action](change.topicPermission);
    if ('user' in change) {
      if (change.action === 'put') return void this.users.set(change.user.name, change.user);
      for (const map of [this.users, this.byUser]) map.delete(change.user.name);
      return this.topicPermissions.forgetUser(change.user.name);
    }
    const { permission: record } = change;
    if (!this.byUser.has(record.username)) this.byUser.set(record.username, new Map());
    if (change.action === 'remove') this.byUser.get(record.username)!.delete(record.vhost);
    else
      this.byUser
        .get(record.username)!
        .set(record.vhost, { record, patterns: patternsOf(record, (source) => new BoundedPattern(source)) });
  }

  private async firstAdministrator(vhosts: readonly string[]): Promise<UserChange[]> {
    const { defaultUser: name = GUEST, defaultPassword: password } = this.settings;
    // Everybody knows the guest's password, so a slow hash would protect nothing.
    const hashed = await this.passwords.hash(password ?? GUEST, password ? SCRYPT : RABBITMQ_SHA256);
    return [
      { action: 'put', user: { name, ...hashed, tags: ['administrator'], ...NO_LIMITS } },
      ...vhosts.map((vhost) => allPermissions(name, vhost)),
    ];
  }
}
