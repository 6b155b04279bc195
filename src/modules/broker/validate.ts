import { z } from 'zod';
import { preconditionFailed } from './broker-error.js';

const MAX_PROBLEMS_SHOWN = 50;

/** Throws `PRECONDITION_FAILED`, naming each place that is wrong. */
export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw refusal(
    result.error.issues.map(({ path, message }) =>
      path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message,
    ),
  );
}

export function refusal(problems: readonly string[]): Error {
  const more = problems.length - MAX_PROBLEMS_SHOWN;
  return preconditionFailed(
    [...problems.slice(0, MAX_PROBLEMS_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])].join('\n'),
  );
}
