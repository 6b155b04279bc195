import { Body, Controller, Delete, Get, Param, Post, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { ForeignUser } from '../../auth/user-access.js';
import { UserDirectory } from '../../auth/user-directory.js';
import type { PermissionRecord, UserChange, UserRecord } from '../../auth/user-store.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { quote } from '../../broker/quote.js';
import { AllNodes, requireAllNodes } from '../all-nodes.js';
import { CLOSE_CONNECTIONS } from '../clients/local-clients.js';
import { LIMIT, PERMISSION, USER, userRecord } from '../definitions/schemas.js';
import { found } from '../http/api-error.js';
import { Caller, OPERATOR, Who } from '../http/caller.js';
import { Conditions, Expected, versioned } from '../http/conditions.js';
import { LIST, listing, type ListQuery } from '../http/listing.js';
import { answerPut, Operation } from '../http/operation.js';
import { flag, oneOf, validate } from '../input.js';
import { limitsView, permissionView, USER_LIMITS, userView } from '../views/access.js';
import type { View } from '../views/fields.js';

const role = 'administrator';
const LIMIT_VALUE = z.object({ value: LIMIT });
const NAMED_USERS = z.object({ users: z.array(z.string()) });
const CLOSING = z.object({ close_connections: flag.default(false) });

interface Path {
  readonly user: string;
  readonly vhost: string;
  readonly name: string;
}

const isAdministrator = ({ tags }: UserRecord): boolean => tags.includes(role);

@Controller('api')
export class UsersController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly directory: UserDirectory,
    private readonly allNodes: AllNodes,
  ) {}

  @Get('users')
  @Operation('List users', { role, query: LIST })
  list(@Query() query: ListQuery): Promise<StreamableFile> {
    return listing([...this.directory.users.values()], query, userView);
  }

  @Get('users/without-permissions')
  @Operation('List the users who may enter no virtual host', { role, query: LIST })
  withoutPermissions(@Query() query: ListQuery): Promise<StreamableFile> {
    const permitted = new Set(this.directory.permissions().map(({ username }) => username));
    return listing(
      [...this.directory.users.values()].filter(({ name }) => !permitted.has(name)),
      query,
      userView,
    );
  }

  @Post('users/bulk-delete')
  @Operation('Delete those of these users who exist', { role, body: NAMED_USERS, status: 204 })
  deleteAll(@Who() caller: Caller, @Body() { users: names }: z.output<typeof NAMED_USERS>): Promise<void> {
    return this.current.require().topology.edit(() => {
      const users = [...new Set(names)].flatMap((name) => this.directory.users.get(name) ?? []);
      this.keepAdministrator(caller, users);
      return this.directory.commit(users.map((user) => ({ action: 'remove', user })));
    });
  }

  @Get('users/:user')
  @Operation('A user', { role })
  one(@Param('user') name: string, @Res({ passthrough: true }) reply: FastifyReply): View {
    return versioned(reply, userView(this.user(name)));
  }

  @Put('users/:user')
  @Operation('Create a user, or change one; what is not given stays', {
    role,
    query: CLOSING,
    body: USER,
    status: 201,
  })
  async put(
    @Who() caller: Caller,
    @Param('user') name: string,
    @Query() query: z.output<typeof CLOSING>,
    @Body() body: z.output<typeof USER>,
    @Expected() conditions: Conditions,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const existed = this.directory.users.has(name);
    await this.commit(async () => {
      const current = this.directory.users.get(name);
      conditions.check(`user ${quote(name)}`, current && userView(current));
      const user = await userRecord(this.directory, name, body);
      if (current && !isAdministrator(user)) this.keepAdministrator(caller, [current]);
      return { action: 'put', user };
    });
    if (query.close_connections) {
      const closed = await this.allNodes.ask(CLOSE_CONNECTIONS, {
        user: name,
        reason: `user ${quote(name)} was changed`,
      });
      requireAllNodes(closed, 'the user is saved, but some of their connections may still be open');
    }
    answerPut(reply, existed);
  }

  @Delete('users/:user')
  @Operation('Delete a user, and close their connections', { role, status: 204 })
  delete(@Who() caller: Caller, @Param('user') name: string): Promise<void> {
    return this.commit(() => {
      const user = this.user(name);
      this.keepAdministrator(caller, [user]);
      return { action: 'remove', user };
    });
  }

  @Get(['permissions', 'users/:user/permissions', 'vhosts/:vhost/permissions'])
  @Operation('List permissions', { role, query: LIST })
  permissions(
    @Who() caller: Caller,
    @Param() { user, vhost }: Partial<Path>,
    @Query() query: ListQuery,
  ): Promise<StreamableFile> {
    if (user !== undefined) this.user(user);
    if (vhost !== undefined) caller.vhost(vhost);
    const wanted = (each: PermissionRecord): boolean =>
      (user ?? each.username) === each.username && (vhost ?? each.vhost) === each.vhost;
    return listing(this.directory.permissions().filter(wanted), query, permissionView);
  }

  @Get('permissions/:vhost/:user')
  @Operation("A user's permissions in a virtual host", { role })
  permission(@Param() path: Path, @Res({ passthrough: true }) reply: FastifyReply): View {
    return versioned(reply, permissionView(this.permissionAt(path)));
  }

  @Put('permissions/:vhost/:user')
  @Operation('Set permissions; open connections follow at once', { role, body: PERMISSION, status: 201 })
  async grant(
    @Param() { user, vhost }: Path,
    @Body() body: z.output<typeof PERMISSION>,
    @Expected() conditions: Conditions,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const existed = this.directory.permission(user, vhost) !== undefined;
    await this.commit(() => {
      if (!this.directory.users.has(user)) throw preconditionFailed(`no user ${quote(user)}`);
      if (!this.current.require().topology.vhosts.has(vhost))
        throw preconditionFailed(`no vhost ${quote(vhost)}`);
      const current = this.directory.permission(user, vhost)?.record;
      conditions.check(
        `a permission of user ${quote(user)} in vhost ${quote(vhost)}`,
        current && permissionView(current),
      );
      return { action: 'put', permission: { username: user, vhost, ...body } };
    });
    answerPut(reply, existed);
  }

  @Delete('permissions/:vhost/:user')
  @Operation("Revoke permissions, and close the user's connections there", { role, status: 204 })
  revoke(@Param() path: Path): Promise<void> {
    return this.commit(() => ({ action: 'remove', permission: this.permissionAt(path) }));
  }

  @Get(['user-limits', 'user-limits/:user'])
  @Operation('List the limits of users', { role })
  limits(@Param('user') name: string | undefined): View[] {
    return (name === undefined ? [...this.directory.users.values()] : [this.user(name)])
      .map((user) => ({ user: user.name, value: limitsView(user) }))
      .filter(({ value }) => Object.keys(value).length > 0);
  }

  @Put('user-limits/:user/:name')
  @Operation('Set max-connections, max-channels or max-queues', { role, body: LIMIT_VALUE, status: 204 })
  setLimit(@Param() { user, name }: Path, @Body() { value }: z.output<typeof LIMIT_VALUE>): Promise<void> {
    const field = USER_LIMITS[validate(oneOf('max-connections', 'max-channels', 'max-queues'), name)];
    return this.commit(() => ({ action: 'put', user: { ...this.user(user), [field]: value } }));
  }

  @Delete('user-limits/:user/:name')
  @Operation('Clear a limit', { role, status: 204 })
  clearLimit(@Param() path: Path): Promise<void> {
    return this.setLimit(path, { value: null });
  }

  /** The command line on the broker's machine and a plugin's users lose nothing with the last stored administrator. */
  private keepAdministrator({ user: caller }: Caller, leaving: readonly UserRecord[]): void {
    const gone = new Set(leaving.filter(isAdministrator));
    const [last] = gone;
    if (!last || caller === OPERATOR || caller instanceof ForeignUser) return;
    for (const user of this.directory.users.values()) if (isAdministrator(user) && !gone.has(user)) return;
    throw preconditionFailed(
      `user ${quote(last.name)} is the last administrator; make someone else one first`,
    );
  }

  private user(name: string): UserRecord {
    return found(this.directory.users.get(name), 'user', name);
  }

  private permissionAt({ user, vhost }: Path): PermissionRecord {
    return found(this.directory.permission(user, vhost), `permission in vhost ${quote(vhost)} for user`, user)
      .record;
  }

  /** The change waits its turn with all other edits, so that no permission outlives its user or its virtual host. */
  private commit(change: () => UserChange | Promise<UserChange>): Promise<void> {
    return this.current.require().topology.edit(async () => this.directory.commit([await change()]));
  }
}
