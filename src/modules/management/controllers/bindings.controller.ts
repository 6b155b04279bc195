import { Body, Controller, Delete, Get, Param, Post, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { forEachInSlices } from '../../../common/slices.js';
import { BrokerError } from '../../broker/broker-error.js';
import { quote } from '../../broker/quote.js';
import { bind, checkUnbinding, unbind } from '../../broker/topology/binding-operations.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import { BINDING } from '../definitions/schemas.js';
import { found } from '../http/api-error.js';
import { Caller, isAllowed, Who } from '../http/caller.js';
import { Conditions, Expected } from '../http/conditions.js';
import { LIST, listing, type ListQuery } from '../http/listing.js';
import { exchangeName, type Named, Operation } from '../http/operation.js';
import { flag } from '../input.js';
import type { View } from '../views/fields.js';
import { bindingView, defaultBinding, propertiesKey, type ShownBinding } from '../views/topology.js';

const BETWEEN = 'bindings/:vhost/e/:source/:kind/:destination';
const AT_ONE_END = LIST.extend({ allowed: flag.default(false) });

interface Ends {
  readonly vhost: string;
  readonly source: string;
  readonly kind: string;
  readonly destination: string;
  readonly key: string;
}

@Controller('api')
export class BindingsController {
  @Get(['bindings', 'bindings/:vhost'])
  @Operation('List bindings', { query: LIST })
  list(
    @Who() caller: Caller,
    @Param('vhost') name: string | undefined,
    @Query() query: ListQuery,
  ): Promise<StreamableFile> {
    const bindings = caller
      .vhosts(name)
      .flatMap((vhost) => [...vhost.exchanges.keys()].flatMap((source) => from(vhost, source)));
    return listing(bindings, query, bindingView);
  }

  @Get('exchanges/:vhost/:name/bindings/source')
  @Operation('List the bindings from an exchange', { query: AT_ONE_END })
  fromExchange(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof AT_ONE_END>,
  ): Promise<StreamableFile> {
    return listAtOneEnd(caller, from(caller.vhost(vhost), exchangeName(name)), query);
  }

  @Get('exchanges/:vhost/:name/bindings/destination')
  @Operation('List the bindings to an exchange', { query: AT_ONE_END })
  toExchange(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof AT_ONE_END>,
  ): Promise<StreamableFile> {
    return listAtOneEnd(caller, to(caller.vhost(vhost), 'exchange', exchangeName(name)), query);
  }

  @Get('queues/:vhost/:name/bindings')
  @Operation('List the bindings to a queue', { query: AT_ONE_END })
  toQueue(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof AT_ONE_END>,
  ): Promise<StreamableFile> {
    return listAtOneEnd(caller, to(caller.vhost(vhost), 'queue', name), query);
  }

  @Get(BETWEEN)
  @Operation('List the bindings from an exchange to a queue (kind q) or an exchange (kind e)', {
    query: LIST,
  })
  between(@Who() caller: Caller, @Param() ends: Ends, @Query() query: ListQuery): Promise<StreamableFile> {
    return listing(between(caller, ends), query, bindingView);
  }

  @Post(BETWEEN)
  @Operation('Bind a queue (kind q) or an exchange (kind e)', {
    body: BINDING,
    exactIntegers: true,
    status: 201,
  })
  async create(
    @Who() caller: Caller,
    @Param() ends: Ends,
    @Body() body: z.output<typeof BINDING>,
    @Expected() conditions: Conditions,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<void> {
    const request = { ...named(ends), routingKey: body.routing_key, arguments: body.arguments };
    const subject = `a binding from ${quote(request.source)} to ${quote(request.destination)} with the key ${quote(request.routingKey)}`;
    const binding = await bind(caller.actor(ends.vhost), request, (existing) =>
      conditions.check(subject, existing && bindingView(existing)),
    );
    reply.header('location', [ends.destination, propertiesKey(binding)].map(encodeURIComponent).join('/'));
  }

  @Get(`${BETWEEN}/:key`)
  @Operation('A binding, by its properties_key')
  async one(@Who() caller: Caller, @Param() ends: Ends): Promise<View> {
    return bindingView(await keyed(caller, ends));
  }

  @Delete(`${BETWEEN}/:key`)
  @Operation('Delete a binding, by its properties_key', { status: 204 })
  async delete(@Who() caller: Caller, @Param() ends: Ends): Promise<void> {
    return unbind(caller.actor(ends.vhost), await keyed(caller, ends));
  }
}

/** With `allowed`, each says whether the user may delete it, so that a page offers only what would work. */
function listAtOneEnd(
  caller: Caller,
  bindings: ShownBinding[],
  query: z.output<typeof AT_ONE_END>,
): Promise<StreamableFile> {
  const expand = (view: View, binding: ShownBinding): View => ({
    ...view,
    allowed: { unbind: isAllowed(() => checkUnbinding(caller.actor(binding.vhost, 'work'), binding)) },
  });
  return listing(bindings, query, bindingView, query.allowed ? { expand } : {});
}

function named({
  source,
  kind,
  destination,
}: Ends): Pick<ShownBinding, 'source' | 'destinationKind' | 'destination'> {
  if (kind === 'q') return { source: exchangeName(source), destinationKind: 'queue', destination };
  if (kind === 'e')
    return {
      source: exchangeName(source),
      destinationKind: 'exchange',
      destination: exchangeName(destination),
    };
  throw new BrokerError('NOT_FOUND', 'a binding leads to a queue (q) or to an exchange (e)');
}

function from(vhost: VirtualHost, source: string): ShownBinding[] {
  if (source === '') return [...vhost.queues.values()].map(({ definition }) => defaultBinding(definition));
  return [...vhost.exchange(source).bindings.values()].map(({ definition }) => definition);
}

function to(vhost: VirtualHost, kind: 'queue' | 'exchange', name: string): ShownBinding[] {
  const target = vhost[kind](name);
  const bindings = [...target.incoming].map(({ definition }) => definition);
  return target.kind === 'queue' ? [defaultBinding(target.definition), ...bindings] : bindings;
}

function between(caller: Caller, ends: Ends): ShownBinding[] {
  const { source, destinationKind, destination } = named(ends);
  const vhost = caller.vhost(ends.vhost);
  if (!(destinationKind === 'queue' ? vhost.queues : vhost.exchanges).has(destination)) return [];
  return to(vhost, destinationKind, destination).filter((binding) => binding.source === source);
}

async function keyed(caller: Caller, ends: Ends): Promise<ShownBinding> {
  const bindings = between(caller, ends);
  let exact: ShownBinding | undefined;
  await forEachInSlices(
    bindings,
    (binding) => (exact ??= propertiesKey(binding) === ends.key ? binding : undefined),
  );
  // Scripts also give the routing key as it is, where it would need escaping.
  const plain = (binding: ShownBinding): boolean =>
    binding.routingKey === ends.key && Object.keys(binding.arguments).length === 0;
  return found(exact ?? bindings.find(plain), 'binding', ends.key);
}
