import { Body, Controller, Delete, Get, Param, Post, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { type MessageProperties, PROPERTIES } from '../../../codec/properties.js';
import { BrokerError } from '../../broker/broker-error.js';
import type { Exchange } from '../../broker/exchanges/exchange.js';
import { Message } from '../../broker/message/message.js';
import { describeResource } from '../../broker/quote.js';
import { PublishReceipt } from '../../broker/sessions/publish-receipt.js';
import { declareExchange, deleteExchange } from '../../broker/topology/exchange-operations.js';
import { EXCHANGE, exchangeRequest } from '../definitions/schemas.js';
import { explainRoute } from '../explain-route.js';
import { Caller, Who } from '../http/caller.js';
import { Conditions, Expected } from '../http/conditions.js';
import { COLUMNS, LIST, listing, type ListQuery, streamedView, withColumns } from '../http/listing.js';
import { answerPut, exchangeName, type Named, Operation } from '../http/operation.js';
import { decodePayload, flag, oneOf, table, validate, withDefault } from '../input.js';
import { snakeCase, type View } from '../views/fields.js';
import { publishOutcomeView } from '../views/publish-outcome.js';
import { exchangeFields } from '../views/topology.js';

const DELETION = z.object({ 'if-unused': flag.default(false) });
const ROUTE = z.object({ routing_key: withDefault(z.string(), ''), headers: table });
const PUBLISH = z.object({
  routing_key: z.string(),
  properties: table,
  payload: z.string(),
  payload_encoding: withDefault(oneOf('string', 'base64'), 'string'),
});

const view = ({ definition, policy, alternate }: Exchange): View => ({
  ...exchangeFields(definition),
  policy: policy?.name,
  alternate_exchange: alternate,
});

@Controller('api/exchanges')
export class ExchangesController {
  @Get(['', ':vhost'])
  @Operation('List exchanges', { query: LIST })
  list(
    @Who() caller: Caller,
    @Param('vhost') vhost: string | undefined,
    @Query() query: ListQuery,
  ): Promise<StreamableFile> {
    return listing(
      caller.vhosts(vhost).flatMap(({ exchanges }) => [...exchanges.values()]),
      query,
      view,
    );
  }

  @Get(':vhost/:name')
  @Operation('An exchange', { query: COLUMNS })
  one(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof COLUMNS>,
  ): View {
    const exchange = caller.vhost(vhost).exchange(exchangeName(name));
    return withColumns(
      { ...view(exchange), allowed: caller.allowedOn(vhost, 'exchange', exchange.definition.name) },
      query,
    );
  }

  @Put(':vhost/:name')
  @Operation('Declare an exchange', { body: EXCHANGE, status: 201 })
  async declare(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() body: z.output<typeof EXCHANGE>,
    @Expected() conditions: Conditions,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const actor = caller.actor(vhost);
    const existed = actor.vhost.exchanges.has(name);
    await declareExchange(actor, exchangeRequest(exchangeName(name), body), () => {
      const current = actor.vhost.exchanges.get(name);
      conditions.check(describeResource('exchange', name, vhost), current && view(current));
    });
    answerPut(reply, existed);
  }

  @Delete(':vhost/:name')
  @Operation('Delete an exchange', { query: DELETION, status: 204 })
  async delete(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Query() query: z.output<typeof DELETION>,
  ): Promise<void> {
    const actor = caller.actor(vhost);
    await deleteExchange(actor, actor.vhost.exchange(exchangeName(name)).name, query['if-unused']);
  }

  @Post(':vhost/:name/publish')
  @Operation('Publish a message, and wait until it is confirmed', {
    body: PUBLISH,
    carries: 'message',
    exactIntegers: true,
  })
  publish(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() body: z.output<typeof PUBLISH>,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<View> {
    const address = { exchange: exchangeName(name), routingKey: body.routing_key };
    const properties: MessageProperties = Object.fromEntries(
      PROPERTIES.map((property) => [property.name, body.properties[snakeCase(property.name)] ?? undefined]),
    );
    if (properties.headers) properties.headers = validate(table, properties.headers);
    const message = Message.of(address, properties, decodePayload(body));
    return caller.withSession(vhost, async (session) => {
      const { flow } = session.connection.vhost.context;
      if (flow.alarmReason)
        throw new BrokerError('RESOURCE_ERROR', `publishers are blocked: ${flow.alarmReason}`);
      let routed = true;
      const receipt = new PublishReceipt(session.connection.vhost);
      const accepted = await session.connection.publishGate.pass(() =>
        session.publish(message, address, () => (routed = false), receipt),
      );
      if (!accepted) reply.status(400);
      return publishOutcomeView(receipt, routed, accepted);
    });
  }

  @Post(':vhost/:name/route')
  @Operation('Tell where a message would go, without publishing it', { body: ROUTE, exactIntegers: true })
  route(
    @Who() caller: Caller,
    @Param() { vhost, name }: Named,
    @Body() body: z.output<typeof ROUTE>,
  ): Promise<StreamableFile> {
    const address = { exchange: exchangeName(name), routingKey: body.routing_key };
    return explainRoute(
      caller.vhost(vhost),
      Message.of(address, { headers: body.headers }, Buffer.alloc(0)),
    ).then(streamedView);
  }
}
