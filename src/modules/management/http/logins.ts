import { hash, randomBytes } from 'node:crypto';
import { TLSSocket } from 'node:tls';
import { ForbiddenException, Inject, Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Clock } from '../../../common/clock.js';
import { type LoginStore, MemoryLoginStore } from '../../auth/login-store.js';
import { ForeignUser } from '../../auth/user-access.js';
import { errorMessage } from '../../../common/error-message.js';
import { Log } from '../../../common/log.js';
import { GUEST, UserDirectory } from '../../auth/user-directory.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { AccessControl, type User } from '../../broker/ports/access-control.js';
import type { Cluster } from '../../cluster/cluster.js';
import { CLUSTER } from '../../cluster/cluster.module.js';
import { OperatorToken } from '../operator-token.js';
import { isFromOurPage, notAuthorised } from './api-error.js';
import { Caller, OPERATOR } from './caller.js';

const LOGIN_SECONDS = 8 * 60 * 60;
const SAFE_METHODS = ['GET', 'HEAD'];

/** Finds out who sent a request: by password, by cookie, or by the command line's token. */
@Injectable()
export class Logins {
  private readonly local: MemoryLoginStore;

  constructor(
    clock: Clock,
    private readonly log: Log,
    private readonly current: CurrentBroker,
    private readonly access: AccessControl,
    private readonly directory: UserDirectory,
    private readonly operatorToken: OperatorToken,
    @Inject(CLUSTER) private readonly cluster: Cluster | null,
  ) {
    this.local = new MemoryLoginStore(clock);
  }

  async identify(request: FastifyRequest): Promise<Caller> {
    // A browser adds a password that it remembers to the requests of any site, as it does a cookie.
    if (request.headers.origin !== undefined && !isFromOurPage(request)) throw forged();
    const [scheme = '', credentials = ''] = request.headers.authorization?.split(/ +/) ?? [];
    const remembered = isFromOurPage(request) ? await this.remembered(request) : undefined;
    if (remembered) return this.caller(request, remembered);
    if (scheme === 'Bearer' && this.operatorToken.matches(credentials)) return this.caller(request, OPERATOR);
    if (scheme.toLowerCase() !== 'basic') throw notAuthorised('log in first');
    const [username = '', ...password] = Buffer.from(credentials, 'base64').toString().split(':');
    return this.caller(request, await this.authenticate(request, username, password.join(':')));
  }

  async logIn(
    request: FastifyRequest,
    reply: FastifyReply,
    username: string,
    password: string,
  ): Promise<User> {
    if (!isFromOurPage(request)) throw forged();
    const passwordHash = this.directory.users.get(username)?.passwordHash;
    const user = await this.authenticate(request, username, password);
    this.caller(request, user).require('management');
    const token = randomBytes(32).toString('base64url');
    await this.store.add(digestOf(token), { user, passwordHash }, 1000 * LOGIN_SECONDS);
    this.setCookie(request, reply, token, LOGIN_SECONDS);
    return user;
  }

  async logOut(request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const token = this.tokenOf(request);
    this.setCookie(request, reply, '', 0);
    if (token) await this.store.remove(digestOf(token));
  }

  private get store(): LoginStore {
    return this.cluster?.logins ?? this.local;
  }

  private caller(request: FastifyRequest, user: User): Caller {
    const onlyLooks =
      request.routeOptions.config.operation?.onlyLooks ?? SAFE_METHODS.includes(request.method);
    return new Caller(user, this.current, this.access, request.ip, onlyLooks ? 'look' : 'work');
  }

  private async authenticate(
    { headers, ip }: FastifyRequest,
    username: string,
    password: string,
  ): Promise<User> {
    const { access, log } = this;
    // Through a proxy on this machine, everybody would seem to come from loopback.
    if (username === GUEST && (headers.forwarded ?? headers['x-forwarded-for'] ?? headers['x-real-ip'])) {
      throw notAuthorised(`user '${GUEST}' may only connect from loopback, and not through a proxy`);
    }
    try {
      return await access.authenticate({ username, password, remoteAddress: ip ?? '' });
    } catch (error) {
      log.warn(`HTTP request from ${ip}: ${errorMessage(error)}`);
      throw error;
    }
  }

  /** The user as they are now, so that a changed tag or password takes effect at once. */
  private async remembered(request: FastifyRequest): Promise<User | undefined> {
    const token = this.tokenOf(request);
    const login = token && (await this.store.find(digestOf(token)));
    if (!login) return undefined;
    if (login.user instanceof ForeignUser) return login.user;
    const current = this.directory.users.get(login.user.name);
    return current && current.passwordHash === login.passwordHash
      ? { name: current.name, tags: current.tags }
      : undefined;
  }

  /** Cookies ignore ports, and several brokers may share a host. The nodes of a cluster share one cookie. */
  private cookieName({ socket }: FastifyRequest): string {
    return `nestmq_${this.cluster?.logins?.clusterId.slice(0, 8) ?? socket.localPort ?? 0}`;
  }

  private tokenOf(request: FastifyRequest): string | undefined {
    return new RegExp(`(?:^|; *)${this.cookieName(request)}=([\\w-]+)`).exec(
      request.headers.cookie ?? '',
    )?.[1];
  }

  /** Without `Path` the cookie holds for the directory of the login route, wherever that is mounted. */
  private setCookie(request: FastifyRequest, reply: FastifyReply, token: string, seconds: number): void {
    const secure = request.socket instanceof TLSSocket || request.headers['x-forwarded-proto'] === 'https';
    reply.header(
      'set-cookie',
      `${this.cookieName(request)}=${token}; Max-Age=${seconds}; HttpOnly; SameSite=Strict${secure ? '; Secure' : ''}`,
    );
  }
}

const forged = (): Error => new ForbiddenException('a page must send the header X-Requested-With: nestmq');

/** Only this is stored, so that the cluster's database and its backups hold nothing that logs anyone in. */
const digestOf = (token: string): string => hash('sha256', token);
