import { Body, Controller, Param, Post } from '@nestjs/common';
import { z } from 'zod';
import { compilePatterns } from '../../auth/user-directory.js';
import { BoundedPattern } from '../../broker/patterns/bounded-pattern.js';
import type { PolicyDefinition } from '../../broker/ports/topology-store.js';
import { previewSeek } from '../../broker/topology/seek-queue.js';
import { newPolicyDefinition } from '../../broker/topology/vhost-operations.js';
import { PERMISSION, POLICY } from '../definitions/schemas.js';
import { Caller, Who } from '../http/caller.js';
import { Operation } from '../http/operation.js';
import { PLACE, table } from '../input.js';
import { exchangeWarnings, queueWarnings } from '../previews/argument-warnings.js';
import { previewPermission } from '../previews/permission-preview.js';
import { previewPolicy } from '../previews/policy-preview.js';
import type { View } from '../views/fields.js';

const POLICY_CHANGE = z.object({ name: z.string(), policy: POLICY.nullable() });
const DECLARATION = z.object({ arguments: table });
const SEEK = z.strictObject({ queue: z.string(), from: PLACE });

/** Tells what a change would do, and changes nothing. */
@Controller('api/previews/:vhost')
export class PreviewsController {
  @Post('policy')
  @Operation('What a policy, or with null its deletion, would affect and drop', {
    role: 'policymaker',
    body: POLICY_CHANGE,
  })
  policy(
    @Who() caller: Caller,
    @Param('vhost') vhost: string,
    @Body() { name, policy }: z.output<typeof POLICY_CHANGE>,
  ): Promise<View> {
    return previewPolicy(caller.vhost(vhost), name, policy ? draft(vhost, name, policy) : undefined);
  }

  @Post('permission')
  @Operation("What a permission's patterns match", { role: 'administrator', body: PERMISSION })
  permission(
    @Who() caller: Caller,
    @Param('vhost') vhost: string,
    @Body() body: z.output<typeof PERMISSION>,
  ): Promise<View> {
    return previewPermission(caller.vhost(vhost), compilePatterns(body));
  }

  @Post('queue')
  @Operation("Likely mistakes in a queue's arguments", { body: DECLARATION })
  queue(
    @Who() caller: Caller,
    @Param('vhost') vhost: string,
    @Body() body: z.output<typeof DECLARATION>,
  ): View {
    return { warnings: queueWarnings(caller.vhost(vhost), body.arguments) };
  }

  @Post('exchange')
  @Operation("Likely mistakes in an exchange's arguments", { body: DECLARATION })
  exchange(
    @Who() caller: Caller,
    @Param('vhost') vhost: string,
    @Body() body: z.output<typeof DECLARATION>,
  ): View {
    return { warnings: exchangeWarnings(caller.vhost(vhost), body.arguments) };
  }

  @Post('seek')
  @Operation('What a seek of a consumer group would replay or skip', { body: SEEK, onlyLooks: true })
  async seek(
    @Who() caller: Caller,
    @Param('vhost') vhost: string,
    @Body() { queue, from }: z.output<typeof SEEK>,
  ): Promise<View> {
    const { storedAtMs, isExact, ...counts } = await previewSeek(caller.actor(vhost), queue, from);
    return {
      ...counts,
      stored_at: storedAtMs === undefined ? null : Math.floor(storedAtMs),
      is_exact: isExact,
    };
  }
}

/** A form asks what its pattern matches before it has a definition, which a saved policy may not lack. */
function draft(
  vhost: string,
  name: string,
  { 'apply-to': applyTo, ...rest }: z.output<typeof POLICY>,
): PolicyDefinition {
  const policy = { ...rest, vhost, name, applyTo };
  if (Object.keys(policy.definition).length > 0) return newPolicyDefinition(policy);
  BoundedPattern.checked(policy.pattern);
  return policy;
}
