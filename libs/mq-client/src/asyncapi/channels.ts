import querystring from 'node:querystring';
import type { Address } from '../contracts/contract.js';
import type { MqRuntime } from '../mq-runtime.js';

const BINDING_VERSION = '0.3.0';
/** The types that AsyncAPI's AMQP binding knows. */
const EXCHANGE_TYPES = ['topic', 'direct', 'fanout', 'headers'];
/** AsyncAPI reads these in an address as a parameter, a query or a fragment, and has no way to escape them. */
const RESERVED = /[{}?#]/;
const WILDCARDS = new Map([
  ['*', { name: 'word', description: 'Any one word' }],
  ['#', { name: 'words', description: 'Any number of words' }],
]);

/** A URL's credentials and query stay out of the document. */
export function serverOf(url: URL): object {
  return { host: url.host, protocol: url.protocol.slice(0, -1), protocolVersion: '0.9.1' };
}

/** AsyncAPI's channel for a queue, or for an exchange with a routing key or, if `isPattern`, a binding's key. */
export function channelOf({ settings, topology }: MqRuntime, address: Address, isPattern: boolean): object {
  const vhost = querystring.unescape(settings.urls[0]!.pathname.slice(1)) || '/';
  const { queue, exchange = '', routingKey } = address;
  const lifetime = { durable: true, autoDelete: false, vhost };
  if (queue !== undefined) {
    const amqp = { is: 'queue', queue: { name: queue, exclusive: false, ...lifetime } };
    return { ...addressOf(queue, false), bindings: { amqp: { ...amqp, bindingVersion: BINDING_VERSION } } };
  }
  const type = topology.routingTypeOf(exchange);
  const described = { name: exchange, type: EXCHANGE_TYPES.find((known) => known === type), ...lifetime };
  const amqp = { is: 'routingKey', exchange: described, bindingVersion: BINDING_VERSION };
  return { ...addressOf(routingKey, isPattern), bindings: { amqp } };
}

export function hasWildcard(routingKey: string | undefined): boolean {
  return routingKey?.split('.').some((word) => WILDCARDS.has(word)) === true;
}

/** A pattern's wildcards become parameters. An address of `null` is AsyncAPI's word for one that it cannot give. */
function addressOf(text: string | undefined, isPattern: boolean): object {
  if (!text) return { address: null };
  const words = text.split('.');
  const wildcardOf = (word: string): { name: string; description: string } | undefined =>
    isPattern ? WILDCARDS.get(word) : undefined;
  if (words.some((word) => !wildcardOf(word) && RESERVED.test(word)))
    return { address: null, 'x-address': text };
  if (!isPattern) return { address: text };
  const parameters: Record<string, object> = {};
  const template = words.map((word, index) => {
    const wildcard = wildcardOf(word);
    if (!wildcard) return word;
    const name = `${wildcard.name}${index + 1}`;
    parameters[name] = { description: wildcard.description };
    return `{${name}}`;
  });
  return { address: template.join('.'), parameters, 'x-address': text };
}
