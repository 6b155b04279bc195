import { AsyncLocalStorage } from 'node:async_hooks';
import type { Delivery } from '../consuming/delivery.js';
import type { Failure } from '../consuming/failure.js';

/**
 * The invocation that the running code belongs to. It is set only for a handler that has `@MqPublish`,
 * because its first use slows down every promise in the process.
 */
export const invocations = new AsyncLocalStorage<Invocation>();

/** One call of a handler, through guards, interceptors, pipes and filters. */
export class Invocation {
  failure: Failure | undefined;
  /** The controller, once its method is called. */
  instance: object | undefined;
  /** Interceptors may replace a pipe's error, and it stays the message's fault. */
  refusedByPipe = false;
  /** Whether one of the app's exception filters took the error. */
  filtered = false;
  /** Whether that filter threw, in place of returning. */
  filterThrew = false;
  /** Whether the inbox had the message already. */
  isRepeat = false;

  /** The runs of the method that have not returned. An interceptor may stop waiting for one, or start several. */
  readonly running: Array<Promise<unknown>> = [];

  constructor(
    readonly deliveries: readonly Delivery[],
    readonly method: string,
  ) {}

  isOf(instance: object | undefined, method: string | symbol): boolean {
    return this.instance === instance && this.method === method;
  }

  track(run: Promise<unknown>): Promise<unknown> {
    const forget = (): void => void this.running.splice(this.running.indexOf(run), 1);
    this.running.push(run);
    run.then(forget, forget);
    return run;
  }

  record(error: unknown): void {
    this.failure ??= { error, invalid: this.refusedByPipe };
  }

  holdAcks(): void {
    for (const delivery of this.deliveries) delivery.holdAck();
  }

  releaseAcks(outputIsSafe: boolean): void {
    for (const delivery of this.deliveries) delivery.releaseAck(outputIsSafe);
  }
}
