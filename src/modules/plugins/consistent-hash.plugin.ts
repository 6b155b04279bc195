import { crc32 } from 'node:zlib';
import type { FieldTable } from '../../codec/field-table.js';
import { mixBits } from '../../common/mix-bits.js';
import type { BrokerMessage } from '../broker/api/types.js';
import { BrokerError } from '../broker/broker-error.js';
import { fieldKey } from '../broker/message/field-equality.js';
import type { MqPlugin, PluginBinding, PluginHost } from './plugin.js';

const HASHED_PROPERTIES = {
  message_id: 'messageId',
  correlation_id: 'correlationId',
  timestamp: 'timestamp',
} as const;

/**
 * `x-consistent-hash`: each message goes to one binding, whose key is its weight. It uses rendezvous
 * hashing, so a key moves only to a queue that is added, or from one that is removed.
 */
export class ConsistentHashPlugin implements MqPlugin {
  private readonly seeds = new WeakMap<PluginBinding, number>();

  register(host: PluginHost): void {
    host.addExchangeType('x-consistent-hash', {
      checkExchange({ 'hash-header': header, 'hash-property': property }) {
        if (header !== undefined && property !== undefined)
          refuse('hash-header and hash-property are mutually exclusive');
        if (
          property !== undefined &&
          !(typeof property === 'string' && Object.hasOwn(HASHED_PROPERTIES, property))
        ) {
          refuse(`hash-property must be one of ${Object.keys(HASHED_PROPERTIES).join(', ')}`);
        }
      },
      checkBinding({ routingKey }) {
        if (!/^0*[1-9]\d{0,8}$/.test(routingKey))
          refuse('the binding key must be a whole number above 0, its weight');
      },
      route: (message, bindings, args) => this.pick(crc32(hashedValue(message, args)), bindings),
    });
  }

  private pick(hash: number, bindings: readonly PluginBinding[]): PluginBinding[] {
    let [best, bestScore] = [[] as PluginBinding[], -Infinity];
    for (const binding of bindings) {
      if (!this.seeds.has(binding)) this.seeds.set(binding, mixBits(crc32(binding.destination)));
      // A CRC is linear, so its bits have to be mixed before they can serve as a random number.
      const draw = ((mixBits(hash ^ this.seeds.get(binding)!) >>> 0) + 0.5) / 2 ** 32;
      const score = Math.log(draw) / Number(binding.routingKey);
      if (score > bestScore) [best, bestScore] = [[binding], score];
    }
    return best;
  }
}

function hashedValue(
  message: BrokerMessage,
  { 'hash-header': header, 'hash-property': property }: FieldTable,
): string {
  if (typeof property === 'string')
    return String(message.properties[HASHED_PROPERTIES[property as keyof typeof HASHED_PROPERTIES]]);
  if (typeof header !== 'string') return message.routingKey;
  const value = message.properties.headers?.[header] ?? '';
  return typeof value === 'string' ? value : fieldKey(value);
}

function refuse(reason: string): never {
  throw new BrokerError('PRECONDITION_FAILED', reason);
}
