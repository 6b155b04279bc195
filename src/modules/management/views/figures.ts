import type { Sample } from '../observing/history.js';
import type { Reading } from '../observing/series.js';
import type { View } from './fields.js';

/** Fields that come with `_details`, and how each is read. */
type Figures = Readonly<Record<string, (reading: Reading) => number>>;

export const LENGTHS: Figures = {
  messages: ({ ready, unsettled }) => ready + unsettled,
  messages_ready: ({ ready }) => ready,
  messages_unacknowledged: ({ unsettled }) => unsettled,
};

export const COUNTERS: Figures = {
  publish: ({ published }) => published,
  deliver_get: ({ delivered }) => delivered,
  ack: ({ acked }) => acked,
  redeliver: ({ redelivered }) => redelivered,
  dead_letter: ({ deadLettered }) => deadLettered,
};

function withRates(figures: Figures, now: Reading, rates: Reading): View {
  const view: View = {};
  for (const [name, read] of Object.entries(figures)) {
    view[name] = read(now);
    view[`${name}_details`] = { rate: Math.round(100 * read(rates)) / 100 };
  }
  return view;
}

export function depthView(now: Reading, rates: Reading): View {
  return Object.assign(withRates(LENGTHS, now, rates), {
    messages_delayed: now.delayed,
    messages_retrying: now.retrying,
  });
}

export function statsView(now: Reading, rates: Reading): View {
  return withRates(COUNTERS, now, rates);
}

export function sampleView({ atMs, reading, rates }: Sample): View {
  return {
    at: atMs,
    ready: reading.ready,
    unacked: reading.unsettled,
    delayed: reading.delayed,
    retrying: reading.retrying,
    lag: reading.lag,
    publish_rate: rates.published,
    deliver_rate: rates.delivered,
    ack_rate: rates.acked,
    redeliver_rate: rates.redelivered,
    dead_letter_rate: rates.deadLettered,
  };
}
