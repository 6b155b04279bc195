import { Deferred } from '../../../common/deferred.js';
import type { ExactAddress, Message } from '../../broker/message/message.js';

export interface Outgoing {
  readonly address: ExactAddress;
  readonly message: Message;
}

/** `unknown` means that the connection ended first, so the broker may or may not have the message. */
export type Outcome = 'confirmed' | 'refused' | 'returned' | 'unknown';

const routeOf = ({ exchange, routingKey }: ExactAddress): string => JSON.stringify([exchange, routingKey]);

/** Publishes that wait for their confirms. */
export class PendingBatch {
  readonly done = new Deferred<Outcome[]>();
  private readonly outcomes: Outcome[];
  private firstUnanswered = 0;
  private routes: string[] | undefined = undefined;
  private readonly returnedRoutes = new Set<string>();

  constructor(
    private readonly publishes: readonly Outgoing[],
    private readonly firstTag: number,
  ) {
    this.outcomes = publishes.map(() => 'unknown');
  }

  /**
   * A return comes before its message's confirm, but has no tag. So each later confirm for that address counts as
   * a return, and for an address that nothing was sent to, every later confirm does.
   */
  returned(address: ExactAddress): void {
    const route = routeOf(address);
    if (this.returnedRoutes.has(route)) return;
    this.routes ??= this.publishes.map((each) => routeOf(each.address));
    for (const each of this.routes.includes(route) ? [route] : [route, ...this.routes])
      this.returnedRoutes.add(each);
  }

  answered(tag: number, multiple: boolean, accepted: boolean): void {
    const { outcomes } = this;
    const last = Math.min(tag - this.firstTag, outcomes.length - 1);
    for (let index = multiple ? this.firstUnanswered : last; index <= last; index++) {
      if (outcomes[index] !== 'unknown') continue;
      const wasReturned = this.routes !== undefined && this.returnedRoutes.has(this.routes[index]!);
      outcomes[index] = wasReturned ? 'returned' : accepted ? 'confirmed' : 'refused';
    }
    while (this.firstUnanswered < outcomes.length && outcomes[this.firstUnanswered] !== 'unknown')
      this.firstUnanswered++;
    if (this.firstUnanswered === outcomes.length) this.end();
  }

  end(): void {
    this.done.resolve(this.outcomes);
  }
}
