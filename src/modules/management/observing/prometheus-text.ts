import type { Histogram } from '../../../common/histogram.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';

/** The lines that come before those of a metric. It takes the whole name. */
export function describe(
  name: string,
  help: string,
  type: string = name.endsWith('_total') ? 'counter' : 'gauge',
): string {
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
}

/** Describes one of NestMQ's own metrics. */
export function heading(name: string, help: string, type?: string): string {
  return describe(`nestmq_${name}`, help, type);
}

export function single(name: string, help: string, value: number): string {
  return `${heading(name, help)}nestmq_${name} ${value}\n`;
}

/** Writes a histogram of milliseconds in seconds. */
export function durations(name: string, help: string, histogram: Histogram): string {
  return heading(name, help, 'histogram') + histogramLines(`nestmq_${name}`, histogram, { divisor: 1000 });
}

export function histogramLines(
  name: string,
  { buckets, sum, count }: Histogram,
  { labels, divisor = 1 }: { labels?: string; divisor?: number },
): string {
  const [leading, alone] = labels ? [`${labels},`, `{${labels}}`] : ['', ''];
  const limit = (bound: number): string => (bound === Infinity ? '+Inf' : String(bound / divisor));
  return [
    ...buckets.map((bucket) => `${name}_bucket{${leading}le="${limit(bucket.bound)}"} ${bucket.count}\n`),
    `${name}_sum${alone} ${sum / divisor}\n${name}_count${alone} ${count}\n`,
  ].join('');
}

export function queueLabels({ definition, name }: DeclaredQueue): string {
  return `vhost=${label(definition.vhost)},queue=${label(name)}`;
}

export function label(text: string): string {
  return `"${text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`;
}
