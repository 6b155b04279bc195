import type { Type } from '@nestjs/common';
import type * as ClassTransformer from 'class-transformer';
import type * as ClassValidator from 'class-validator';
import type { StandardIssue, StandardResult } from './standard-schema.js';

type Packages = [typeof ClassValidator, typeof ClassTransformer];

let loading: Promise<Packages> | undefined;

/** Validates as Nest's `ValidationPipe` does with `transform: true`, and so gives an instance of the class. */
export async function validateClass(type: Type, value: unknown): Promise<StandardResult> {
  const [{ validate }, { plainToInstance }] = await (loading ??= loadPackages());
  if (typeof value !== 'object' || value === null || Array.isArray(value) || ArrayBuffer.isView(value))
    return { issues: [{ message: 'must be an object' }] };
  const instance = plainToInstance(type, value) as object;
  // Without this option, a class that has no rules, or a nested object that lacks `@Type`, would let anything pass.
  const errors = await validate(instance, { forbidUnknownValues: true });
  return errors.length === 0 ? { value: instance } : { issues: issuesOf(errors, [], instance) };
}

function issuesOf(
  errors: readonly ClassValidator.ValidationError[],
  parentPath: readonly PropertyKey[],
  parent: unknown,
): StandardIssue[] {
  return errors.flatMap(({ property, value, constraints = {}, children = [] }) => {
    const key = Array.isArray(parent) ? Number(property) : property;
    const path = property === undefined ? parentPath : [...parentPath, key];
    const own = Object.entries(constraints).map(([rule, message]) => ({
      path,
      message: rule === 'unknownValue' ? 'has no class-validator rules, or is nested without @Type' : message,
    }));
    return [...own, ...issuesOf(children, path, value)];
  });
}

/** Bundlers let a missing package pass only if its import stands directly in a `try`. */
async function loadPackages(): Promise<Packages> {
  try {
    return [await import('class-validator'), await import('class-transformer')];
  } catch (cause) {
    throw new Error('a class as a schema needs the packages class-validator and class-transformer', {
      cause,
    });
  }
}
