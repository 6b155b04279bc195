import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Clock } from '../../../common/clock.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { whole } from '../input.js';
import { History, type Subject } from '../observing/history.js';
import type { Reading } from '../observing/series.js';
import type { View } from './fields.js';
import { COUNTERS, LENGTHS } from './figures.js';

const MAX_INTERVALS = 500;
const KEPT_SECONDS = 3600;
const SECONDS = whole(1).optional();

/** As in RabbitMQ, an age gives samples only together with its increment. */
export const SAMPLING = z.object({
  lengths_age: SECONDS,
  lengths_incr: SECONDS,
  msg_rates_age: SECONDS,
  msg_rates_incr: SECONDS,
});
export type Sampling = z.output<typeof SAMPLING>;

/** Adds samples to the `*_details` of a view, or of its `queue_totals`, and to those of its `message_stats`. */
export type Sampler = (view: View, subjects: readonly Subject[]) => View;

/** RabbitMQ's samples of lengths and counters. They are read from the history, and take no memory of their own. */
@Injectable()
export class Samples {
  constructor(
    private readonly history: History,
    private readonly clock: Clock,
  ) {}

  /** Throws `PRECONDITION_FAILED` if the query asks for too many. */
  samplerFor(query: Sampling): Sampler {
    const nowMs = this.clock.wallMs();
    // The newest length is the present one. A counter's last interval has to be whole, for its rate to be right.
    const lengthTimes = timesOf('lengths', query, nowMs, Math.ceil);
    const counterTimes = timesOf('msg_rates', query, nowMs, Math.floor);
    if (!lengthTimes && !counterTimes) return (view) => view;
    return (view, subjects) => {
      const sampled = (part: unknown, figures: typeof LENGTHS, times: number[] | undefined): View => {
        const result = { ...(part as View) };
        if (!times) return result;
        const readings = times.map((atMs) => atMs <= nowMs && this.history.readingAt(subjects, atMs));
        for (const [name, read] of Object.entries(figures)) {
          if (result[name] === undefined) continue;
          const value = (reading: Reading | false): number =>
            reading ? read(reading) : Number(result[name]);
          result[`${name}_details`] = {
            ...(result[`${name}_details`] as View),
            ...details(times, readings.map(value)),
          };
        }
        return result;
      };
      const stats = view.message_stats && {
        message_stats: sampled(view.message_stats, COUNTERS, counterTimes),
      };
      const lengths = view.queue_totals
        ? { queue_totals: sampled(view.queue_totals, LENGTHS, lengthTimes) }
        : sampled(view, LENGTHS, lengthTimes);
      return Object.assign({}, view, lengths, stats);
    };
  }
}

/** The newest first. Times that the history no longer has are left out. */
function timesOf(
  kind: 'lengths' | 'msg_rates',
  query: Sampling,
  nowMs: number,
  round: (intervals: number) => number,
): number[] | undefined {
  const [age, step] = [query[`${kind}_age`], query[`${kind}_incr`]];
  if (age === undefined || step === undefined) return undefined;
  if (Math.floor(age / step) > MAX_INTERVALS)
    throw preconditionFailed(`${kind}_age may be at most ${MAX_INTERVALS} times ${kind}_incr`);
  const stepMs = 1000 * step;
  const newestMs = round(nowMs / stepMs) * stepMs;
  const length = Math.floor(Math.min(age, KEPT_SECONDS) / step) + 1;
  return Array.from({ length }, (_, index) => newestMs - index * stepMs);
}

function details(times: readonly number[], values: readonly number[]): View {
  const seconds = (times[0]! - times.at(-1)!) / 1000;
  return {
    samples: values.map((sample, index) => ({ sample, timestamp: times[index] })),
    avg_rate: seconds > 0 ? (values[0]! - values.at(-1)!) / seconds : 0,
    avg: values.reduce((sum, value) => sum + value, 0) / values.length,
  };
}
