import { Body, Controller, Delete, Get, Param, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { BrokerError } from '../../broker/broker-error.js';
import type { ParameterDefinition } from '../../broker/ports/topology-store.js';
import { quote } from '../../broker/quote.js';
import { deleteParameter } from '../../broker/topology/vhost-operations.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import { LIST_SHOVELS, RESTART_SHOVEL, SHOVEL_COMPONENT } from '../../shovels/shovel-status.js';
import { AllNodes } from '../all-nodes.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { Conditions, Expected, versioned } from '../http/conditions.js';
import { LIST, listing, type ListQuery } from '../http/listing.js';
import { answerPut, type Named, Operation } from '../http/operation.js';
import { shovelParameter, shovelParameterView, shovelStatusView } from '../shovels/shovel-parameter.js';
import type { View } from '../views/fields.js';

const PARAMETER = z.object({ value: z.looseObject({}) });
const role = 'policymaker';

@Controller('api')
export class ShovelsController {
  constructor(private readonly nodes: AllNodes) {}

  @Get('parameters/shovel/:vhost/:name')
  @Operation("A shovel's definition, without its passwords", { role })
  definition(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): View {
    return versioned(reply, shovelParameterView(shovelIn(caller.vhost(vhost), name)));
  }

  @Put('parameters/shovel/:vhost/:name')
  @Operation('Add or replace a shovel', { role, body: PARAMETER, status: 201 })
  async put(
    @Who() caller: Caller,
    @Param() { vhost: vhostName, name }: Named,
    @Body() { value }: z.output<typeof PARAMETER>,
    @Expected() conditions: Conditions,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const vhost = caller.governed(vhostName);
    const existed = await vhost.topology.edit(async () => {
      const current = vhost.parameters.find(SHOVEL_COMPONENT, name);
      conditions.check(
        `shovel ${quote(name)} in vhost ${quote(vhost.name)}`,
        current && shovelParameterView(current),
      );
      const parameter = shovelParameter(vhost, name, value, (reached) => caller.actor(reached));
      await vhost.topology.commit([{ action: 'put', parameter }]);
      return current !== undefined;
    }, vhost);
    answerPut(reply, existed);
  }

  @Delete(['parameters/shovel/:vhost/:name', 'shovels/vhost/:vhost/:name'])
  @Operation('Delete a shovel', { role, status: 204 })
  delete(@Who() caller: Caller, @Param() { vhost: vhostName, name }: Named): Promise<void> {
    const vhost = caller.governed(vhostName);
    return deleteParameter(vhost, SHOVEL_COMPONENT, shovelIn(vhost, name).name);
  }

  @Get(['shovels', 'shovels/:vhost'])
  @Operation('List shovels, with their states', { role: 'monitoring', query: LIST })
  async list(
    @Who() caller: Caller,
    @Param('vhost') vhost: string | undefined,
    @Query() query: ListQuery,
  ): Promise<StreamableFile> {
    const shovels = caller.vhosts(vhost).flatMap(({ parameters }) => parameters.all(SHOVEL_COMPONENT));
    return listing(shovels, query, await this.describer(shovels));
  }

  @Get('shovels/vhost/:vhost/:name')
  @Operation("A shovel's definition and state", { role: 'monitoring' })
  async one(@Who() caller: Caller, @Param() { vhost, name }: Named): Promise<View> {
    const shovel = shovelIn(caller.vhost(vhost), name);
    // RabbitMQ 4.2 answers with the definition here.
    return { ...shovelParameterView(shovel), ...(await this.describer([shovel]))(shovel) };
  }

  @Delete('shovels/vhost/:vhost/:name/restart')
  @Operation('Restart a shovel', { role, status: 204 })
  async restart(@Who() caller: Caller, @Param() path: Named): Promise<void> {
    const { vhost, name } = shovelIn(caller.governed(path.vhost), path.name);
    const { items } = await this.nodes.ask(RESTART_SHOVEL, { vhost, name });
    if (items.length === 0)
      throw new BrokerError('RESOURCE_ERROR', `no node runs the shovel ${quote(name)} yet`);
  }

  private async describer(
    shovels: readonly ParameterDefinition[],
  ): Promise<(shovel: ParameterDefinition) => View> {
    // While a cluster has no shovel, it may have nodes of a release that does not know the question.
    const statuses = shovels.length > 0 ? (await this.nodes.ask(LIST_SHOVELS, null)).items : [];
    const keyOf = ({ vhost, name }: Named): string => JSON.stringify([vhost, name]);
    const byName = new Map(statuses.map((status) => [keyOf(status), status]));
    return (shovel) => shovelStatusView(shovel, byName.get(keyOf(shovel)));
  }
}

function shovelIn(vhost: VirtualHost, name: string): ParameterDefinition {
  return found(vhost.parameters.find(SHOVEL_COMPONENT, name), 'shovel', name);
}
