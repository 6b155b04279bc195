import { isDeepStrictEqual } from 'node:util';
import {
  checkDuration,
  checkText,
  checkWhole,
  invalid,
  MAX_DELAY_MS,
  MAX_NAME_BYTES,
  MAX_TIMER_MS,
} from '../checks.js';
import type { MqConsumerOptions } from '../options.js';
import { messageOf, quote } from '../text.js';
import type { Delivery } from './delivery.js';
import { checkHandlerOptions } from './handler-checks.js';
import { type LimitPlan, planLimits } from './limits.js';

const DEFAULT_RETRY_DELAYS_MS = [1_000, 10_000, 60_000];
const MAX_RETRIES = 100;
const DEFAULT_UNMATCHED_GRACE_MS = 600_000;
export const MAX_PREFETCH = 65_535;
/** Leaves room for the suffixes of broadcast, retry and dead-letter queues. */
const MAX_QUEUE_BYTES = MAX_NAME_BYTES - 60;

/** Something that takes messages from a queue. */
export interface Recipient {
  /** Its name in error messages, such as `Orders.create`. */
  readonly name: string;
  readonly options: MqConsumerOptions;
  /** Sets the delivery's payload and returns `true`, or fails the delivery and returns `false`. */
  decode(delivery: Delivery): boolean;
  /** Runs the handler and settles. It never rejects. */
  handle(deliveries: readonly Delivery[], acks: boolean): Promise<void>;
}

/** What all handlers of a queue have to agree on. */
export interface QueuePlan extends LimitPlan {
  readonly ack: 'auto' | 'manual' | 'none';
  readonly retry: readonly number[];
  readonly concurrency: number;
  readonly prefetch: number | undefined;
  readonly timeoutMs: number | undefined;
  readonly unmatchedGraceMs: number;
  readonly batch: { readonly size: number; readonly maxWaitMs: number } | undefined;
  readonly broadcast: boolean;
  readonly stream: string | undefined;
}

export function retryDelaysOf({ retry }: MqConsumerOptions): readonly number[] {
  const delaysMs: unknown = retry === undefined ? DEFAULT_RETRY_DELAYS_MS : retry.delaysMs;
  if (!Array.isArray(delaysMs) || delaysMs.length > MAX_RETRIES) {
    throw invalid('retry.delaysMs', `a list of at most ${MAX_RETRIES} delays`, delaysMs);
  }
  return delaysMs.map((delayMs) => checkDuration('each of retry.delaysMs', delayMs, 0, MAX_DELAY_MS));
}

/** Throws, naming the handler, if its options are invalid or differ from another's. */
export function planQueue(queue: string, recipients: readonly Recipient[]): QueuePlan {
  const plans = recipients.map(({ name, options }) => {
    try {
      checkText('the queue', queue, 1, MAX_QUEUE_BYTES);
      checkHandlerOptions(options);
      return planOf(options);
    } catch (cause) {
      throw new Error(`${name}: ${messageOf(cause)}`, { cause });
    }
  });
  const first = plans[0]!;
  for (const [index, plan] of plans.entries()) {
    const settings = Object.keys(plan) as (keyof QueuePlan)[];
    const differing = settings.find((setting) => !isDeepStrictEqual(plan[setting], first[setting]));
    if (!differing) continue;
    const pair = `${recipients[0]!.name} and ${recipients[index]!.name}`;
    throw new Error(`${pair} share the queue ${quote(queue)}, so they must agree on ${differing}`);
  }
  return first;
}

function planOf(options: MqConsumerOptions): QueuePlan {
  const { ack = 'auto', concurrency = 1, batch, broadcast = false, prefetch, timeoutMs } = options;
  const { unmatchedGraceMs = DEFAULT_UNMATCHED_GRACE_MS } = options;
  if (!['auto', 'manual', 'none'].includes(ack)) throw invalid('ack', "'auto', 'manual' or 'none'", ack);
  if (ack === 'none' && options.retry?.delaysMs.length) throw new Error("ack: 'none' allows no retry");
  return {
    ack,
    retry: retryDelaysOf(options),
    concurrency: checkWhole('concurrency', concurrency, 1, MAX_PREFETCH),
    // A batch that is larger than the prefetch could never fill.
    prefetch:
      prefetch === undefined ? undefined : checkWhole('prefetch', prefetch, batch?.size ?? 1, MAX_PREFETCH),
    timeoutMs:
      timeoutMs === undefined || timeoutMs === Infinity
        ? timeoutMs
        : checkDuration('timeoutMs', timeoutMs, 1, MAX_DELAY_MS),
    unmatchedGraceMs:
      unmatchedGraceMs === Infinity
        ? MAX_DELAY_MS
        : checkDuration('unmatchedGraceMs', unmatchedGraceMs, 0, MAX_DELAY_MS),
    batch: batch && {
      size: checkWhole('batch.size', batch.size, 1, MAX_PREFETCH),
      maxWaitMs: checkDuration('batch.maxWaitMs', batch.maxWaitMs ?? 100, 0, MAX_TIMER_MS),
    },
    ...planLimits(options),
    broadcast,
    stream: options.stream,
  };
}
