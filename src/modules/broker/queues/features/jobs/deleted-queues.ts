import type { QueueCore } from '../../queue-core.js';

type HostView = Pick<QueueCore, 'context' | 'host'>;

/** Says whether this node's copy of the topology lacks the queue. No queue ever gets the id of a deleted one. */
export function seemsDeleted({ host }: HostView, name: string, id: string): boolean {
  return host.findQueue(name)?.definition.id !== id;
}

/** A node that is being drained may not have heard of a new queue yet, so this first brings its copy up to date. */
export function isDeleted(queue: HostView, name: string, id: string): Promise<boolean> {
  return queue.context.coordinator.edit(() => seemsDeleted(queue, name, id)).catch(() => false);
}
