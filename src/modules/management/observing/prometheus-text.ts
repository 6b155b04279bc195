import type { Histogram } from '../../../common/histogram.js';

export function heading(
  name: string,
  help: string,
  type: string = name.endsWith('_total') ? 'counter' : 'gauge',
): string {
  return `# HELP nestmq_${name} ${help}\n# TYPE nestmq_${name} ${type}\n`;
}

export function single(name: string, help: string, value: number): string {
  return `${heading(name, help)}nestmq_${name} ${value}\n`;
}

/** Writes a histogram of milliseconds in seconds. */
export function durations(name: string, help: string, { buckets, sum, count }: Histogram): string {
  const seconds = (ms: number): string => (ms === Infinity ? '+Inf' : String(ms / 1000));
  return [
    heading(name, help, 'histogram'),
    ...buckets.map((bucket) => `nestmq_${name}_bucket{le="${seconds(bucket.bound)}"} ${bucket.count}\n`),
    `nestmq_${name}_sum ${sum / 1000}\nnestmq_${name}_count ${count}\n`,
  ].join('');
}

export function label(text: string): string {
  return `"${text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`;
}
