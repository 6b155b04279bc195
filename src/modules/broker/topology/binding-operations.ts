import type { FieldTable } from '../../../codec/field-table.js';
import { BrokerError } from '../broker-error.js';
import { routingTypeOf } from '../exchanges/delayed-exchange.js';
import { bindingKey } from '../exchanges/exchange.js';
import { compileFilter } from '../exchanges/filter/compile-filter.js';
import { checkField } from '../message/field-checks.js';
import type { Hooks } from '../hooks.js';
import type { BindingDefinition, ExchangeDefinition } from '../ports/topology-store.js';
import type { Actor } from './actor.js';
import { refuseDefaultExchange } from './exchange-operations.js';
import { checkName, normalizedArguments, randomId } from './names.js';
import { accessQueue } from './queue-operations.js';
import { removals } from './removals.js';
import { type CommitChange, subjectOf } from './shared-edits.js';

export type BindingRequest = Omit<BindingDefinition, 'id' | 'vhost' | 'arguments'> & {
  readonly arguments?: FieldTable;
};

export function newBindingDefinition(vhost: string, request: BindingRequest): BindingDefinition {
  const { source, destinationKind, destination, routingKey } = request;
  refuseDefaultExchange(source);
  if (destinationKind === 'exchange') refuseDefaultExchange(destination);
  checkName('routing key', routingKey);
  const ends = { source, destinationKind, destination };
  return { id: randomId(), vhost, ...ends, routingKey, arguments: normalizedArguments(request.arguments) };
}

export function checkBinding(binding: BindingDefinition, source: ExchangeDefinition, hooks: Hooks): void {
  if ([binding.source, binding.destination].some((name) => name.startsWith('amq.nestmq.'))) {
    throw new BrokerError(
      'ACCESS_REFUSED',
      "the exchanges 'amq.nestmq.*' route nothing, and cannot be bound",
    );
  }
  const parse = (value: unknown): unknown => (typeof value === 'string' ? compileFilter(value) : undefined);
  checkField(binding.arguments['x-filter'], { expected: 'a string', parse }, "binding arg 'x-filter'");
  hooks.exchangeTypes.get(routingTypeOf(source))?.checkBinding?.(binding, source.arguments);
}

/** `check` runs within the edit, with the binding that this one would replace, and refuses by throwing. */
export async function bind(
  actor: Actor,
  request: BindingRequest,
  check?: (existing: BindingDefinition | undefined) => void,
): Promise<BindingDefinition> {
  const { vhost } = actor;
  const wanted = authorized(actor, request);
  const run = async (commit: CommitChange): Promise<BindingDefinition> => {
    const source = vhost.exchange(wanted.source);
    requireTopic(actor, wanted);
    if (wanted.destinationKind === 'queue') accessQueue(actor, wanted.destination);
    else vhost.exchange(wanted.destination);
    const existing = source.bindings.get(bindingKey(wanted))?.definition;
    check?.(existing);
    if (existing && existing.arguments['x-filter'] === wanted.arguments['x-filter']) return existing;
    checkBinding(wanted, source.definition, vhost.context.hooks);
    const binding = { ...wanted, id: existing?.id ?? wanted.id };
    await commit({ action: 'put', binding });
    return binding;
  };
  const subject = subjectOf(wanted.destinationKind, vhost.name, wanted.destination, wanted.routingKey);
  return vhost.topology.declare({ subject: () => subject, run }, vhost);
}

export async function unbind(actor: Actor, request: BindingRequest): Promise<void> {
  const { vhost } = actor;
  const unwanted = authorized(actor, request);
  await vhost.topology.edit(async () => {
    requireEnds(actor, unwanted);
    const binding = vhost.exchanges.get(unwanted.source)?.bindings.get(bindingKey(unwanted));
    if (binding) await vhost.topology.commit(await removals(vhost, [binding]));
  }, vhost);
}

/** Throws what `unbind` would, and changes nothing. */
export function checkUnbinding(actor: Actor, request: BindingRequest): void {
  requireEnds(actor, authorized(actor, request));
}

function requireEnds(actor: Actor, binding: BindingDefinition): void {
  requireTopic(actor, binding);
  if (actor.vhost.destinationOf(binding)?.kind === 'queue') accessQueue(actor, binding.destination);
}

function requireTopic({ vhost, grant, clientId }: Actor, { source, routingKey }: BindingDefinition): void {
  if (vhost.exchanges.get(source)?.hasTopics) grant.requireTopic('read', source, routingKey, clientId);
}

function authorized({ vhost, grant }: Actor, request: BindingRequest): BindingDefinition {
  grant.require('write', request.destinationKind, request.destination);
  const binding = newBindingDefinition(vhost.name, request);
  grant.require('read', 'exchange', binding.source);
  return binding;
}
