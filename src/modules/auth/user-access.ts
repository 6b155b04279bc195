import { BlockList, isIPv6 } from 'node:net';
import { Injectable } from '@nestjs/common';
import { Clock } from '../../common/clock.js';
import { BrokerError } from '../broker/broker-error.js';
import type {
  AccessControl,
  Grant,
  Login,
  Permission,
  Purpose,
  TopicAction,
  User,
} from '../broker/ports/access-control.js';
import type { TopologyChange } from '../broker/ports/topology-store.js';
import { describeResource, quote } from '../broker/quote.js';
import { LoginThrottle } from './login-throttle.js';
import { SCRYPT } from './passwords.js';
import type { PermissionPattern } from './permission-pattern.js';
import {
  allPermissions,
  compilePatterns,
  GUEST,
  onlyLooks,
  type Patterns,
  UserDirectory,
} from './user-directory.js';

const LIMIT_FIELDS = {
  'max-connections': 'maxConnections',
  'max-channels': 'maxChannels',
  'max-queues': 'maxQueues',
} as const;
/** An unknown name costs as much time as a wrong password, and so does not give itself away. */
const NOBODY = { passwordHash: '', hashingAlgorithm: SCRYPT };

/** The patterns of each virtual host, as text. */
export type PermissionSources = Readonly<Record<string, Record<Permission, string>>>;

/** Someone whom a plugin vouches for, with what they may do in each virtual host. */
export class ForeignUser implements User {
  readonly patterns: ReadonlyMap<string, Patterns>;

  /** Throws `PRECONDITION_FAILED` for an invalid pattern. */
  constructor(
    readonly name: string,
    readonly tags: readonly string[],
    readonly permissions: PermissionSources,
  ) {
    this.patterns = new Map(
      Object.entries(permissions).map(([vhost, each]) => [vhost, compilePatterns(each)]),
    );
  }
}

export type AuthenticationBackend = (login: Login) => Promise<ForeignUser | undefined>;

export function isLoopback(address: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return loopback.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
}

/** Logins and permissions, by RabbitMQ's rules. */
@Injectable()
export class UserAccess implements AccessControl {
  /** Asked in turn about the names that the directory lacks. */
  readonly backends: AuthenticationBackend[] = [];
  private readonly throttle: LoginThrottle;

  constructor(
    private readonly directory: UserDirectory,
    clock: Clock,
  ) {
    this.throttle = new LoginThrottle(clock);
  }

  async authenticate(login: Login): Promise<User> {
    const { username, remoteAddress } = login;
    this.throttle.check(remoteAddress, username.slice(0, 255));
    const user = await this.identify(login);
    if (user && (username !== GUEST || isLoopback(remoteAddress))) return user;
    this.throttle.failed(remoteAddress, username.slice(0, 255));
    const cause =
      username === GUEST && !isLoopback(remoteAddress)
        ? 'it may only connect from loopback'
        : 'wrong name or password';
    throw new BrokerError(
      'ACCESS_REFUSED',
      `Login was refused for user ${quote(username.slice(0, 80))}: ${cause}`,
    );
  }

  grant(user: User, vhost: string, purpose: Purpose = 'work'): Grant {
    const { directory } = this;
    const lookUp = (): Patterns | undefined =>
      user instanceof ForeignUser
        ? user.patterns.get(vhost)
        : directory.permission(user.name, vhost)?.patterns;
    const patterns = lookUp();
    if (!patterns || (purpose === 'work' && onlyLooks(patterns)))
      throw new BrokerError(
        'NOT_ALLOWED',
        `access to vhost ${quote(vhost)} refused for user ${quote(user.name)}${patterns ? ', who may only look' : ''}`,
      );
    return new PatternGrant(directory, user.name, vhost, purpose, lookUp);
  }

  admitAdministrators(vhost: string, creation: readonly TopologyChange[]): Promise<void> {
    const administrators = [...this.directory.users.values()].filter(({ tags }) =>
      tags.includes('administrator'),
    );
    return this.directory.commit(
      administrators.map(({ name }) => allPermissions(name, vhost)),
      creation,
    );
  }

  private async identify(login: Login): Promise<User | undefined> {
    const known = this.directory.users.get(login.username);
    for (const backend of known ? [] : this.backends) {
      const user = await backend(login);
      if (user) return user;
    }
    const proved =
      login.password === undefined ||
      (await this.directory.passwords.matches(login.password, known ?? NOBODY));
    return known && proved ? { name: known.name, tags: known.tags } : undefined;
  }
}

class PatternGrant implements Grant {
  private revision = -1;
  /** The exchange of the last permitted publish. Most publishes repeat it, and then need no check. */
  private lastWritten: string | undefined = undefined;
  /** The patterns of the topic permissions that were used, as of one revision. */
  private topics: ({ revision: number } & Record<TopicAction, Map<string, PermissionPattern>>) | undefined =
    undefined;

  constructor(
    private readonly directory: UserDirectory,
    private readonly username: string,
    private readonly vhost: string,
    private readonly purpose: Purpose,
    private readonly lookUp: () => Patterns | undefined,
  ) {}

  limit(name: keyof typeof LIMIT_FIELDS): number {
    return this.directory.users.get(this.username)?.[LIMIT_FIELDS[name]] ?? Infinity;
  }

  require(permission: Permission, kind: 'queue' | 'exchange', name: string): void {
    const isPublish = permission === 'write' && kind === 'exchange';
    if (isPublish && name === this.lastWritten && this.revision === this.directory.revision) return;
    const patterns = this.lookUp();
    const subject = kind === 'exchange' && name === '' ? 'amq.default' : name;
    if (this.purpose === 'look' && permission === 'read' && patterns?.look?.matches(subject) === true) return;
    const result = patterns?.[permission]?.matches(subject);
    if (result !== true) {
      const cause = result ? `: ${result.message}` : '';
      const resource = describeResource(kind, name, this.vhost);
      throw new BrokerError(
        'ACCESS_REFUSED',
        `${permission} access to ${resource} refused for user ${quote(this.username)}${cause}`,
      );
    }
    if (isPublish) [this.lastWritten, this.revision] = [name, this.directory.revision];
  }

  /** As in RabbitMQ, every key is allowed on an exchange for which the user has no topic permission. */
  requireTopic(action: TopicAction, exchange: string, routingKey: string, clientId?: string): void {
    const { directory, username, vhost } = this;
    const permission = directory.topicPermissions.of(username, vhost)?.get(exchange);
    if (!permission) return;
    if (this.topics?.revision !== directory.revision)
      this.topics = { revision: directory.revision, write: new Map(), read: new Map() };
    const patterns = this.topics[action];
    if (!patterns.has(exchange)) patterns.set(exchange, permission.patternFor(action, clientId));
    const result = patterns.get(exchange)!.matches(routingKey);
    if (result === true) return;
    const topic = `topic ${quote(routingKey)} in ${describeResource('exchange', exchange, vhost)}`;
    throw new BrokerError(
      'ACCESS_REFUSED',
      `${action} access to ${topic} refused for user ${quote(username)}${result ? `: ${result.message}` : ''}`,
    );
  }
}
