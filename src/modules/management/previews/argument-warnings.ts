import { closest, distance } from 'fastest-levenshtein';
import type { FieldTable } from '../../../codec/field-table.js';
import { QUEUE_SETTINGS } from '../../broker/queues/settings/settings-table.js';
import { quote } from '../../broker/quote.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';

// The broker takes all of these mistakes, as RabbitMQ does, since a client may declare things in any order.

const MAX_NAMED_ARGUMENTS = 20;
const MAX_COMPARED_CHARS = 80;
const ALTERNATE = 'alternate-exchange';
const QUEUE_ARGUMENTS = [
  'x-queue-type',
  ...QUEUE_SETTINGS.filter(({ onlyIn }) => onlyIn !== 'policies').map(({ name }) => `x-${name}`),
];

export function queueWarnings(vhost: VirtualHost, table: FieldTable): string[] {
  const unknown = Object.keys(table).filter((name) => !QUEUE_ARGUMENTS.includes(name));
  return [
    ...unknown.slice(0, MAX_NAMED_ARGUMENTS).map((name) => ignored(name, nearestName(name, QUEUE_ARGUMENTS))),
    ...lostDeadLetters(vhost, table, 'x-'),
  ];
}

/** A plugin's exchange may take any argument, so only a near miss is told. */
export function exchangeWarnings(vhost: VirtualHost, table: FieldTable): string[] {
  const misspelt = Object.keys(table)
    .slice(0, MAX_NAMED_ARGUMENTS)
    .filter((name) => name !== ALTERNATE && nearestName(name, [ALTERNATE]));
  return [...misspelt.map((name) => ignored(name, ALTERNATE)), ...missingAlternate(vhost, table)];
}

export function policyWarnings(vhost: VirtualHost, definition: FieldTable): string[] {
  return [...lostDeadLetters(vhost, definition, ''), ...missingAlternate(vhost, definition)];
}

function nearestName(name: string, known: string[]): string | undefined {
  const given = name.slice(0, MAX_COMPARED_CHARS).toLowerCase();
  const nearest = closest(given, known);
  return distance(given, nearest) <= nearest.length / 3 ? nearest : undefined;
}

function ignored(name: string, nearest: string | undefined): string {
  const advice = nearest ? ` Did you mean ${quote(nearest)}?` : '';
  return `The argument ${quote(name.slice(0, MAX_COMPARED_CHARS))} is unknown, and would have no effect.${advice}`;
}

function lostDeadLetters(vhost: VirtualHost, table: FieldTable, prefix: string): string[] {
  const [name, key] = [table[`${prefix}dead-letter-exchange`], table[`${prefix}dead-letter-routing-key`]];
  const lost = (cause: string): string[] => [`Dead letters would be lost: ${cause}.`];
  if (typeof name !== 'string') return [];
  if (name === '')
    return typeof key !== 'string' || vhost.queues.has(key) ? [] : lost(`there is no queue ${quote(key)}`);
  const exchange = vhost.exchanges.get(name);
  if (!exchange) return lost(`there is no exchange ${quote(name)}`);
  const leadsOn = exchange.bindings.size > 0 || exchange.alternate !== undefined;
  return leadsOn ? [] : lost(`nothing is bound to the exchange ${quote(name)}`);
}

function missingAlternate(vhost: VirtualHost, { [ALTERNATE]: name }: FieldTable): string[] {
  if (typeof name !== 'string' || vhost.exchanges.has(name)) return [];
  return [`Unrouted messages would be lost: there is no exchange ${quote(name)}.`];
}
