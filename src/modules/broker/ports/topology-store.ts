import type { FieldTable } from '../../../codec/field-table.js';

export interface VhostDefinition {
  readonly name: string;
  readonly description: string;
  readonly tags: string[];
  /** The type of a queue that is declared without one. */
  readonly defaultQueueType: string;
  readonly protectedFromDeletion: boolean;
  readonly tracing: boolean;
  /** `null` where there is no limit. */
  readonly maxConnections: number | null;
  readonly maxQueues: number | null;
}

export interface ExchangeDefinition {
  readonly vhost: string;
  readonly name: string;
  readonly type: string;
  readonly durable: boolean;
  readonly autoDelete: boolean;
  readonly internal: boolean;
  readonly arguments: FieldTable;
}

export interface QueueDefinition {
  /** 32 random hexadecimal digits, never reused. The message store knows the queue by it. */
  readonly id: string;
  readonly vhost: string;
  readonly name: string;
  readonly durable: boolean;
  /** An exclusive queue ends with its connection, so it is never stored. */
  readonly exclusive: boolean;
  readonly autoDelete: boolean;
  readonly arguments: FieldTable;
  readonly paused: boolean;
  /** Who declared it, for the limit on a user's queues. */
  readonly declaredBy: string;
  /** The TTL that was in force when the queue was upgraded from format 1, which its older messages keep. */
  readonly upgradeTtlMs?: number | null;
}

export interface BindingDefinition {
  /** 32 random hexadecimal digits. */
  readonly id: string;
  readonly vhost: string;
  readonly source: string;
  readonly destinationKind: 'queue' | 'exchange';
  readonly destination: string;
  readonly routingKey: string;
  readonly arguments: FieldTable;
}

export interface PolicyDefinition {
  readonly vhost: string;
  readonly name: string;
  readonly pattern: string;
  readonly applyTo: 'all' | 'exchanges' | 'queues' | 'streams' | `${string}_queues`;
  readonly priority: number;
  readonly definition: FieldTable;
}

/** A runtime parameter, such as a shovel. */
export interface ParameterDefinition {
  /** Empty for a global parameter. */
  readonly vhost: string;
  readonly component: string;
  readonly name: string;
  /** Any JSON but `null`. */
  readonly value: unknown;
}

export interface StoredTopology {
  readonly vhosts: readonly VhostDefinition[];
  /** The default and `amq.*` exchanges are not stored, though bindings name them. */
  readonly exchanges: readonly ExchangeDefinition[];
  readonly queues: readonly QueueDefinition[];
  readonly bindings: readonly BindingDefinition[];
  readonly policies: readonly PolicyDefinition[];
  readonly parameters: readonly ParameterDefinition[];
  /** How far the broker's time is ahead of the wall clock; see `BrokerTime`. */
  readonly clockOffsetMs: number;
}

/** `put` adds a definition, or replaces the one that has its name or id. */
export type TopologyChange =
  /** Removing a virtual host removes everything in it. Nothing else cascades. */
  | { readonly action: 'put' | 'remove'; readonly vhost: VhostDefinition }
  | { readonly action: 'put' | 'remove'; readonly exchange: ExchangeDefinition }
  | { readonly action: 'put' | 'remove'; readonly queue: QueueDefinition }
  | { readonly action: 'put' | 'remove'; readonly binding: BindingDefinition }
  | { readonly action: 'put' | 'remove'; readonly policy: PolicyDefinition }
  | { readonly action: 'put' | 'remove'; readonly parameter: ParameterDefinition };

/** The stored bound that no message number of any queue has passed; see `MessageNumbers`. */
export interface NumberReservations {
  reservedNumbers(): Promise<number>;
  /** Raises the bound atomically and durably, to `count` above the higher of itself and `givenId`. */
  reserveNumbers(givenId: number, count: number): Promise<{ earlierId: number; throughId: number }>;
}

/** Keeps what is durable. Routing reads the broker's copy in memory. A new store holds the vhost `/`. */
export interface TopologyStore extends NumberReservations {
  load(): Promise<StoredTopology>;
  /** Applies all of the changes or none, and resolves once they are on disk. */
  apply(changes: readonly TopologyChange[]): Promise<void>;
  saveClockOffset(offsetMs: number): Promise<void>;
}
