import type { DeliveryCounts, ProtocolActivity } from '../activity.js';
import { type BrokerError, preconditionFailed } from '../broker-error.js';
import { Deadline } from '../broker-time.js';
import type { BrokerContext } from '../context.js';
import type { Message } from '../message/message.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import { REPORT_PROGRESS } from '../queues/features/jobs/job-operations.js';
import type { QueueHandle, Settlement, Subscriber } from '../queues/queue-handle.js';
import { quote } from '../quote.js';
import { NO_ROW, SlidingMap } from '../../../common/sliding-map.js';

/** A queue spreads more refusals or requeues than this over turns of the event loop. */
const MAX_SETTLED_AT_ONCE = 1000;
/** A settlement of more deliveries than this goes through them in several turns. */
export const MAX_TAKEN_AT_ONCE = 16_384;
/** Consumers that wait for room in the account look again this often. */
const MEMORY_CHECK_MS = 250;
const [ID, BYTES, TIMEOUT_MS, TIMES_OUT_AT_MS] = [0, 1, 2, 3];
/** Past this, sorting the unsettled deliveries is quicker than trying each tag. */
const MAX_TAGS_PER_DELIVERY = 8;
const MIN_SCANNED_TAGS = 1024;
/** A check for timeouts reads every delivery, so the more there are, the later the next check comes. */
const DELIVERIES_CHECKED_PER_MS = 100;

/** A consumer, as the bookkeeping of its deliveries sees it. */
export interface Recipient extends Subscriber {
  readonly handle: QueueHandle;
  readonly counts: DeliveryCounts;
  readonly timeoutMs: number | undefined;
  /** It works on no more than this many of its deliveries, which are the oldest. */
  readonly maxStarted: number;
  /** How many of its deliveries have gone back since its connection was lost. */
  lostCount: number;
  unsettledCount: number;
  unsettledBytes: number;
}

export interface Unsettled {
  readonly tag: number;
  readonly queue: QueueHandle;
  readonly id: number;
  /** A message that was fetched with `get` has no consumer. */
  readonly consumer: Recipient | undefined;
  readonly counts: DeliveryCounts;
  readonly bytes: number;
  readonly timeoutMs: number;
  readonly timesOutAtMs: number;
}

interface Sweep {
  readonly lastTag: number;
  readonly settlement: Settlement;
  readonly done: () => void;
}

/** Stands in for the consumer of a message that was fetched with `get`. */
class GetSource {
  constructor(
    readonly handle: QueueHandle,
    readonly counts: DeliveryCounts,
  ) {}
}

export interface DeliveriesOwner {
  /** Whether the client can take more now. */
  readonly flowing: boolean;
  readonly transaction: object | undefined;
  readonly activity: ProtocolActivity;
  wakeConsumers(): void;
  timedOut(error: BrokerError): void;
}

/** A session's delivery tags, and the deliveries that wait to be settled. */
export class Deliveries {
  /** The prefetch that all of the session's consumers share; 0 is no limit. */
  sharedPrefetch = 0;
  /** Deliveries are kept as rows of numbers, and become objects only when they are taken out to be settled. */
  private readonly byTag = new SlidingMap<Recipient | GetSource>(4);
  private lastTag = 0;
  /** No lower tag is unsettled, so an ack with `multiple` can start its search here. */
  private lowestTag = 1;
  private pushedCount = 0;
  /** Settlements of so many deliveries that they are still under way. Each is for all tags up to its own. */
  private readonly sweeps: Sweep[] = [];
  private readonly deadline: Deadline;
  private memoryCheck: Deadline | undefined = undefined;

  constructor(
    private readonly context: BrokerContext,
    private readonly owner: DeliveriesOwner,
  ) {
    this.deadline = new Deadline(context.clock, () => this.checkTimeouts());
  }

  get count(): number {
    return this.byTag.size;
  }

  get flowing(): boolean {
    return this.owner.flowing;
  }

  get isTransactional(): boolean {
    return this.owner.transaction !== undefined;
  }

  get sharedWindowFull(): boolean {
    return this.sharedPrefetch > 0 && this.pushedCount >= this.sharedPrefetch;
  }

  hasRoomFor(consumer: Recipient): boolean {
    const { limits, memory } = this.context;
    if (this.sharedWindowFull || consumer.unsettledBytes >= limits.maxUnsettledBytes) return false;
    return memory.admitsDelivery(consumer.unsettledCount) || this.awaitMemory();
  }

  countsFor(queueType: string): DeliveryCounts {
    return this.owner.activity.deliveriesFrom(queueType);
  }

  nextTag(): number {
    return ++this.lastTag;
  }

  track(
    declared: DeclaredQueue,
    queue: QueueHandle,
    id: number,
    message: Message,
    consumer?: Recipient,
  ): number {
    const { time, limits } = this.context;
    const tag = this.nextTag();
    const nowMs = time.nowMs();
    const timeoutMs = consumer?.timeoutMs ?? declared.settings.consumerTimeoutMs ?? limits.consumerTimeoutMs;
    // The objects around a small message weigh more than it does.
    const bytes = message.size + 512;
    if (this.byTag.size === 0) this.lowestTag = tag;
    const counts = consumer?.counts ?? this.countsFor(declared.settings.type.name);
    this.put({ tag, queue, id, consumer, counts, bytes, timeoutMs, timesOutAtMs: nowMs + timeoutMs }, nowMs);
    if (consumer) {
      consumer.unsettledCount++;
      consumer.unsettledBytes += bytes;
      this.pushedCount++;
    }
    return tag;
  }

  take(tag: number): Unsettled[] {
    return [this.takeRow(this.rowOf(tag))];
  }

  /** Takes all up to a tag, or all for tag 0, in parts that each fit in a turn. */
  *takeInParts(tag: number): Generator<Unsettled[], void, void> {
    if (tag !== 0) this.rowOf(tag);
    const lastTag = tag || this.lastTag;
    for (; this.sweeps.length > 0; yield []) this.sweep();
    for (let throughTag = 0; throughTag < lastTag;) {
      throughTag = this.endOfPart(lastTag);
      yield this.takeThrough(throughTag);
    }
  }

  /** Says whether those up to a tag, or all for tag 0, are few enough to be taken in one turn. */
  areFewThrough(tag: number): boolean {
    const span = (tag || this.lastTag) - this.lowestTag;
    return this.sweeps.length === 0 && Math.min(this.count, span) <= MAX_TAKEN_AT_ONCE;
  }

  /** Settles all up to a tag, or all for tag 0. It returns a promise if that takes several turns. */
  settleThrough(tag: number, settlement: Settlement): Promise<void> | void {
    if (tag !== 0) this.rowOf(tag);
    const lastTag = tag || this.lastTag;
    if (this.areFewThrough(tag)) {
      const taken = this.takeThrough(lastTag);
      return this.settle(
        taken,
        taken.length > MAX_SETTLED_AT_ONCE ? { ...settlement, inBulk: true } : settlement,
      );
    }
    const swept = new Promise<void>((done) =>
      this.sweeps.push({ lastTag, settlement: { ...settlement, inBulk: true }, done }),
    );
    if (this.sweeps.length === 1) this.sweepInTurns();
    return swept;
  }

  /** Starts the time in which a delivery must be settled again. */
  touch(tag: number): void {
    const { byTag } = this;
    const row = byTag.find(tag);
    if (row === NO_ROW) throw preconditionFailed(`unknown delivery tag ${tag}`);
    byTag.setCell(row, TIMES_OUT_AT_MS, this.context.time.nowMs() + byTag.cell(row, TIMEOUT_MS));
  }

  /** Passes on what a consumer says of its job, which also counts as a touch. */
  reportProgress(tag: number, progress: string): void {
    this.touch(tag);
    const { queue, id } = this.deliveryAt(this.byTag.find(tag));
    const messageId = queue.ownerIdOf ? queue.ownerIdOf(id) : id;
    // It fails only if the delivery has ended with its queue or its link, or is no job.
    if (messageId !== undefined) queue.call(REPORT_PROGRESS, { messageId, progress }).catch(() => undefined);
  }

  tagOf(consumer: Recipient, id: number): number | undefined {
    const { byTag } = this;
    const row = byTag.rows().find((each) => byTag.cell(each, ID) === id && byTag.valueAt(each) === consumer);
    return row === undefined ? undefined : byTag.keyAt(row);
  }

  /** Undoes `take`. */
  putBack(deliveries: readonly Unsettled[]): void {
    for (const delivery of deliveries) {
      this.put(delivery, this.context.time.nowMs());
      this.lowestTag = Math.min(this.lowestTag, delivery.tag);
    }
  }

  /** All are settled before any queue delivers again, so that requeued ones keep their order. */
  settle(deliveries: readonly Unsettled[], settlement: Settlement): void {
    const wasFull = this.sharedWindowFull;
    const isLoss = settlement.outcome === 'abandon' && settlement.cause === 'lost';
    const isAck = settlement.outcome === 'ack';
    for (const { queue, id, consumer, counts, bytes } of deliveries) {
      if (isAck) counts.acked++;
      const wasQueued = isLoss && consumer && ++consumer.lostCount > consumer.maxStarted;
      queue.settle(id, wasQueued ? { ...settlement, queued: true } : settlement);
      if (!consumer) continue;
      consumer.unsettledCount--;
      consumer.unsettledBytes -= bytes;
      this.pushedCount--;
    }
    if (wasFull) this.owner.wakeConsumers();
    let previous: Unsettled | undefined;
    for (const delivery of deliveries) {
      const { queue, consumer } = delivery;
      if (queue !== previous?.queue || consumer !== previous.consumer) queue.wake(consumer);
      previous = delivery;
    }
  }

  close(): void {
    this.deadline.cancel();
    this.memoryCheck?.cancel();
  }

  /** The memory may be freed by other clients, and then no settlement wakes this session's consumers. */
  private awaitMemory(): false {
    this.memoryCheck ??= new Deadline(this.context.clock, () => this.owner.wakeConsumers());
    this.memoryCheck.noLaterThan(MEMORY_CHECK_MS, 0);
    return false;
  }

  private put(
    { tag, queue, id, consumer, counts, bytes, timeoutMs, timesOutAtMs }: Unsettled,
    nowMs: number,
  ): void {
    const { byTag } = this;
    const row = byTag.add(tag, consumer ?? new GetSource(queue, counts));
    byTag.setCell(row, ID, id);
    byTag.setCell(row, BYTES, bytes);
    byTag.setCell(row, TIMEOUT_MS, timeoutMs);
    byTag.setCell(row, TIMES_OUT_AT_MS, timesOutAtMs);
    this.deadline.noLaterThan(timesOutAtMs, nowMs);
  }

  private rowOf(tag: number): number {
    const row = this.byTag.find(tag);
    if (row === NO_ROW || (this.sweeps.length > 0 && tag <= this.sweeps.at(-1)!.lastTag))
      throw preconditionFailed(`unknown delivery tag ${tag}`);
    return row;
  }

  private sweepInTurns(): void {
    if (this.sweeps.length > 0) this.sweep();
    if (this.sweeps.length > 0) this.context.clock.defer(() => this.sweepInTurns());
  }

  private sweep(): void {
    const { lastTag, settlement } = this.sweeps[0]!;
    const throughTag = this.endOfPart(lastTag);
    if (throughTag === lastTag) this.sweeps.shift()!.done();
    this.settle(this.takeThrough(throughTag), settlement);
  }

  private endOfPart(lastTag: number): number {
    return this.count <= MAX_TAKEN_AT_ONCE ? lastTag : Math.min(lastTag, this.lowestTag + MAX_TAKEN_AT_ONCE);
  }

  private takeThrough(lastTag: number): Unsettled[] {
    if (lastTag - this.lowestTag > MAX_TAGS_PER_DELIVERY * this.byTag.size + MIN_SCANNED_TAGS)
      return this.takeScattered(lastTag);
    const taken: Unsettled[] = [];
    for (; this.lowestTag <= lastTag && this.byTag.size > 0; this.lowestTag++) {
      const lowest = this.byTag.find(this.lowestTag);
      if (lowest !== NO_ROW) taken.push(this.takeRow(lowest));
    }
    return taken;
  }

  /** Goes through the unsettled deliveries instead of the tags, of which most were settled long ago. */
  private takeScattered(lastTag: number): Unsettled[] {
    const { byTag } = this;
    const tags = Float64Array.from(byTag.rows(), (row) => byTag.keyAt(row)).filter((tag) => tag <= lastTag);
    this.lowestTag = lastTag + 1;
    return Array.from(tags.sort(), (tag) => this.takeRow(byTag.find(tag)));
  }

  private takeRow(row: number): Unsettled {
    const delivery = this.deliveryAt(row);
    this.byTag.remove(row);
    return delivery;
  }

  private deliveryAt(row: number): Unsettled {
    const { byTag } = this;
    const source = byTag.valueAt(row);
    return {
      tag: byTag.keyAt(row),
      queue: source.handle,
      id: byTag.cell(row, ID),
      consumer: source instanceof GetSource ? undefined : source,
      counts: source.counts,
      bytes: byTag.cell(row, BYTES),
      timeoutMs: byTag.cell(row, TIMEOUT_MS),
      timesOutAtMs: byTag.cell(row, TIMES_OUT_AT_MS),
    };
  }

  private checkTimeouts(): void {
    const nowMs = this.context.time.nowMs();
    const { byTag } = this;
    if (byTag.size === 0) return;
    const timeOf = (row: number): number => byTag.cell(row, TIMES_OUT_AT_MS);
    const first = this.deliveryAt(
      byTag.rows().reduce((best, row) => (timeOf(row) < timeOf(best) ? row : best)),
    );
    if (first.timesOutAtMs > nowMs) {
      const earliestMs = nowMs + Math.floor(byTag.size / DELIVERIES_CHECKED_PER_MS);
      return this.deadline.noLaterThan(Math.max(first.timesOutAtMs, earliestMs), nowMs);
    }
    const delivery = `delivery ${first.tag} from queue ${quote(first.queue.name)}`;
    this.owner.timedOut(
      preconditionFailed(`delivery acknowledgement timed out: ${delivery} was not settled in time`),
    );
  }
}
