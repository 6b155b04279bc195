import { invalid } from './checks.js';

/** Thrown by a handler: the message goes to the dead-letter queue, with no retry. */
export class MqReject extends Error {
  override readonly name = 'MqReject';
}

/** Thrown by a handler: the next retry, if one is left, waits `delayMs` in place of its usual delay. */
export class MqRetry extends Error {
  override readonly name = 'MqRetry';
  readonly delayMs: number;

  constructor({ delayMs, message, cause }: { delayMs: number; message?: string; cause?: unknown }) {
    super(message ?? `retry in ${delayMs} ms`, { cause });
    this.delayMs = delayMs;
  }
}

/**
 * Thrown by a handler: the message waits `delayMs` and comes back, without using up an attempt. With `scope`, its
 * whole queue, or every message with its `fairKey`, waits too.
 */
export class MqDefer extends Error {
  override readonly name = 'MqDefer';
  readonly delayMs: number;
  readonly scope: 'queue' | 'key' | undefined;

  constructor(options: { delayMs: number; scope?: 'queue' | 'key'; message?: string; cause?: unknown }) {
    const { delayMs, scope, message, cause } = options;
    super(message ?? `deferred for ${delayMs} ms`, { cause });
    if (scope !== undefined && scope !== 'queue' && scope !== 'key')
      throw invalid("MqDefer's scope", "'queue' or 'key'", scope);
    this.delayMs = delayMs;
    this.scope = scope;
  }
}

/** A publish was not confirmed. Only one whose `outcome` is `unknown` may still arrive. */
export class MqPublishError extends Error {
  override readonly name = 'MqPublishError';

  constructor(
    message: string,
    readonly outcome: 'not-sent' | 'refused' | 'unknown',
    readonly messageId: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** A request's handler failed. `details` is an `RpcException`'s payload, or what validation found. */
export class MqRemoteError extends Error {
  override readonly name = 'MqRemoteError';

  constructor(
    message: string,
    readonly details?: unknown,
  ) {
    super(message);
  }
}

/** A request got no answer that could be read. Its handler may or may not have run. */
export class MqRequestError extends Error {
  override readonly name = 'MqRequestError';

  constructor(
    message: string,
    readonly reason: 'timeout' | 'disconnected' | 'unreadable',
  ) {
    super(message);
  }
}

/** The broker refused an operation on a queue, or gave no answer. After `TIMEOUT`, it may still have carried it out. */
export class MqOperationError extends Error {
  override readonly name = 'MqOperationError';

  constructor(
    message: string,
    /** AMQP's name for the refusal, such as `NOT_FOUND` or `ACCESS_REFUSED`, or else `TIMEOUT` or `CLOSED`. */
    readonly code: string,
  ) {
    super(message);
  }
}

/** A job has no result: it ended otherwise, is unknown to the broker, or had not ended in time and goes on. */
export class MqJobError extends Error {
  override readonly name = 'MqJobError';

  constructor(
    message: string,
    readonly reason: 'failed' | 'cancelled' | 'unknown' | 'timeout' | 'unreadable',
  ) {
    super(message);
  }
}
