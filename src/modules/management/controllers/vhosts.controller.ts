import { Body, Controller, Delete, Get, Param, Post, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { ForeignUser } from '../../auth/user-access.js';
import { allPermissions, UserDirectory } from '../../auth/user-directory.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import type { Permission } from '../../broker/ports/access-control.js';
import type { TopologyChange } from '../../broker/ports/topology-store.js';
import {
  deleteVhost,
  putVhost,
  type VhostChanges,
  vhostDefinition,
} from '../../broker/topology/vhost-operations.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import { quote } from '../../broker/quote.js';
import { LIMIT, VHOST, vhostChanges } from '../definitions/schemas.js';
import { NamedRefusal } from '../http/api-error.js';
import { Caller, isAllowed, OPERATOR, Who } from '../http/caller.js';
import { Conditions, Expected } from '../http/conditions.js';
import { COLUMNS, LIST, listing, withColumns } from '../http/listing.js';
import { answerPut, type Named, Operation } from '../http/operation.js';
import { oneOf, validate } from '../input.js';
import { Nodes } from '../nodes.js';
import { History, type VhostReading } from '../observing/history.js';
import { limitsView, VHOST_LIMITS, vhostFields } from '../views/access.js';
import type { View } from '../views/fields.js';
import { depthView, statsView } from '../views/figures.js';
import { Samples, SAMPLING } from '../views/samples.js';

const VHOST_LIST = LIST.extend(SAMPLING.shape);
const ONE_VHOST = COLUMNS.extend(SAMPLING.shape);
const LIMIT_VALUE = z.object({ value: LIMIT });

@Controller('api')
export class VhostsController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly directory: UserDirectory,
    private readonly nodes: Nodes,
    private readonly history: History,
    private readonly samples: Samples,
  ) {}

  @Get('vhosts')
  @Operation('List virtual hosts', { query: VHOST_LIST })
  async list(@Who() caller: Caller, @Query() query: z.output<typeof VHOST_LIST>): Promise<StreamableFile> {
    const sampled = this.samples.samplerFor(query);
    const vhosts = caller.vhosts();
    const readings = await this.history.read(vhosts);
    return listing(
      [...vhosts.entries()],
      query,
      ([index, vhost]) => this.view(caller, vhost, readings[index]!),
      { expand: (view, [, vhost]) => sampled(view, [vhost]) },
    );
  }

  @Get('vhosts/:vhost')
  @Operation('A virtual host', { query: ONE_VHOST })
  async one(
    @Who() caller: Caller,
    @Param('vhost') name: string,
    @Query() query: z.output<typeof ONE_VHOST>,
  ): Promise<View> {
    const vhost = caller.vhost(name);
    const [reading] = await this.history.read([vhost]);
    return withColumns(this.samples.samplerFor(query)(this.view(caller, vhost, reading!), [vhost]), query);
  }

  @Put('vhosts/:vhost')
  @Operation('Create a virtual host, with all permissions for its creator, or change one', {
    role: 'administrator',
    body: VHOST,
    status: 201,
  })
  async put(
    @Who() { user }: Caller,
    @Param('vhost') name: string,
    @Body() body: z.output<typeof VHOST>,
    @Expected() conditions: Conditions,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const { topology } = this.current.require();
    const { directory } = this;
    const existed = topology.vhosts.has(name);
    const saveNew = (creation: readonly TopologyChange[]): Promise<void> => {
      const isKnown = user !== OPERATOR && directory.users.has(user.name);
      return directory.commit(isKnown ? [allPermissions(user.name, name)] : [], creation);
    };
    await putVhost(topology, name, vhostChanges(body), saveNew, () => {
      const current = topology.vhosts.get(name);
      conditions.check(`vhost ${quote(name)}`, current && vhostFields(current.definition));
    });
    answerPut(reply, existed);
  }

  @Delete('vhosts/:vhost')
  @Operation('Delete a virtual host, with all that is in it', { role: 'administrator', status: 204 })
  delete(@Who() caller: Caller, @Param('vhost') name: string): Promise<void> {
    if (caller.vhost(name).definition.protectedFromDeletion)
      throw new NamedRefusal('precondition_failed', `vhost ${quote(name)} is protected from deletion`, 412);
    return deleteVhost(this.current.require().topology, name);
  }

  @Post('vhosts/:vhost/deletion/protection')
  @Operation('Protect a virtual host from deletion', { role: 'administrator', status: 204 })
  protect(@Who() caller: Caller, @Param('vhost') name: string): Promise<void> {
    return this.change(caller.vhost(name), { protectedFromDeletion: true });
  }

  @Delete('vhosts/:vhost/deletion/protection')
  @Operation('Let a virtual host be deleted again', { role: 'administrator', status: 204 })
  unprotect(@Who() caller: Caller, @Param('vhost') name: string): Promise<void> {
    return this.change(caller.vhost(name), { protectedFromDeletion: false });
  }

  @Get(['vhost-limits', 'vhost-limits/:vhost'])
  @Operation('List the limits of virtual hosts')
  limits(@Who() caller: Caller, @Param('vhost') name: string | undefined): View[] {
    return caller
      .vhosts(name)
      .map(({ definition }) => ({ vhost: definition.name, value: limitsView(definition) }))
      .filter(({ value }) => Object.keys(value).length > 0);
  }

  @Put('vhost-limits/:vhost/:name')
  @Operation('Set max-connections or max-queues', { role: 'administrator', body: LIMIT_VALUE, status: 204 })
  setLimit(
    @Who() caller: Caller,
    @Param() path: Named,
    @Body() { value }: z.output<typeof LIMIT_VALUE>,
  ): Promise<void> {
    const vhost = caller.vhost(path.vhost);
    const field = VHOST_LIMITS[validate(oneOf('max-connections', 'max-queues'), path.name)];
    return this.change(vhost, { [field]: value });
  }

  @Delete('vhost-limits/:vhost/:name')
  @Operation('Clear a limit', { role: 'administrator', status: 204 })
  clearLimit(@Who() caller: Caller, @Param() path: Named): Promise<void> {
    return this.setLimit(caller, path, { value: null });
  }

  private change(vhost: VirtualHost, changes: VhostChanges): Promise<void> {
    const { topology } = this.current.require();
    return topology.edit(
      () => topology.commit([{ action: 'put', vhost: vhostDefinition(topology, vhost.name, changes) }]),
      vhost,
    );
  }

  private view(caller: Caller, vhost: VirtualHost, now: VhostReading): View {
    const rates = this.history.rates([vhost]);
    return {
      ...vhostFields(vhost.definition),
      protected_from_deletion: vhost.definition.protectedFromDeletion,
      tracing: vhost.definition.tracing,
      cluster_state: { [this.nodes.name]: 'running' },
      ...depthView(now, rates),
      unreachable_queues: now.unreachableQueues,
      message_stats: statsView(now, rates),
      allowed: this.allowedIn(caller, vhost.name),
    };
  }

  /** Lets a page leave out what the user could do under no name at all. */
  private allowedIn(caller: Caller, vhost: string): Record<string, boolean> {
    const { user } = caller;
    const patterns =
      user instanceof ForeignUser
        ? user.permissions[vhost]
        : this.directory.permission(user.name, vhost)?.record;
    const has = (right: Permission): boolean =>
      user === OPERATOR || !['', '^$'].includes(patterns?.[right] ?? '');
    return {
      configure: has('configure'),
      write: has('write'),
      read: has('read'),
      policies:
        caller.is('administrator') ||
        (caller.is('policymaker') && isAllowed(() => caller.actor(vhost, 'work'))),
    };
  }
}
