import { createHash } from 'node:crypto';
import { fieldKey } from '../../broker/message/field-equality.js';
import type {
  BindingDefinition,
  ExchangeDefinition,
  ParameterDefinition,
  PolicyDefinition,
  QueueDefinition,
} from '../../broker/ports/topology-store.js';
import { queueTypeOf } from '../../broker/queues/types/queue-types.js';
import { tableView, type View } from './fields.js';

export type ShownBinding = Omit<BindingDefinition, 'id'>;

export function exchangeFields({
  name,
  vhost,
  type,
  durable,
  autoDelete,
  internal,
  arguments: table,
}: ExchangeDefinition): View {
  return { name, vhost, type, durable, auto_delete: autoDelete, internal, arguments: tableView(table) };
}

export function queueFields(queue: QueueDefinition): View {
  const { name, vhost, durable, autoDelete } = queue;
  return {
    name,
    vhost,
    durable,
    auto_delete: autoDelete,
    arguments: { ...tableView(queue.arguments), 'x-queue-type': queueTypeOf(queue).name },
  };
}

export function bindingFields({
  source,
  vhost,
  destination,
  destinationKind,
  routingKey,
  arguments: table,
}: ShownBinding): View {
  return {
    source,
    vhost,
    destination,
    destination_type: destinationKind,
    routing_key: routingKey,
    arguments: tableView(table),
  };
}

export function bindingView(binding: ShownBinding): View {
  return { ...bindingFields(binding), properties_key: propertiesKey(binding) };
}

/** What the default exchange does for a queue, which RabbitMQ lists as a binding. */
export function defaultBinding({ vhost, name }: QueueDefinition): ShownBinding {
  return { vhost, source: '', destinationKind: 'queue', destination: name, routingKey: name, arguments: {} };
}

/** Tells the bindings between two ends apart. Without arguments it is RabbitMQ's own, so scripts can compute it. */
export function propertiesKey({ routingKey, arguments: table }: ShownBinding): string {
  const key = new URLSearchParams({ '': routingKey }).toString().slice(1).replaceAll('*', '%2A');
  if (Object.keys(table).length === 0) return key || '~';
  return `${key}~${createHash('sha256').update(fieldKey(table)).digest('base64url').slice(0, 12)}`;
}

export function globalParameterView({ name, value }: ParameterDefinition): View {
  return { name, value };
}

export function policyView({ vhost, name, pattern, applyTo, definition, priority }: PolicyDefinition): View {
  return { vhost, name, pattern, 'apply-to': applyTo, definition: tableView(definition), priority };
}
