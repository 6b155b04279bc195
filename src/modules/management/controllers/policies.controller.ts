import { Body, Controller, Delete, Get, Param, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { mapInSlices } from '../../../common/slices.js';
import { quote } from '../../broker/quote.js';
import { deletePolicy, putPolicy } from '../../broker/topology/vhost-operations.js';
import { POLICY } from '../definitions/schemas.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { Conditions, Expected, versioned } from '../http/conditions.js';
import { LIST, listing } from '../http/listing.js';
import { answerPut, type Named, Operation } from '../http/operation.js';
import { flag } from '../input.js';
import { coverageOf } from '../previews/policy-coverage.js';
import type { View } from '../views/fields.js';
import { policyView } from '../views/topology.js';

const role = 'policymaker';
const POLICY_LIST = LIST.extend({ coverage: flag.default(false) });

@Controller('api')
export class PoliciesController {
  @Get(['policies', 'policies/:vhost'])
  @Operation('List policies', { query: POLICY_LIST })
  async list(
    @Who() caller: Caller,
    @Param('vhost') vhost: string | undefined,
    @Query() query: z.output<typeof POLICY_LIST>,
  ): Promise<StreamableFile> {
    const vhosts = caller.vhosts(vhost);
    const policies = vhosts.flatMap((each) => each.policies.all());
    const coverage = new Map(
      (await mapInSlices(query.coverage ? vhosts : [], coverageOf)).flatMap((each) => [...each]),
    );
    return listing(policies, query, (policy) => ({ ...policyView(policy), ...coverage.get(policy) }));
  }

  @Get('policies/:vhost/:name')
  @Operation('A policy', { role })
  one(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): View {
    return versioned(reply, policyView(found(caller.vhost(vhost).policies.find(name), 'policy', name)));
  }

  @Put('policies/:vhost/:name')
  @Operation('Set a policy, which applies at once', { role, body: POLICY, status: 201 })
  async put(
    @Who() caller: Caller,
    @Param() path: Named,
    @Body() { 'apply-to': applyTo, ...policy }: z.output<typeof POLICY>,
    @Expected() conditions: Conditions,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const vhost = caller.governed(path.vhost);
    const existed = vhost.policies.find(path.name) !== undefined;
    await putPolicy(vhost, { ...policy, name: path.name, applyTo }, () => {
      const current = vhost.policies.find(path.name);
      conditions.check(
        `policy ${quote(path.name)} in vhost ${quote(vhost.name)}`,
        current && policyView(current),
      );
    });
    answerPut(reply, existed);
  }

  @Delete('policies/:vhost/:name')
  @Operation('Delete a policy', { role, status: 204 })
  delete(@Who() caller: Caller, @Param() { vhost: vhostName, name }: Named): Promise<void> {
    const vhost = caller.governed(vhostName);
    return deletePolicy(vhost, found(vhost.policies.find(name), 'policy', name).name);
  }
}
