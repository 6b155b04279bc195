import { BrokerError } from '../../broker-error.js';
import type { BrokerContext } from '../../context.js';
import type { Message } from '../../message/message.js';
import type { QueueDefinition } from '../../ports/topology-store.js';
import { describeResource } from '../../quote.js';
import { Deduplication } from '../features/deduplication/deduplication.js';
import { Delays } from '../features/delays/delays.js';
import { Inspector } from '../features/inspector.js';
import { QueueCore } from '../queue-core.js';
import type * as handle from '../queue-handle.js';
import type { QueueHost } from '../queue-host.js';
import { answerOperation, type OperationName, serve } from '../queue-operation.js';
import { SERIES } from '../queue-storage.js';
import { IS_REPEAT } from '../repeat-check.js';
import type { QueueSettings } from '../settings/queue-settings.js';
import { locate } from './locate.js';
import { Retention } from './retention.js';
import { browseStream } from './stream-browse.js';
import { StreamLog } from './stream-log.js';
import { LOCATE_IN_STREAM } from './stream-operations.js';
import { StreamPages } from './stream-pages.js';
import type { StreamPage, StreamRead } from './stream-read.js';
import { StreamReaders } from './stream-readers.js';
import { checkStart } from './stream-start.js';

const OPERATIONS = [
  serve(LOCATE_IN_STREAM, async (stream: Stream, request) => {
    const from = checkStart(request.from);
    const { streamId, resumeOffset, firstOffset, nextOffset } = await locate(stream, from);
    return { offset: resumeOffset, firstOffset, nextOffset, streamId };
  }),
  serve(IS_REPEAT, (stream: Stream, { dedupId }) => dedupId !== undefined && stream.hasSeen(dedupId)),
];

/**
 * A stream that lives in this process. Its messages are in a log, and never in the lanes of its core, which it
 * has for what it shares with other queues: its store, its delayed messages and its deduplication.
 */
export class Stream implements handle.QueueHandle {
  readonly name: string;
  private readonly core: QueueCore;
  private readonly log: StreamLog;
  private readonly pages: StreamPages;
  private readonly readers: StreamReaders;
  private readonly retention: Retention;
  private readonly delays: Delays;
  private deduplication: Deduplication | undefined = undefined;
  private destroyed = false;

  constructor(context: BrokerContext, host: QueueHost, definition: QueueDefinition, settings: QueueSettings) {
    this.name = definition.name;
    const core = (this.core = new QueueCore(context, host, definition, settings, () => undefined));
    this.log = new StreamLog(core, () => {
      this.readers.grown();
      this.retention.grown();
    });
    this.pages = new StreamPages(core, this.log);
    this.readers = new StreamReaders(core, this.log, this.pages);
    this.retention = new Retention(core, this.log);
    this.delays = new Delays(core, ({ message }) => void this.append(message));
  }

  async open(): Promise<void> {
    await this.log.recover();
    await this.delays.recover();
    if (this.core.storage.recoveredSeries.includes(SERIES.dedupIds))
      await (this.deduplication = new Deduplication(this.core)).recover();
  }

  configure(settings: QueueSettings, paused: boolean): void {
    this.core.settings = settings;
    if (this.core.closed) return;
    this.retention.configure();
    this.deduplication?.configure();
    for (const timed of this.delays.all) timed.arm();
    this.readers.setPaused(paused);
  }

  enqueue(message: Message, directives?: handle.Directives): handle.Acceptance {
    const { core } = this;
    if (core.closed) return this.destroyed;
    // A message that the broker moves is already in the store's care, which writes the move when it can.
    if (!core.context.store.writable && directives && !directives.isMove) return this.refuse(message);
    if (directives?.dedupId === undefined) return this.admit(message, directives);
    const ids = (this.deduplication ??= new Deduplication(core));
    const verdict = ids.examine(directives.dedupId);
    if (verdict === 'no-room' && !directives.isCommitted) return this.refuse(message);
    if (verdict === 'repeat') core.trace('duplicate', message);
    return core.atomically(() => {
      if (verdict === 'new') ids.remember(true);
      return verdict === 'repeat' ? core.context.store.synced() : this.admit(message, directives);
    });
  }

  hasSeen(dedupId: string): boolean {
    return this.deduplication?.examine(dedupId) === 'repeat';
  }

  async subscribe(subscriber: handle.Subscriber): Promise<void> {
    if (this.core.closed) throw new BrokerError('NOT_FOUND', `no ${this.describe()}`);
    await this.readers.subscribe(subscriber);
  }

  unsubscribe(subscriber: handle.Subscriber): void {
    this.readers.unsubscribe(subscriber);
  }

  wake(subscriber?: handle.Subscriber): void {
    if (subscriber) this.readers.wake(subscriber);
  }

  settle(id: number, settlement: handle.Settlement): void {
    this.readers.settle(id, settlement);
  }

  readStream(request: StreamRead): Promise<StreamPage> {
    return this.readers.read(request);
  }

  async get(): Promise<never> {
    throw this.unsupported('basic.get');
  }

  async status(): Promise<handle.QueueStatus> {
    const { log, readers, delays } = this;
    return {
      ready: log.count,
      readyBytes: log.bodyBytes,
      unsettled: readers.unsettledCount,
      delayed: delays.count('delayed'),
      retrying: 0,
      consumers: readers.consumerCount,
      paused: readers.isPaused,
      busy: log.pendingSync !== undefined || readers.isReading,
      overdue: this.retention.overdue || delays.all.some(({ overdue }) => overdue),
      headAgeMs: 0,
      counters: this.core.counters,
      stream: { firstOffset: log.first.offset, nextOffset: log.syncedOffset, sizeBytes: log.sizeBytes },
    };
  }

  /** A stream never expires. */
  touch(): void {}

  async purge(): Promise<never> {
    throw this.unsupported('a purge');
  }

  async browse(request: handle.BrowseRequest): Promise<handle.BrowsedPage> {
    const { core } = this;
    const page = await (request.state === 'ready'
      ? browseStream(this.pages, request)
      : new Inspector(core, this.delays).browse(request));
    await core.context.numbers.settled();
    core.storage.refuseIfInterrupted();
    return page;
  }

  /** A delayed message has no offset yet, so it can still be cancelled or released. */
  async act(
    action: handle.MessageAction,
    selector: handle.MessageSelector,
    limit: number,
  ): Promise<handle.ActionResult> {
    if (action === 'delete' || action === 'redrive') throw this.unsupported(`the action '${action}'`);
    const result = await new Inspector(this.core, this.delays).act(action, selector, limit);
    await this.core.storage.synced({ onlyRemoved: action === 'cancel' });
    return result;
  }

  async call<Request, Answer>(operation: OperationName<Request, Answer>, request: Request): Promise<Answer> {
    this.core.storage.refuseIfClosed();
    return answerOperation(OPERATIONS, this, operation, request);
  }

  close(): void {
    const { storage, throttle } = this.core;
    for (const part of [storage, throttle, this.log, this.retention, this.deduplication, ...this.delays.all])
      part?.close();
    this.readers.close();
  }

  destroy(): Promise<void> {
    this.destroyed = true;
    this.core.host.tracer?.emptied('queue-deleted', this.name);
    this.close();
    return this.core.storage.destroy();
  }

  checkInvariants(): void {
    if (!this.core.closed) for (const part of [this.log, ...this.delays.all]) part.checkInvariants();
  }

  private admit(message: Message, directives: handle.Directives | undefined): handle.Acceptance {
    const { core } = this;
    core.counters.published++;
    if (directives && this.delays.delay(message, directives)) return core.context.store.synced();
    core.trace('enqueued', message);
    return this.append(message);
  }

  private append(message: Message): Promise<boolean> {
    this.pages.appended(message);
    return this.log.append(message);
  }

  private refuse(message: Message): false {
    this.core.trace('refused', message);
    return false;
  }

  private unsupported(what: string): BrokerError {
    return new BrokerError(
      'NOT_IMPLEMENTED',
      `${this.describe()} is a stream, which does not support ${what}`,
    );
  }

  private describe(): string {
    return describeResource('queue', this.name, this.core.definition.vhost);
  }
}
