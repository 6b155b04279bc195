import type { FieldTable } from '../../codec/field-table.js';
import type { Message } from '../broker/message/message.js';
import { MOVES_CAPABILITY, wrapMove } from '../broker/message/moved-message.js';
import type { AmqpClient } from './client/amqp-client.js';
import type { Outgoing } from './client/pending-batch.js';
import type { ShovelSettings } from './shovel-settings.js';

/** Makes a delivery into the publish that a shovel's settings ask for. `hop` describes the shovel in `x-shovelled`. */
export function addressMessage(
  delivered: Message,
  client: AmqpClient,
  settings: ShovelSettings,
  hop: FieldTable,
  nowMs: number,
): Outgoing {
  const { queue, exchange, exchangeKey } = settings.destination;
  const original = delivered.exactAddress();
  const address =
    queue === undefined
      ? { exchange: exchange ?? original.exchange, routingKey: exchangeKey ?? original.routingKey }
      : { exchange: '', routingKey: queue };
  const knowsMoves = client.can(MOVES_CAPABILITY);
  const headers: FieldTable = {};
  if (settings.addsForwardHeaders) {
    const earlier = delivered.header('x-shovelled');
    headers['x-shovelled'] = [hop, ...(Array.isArray(earlier) ? earlier : [])];
  }
  if (settings.addsTimestamp) headers['x-shovelled-timestamp'] = Math.floor(nowMs / 1000);
  // Another broker would take the keys for the names of more queues, and send each a copy.
  if (!knowsMoves && address.exchange === '' && delivered.brokerHeader('CC') !== undefined)
    headers.CC = undefined;
  const changes = { ...settings.properties, ...(Object.keys(headers).length > 0 && { headers }) };
  const message = Object.keys(changes).length > 0 ? delivered.edited(changes) : delivered;
  return { address, message: knowsMoves ? wrapMove({ message, restores: false }) : message };
}
