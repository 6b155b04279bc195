import { textInSlices } from '../../../../common/slices.js';
import { describe } from '../prometheus-text.js';

/** A metric, by its name without the prefix, with how to read it from each of the things that have it. */
export type Family<Subject> = readonly [name: string, help: string, value: (subject: Subject) => number];

/** Something that has figures, after its labels in braces. */
export type Labelled<Subject> = readonly [labels: string, subject: Subject];

/** Writes a line for each family and subject. */
export async function* eachOf<Subject>(
  families: ReadonlyArray<Family<Subject>>,
  subjects: ReadonlyArray<Labelled<Subject>>,
  prefix: string = 'rabbitmq_',
): AsyncGenerator<string> {
  for (const [name, help, value] of families) {
    yield describe(prefix + name, help);
    yield* textInSlices(subjects, ([labels, subject]) => `${prefix}${name}${labels} ${value(subject)}\n`);
  }
}

/** Writes one line for each family, with its sum over the subjects. */
export function sumsOf<Subject>(
  families: ReadonlyArray<Family<Subject>>,
  subjects: readonly Subject[],
): string {
  const sum = (value: Family<Subject>[2]): number => subjects.reduce((all, each) => all + value(each), 0);
  return families.map(([name, help, value]) => figure(name, help, sum(value))).join('');
}

export function figure(name: string, help: string, value: number): string {
  return `${describe(`rabbitmq_${name}`, help)}rabbitmq_${name} ${value}\n`;
}

/** RabbitMQ gives its alarms, and the metrics that only carry labels, no type. */
export function untyped(name: string, help: string, value: number, labels: string = ''): string {
  return `${describe(`rabbitmq_${name}`, help, 'untyped')}rabbitmq_${name}${labels} ${value}\n`;
}
