import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Clock } from '../../../common/clock.js';
import { forEachInSlices } from '../../../common/slices.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { whole } from '../input.js';
import { History, type Subject } from '../observing/history.js';
import { emptyReading, type Reading, sumOf } from '../observing/series.js';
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

  /** For one subject at a time. Throws `PRECONDITION_FAILED` if the query asks for too many. */
  samplerFor(query: Sampling): Sampler {
    const times = this.timesFor(query);
    return (view, subjects) => withSamples(view, times, (atMs) => this.history.readingAt(subjects, atMs));
  }

  /** Samples the sum of any number of subjects, and lets traffic through meanwhile. */
  async withTotals(view: View, subjects: readonly Subject[], query: Sampling): Promise<View> {
    const times = this.timesFor(query);
    const sums = new Map([...times.lengths, ...times.counters].map((atMs) => [atMs, emptyReading()]));
    await forEachInSlices(sums.size > 0 ? subjects : [], (subject) => {
      for (const [atMs, sum] of sums) sums.set(atMs, sumOf([sum, this.history.readingAt([subject], atMs)]));
    });
    return withSamples(view, times, (atMs) => sums.get(atMs)!);
  }

  private timesFor(query: Sampling): Times {
    const nowMs = this.clock.wallMs();
    // The newest length is the present one. A counter's last interval has to be whole, for its rate to be right.
    const lengths = timesOf('lengths', query, nowMs, Math.ceil);
    return { nowMs, lengths, counters: timesOf('msg_rates', query, nowMs, Math.floor) };
  }
}

interface Times {
  readonly nowMs: number;
  readonly lengths: readonly number[];
  readonly counters: readonly number[];
}

function withSamples(
  view: View,
  { nowMs, lengths, counters }: Times,
  readingAt: (atMs: number) => Reading,
): View {
  if (lengths.length + counters.length === 0) return view;
  const sampled = (part: unknown, figures: typeof LENGTHS, times: readonly number[]): View => {
    const result = { ...(part as View) };
    if (times.length === 0) return result;
    const readings = times.map((atMs) => atMs <= nowMs && readingAt(atMs));
    for (const [name, read] of Object.entries(figures)) {
      if (result[name] === undefined) continue;
      const value = (reading: Reading | false): number => (reading ? read(reading) : Number(result[name]));
      result[`${name}_details`] = {
        ...(result[`${name}_details`] as View),
        ...details(times, readings.map(value)),
      };
    }
    return result;
  };
  const stats = view.message_stats && { message_stats: sampled(view.message_stats, COUNTERS, counters) };
  const depths = view.queue_totals
    ? { queue_totals: sampled(view.queue_totals, LENGTHS, lengths) }
    : sampled(view, LENGTHS, lengths);
  return Object.assign({}, view, depths, stats);
}

/** The newest first. Times that the history no longer has are left out. */
function timesOf(
  kind: 'lengths' | 'msg_rates',
  query: Sampling,
  nowMs: number,
  round: (intervals: number) => number,
): number[] {
  const [age, step] = [query[`${kind}_age`], query[`${kind}_incr`]];
  if (age === undefined || step === undefined) return [];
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
