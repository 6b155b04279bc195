import { MAX_DELAY_MS } from '../checks.js';
import { MqDefer, MqRetry } from '../errors.js';
import type { Delivery } from './delivery.js';
import { type Failure, isFinal } from './failure.js';

const DEFAULT_DEFER_MS = 1_000;
const FIRST_UNMATCHED_DELAY_MS = 100;
const MAX_UNMATCHED_DELAY_MS = 5_000;

/** What becomes of a message that was not handled. The names are those of `amq.nestmq.settle`. */
export interface Verdict {
  readonly outcome: 'retry' | 'defer' | 'dead';
  readonly delayMs?: number;
  /** For a deferral: how long after the first such refusal the message is dead-lettered instead. */
  readonly limitMs?: number;
  /** For a deferral: what waits together with the message. */
  readonly scope?: MqDefer['scope'];
}

export interface FailureRules {
  readonly retryDelaysMs: readonly number[];
  readonly unmatchedGraceMs: number;
}

const DEAD: Verdict = { outcome: 'dead' };

export function verdictOn(delivery: Delivery, failure: Failure, rules: FailureRules): Verdict {
  const { error } = failure;
  // Its caller has been told of the failure, so a later success would reach nobody.
  if (delivery.isRequest) return DEAD;
  if (failure.isUnmatched && rules.unmatchedGraceMs > 0) {
    const delayMs = Math.min(FIRST_UNMATCHED_DELAY_MS * 2 ** delivery.deferrals, MAX_UNMATCHED_DELAY_MS);
    return { outcome: 'defer', delayMs: Math.ceil(delayMs), limitMs: rules.unmatchedGraceMs };
  }
  if (error instanceof MqDefer)
    return { outcome: 'defer', delayMs: bounded(error.delayMs, DEFAULT_DEFER_MS), scope: error.scope };
  const usualMs = rules.retryDelaysMs[delivery.attempt - 1];
  if (usualMs === undefined || isFinal(failure)) return DEAD;
  return { outcome: 'retry', delayMs: error instanceof MqRetry ? bounded(error.delayMs, usualMs) : usualMs };
}

/** When the message's present run of deferrals with a limit began, on the wall clock. */
export function deferredSinceMs({ headers }: Delivery): number | undefined {
  const sinceMs = headers['x-deferred-since'];
  return typeof sinceMs === 'number' ? sinceMs : undefined;
}

/** How much of a deferral's limit is left, by this process's clock. */
export function timeLeftMs(delivery: Delivery, { limitMs = Infinity }: Verdict): number {
  const nowMs = Date.now();
  return (deferredSinceMs(delivery) ?? nowMs) + limitMs - nowMs;
}

function bounded(askedMs: number, fallbackMs: number): number {
  const delayMs = Math.ceil(askedMs);
  return Number.isNaN(delayMs) ? fallbackMs : Math.min(Math.max(delayMs, 0), MAX_DELAY_MS);
}
