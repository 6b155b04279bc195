import type { BoundedPattern } from '../broker/patterns/bounded-pattern.js';

const MAX_CACHED_NAMES = 16_384;

/** Remembers a pattern's answers, since it is asked at every publish. */
export class PermissionPattern {
  private results: Map<string, boolean | Error> | undefined = undefined;

  constructor(
    private readonly pattern: BoundedPattern,
    private readonly maxCachedNames: number = MAX_CACHED_NAMES,
  ) {}

  matches(name: string): boolean | Error {
    const results = (this.results ??= new Map<string, boolean | Error>());
    let result = results.get(name);
    if (result === undefined) {
      if (results.size >= this.maxCachedNames) results.clear();
      results.set(name, (result = this.pattern.matches(name)));
    }
    return result;
  }
}
