import type { DeclaredQueue } from '../queues/declared-queue.js';
import { deadLetterQueueName } from '../queues/features/dead-letters/dead-letters.js';
import type { VirtualHost } from './virtual-host.js';

/** Where the dead letters of these queues may go, as far as the topology tells. */
export function deadLetterQueuesOf(vhost: VirtualHost, sources: Iterable<DeclaredQueue>): Set<string> {
  const names = new Set<string>();
  const keysByExchange = new Map<string, Set<string | undefined>>();
  for (const {
    settings: { deadLetterExchange: exchange, deadLetterRoutingKey: key },
  } of sources) {
    if (exchange === '' && key !== undefined) names.add(key);
    else if (exchange) keysByExchange.set(exchange, (keysByExchange.get(exchange) ?? new Set()).add(key));
  }
  for (const [name, keys] of keysByExchange) {
    const exchange = vhost.exchanges.get(name);
    const byKey = exchange?.definition.type === 'direct' && !keys.has(undefined);
    for (const { target, routingKey } of exchange?.bindings.values() ?? []) {
      if (target.kind === 'queue' && (!byKey || keys.has(routingKey))) names.add(target.name);
    }
  }
  return names;
}

/** The existing queues that may hold this one's dead letters. */
export function deadLetterQueuesFor(vhost: VirtualHost, queue: DeclaredQueue): string[] {
  const names = deadLetterQueuesOf(vhost, [queue]).add(deadLetterQueueName(queue.name));
  return [...names].filter((name) => vhost.queues.has(name));
}
