import { MIB } from '../../limits.js';
import type { Message } from '../../message/message.js';
import type { ReadLimit } from '../../ports/message-store.js';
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

/** How far one call looks. */
export function scanLimitOf({ content }: BrowseRequest): ReadLimit {
  return content ? { messages: 20_000, bytes: 64 * MIB } : { messages: 200_000, bytes: Infinity };
}

/** One action on many messages, which others may watch and stop while it runs. */
export class ActionRun {
  done = 0;
  skipped = 0;
  scanned = 0;
  isStopped = false;

  constructor(
    readonly limit: number,
    /** It leaves later messages alone, since a redriven one may fail and come back while it runs. */
    readonly throughId: number,
    /** Changes a dead letter on its way back. */
    readonly edit: (message: Message) => Message = (message) => message,
  ) {}
}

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
    let [afterId, scanned, scannedBytes, bytes] = [request.afterId, 0, 0, 0];
    const scanLimit = scanLimitOf(request);
    const search = new MessageSearch(this.queue, this.delays, request.state, request);
    while (afterId < Infinity && scanned < scanLimit.messages && scannedBytes < scanLimit.bytes) {
      const page = await search.page(afterId);
      for (const found of page.found) {
        if (messages.length >= request.limit || bytes >= MAX_BROWSED_BYTES) {
          return { messages, scanned: scanned + found.position, nextAfterId: found.stored.id - 1 };
        }
        messages.push(this.describe(found, request.state));
        bytes += found.stored.message.size;
      }
      scanned += page.scanned;
      scannedBytes += page.scannedBytes;
      afterId = page.throughId;
      await this.yieldTurn();
    }
    return { messages, scanned, nextAfterId: afterId < Infinity ? afterId : undefined };
  }

  async act(action: MessageAction, selector: MessageSelector, limit: number): Promise<ActionResult> {
    const run = new ActionRun(limit, this.queue.storage.lastId);
    await this.carryOut(action, selector, run);
    return { done: run.done, skipped: run.skipped };
  }

  async carryOut(action: MessageAction, selector: MessageSelector, run: ActionRun): Promise<void> {
    const { queue } = this;
    for (const state of STATES_BY_ACTION[action]) {
      const search = new MessageSearch(queue, this.delays, state, selector);
      for (
        let afterId = 0;
        afterId < run.throughId && run.done < run.limit && !run.isStopped && !queue.closed;
      ) {
        afterId = await queue.exclusively(async () => {
          const page = await search.page(afterId);
          const found = page.found.filter(({ stored }) => stored.id <= run.throughId);
          const next = found[await this.actOnSome(action, found, run)];
          run.scanned += next?.position ?? page.scanned;
          queue.pump();
          return next ? next.stored.id - 1 : page.throughId;
        });
        await (queue.throttle.wait ?? this.yieldTurn());
      }
    }
  }

  /** Acts on as many of the messages as one turn allows, and says how many that was. */
  private async actOnSome(action: MessageAction, all: readonly Found[], run: ActionRun): Promise<number> {
    const { queue } = this;
    const { clock } = queue.context;
    const untilMs = clock.monotonicMs() + SLICE_MS;
    const transfers: Array<Promise<boolean>> = [];
    const count = (applied: boolean): number => (applied ? run.done++ : run.skipped++);
    let handled = 0;
    while (
      handled < all.length &&
      run.done + transfers.length < run.limit &&
      !run.isStopped &&
      !queue.closed
    ) {
      const found = all[handled++]!;
      const applied = queue.atomically(() =>
        action === 'redrive' ? this.redrive(found, run) : this.apply(action, found),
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
  private redrive(found: Found, { edit }: ActionRun): boolean | Promise<boolean> {
    const { queue } = this;
    const original = beforeFailure(found.stored.message);
    const target = original && queue.host.findTarget(original.queue);
    if (!target || queue.unsettled.has(found.stored.id)) return false;
    const message = edit(original.message);
    queue.throttle.moved(message);
    const retract = queue.host.tracer?.announce('redriven', found.stored.message, queue.definition.name);
    const conclude = (taken: boolean | undefined): boolean => {
      if (!taken) retract?.();
      return taken === true && !queue.closed && this.apply('redrive', found);
    };
    if (target.transfer) return target.transfer(message, REDRIVE).then(conclude);
    return conclude(target.enqueue(message, REDRIVE) !== false);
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

  private describe({ stored, place }: Found, state: MessageState): BrowsedMessage {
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
      isParked: state === 'ready' && this.queue.keys?.holdsBack(stored),
    };
  }

  private yieldTurn(): Promise<void> {
    return new Promise((resolve) => this.queue.context.clock.defer(resolve));
  }
}
