import type { FieldCheck } from '../../message/field-checks.js';
import type { QueueTraits } from '../types/queue-traits.js';

/** Describes one thing that a queue's arguments or its policy can set. */
export interface Setting<Value = unknown> {
  /** The key in a policy. The argument has the same name, after the prefix `x-`. */
  readonly name: string;
  readonly check: FieldCheck<Value>;
  /** Without this, both an argument and a policy can set it. */
  readonly onlyIn?: 'arguments' | 'policies';
  /** Without this, declaring the queue again with another value is refused. */
  readonly mayDifferOnRedeclare?: boolean;
  /** It is our own, so definitions that are exported for RabbitMQ leave it out. */
  readonly extension?: boolean;
  /** It only tunes RabbitMQ's internals, so it is checked and stored, and has no effect. */
  readonly inert?: boolean;
  /** Chooses the value when both an argument and a policy give one. Without this, the argument wins. */
  choose?(argument: Value, policy: Value, type: QueueTraits): Value;
}

/** The `choose` of a limit: as in RabbitMQ, the lower of the two wins. */
export const lower = (argument: number, policy: number): number => Math.min(argument, policy);
