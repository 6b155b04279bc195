import type { Type } from '@nestjs/common';
import type { Delivery } from '../consuming/delivery.js';
import type { Failure } from '../consuming/failure.js';
import type { MqContext } from '../consuming/mq-context.js';

export interface Call {
  readonly deliveries: readonly Delivery[];
  readonly context: MqContext;
  /** What a request-scoped provider sees as the pattern. */
  readonly pattern: string;
  readonly batch?: { readonly type?: Type };
  /** The schema that has checked the payloads, if the handler has a contract. */
  readonly schema?: unknown;
  /** Whether the handler runs in a transaction of the inbox. */
  readonly inbox?: boolean;
  /** Fails the delivery if the handler's result does not fit its contract. The inbox calls it before the commit. */
  readonly checkResult?: (result: unknown) => Promise<void>;
  /** It is told of the result, or of each value of an observable. */
  emit(value: unknown): void;
}

export interface Outcome {
  readonly failure: Failure | undefined;
  /** Whether one of the app's filters turned the failure into a result. */
  readonly swallowed: boolean;
  /** The inbox had the message already, so the handler did not run, and there is no result. */
  readonly isRepeat?: boolean;
}

/** A controller's method, or a function that was subscribed at run time. */
export interface Callable {
  readonly name: string;
  call(call: Call): Promise<Outcome>;
}
