import type { FieldTable } from '../../../codec/field-table.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import { DELAYED_EXCHANGE_TYPE, routingTypeOf } from '../exchanges/delayed-exchange.js';
import { checkField, text } from '../message/field-checks.js';
import type { Hooks } from '../hooks.js';
import type { ExchangeDefinition } from '../ports/topology-store.js';
import { describeResource, quote } from '../quote.js';
import type { Actor } from './actor.js';
import { checkName, normalizedArguments, refuseReservedName, requireEquivalent } from './names.js';
import { removals } from './removals.js';

export type ExchangeRequest = Omit<ExchangeDefinition, 'vhost' | 'arguments'> & {
  readonly arguments?: FieldTable;
};

const describe = ({ name, vhost }: ExchangeDefinition): string => describeResource('exchange', name, vhost);

export function refuseDefaultExchange(name: string): void {
  if (name === '') throw new BrokerError('ACCESS_REFUSED', 'operation not permitted on the default exchange');
}

export function newExchangeDefinition(
  vhost: string,
  request: ExchangeRequest,
  hooks: Hooks,
): ExchangeDefinition {
  const { name, type, durable, autoDelete, internal } = request;
  checkName('exchange name', name);
  refuseDefaultExchange(name);
  const definition = {
    vhost,
    name,
    type,
    durable,
    autoDelete,
    internal,
    arguments: normalizedArguments(request.arguments),
  };
  const routingType = routingTypeOf(definition);
  if (routingType === DELAYED_EXCHANGE_TYPE) {
    throw preconditionFailed("Invalid argument, 'x-delayed-type' must be an existing exchange type");
  }
  const exchangeType = hooks.exchangeTypes.get(routingType);
  if (!exchangeType) throw preconditionFailed(`unknown exchange type ${quote(routingType)}`);
  checkField(
    definition.arguments['alternate-exchange'],
    text(255),
    `arg 'alternate-exchange' for ${describe(definition)}`,
  );
  exchangeType.checkExchange?.(definition.arguments);
  return definition;
}

export function requireSameExchange(wanted: ExchangeDefinition, current: ExchangeDefinition): void {
  const subject = describe(current);
  requireEquivalent(subject, 'type', wanted.type, current.type);
  requireEquivalent(subject, 'durable', wanted.durable, current.durable);
  requireEquivalent(subject, 'auto_delete', wanted.autoDelete, current.autoDelete);
  requireEquivalent(subject, 'internal', wanted.internal, current.internal);
  requireEquivalent(subject, 'x-delayed-type', routingTypeOf(wanted), routingTypeOf(current));
  const name = 'alternate-exchange';
  requireEquivalent(subject, name, wanted.arguments[name], current.arguments[name]);
}

/** `check` runs within the edit, and refuses it by throwing. */
export async function declareExchange(
  { vhost, grant }: Actor,
  request: ExchangeRequest,
  check?: () => void,
): Promise<void> {
  const wanted = newExchangeDefinition(vhost.name, request, vhost.context.hooks);
  grant.require('configure', 'exchange', wanted.name);
  await vhost.topology.edit(async () => {
    check?.();
    const existing = vhost.exchanges.get(wanted.name);
    if (existing) return requireSameExchange(wanted, existing.definition);
    refuseReservedName('exchange', wanted.name);
    const alternate = wanted.arguments['alternate-exchange'];
    if (typeof alternate === 'string') {
      grant.require('read', 'exchange', wanted.name);
      grant.require('write', 'exchange', alternate);
    }
    await vhost.topology.commit([{ action: 'put', exchange: wanted }]);
  }, vhost);
}

/** A passive declare. It waits for earlier edits, such as the deletion of an auto-delete exchange. */
export async function checkExchange({ vhost }: Actor, name: string): Promise<void> {
  refuseDefaultExchange(name);
  await vhost.topology.inspect(() => vhost.exchange(name));
}

export async function deleteExchange(
  { vhost, grant }: Actor,
  name: string,
  ifUnused: boolean = false,
): Promise<void> {
  refuseDefaultExchange(name);
  if (name.startsWith('amq.')) {
    const exchange = describeResource('exchange', name, vhost.name);
    throw new BrokerError('ACCESS_REFUSED', `deletion of system ${exchange} not allowed`);
  }
  grant.require('configure', 'exchange', name);
  await vhost.topology.edit(async () => {
    const exchange = vhost.exchanges.get(name);
    if (!exchange) return;
    if (ifUnused && exchange.bindings.size > 0)
      throw preconditionFailed(`${describe(exchange.definition)} in use`);
    await vhost.topology.commit(await removals(vhost, [], [exchange]));
  }, vhost);
}
