import type { LoggerService } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import type { Connection } from '../connection/connection.js';
import { MqDefer, MqRetry } from '../errors.js';
import { quote } from '../text.js';
import type { Delivery } from './delivery.js';
import { causesOf, type Failure, isFinal, reasonOf } from './failure.js';
import { deferredSinceMs, timeLeftMs, type Verdict } from './verdict.js';

export function describeDelivery({ messageId, source }: Delivery): string {
  const subject = messageId === undefined ? 'A message with no id' : `Message ${quote(messageId)}`;
  return `${subject} from ${quote(source.queue)}`;
}

/** What a structured logger can search by. */
export function fieldsOf({ source, messageId, attempt }: Delivery): Record<string, unknown> {
  return { queue: source.queue, messageId, attempt };
}

/** A failure that someone chose is a warning. Any other is an error, with its stack. */
export function logFailure(log: LoggerService, delivery: Delivery, failure: Failure, fate: string): void {
  const line = `${describeDelivery(delivery)} failed on attempt ${delivery.attempt}: ${quote(reasonOf(failure))}; ${fate}`;
  const { error, isExpected } = failure;
  const fields = fieldsOf(delivery);
  const isDeliberate = [MqRetry, MqDefer, RpcException].some((type) => error instanceof type);
  if (isDeliberate || isExpected || isFinal(failure)) return void log.warn(line, fields);
  const stacks = [error, ...causesOf(error)]
    .map((each) => (Object(each) as { stack?: unknown }).stack)
    .filter((stack) => typeof stack === 'string');
  log.error(line, fields, stacks.length > 0 ? stacks.join('\nCaused by: ') : undefined);
}

/** A message may be deferred hundreds of times, so only the start and the end of a limited run are warnings. */
export function logVerdict(
  log: LoggerService,
  connection: Connection,
  delivery: Delivery,
  failure: Failure,
  verdict: Verdict,
): void {
  const { outcome, delayMs, limitMs } = verdict;
  if (outcome === 'retry') return logFailure(log, delivery, failure, `retrying in ${delayMs} ms`);
  if (outcome === 'dead' || timeLeftMs(delivery, verdict) <= 0)
    return logFailure(log, delivery, failure, 'moving it to the dead-letter queue');
  if (verdict.scope && !connection.supportsLimits) {
    const refusal = `MqDefer's scope needs ${connection.extended ? 'a later ' : ''}NestMQ`;
    return logFailure(log, delivery, failure, `${refusal}, so only this message waits`);
  }
  const line = `${describeDelivery(delivery)} is deferred: ${quote(reasonOf(failure))}`;
  if (limitMs === undefined || deferredSinceMs(delivery) !== undefined) log.debug?.(line, fieldsOf(delivery));
  else
    log.warn(
      `${line}; it is dead-lettered unless an instance takes it within ${limitMs} ms`,
      fieldsOf(delivery),
    );
}
