import { Controller, Get, Param } from '@nestjs/common';
import { SHOVEL_COMPONENT } from '../../shovels/shovel-status.js';
import { OPERATOR_POLICY } from '../../broker/topology/operator-policies.js';
import { Caller, Who } from '../http/caller.js';
import { Operation } from '../http/operation.js';
import { shovelParameterView } from '../shovels/shovel-parameter.js';
import { limitParameters } from '../views/access.js';
import type { View } from '../views/fields.js';

/** Provisioning tools read these lists before they change anything. */
@Controller('api')
export class ParametersController {
  @Get(['parameters', 'parameters/:component', 'parameters/:component/:vhost'])
  @Operation('List parameters: shovels, operator policies and the limits of virtual hosts', {
    role: 'policymaker',
  })
  parameters(
    @Who() caller: Caller,
    @Param() { component, vhost }: { component?: string; vhost?: string },
  ): View[] {
    return caller
      .vhosts(vhost)
      .flatMap(({ definition, parameters }) => [
        ...limitParameters(definition),
        ...parameters.all(SHOVEL_COMPONENT).map(shovelParameterView),
        ...parameters.all(OPERATOR_POLICY).map((parameter) => ({ ...parameter })),
      ])
      .filter((parameter) => component === undefined || parameter.component === component);
  }
}
