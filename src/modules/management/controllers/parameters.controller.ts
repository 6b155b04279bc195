import { Controller, Get, Param } from '@nestjs/common';
import { Caller, Who } from '../http/caller.js';
import { Operation } from '../http/operation.js';
import { limitParameters } from '../views/access.js';
import type { View } from '../views/fields.js';

/** Provisioning tools read these lists before they change anything. */
@Controller('api')
export class ParametersController {
  @Get(['parameters', 'parameters/:component', 'parameters/:component/:vhost'])
  @Operation('List parameters, of which the limits of virtual hosts are the only kind', {
    role: 'policymaker',
  })
  parameters(
    @Who() caller: Caller,
    @Param() { component, vhost }: { component?: string; vhost?: string },
  ): View[] {
    return caller
      .vhosts(vhost)
      .flatMap(({ definition }) => limitParameters(definition))
      .filter((parameter) => component === undefined || parameter.component === component);
  }
}
