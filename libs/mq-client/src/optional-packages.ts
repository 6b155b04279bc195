import type * as OpenTelemetry from '@opentelemetry/api';
import type { ClassTransformer } from './publishing/class-serializer.js';

/** Each is absent if the app has not installed it. */
export interface OptionalPackages {
  /** @internal The declarations must not name an optional package, which an app may lack. */
  readonly openTelemetry?: typeof OpenTelemetry;
  readonly classTransformer?: ClassTransformer;
}

/** Bundlers let a missing package pass only if its import stands directly in a `try`. */
export async function loadOptionalPackages(): Promise<OptionalPackages> {
  const found: { -readonly [Name in keyof OptionalPackages]: OptionalPackages[Name] } = {};
  try {
    found.openTelemetry = await import('@opentelemetry/api');
  } catch {
    // Nothing is traced.
  }
  try {
    found.classTransformer = await import('class-transformer');
  } catch {
    // No class can have its decorators.
  }
  return found;
}
