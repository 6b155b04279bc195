import { MIB } from '../../limits.js';
import { beforeFailure } from './dead-letters/death-headers.js';
import { orderKeyOf } from '../entry.js';
import { CONSUMED, DELETED } from '../message-watcher.js';
import type { QueueCore } from '../queue-core.js';
import type {
  ActionResult,
  BrowsedMessage,
  BrowsedPage,
  BrowseRequest,
  Directives,
  MessageAction,
  MessageSelector,
  MessageState,
} from '../queue-handle.js';
import { type Found, MessageSearch } from './message-search.js';
import type { Delays } from './delays/delays.js';

export const MAX_BROWSED_BYTES = 32 * MIB;
export const MAX_SCANNED_PER_BROWSE = 200_000;
/** An action stops for the turn once it has taken this long. */
const SLICE_MS = 10;
const REDRIVE: Directives = { isMove: true, isRedrive: true, needsRoom: true };

const STATES_BY_ACTION: Readonly<Record<MessageAction, readonly MessageState[]>> = {
  ack: ['ready', 'delayed', 'retrying'],
  delete: ['ready', 'delayed', 'retrying'],
  cancel: ['delayed'],
  release: ['delayed', 'retrying'],
  redrive: ['ready'],
};

type InspectorView = Pick<
  QueueCore,
  | 'context'
  | 'host'
  | 'definition'
  | 'storage'
  | 'closed'
  | 'lanes'
  | 'keys'
  | 'watchers'
  | 'unsettled'
  | 'withdrawnIds'
  | 'throttle'
  | 'atomically'
  | 'exclusively'
  | 'discard'
  | 'trace'
  | 'pump'
>;

/** An operator's access to single messages: browse, delete, release and redrive. */
export class Inspector {
  constructor(
    private readonly queue: InspectorView,
    private readonly delays: Delays,
  ) {}

  async browse(request: BrowseRequest): Promise<BrowsedPage> {
    const messages: BrowsedMessage[] = [];
    let [afterId, scanned, bytes] = [request.afterId, 0, 0];
    const search = new MessageSearch(this.queue, this.delays, request.state, request);
    while (afterId < Infinity && scanned < MAX_SCANNED_PER_BROWSE) {
      const page = await search.page(afterId);
      for (const found of page.found) {
        if (messages.length >= request.limit || bytes >= MAX_BROWSED_BYTES) {
          return { messages, nextAfterId: found.stored.id - 1 };
        }
        messages.push(this.describe(found));
        bytes += found.stored.message.size;
      }
      scanned += page.scanned;
      afterId = page.throughId;
      await this.yieldTurn();
    }
    return { messages, nextAfterId: afterId < Infinity ? afterId : undefined };
  }

  async act(action: MessageAction, selector: MessageSelector, limit: number): Promise<ActionResult> {
    const { queue } = this;
    // A redriven message may fail and come back while this runs.
    const lastId = queue.storage.lastId;
    const tally = { done: 0, skipped: 0 };
    for (const state of STATES_BY_ACTION[action]) {
      const search = new MessageSearch(queue, this.delays, state, selector);
      for (let afterId = 0; afterId < lastId && tally.done < limit && !queue.closed;) {
        afterId = await queue.exclusively(async () => {
          const page = await search.page(afterId);
          const found = page.found.filter(({ stored }) => stored.id <= lastId);
          const handled = await this.actOnSome(action, found, limit, tally);
          queue.pump();
          return handled < found.length ? found[handled]!.stored.id - 1 : page.throughId;
        });
        await (queue.throttle.wait ?? this.yieldTurn());
      }
    }
    return tally;
  }

  /** Acts on as many of the messages as one turn allows, and says how many that was. */
  private async actOnSome(
    action: MessageAction,
    all: readonly Found[],
    limit: number,
    tally: { done: number; skipped: number },
  ): Promise<number> {
    const { queue } = this;
    const { clock } = queue.context;
    const untilMs = clock.monotonicMs() + SLICE_MS;
    const transfers: Array<Promise<boolean>> = [];
    const count = (applied: boolean): number => (applied ? tally.done++ : tally.skipped++);
    let handled = 0;
    while (handled < all.length && tally.done + transfers.length < limit && !queue.closed) {
      const found = all[handled++]!;
      const applied = queue.atomically(() =>
        action === 'redrive' ? this.redrive(found) : this.apply(action, found),
      );
      if (typeof applied === 'boolean') count(applied);
      else transfers.push(applied);
      if (clock.monotonicMs() > untilMs) break;
    }
    if (transfers.length > 0) (await Promise.all(transfers)).forEach(count);
    return handled;
  }

  /**
   * The copy comes first, as a refusal must leave the original in place. If a consumer took the
   * original meanwhile, both exist, which at-least-once allows.
   */
  private redrive(found: Found): boolean | Promise<boolean> {
    const { queue } = this;
    const original = beforeFailure(found.stored.message);
    const target = original && queue.host.findTarget(original.queue);
    if (!target || queue.unsettled.has(found.stored.id)) return false;
    queue.throttle.moved(original.message);
    const retract = queue.host.tracer?.announce('redriven', found.stored.message, queue.definition.name);
    const conclude = (taken: boolean | undefined): boolean => {
      if (!taken) retract?.();
      return taken === true && !queue.closed && this.apply('redrive', found);
    };
    if (target.transfer) return target.transfer(original.message, REDRIVE).then(conclude);
    return conclude(target.enqueue(original.message, REDRIVE) !== false);
  }

  private apply(action: MessageAction, { stored, place: { lane, timed } }: Found): boolean {
    const { queue } = this;
    const ending = action === 'ack' ? CONSUMED : DELETED;
    if (timed) {
      timed.withdraw(stored);
      if (action === 'release') {
        queue.trace('released', stored.message);
        timed.fallDue(stored);
      } else {
        queue.watchers?.left(stored.id, ending, stored.message);
        queue.keys?.release(orderKeyOf(stored.message) ?? '', stored.id);
      }
    } else {
      const from = lane ?? queue.lanes.numbered(queue.lanes.numberFor(stored.message));
      // Parked messages are looked at first, because a FIFO would take one whose id lies in its tail for its own.
      const entry = queue.keys?.extract(stored) ?? from.extractReturned(stored) ?? lane?.extract(stored);
      if (!entry) return action === 'redrive';
      queue.discard(entry, ending);
    }
    if (action !== 'release' && action !== 'redrive') queue.trace('deleted', stored.message);
    return true;
  }

  private describe({ stored, place }: Found): BrowsedMessage {
    const { id, message, deliveryCount, failedAttempts } = stored;
    message.retain();
    const enqueuedAtMs = this.queue.context.time.toWallMs(stored.enqueuedAtMs);
    return {
      id,
      message: message.withoutBcc(),
      enqueuedAtMs,
      dueAtMs: place.timed?.toWallMs(stored.dueAtMs),
      deliveryCount,
      failedAttempts,
    };
  }

  private yieldTurn(): Promise<void> {
    return new Promise((resolve) => this.queue.context.clock.defer(resolve));
  }
}
