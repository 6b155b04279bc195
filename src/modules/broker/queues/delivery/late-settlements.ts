import Denque from 'denque';
import { atMost } from '../../../../common/timers.js';
import { firstOf, PagedEntry, sizeOf } from '../entry-pager.js';
import type { MoveThrottle } from '../move-throttle.js';
import type { Settlement } from '../queue-handle.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import type { FifoOwner } from '../ready/paged-fifo.js';
import type { UnsettledEntries } from './unsettled-entries.js';

/** A turn has this many steps. A requeue is one, and a discard, which may be a dead-lettering, is ten. */
const [STEPS_PER_TURN, STEPS_PER_DISCARD] = [1000, 10];
const STUCK_CHECK_MS = 100;

interface SettlingView extends FifoOwner {
  readonly unsettled: UnsettledEntries;
  readonly throttle: MoveThrottle;
}

/**
 * Settlements other than acks that a queue carries out in later turns, in order: those whose messages have to be
 * read back first, and those that came in bulk. Their messages stay unsettled until then, and the queue delivers
 * nothing, so that requeued ones keep their order.
 */
export class LateSettlements {
  /** How many of them will put their message back in line. */
  returningCount = 0;
  /** It resolves when none is left. */
  done: Promise<void> | undefined = undefined;
  private readonly ids = new Denque<number>();
  private readonly settlements = new Denque<Settlement>();

  constructor(
    private readonly queue: SettlingView,
    private readonly settle: (id: number, settlement: Settlement) => void,
  ) {}

  get count(): number {
    return this.ids.length;
  }

  add(id: number, settlement: Settlement): void {
    this.ids.push(id);
    this.settlements.push(settlement);
    if (settlement.outcome !== 'discard') this.returningCount++;
    this.done ??= this.run();
  }

  /** Waits until none is left, but not for a disk that is full, since the caller may be about to free it. */
  async untilDoneOrStuck(): Promise<void> {
    const { done, queue } = this;
    while (done && this.done === done && !queue.throttle.isStuck)
      await atMost(queue.context.clock, STUCK_CHECK_MS, done);
  }

  private async run(): Promise<void> {
    const { queue } = this;
    do {
      await (queue.throttle.wait ?? new Promise<void>((turn) => queue.context.clock.defer(turn)));
      const paged = this.nextPaged();
      if (paged.length > 0) await this.pageIn(paged);
      this.settleSome();
    } while (this.count > 0 && !queue.storage.closed);
    this.done = undefined;
    queue.pump();
  }

  private nextPaged(): PagedEntry[] {
    const paged: PagedEntry[] = [];
    for (let index = 0; index < Math.min(this.count, SCAN_LIMIT.messages); index++) {
      const found = this.queue.unsettled.paged(this.ids.peekAt(index)!);
      if (found) paged.push(found);
    }
    return firstOf(paged, SCAN_LIMIT.bytes);
  }

  private async pageIn(batch: readonly PagedEntry[]): Promise<void> {
    const { queue } = this;
    const entries = await queue.pager.turnToMove(sizeOf(batch), () => queue.pager.fetch(batch));
    for (const [index, paged] of batch.entries()) {
      if (!queue.unsettled.takePaged(paged.id)) continue;
      const entry = entries[index];
      if (entry) queue.unsettled.add(entry);
      else queue.lost(paged);
    }
  }

  private settleSome(): void {
    const { unsettled, throttle } = this.queue;
    for (let left = STEPS_PER_TURN; left > 0 && this.count > 0;) {
      if (unsettled.paged(this.ids.peekFront()!)) return;
      const settlement = this.settlements.shift()!;
      if (settlement.outcome !== 'discard') this.returningCount--;
      left -= settlement.outcome === 'discard' ? STEPS_PER_DISCARD : 1;
      this.settle(this.ids.shift()!, settlement);
      if (throttle.wait) return;
    }
  }
}
