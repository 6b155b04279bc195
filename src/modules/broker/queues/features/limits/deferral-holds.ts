import type { RateScope } from './rate-windows.js';

/**
 * The queue and the keys that a deferral holds back. A hold lasts for as long as the deferred message waits, so it
 * is as durable as that message, and the message is first in line when it ends.
 */
export class DeferralHolds {
  private readonly scopesById = new Map<number, RateScope>();
  private readonly counts = new Map<RateScope, number>();

  holds(scope: RateScope): boolean {
    return this.counts.size > 0 && this.counts.has(scope);
  }

  begin(id: number, scope: RateScope): void {
    this.scopesById.set(id, scope);
    this.counts.set(scope, (this.counts.get(scope) ?? 0) + 1);
  }

  /** Returns the scope that is free now, if there is one. */
  end(id: number): RateScope | undefined {
    const scope = this.scopesById.get(id);
    if (scope === undefined) return undefined;
    this.scopesById.delete(id);
    const count = this.counts.get(scope)! - 1;
    if (count > 0) return void this.counts.set(scope, count);
    this.counts.delete(scope);
    return scope;
  }

  clear(): void {
    this.scopesById.clear();
    this.counts.clear();
  }
}
