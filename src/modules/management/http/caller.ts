import { createParamDecorator } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import type { CurrentBroker } from '../../broker/current-broker.js';
import type { AccessControl, Purpose, User } from '../../broker/ports/access-control.js';
import { quote } from '../../broker/quote.js';
import type { Session } from '../../broker/sessions/session.js';
import { type Actor, trustedActor } from '../../broker/topology/actor.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import type { ConnectionFilter } from '../clients/local-clients.js';
import { found, notAuthorised } from './api-error.js';

export type Role = 'management' | 'policymaker' | 'monitoring' | 'administrator';

const TAGS_BY_ROLE: Readonly<Record<Role, readonly string[]>> = {
  management: ['management', 'policymaker', 'monitoring', 'administrator'],
  policymaker: ['policymaker', 'administrator'],
  monitoring: ['monitoring', 'administrator'],
  administrator: ['administrator'],
};

/** The command line on the broker's own machine. Like `rabbitmqctl`, it is no user and needs no permission. */
export const OPERATOR: User = Object.freeze({ name: 'nestmq', tags: ['administrator'] });

/** The user behind a request, and what they may see and do. */
export class Caller {
  constructor(
    readonly user: User,
    private readonly current: CurrentBroker,
    private readonly access: AccessControl,
    private readonly address: string,
    private readonly purpose: Purpose,
  ) {}

  is(role: Role): boolean {
    return this.user.tags.some((tag) => TAGS_BY_ROLE[role].includes(tag));
  }

  require(role: Role): void {
    if (!this.is(role)) throw notAuthorised(`user ${quote(this.user.name)} lacks the tag ${role}`);
  }

  /** Finds a virtual host that the user may look at. A hidden one looks the same as one that is missing. */
  vhost(name: string): VirtualHost {
    const vhost = this.current.require().topology.vhosts.get(name);
    if (!this.sees(name))
      throw notAuthorised(`access to vhost ${quote(name)} refused for user ${quote(this.user.name)}`);
    return found(vhost, 'vhost', name);
  }

  /** The one that is named, or else all that the user may see. */
  vhosts(name?: string): VirtualHost[] {
    if (name !== undefined) return [this.vhost(name)];
    return [...this.current.require().topology.vhosts.values()].filter((vhost) => this.sees(vhost.name));
  }

  /** To work in a virtual host takes permissions there, even for an administrator. */
  actor(name: string, purpose: Purpose = this.purpose): Actor {
    const vhost = this.vhost(name);
    return this.user === OPERATOR
      ? trustedActor(vhost)
      : this.current.require().actor(this.user, name, purpose);
  }

  /** The tag `monitoring` shows every virtual host, but lets nobody set policies or shovels there. */
  governed(name: string): VirtualHost {
    return this.is('administrator') ? this.vhost(name) : this.actor(name).vhost;
  }

  /** Lets a page offer only what would work. */
  allowedOn(vhost: string, kind: 'queue' | 'exchange', name: string): Record<string, boolean> {
    const may = (...request: Parameters<Actor['grant']['require']>): boolean =>
      isAllowed(() => this.actor(vhost, 'work').grant.require(...request));
    return {
      configure: may('configure', kind, name),
      write: may('write', kind, name),
      read: may('read', kind, name),
      look: isAllowed(() => this.actor(vhost, 'look').grant.require('read', kind, name)),
      publish: may('write', 'exchange', kind === 'queue' ? '' : name),
    };
  }

  /** The connections that the user may see, in the virtual host if one is named. */
  clients(vhost?: string): ConnectionFilter {
    return {
      ...(vhost !== undefined && { vhosts: [this.vhost(vhost).name] }),
      ...(!this.is('monitoring') && { user: this.user.name }),
    };
  }

  /** Lends a channel, on the same path as a client's. What is unsettled afterwards returns to its queue. */
  async withSession<Result>(vhost: string, work: (session: Session) => Promise<Result>): Promise<Result> {
    const peer = { facts: { name: `HTTP ${this.address}`, protocol: 'HTTP' }, evict: () => undefined };
    const connection = this.current.require().connect(this.actor(vhost, 'work'), { ...peer, unlisted: true });
    try {
      return await work(connection.openSession({ writable: true, failed: () => undefined }));
    } finally {
      await connection.close('closed');
    }
  }

  private sees(vhost: string): boolean {
    return this.is('monitoring') || isAllowed(() => this.access.grant(this.user, vhost, 'look'));
  }
}

export function isAllowed(check: () => unknown): boolean {
  try {
    check();
    return true;
  } catch {
    return false;
  }
}

declare module 'fastify' {
  interface FastifyRequest {
    caller?: Caller;
  }
}

export const Who = createParamDecorator(
  (_data: unknown, context) => context.switchToHttp().getRequest<FastifyRequest>().caller,
);
