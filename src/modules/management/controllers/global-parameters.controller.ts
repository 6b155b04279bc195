import { Body, Controller, Delete, Get, Param, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { CurrentBroker } from '../../broker/current-broker.js';
import type { ParameterDefinition } from '../../broker/ports/topology-store.js';
import { CLUSTER_NAME, GLOBAL, newGlobalParameter } from '../../broker/topology/global-parameters.js';
import { found } from '../http/api-error.js';
import { LIST, listing, type ListQuery } from '../http/listing.js';
import { answerPut, Operation } from '../http/operation.js';
import { Nodes } from '../nodes.js';
import type { View } from '../views/fields.js';
import { globalParameterView } from '../views/topology.js';

const role = 'policymaker';
const VALUE = z.object({ value: z.unknown() });
const NAME = z.object({ name: z.string() });

@Controller('api')
export class GlobalParametersController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly nodes: Nodes,
  ) {}

  @Get('global-parameters')
  @Operation('List global parameters', { role, query: LIST })
  list(@Query() query: ListQuery): Promise<StreamableFile> {
    const { globalParameters } = this.current.require().topology;
    return listing(globalParameters.all(GLOBAL.component), query, globalParameterView);
  }

  @Get('global-parameters/:name')
  @Operation('A global parameter', { role })
  one(@Param('name') name: string): View {
    return globalParameterView(found(this.find(name), 'global parameter', name));
  }

  @Put('global-parameters/:name')
  @Operation('Set a global parameter to any JSON value', { role, body: VALUE, status: 201 })
  async put(
    @Param('name') name: string,
    @Body() { value }: z.output<typeof VALUE>,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const existed = this.find(name) !== undefined;
    await this.commit('put', () => newGlobalParameter(name, value));
    answerPut(reply, existed);
  }

  @Delete('global-parameters/:name')
  @Operation('Delete a global parameter', { role, status: 204 })
  delete(@Param('name') name: string): Promise<void> {
    return this.commit('remove', () => found(this.find(name), 'global parameter', name));
  }

  @Get('cluster-name')
  @Operation('The name of the broker or cluster')
  clusterName(): View {
    return { name: this.nodes.clusterName };
  }

  @Put('cluster-name')
  @Operation('Name the broker or cluster', { role: 'administrator', body: NAME, status: 204 })
  setClusterName(@Body() { name }: z.output<typeof NAME>): Promise<void> {
    return this.commit('put', () => newGlobalParameter(CLUSTER_NAME, name));
  }

  private find(name: string): ParameterDefinition | undefined {
    return this.current.require().topology.globalParameters.find(GLOBAL.component, name);
  }

  private commit(action: 'put' | 'remove', parameter: () => ParameterDefinition): Promise<void> {
    const { topology } = this.current.require();
    return topology.edit(() => topology.commit([{ action, parameter: parameter() }]));
  }
}
