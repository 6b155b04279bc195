import { Body, Controller, Delete, Get, Param, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import type { z } from 'zod';
import { OPERATOR_POLICY, operatorPolicyParameter } from '../../broker/topology/operator-policies.js';
import { POLICY } from '../definitions/schemas.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { LIST, listing, type ListQuery } from '../http/listing.js';
import { answerPut, type Named, Operation } from '../http/operation.js';
import type { View } from '../views/fields.js';
import { policyView } from '../views/topology.js';

const role = 'administrator';

@Controller('api/operator-policies')
export class OperatorPoliciesController {
  @Get(['', ':vhost'])
  @Operation('List operator policies', { query: LIST })
  list(
    @Who() caller: Caller,
    @Param('vhost') vhost: string | undefined,
    @Query() query: ListQuery,
  ): Promise<StreamableFile> {
    const all = caller.vhosts(vhost).flatMap(({ operatorPolicies }) => operatorPolicies.all());
    return listing(all, query, policyView);
  }

  @Get(':vhost/:name')
  @Operation('An operator policy', { role })
  one(@Who() caller: Caller, @Param() { vhost, name }: Named): View {
    return policyView(found(caller.vhost(vhost).operatorPolicies.find(name), 'operator policy', name));
  }

  @Put(':vhost/:name')
  @Operation('Set an operator policy, whose limits no other policy can raise', {
    role,
    body: POLICY,
    status: 201,
  })
  async put(
    @Who() caller: Caller,
    @Param() path: Named,
    @Body() { 'apply-to': applyTo, ...policy }: z.output<typeof POLICY>,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const vhost = caller.vhost(path.vhost);
    const existed = vhost.operatorPolicies.find(path.name) !== undefined;
    const parameter = operatorPolicyParameter({ ...policy, vhost: vhost.name, name: path.name, applyTo });
    await vhost.topology.edit(() => vhost.topology.commit([{ action: 'put', parameter }]), vhost);
    answerPut(reply, existed);
  }

  @Delete(':vhost/:name')
  @Operation('Delete an operator policy', { role, status: 204 })
  delete(@Who() caller: Caller, @Param() path: Named): Promise<void> {
    const vhost = caller.vhost(path.vhost);
    return vhost.topology.edit(() => {
      const parameter = found(
        vhost.parameters.find(OPERATOR_POLICY, path.name),
        'operator policy',
        path.name,
      );
      return vhost.topology.commit([{ action: 'remove', parameter }]);
    }, vhost);
  }
}
