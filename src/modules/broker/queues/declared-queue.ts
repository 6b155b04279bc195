import type { BindingDefinition, PolicyDefinition, QueueDefinition } from '../ports/topology-store.js';
import type { QueueHandle } from './queue-handle.js';
import type { QueueSettings } from './settings/queue-settings.js';

/** What leads to a queue, as far as the queue's entry in the topology has to know. */
export interface IncomingBinding {
  readonly definition: BindingDefinition;
}

/** A queue in the topology: its definition, and the handle through which its messages are reached. */
export class DeclaredQueue {
  readonly kind = 'queue';
  readonly name: string;
  readonly incoming = new Set<IncomingBinding>();
  policy: PolicyDefinition | undefined = undefined;
  operatorPolicy: PolicyDefinition | undefined = undefined;
  /** For an exclusive queue, the set in which its connection keeps it. */
  owner: Set<DeclaredQueue> | undefined = undefined;
  /** The number of the last routing that reached it, which keeps it from getting two copies of a message. */
  reachedIn = 0;
  /** The handle in a list of one, which is made once so that routing by name allocates nothing. */
  alone: readonly [QueueHandle];

  constructor(
    public definition: QueueDefinition,
    public settings: QueueSettings,
    handle: QueueHandle,
  ) {
    this.name = definition.name;
    this.alone = [handle];
  }

  get handle(): QueueHandle {
    return this.alone[0];
  }
}
