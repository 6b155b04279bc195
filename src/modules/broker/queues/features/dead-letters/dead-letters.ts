import type { FieldTable } from '../../../../../codec/field-table.js';
import { errorMessage } from '../../../../../common/error-message.js';
import { retry } from '../../../../../common/retry.js';
import { MIB } from '../../../limits.js';
import type { ExactAddress, Message } from '../../../message/message.js';
import { describeResource, quote } from '../../../quote.js';
import { withCopiesCounted } from './copies.js';
import type { Dropper } from './dead-letter-pace.js';
import {
  COPIES_HEADER,
  deathHeaders,
  type DeathReason,
  diedOf,
  failureHeaders,
  failureOf,
  queuesSinceRejection,
} from './death-headers.js';
import { deathsOf } from './death-history.js';
import type { Entry } from '../../entry.js';
import type { QueueCore } from '../../queue-core.js';
import type { Target } from '../../queue-handle.js';
import type { Delays } from '../delays/delays.js';

/** How long a dead letter that no queue took waits before it is offered to a consumer again. */
const UNPLACED_RETRY_MS = 10_000;
const TRANSFER_RETRY_MS = 1000;
const WARNING_INTERVAL_MS = 60_000;
const MAX_TRANSFER_BYTES = 4 * MIB;

/** Whether some queue took a dead letter. It is a promise only when one of them is in another store. */
type Placed = boolean | Promise<boolean>;

/** A dead letter passes a limit on its routing or its copies, so it cannot go to its exchange. */
class OverLimit {
  constructor(readonly problem: string) {}
}

const MULTIPLIES = new OverLimit('they multiply; check for queues that dead-letter to one another');

/** The other store did not say whether it took a dead letter. */
class UnknownOutcome extends Error {}

type DeadLettersView = Pick<
  QueueCore,
  | 'context'
  | 'host'
  | 'definition'
  | 'settings'
  | 'closed'
  | 'counters'
  | 'unsettled'
  | 'throttle'
  | 'atomically'
  | 'discard'
  | 'trace'
  | 'pump'
>;

export function deadLetterQueueName(queue: string): string {
  return `${queue}.dlq`;
}

/** Moves messages out of a queue to its dead-letter exchange or queue, atomically within one store. */
export class DeadLetters implements Dropper {
  /** The queue has to wait: for its turn, or because so much is on its way to other stores. */
  backedUp = false;
  isOrdinary = false;
  awaitsTurn = false;
  /** The unsettled messages that no consumer holds, since they wait for a dead-letter queue's answer. */
  heldIds: Set<number> | undefined = undefined;
  private hasPass = false;
  private transferBytes = 0;
  private warnedAtMs = -Infinity;

  constructor(
    private readonly queue: DeadLettersView,
    private readonly delays: Pick<Delays, 'retry'>,
  ) {}

  /** Says whether the queue may drop a waiting message. If not, it is `backedUp` until its turn comes. */
  admitsDrop(): boolean {
    const { settings, context } = this.queue;
    if (settings.deadLetterExchange === undefined) return true;
    if (this.hasPass) return true;
    if (!this.awaitsTurn && context.deadLetterPace.admits(this)) return true;
    this.backedUp = this.awaitsTurn = true;
    return false;
  }

  /** Lets `drop` go ahead out of turn, to make up for a publish that came while the queue `awaitsTurn`. */
  keepUpWith(message: Message, drop: () => void): void {
    if (
      !this.queue.context.deadLetterPace.admitsForPublish(message) ||
      this.transferBytes > MAX_TRANSFER_BYTES
    )
      return;
    this.hasPass = true;
    drop();
    this.hasPass = false;
  }

  resume(): void {
    this.awaitsTurn = false;
    this.weigh(0);
    this.queue.pump();
  }

  /** Dead-letters a message that the queue did not take. Its sender hears of the refusal in any case. */
  sendRefused(message: Message, reason: DeathReason): void {
    const { settings, context } = this.queue;
    if (settings.deadLetterExchange === undefined) return;
    const send = (): void => {
      const outcome = this.publish(message, reason);
      if (outcome instanceof OverLimit) this.warn('does not send on some messages that it refuses', outcome);
    };
    if (!context.deadLetterPace.runForRefusal(this, message, send))
      this.warn('does not send on some messages that it refuses', MULTIPLIES);
  }

  /**
   * Dead-letters as RabbitMQ does: unless a dead-letter exchange routes the message, it is dropped. RabbitMQ has
   * no limits on that, so what passes one of ours is kept in `<queue>.dlq`.
   */
  sendOrDrop(entry: Entry, reason: DeathReason): void {
    const { queue } = this;
    queue.atomically(() => {
      const outcome = this.publish(entry.message, reason);
      if (outcome instanceof OverLimit) return this.keepOverLimit(entry, reason, outcome);
      this.whenPlaced(outcome, entry, (placed) => {
        if (!placed && queue.settings.keepsDeadLetters) return this.tryLater(entry);
        if (!placed) queue.trace(reason === 'expired' ? 'expired' : 'dropped', entry.message, reason);
        queue.discard(entry, diedOf(reason));
      });
    });
  }

  /** Dead-letters without ever dropping: to the dead-letter exchange, or else to `<queue>.dlq`, or else later. */
  sendOrKeep(entry: Entry, reason: DeathReason, error: string): void {
    const failed = this.withFailure(entry, error);
    this.keep(entry, failed, reason, () => {
      const outcome = this.publish(failed, reason);
      if (!(outcome instanceof OverLimit)) return outcome;
      this.warn('keeps some dead letters from their exchange', outcome);
      return false;
    });
  }

  private keepOverLimit(entry: Entry, reason: DeathReason, limit: OverLimit): void {
    this.warn('keeps some dead letters from their exchange', limit);
    // One policy may cover every queue, and each `.dlq` would then get another.
    if (this.queue.definition.name.endsWith(deadLetterQueueName(''))) return this.tryLater(entry);
    const failed = this.withFailure(entry, `dead letters were held back, because ${limit.problem}`);
    this.keep(entry, failed, reason, () => false);
  }

  private withFailure({ message, failedAttempts, series }: Entry, error: string): Message {
    const headers = failureHeaders(message, this.queue.definition.name, failedAttempts, error);
    // Some queue types store even a transient message, and its dead letter must not be less safe.
    return message.edited({ headers, ...(series && { deliveryMode: 2 }) });
  }

  /** Moves the entry to `<queue>.dlq`, unless `sendElsewhere` places it. */
  private keep(entry: Entry, failed: Message, reason: DeathReason, sendElsewhere: () => Placed): void {
    const { queue } = this;
    const { name, durable } = queue.definition;
    const dlq = deadLetterQueueName(name);
    const ending = { kind: 'failed', error: failureOf(failed)! } as const;
    const place = (otherwise: () => void): void => {
      const finish = (placed: boolean): void => (placed ? queue.discard(entry, ending) : otherwise());
      queue.atomically(() =>
        this.whenPlaced(sendElsewhere(), entry, (placed) =>
          this.whenPlaced(placed || this.enqueue(failed, reason, dlq), entry, finish),
        ),
      );
    };
    place(() => {
      if (queue.host.findTarget(dlq)) return this.tryLater(entry);
      const declared = queue.host
        .provideQueue(dlq, durable)
        .catch((cause: unknown) =>
          queue.context.log.error(`Cannot declare ${quote(dlq)}: ${errorMessage(cause)}`),
        );
      this.hold(entry, declared, () => place(() => this.tryLater(entry)));
    });
  }

  /** Sends a message to the dead-letter exchange. */
  private publish(message: Message, reason: DeathReason): Placed | OverLimit {
    const { deadLetterExchange: exchange, deadLetterRoutingKey } = this.queue.settings;
    if (exchange === undefined) return false;
    const routingKey = deadLetterRoutingKey ?? message.exactAddress().routingKey;
    const letter = this.letter(message, reason, { exchange, routingKey }, deadLetterRoutingKey !== undefined);
    const diedIn = queuesSinceRejection(deathsOf(letter.headers()));
    const pace = this.queue.context.deadLetterPace;
    return pace.run(this, () => {
      const routed = this.route(exchange, routingKey.toString(), letter);
      if (routed instanceof OverLimit) return routed;
      const targets = routed.filter(({ name }) => !diedIn.has(name));
      const spread = { queueCount: targets.length, skippedCount: routed.length - targets.length };
      const counted = diedIn.size > 1 ? withCopiesCounted(letter, message, spread) : letter;
      pace.charge(letter, routed.length);
      return counted ? this.send(counted, reason, targets) : MULTIPLIES;
    });
  }

  private route(exchange: string, routingKey: string, letter: Message): readonly Target[] | OverLimit {
    try {
      return this.queue.host.routeThrough(exchange, routingKey, letter);
    } catch (error) {
      return new OverLimit(`${quote(exchange)} cannot route them: ${errorMessage(error)}`);
    }
  }

  private enqueue(message: Message, reason: DeathReason, name: string): Placed {
    const target = this.queue.host.findTarget(name);
    if (!target) return false;
    return this.send(this.letter(message, reason, { exchange: '', routingKey: name }, true), reason, [
      target,
    ]);
  }

  private send(letter: Message, reason: DeathReason, targets: readonly Target[]): Placed {
    if (targets.length === 0) return false;
    const { host, definition } = this.queue;
    const retract = host.tracer?.announce('dead-lettered', letter, definition.name, reason);
    const conclude = (taken: boolean): boolean => {
      if (!taken) retract?.();
      return taken && this.count(letter);
    };
    let placed = false;
    const transfers: Array<Promise<boolean>> = [];
    for (const target of targets) {
      if (target.transfer) transfers.push(this.transferWithRetry(target.transfer, letter));
      else if (target.enqueue(letter) !== false) placed = true;
    }
    if (transfers.length === 0) return conclude(placed);
    return Promise.all(transfers).then((taken) => conclude(placed || taken.includes(true)));
  }

  /** Repeats a transfer for as long as its outcome is unknown, since giving up could lose the message. */
  private async transferWithRetry(
    transfer: NonNullable<Target['transfer']>,
    letter: Message,
  ): Promise<boolean> {
    const attempt = async (): Promise<boolean> => {
      const taken = await transfer(letter);
      if (taken === undefined) throw new UnknownOutcome();
      return taken;
    };
    const taken = await retry(attempt, {
      clock: this.queue.context.clock,
      pauseMs: TRANSFER_RETRY_MS,
      wanted: () => !this.queue.closed,
      failed: (error) => {
        if (!(error instanceof UnknownOutcome)) throw error;
      },
    });
    return taken ?? false;
  }

  /** Calls `next` with the outcome: at once if it is known, and otherwise when the other store has answered. */
  private whenPlaced(placed: Placed, entry: Entry, next: (placed: boolean) => void): void {
    if (typeof placed === 'boolean') return next(placed);
    this.weigh(entry.memoryBytes);
    this.hold(
      entry,
      placed.finally(() => this.weigh(-entry.memoryBytes)),
      next,
    );
  }

  private weigh(bytes: number): void {
    this.backedUp = (this.transferBytes += bytes) > MAX_TRANSFER_BYTES || this.awaitsTurn;
  }

  /** The entry stays unsettled meanwhile, so that a purge or a crash leaves it here. */
  private hold<Result>(entry: Entry, wait: Promise<Result>, next: (result: Result) => void): void {
    const { queue } = this;
    entry.message.retain();
    queue.unsettled.add(entry);
    (this.heldIds ??= new Set()).add(entry.id);
    void wait.then((result) => {
      if (queue.closed) return;
      this.heldIds!.delete(entry.id);
      queue.unsettled.take(entry.id);
      next(result);
      queue.pump();
    });
  }

  private letter(
    message: Message,
    reason: DeathReason,
    address: ExactAddress,
    readdressed: boolean,
  ): Message {
    const { definition, context } = this.queue;
    const headers: FieldTable = deathHeaders(message, definition.name, reason, context.clock.wallMs());
    if (message.brokerHeader(COPIES_HEADER) !== undefined) headers[COPIES_HEADER] = undefined;
    if (readdressed) headers.CC = headers.BCC = undefined;
    return message.edited({ headers, expiration: undefined }, address);
  }

  private count(letter: Message): true {
    this.queue.counters.deadLettered++;
    this.queue.throttle.moved(letter);
    return true;
  }

  /** A backlog would repeat the same line for each message, so it is logged once a minute at most. */
  private warn(effect: string, { problem }: OverLimit): void {
    const { context, definition } = this.queue;
    const nowMs = context.clock.monotonicMs();
    if (nowMs < this.warnedAtMs + WARNING_INTERVAL_MS) return;
    this.warnedAtMs = nowMs;
    const queue = describeResource('queue', definition.name, definition.vhost);
    context.log.warn(`The ${queue} ${effect}, because ${problem}.`);
  }

  private tryLater(entry: Entry): void {
    this.queue.trace('retrying', entry.message, 'no queue took the dead letter');
    this.delays.retry(entry, entry.message, UNPLACED_RETRY_MS);
  }
}
