import { HttpException } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { MqReject } from '../errors.js';
import type { PublicFailure } from '../publishing/replies.js';
import { messageOf } from '../text.js';

const MAX_REASON_CHARS = 4096;
export const INTERNAL_FAILURE: PublicFailure = { message: 'Internal server error' };

/** Why a delivery was not handled. */
export interface Failure {
  readonly error: unknown;
  /** The message itself is at fault, so another attempt would end alike. */
  readonly invalid?: boolean;
  /** What an exception filter threw in the error's place. */
  readonly filtered?: unknown;
}

/** A message that the library turns down by itself, for a reason that a caller may read. */
export function unacceptable(reason: string): Failure {
  return { error: new RpcException(reason), invalid: true };
}

export function isFinal({ error, invalid }: Failure): boolean {
  return invalid === true || error instanceof MqReject;
}

/** For the log and the `x-error` header. */
export function reasonOf({ error }: Failure): string {
  const response = error instanceof HttpException ? error.getResponse() : undefined;
  const { message: findings } = Object(response) as { message?: unknown };
  const reason = Array.isArray(findings) ? findings.map(messageOf).join('; ') : messageOf(error);
  return reason.slice(0, MAX_REASON_CHARS);
}

/** An error's text may hold secrets, so only what was written for the caller travels. */
export function publicFailureOf(failure: Failure): PublicFailure {
  const { error, invalid, filtered } = failure;
  const meant = [filtered, error].find((candidate) => candidate instanceof RpcException);
  if (meant && !(meant.getError() instanceof Error))
    return { message: meant.message, details: meant.getError() };
  if (!invalid) return INTERNAL_FAILURE;
  if (error instanceof HttpException && error.getStatus() < 500) {
    return { message: reasonOf(failure), details: error.getResponse() };
  }
  const { issues } = Object(error) as { issues?: unknown };
  return Array.isArray(issues) ? { message: 'Validation failed', details: { issues } } : INTERNAL_FAILURE;
}
