import { checkDuration, checkWhole, invalid } from '../checks.js';
import type { MqConsumerOptions, MqRate } from '../options.js';

const MAX_COUNT = 1_000_000_000;
const MAX_WINDOW_MS = 31 * 86_400_000;
const DEFAULT_WINDOW_MS = 1_000;

/** The options that the broker applies to all consumers of a queue. */
export const LIMIT_OPTIONS = ['rate', 'maxActive', 'perKey'] as const;

type Rate = Required<MqRate>;

export interface LimitPlan {
  readonly rate: Rate | undefined;
  readonly maxActive: number | undefined;
  readonly perKey: { readonly rate: Rate | undefined; readonly maxActive: number | undefined } | undefined;
}

/** Throws, naming the option, if one is invalid. */
export function planLimits(options: MqConsumerOptions): LimitPlan {
  const { rate, maxActive, perKey, ack } = options;
  const given = LIMIT_OPTIONS.find((name) => options[name] !== undefined);
  // Without acks the broker cannot know when a handler is free, so messages would pile up and start together.
  if (given && ack === 'none') throw new Error(`ack: 'none' allows no ${given}`);
  if (perKey !== undefined && (perKey?.rate ?? perKey?.maxActive) === undefined)
    throw invalid('perKey', 'an object with rate, maxActive or both', perKey);
  return {
    rate: rateOf('rate', rate),
    maxActive: countOf('maxActive', maxActive),
    perKey: perKey && {
      rate: rateOf('perKey.rate', perKey.rate),
      maxActive: countOf('perKey.maxActive', perKey.maxActive),
    },
  };
}

/**
 * `slots` is how many messages the handlers can start on at once, if that is known. It is sent, with the wish for
 * an even pace, even if the handlers ask for no limit, since a policy or another consumer may.
 */
export function limitArguments({ rate, maxActive, perKey }: LimitPlan, slots: number | undefined): object {
  return {
    'x-rate-limit': rate?.max,
    'x-rate-window': rate?.perMs,
    'x-max-active': maxActive,
    'x-key-rate-limit': perKey?.rate?.max,
    'x-key-rate-window': perKey?.rate?.perMs,
    'x-key-max-active': perKey?.maxActive,
    'x-concurrency': slots,
    'x-paced': true,
  };
}

function rateOf(name: string, rate: MqRate | undefined): Rate | undefined {
  if (rate === undefined) return undefined;
  if (typeof rate !== 'object' || rate === null) throw invalid(name, 'an object such as { max: 10 }', rate);
  return {
    max: checkWhole(`${name}.max`, rate.max, 1, MAX_COUNT),
    perMs: checkDuration(`${name}.perMs`, rate.perMs ?? DEFAULT_WINDOW_MS, 1, MAX_WINDOW_MS),
  };
}

function countOf(name: string, count: number | undefined): number | undefined {
  return count === undefined ? undefined : checkWhole(name, count, 1, MAX_COUNT);
}
