import type { Type } from '@nestjs/common';
import { invalid } from '../checks.js';
import { andThen, type MaybePromise } from '../maybe-promise.js';
import type { MqSerializer } from '../options.js';
import { quote } from '../text.js';
import { validateClass } from './class-schema.js';
import type { StandardIssue, StandardResult, StandardSchema } from './standard-schema.js';

/** A long list may be wrong in every item, and the reason has to fit in a header and a log line. */
const MAX_ISSUES = 10;
const MAX_ISSUE_CHARS = 200;
const IDENTIFIER = /^[\p{L}_$][\p{L}\p{N}_$]*$/u;

/** A Standard Schema, or a class with class-validator's decorators. */
export type Schema = StandardSchema | Type<object>;

export type InputOf<Given> = Given extends StandardSchema
  ? NonNullable<Given['~standard']['types']>['input']
  : InstanceOf<Given>;

export type OutputOf<Given> = Given extends StandardSchema
  ? NonNullable<Given['~standard']['types']>['output']
  : InstanceOf<Given>;

type InstanceOf<Given> = Given extends Type<infer Instance> ? Instance : unknown;

interface ZodSchema extends StandardSchema {
  safeParseAsync(value: unknown): Promise<{ data?: unknown; error?: { issues: StandardIssue[] } }>;
}

export interface Issue {
  /** Such as `items[0].quantity`. It is empty for the value as a whole. */
  readonly path: string;
  readonly message: string;
}

/** A value does not fit its schema. Any other error of a validation is the schema's own failure. */
export class Mismatch extends Error {
  override readonly name = 'Mismatch';

  constructor(
    message: string,
    readonly issues: readonly Issue[],
  ) {
    super(message);
  }
}

export function isStandard(schema: unknown): schema is StandardSchema {
  return typeof (schema as Partial<StandardSchema> | undefined)?.['~standard']?.validate === 'function';
}

export function checkSchema(name: string, schema: unknown): void {
  if (isStandard(schema) || (typeof schema === 'function' && schema.prototype)) return;
  throw invalid(name, 'a Standard Schema or a class', schema);
}

/** Gives the schema's output, or throws a `Mismatch` whose text starts with `complaint`. */
export function parse(schema: Schema, value: unknown, complaint: string): MaybePromise<unknown> {
  return andThen(validate(schema, value), (outcome) => {
    if (!outcome.issues) return outcome.value;
    throw mismatchOf(outcome.issues, complaint);
  });
}

/**
 * Parses a value as its receiver will find it, after the serializer has written and read it. So what its sender
 * lets pass is not refused at the other end, as a `Date` would be that JSON has turned into a string.
 */
export function parseAsReceived(
  schema: Schema,
  { body, contentType }: ReturnType<MqSerializer['serialize']>,
  serializer: MqSerializer,
  complaint: string,
): MaybePromise<unknown> {
  return parse(schema, serializer.deserialize(body, contentType), complaint);
}

function validate(schema: Schema, value: unknown): MaybePromise<StandardResult> {
  if (!isStandard(schema)) return validateClass(schema, value);
  if (!isZod(schema)) return schema['~standard'].validate(value);
  // zod's standard method starts an asynchronous check twice and drops the first promise, whose rejection would
  // end the process. Nothing tells beforehand whether a schema has such a check.
  return schema.safeParseAsync(value).then(({ data, error }) => error ?? { value: data });
}

function isZod(schema: StandardSchema): schema is ZodSchema {
  return schema['~standard'].vendor === 'zod' && 'safeParseAsync' in schema;
}

function mismatchOf(found: readonly StandardIssue[], complaint: string): Mismatch {
  const issues = Array.from({ length: Math.min(found.length, MAX_ISSUES) }, (_, index) => ({
    path: pathOf(found[index]!).slice(0, MAX_ISSUE_CHARS),
    // Some libraries quote the value, which must not break a log line.
    message: found[index]!.message.slice(0, MAX_ISSUE_CHARS).replace(/\p{Cc}+/gu, ' '),
  }));
  const texts = issues.map(({ path, message }) => (path ? `${path}: ${message}` : message));
  if (found.length > issues.length) texts.push(`and ${found.length - issues.length} more`);
  return new Mismatch(`${complaint}: ${texts.join('; ')}`, issues);
}

function pathOf({ path = [] }: StandardIssue): string {
  const steps = Array.from(path, (step) => {
    const key = typeof step === 'object' ? step.key : step;
    if (typeof key === 'number') return `[${key}]`;
    return typeof key === 'string' && IDENTIFIER.test(key) ? `.${key}` : `[${quote(key)}]`;
  });
  return steps.join('').replace(/^\./, '');
}
