import { errorMessage } from '../../../../../common/error-message.js';
import { BrokerError } from '../../../broker-error.js';
import { describeResource, quote } from '../../../quote.js';
import type { QueueCore } from '../../queue-core.js';
import type { StreamPage, StreamRead, StreamStart } from '../../stream/stream-read.js';
import { FOLLOW_FROM } from './follow-settings.js';
import type { FollowProblem, FollowStatus } from './follow-status.js';
import { type Position, PositionRecord } from './position-record.js';

const FLAGGED_FOR_MS = 24 * 60 * 60 * 1000;
/** A group that retention keeps passing says so this often. */
const WARNING_INTERVAL_MS = 60_000;
/** A takeover of the stream, or a deploy that makes it again, is over sooner, and is not worth a warning. */
const QUIET_FAILURE_MS = 20_000;

type TrackerView = Pick<
  QueueCore,
  'context' | 'host' | 'definition' | 'settings' | 'storage' | 'closed' | 'atomically'
>;

/** Keeps a group's position true to its stream, which retention shortens, and which may be deleted and made again. */
export class StreamTracker {
  readonly record: PositionRecord;
  /** One past the newest message that the stream is known to have. */
  endOffset = 0;
  private failure: { sinceMs: number; isLogged: boolean } | undefined = undefined;
  /** When the message at a position was stored, on the wall clock. */
  private head: { position: Position; atMs: number } | undefined = undefined;
  private warnedAtMs = -Infinity;

  constructor(
    private readonly queue: TrackerView,
    readonly stream: string,
  ) {
    this.record = new PositionRecord(queue);
  }

  get position(): Position | undefined {
    return this.record.current;
  }

  get lag(): number {
    return Math.max(this.endOffset - (this.position?.offset ?? Infinity), 0);
  }

  /** The last attempt to read the stream has failed. */
  get isFailing(): boolean {
    return this.failure !== undefined;
  }

  get isPaused(): boolean {
    return this.queue.host.findStream(this.stream)?.definition.paused === true;
  }

  get streamExists(): boolean {
    return this.queue.host.findStream(this.stream) !== undefined;
  }

  /**
   * Reads at the position, or fixes the first one. Resolves with `undefined` if the position has moved meanwhile,
   * or had to be corrected, since the page then starts elsewhere.
   */
  async read(request: Omit<StreamRead, 'from'>): Promise<StreamPage | undefined> {
    const { position } = this;
    if (!position) return this.begin().then(() => undefined);
    // The position may be at the end of a stream that was made again, and the group must not wait there.
    const isSameStream = this.queue.host.findStream(this.stream)?.definition.id === position.streamId;
    const waitMs = isSameStream ? request.waitMs : 0;
    const page = await this.ask({ ...request, waitMs, from: { offset: position.offset } });
    if (this.queue.closed) return undefined;
    if (page.streamId === this.position!.streamId) this.endOffset = Math.max(this.endOffset, page.nextOffset);
    if (position !== this.position || this.correct(position, page)) return undefined;
    if (page.headAtMs !== undefined) this.head = { position, atMs: page.headAtMs };
    return page;
  }

  /** Brings the lag and its age up to date. */
  async look(): Promise<void> {
    const knowsAge = this.head !== undefined && this.head.position === this.position;
    await this.read({ maxMessages: 0, maxBytes: 0, findsHead: !knowsAge });
  }

  locate(from: StreamStart, findsHead: boolean = false): Promise<StreamPage> {
    return this.ask({ from, maxMessages: 0, maxBytes: 0, findsHead });
  }

  advanceTo(offset: number): void {
    if (offset > this.position!.offset) this.record.save({ ...this.position!, offset });
  }

  /** Goes to what `locate` has found. `kept` is what stays of the group's troubles. */
  moveTo({ streamId, fromOffset, nextOffset }: StreamPage, kept: Partial<Position>): void {
    this.record.save({ missed: 0, ...kept, streamId, offset: fromOffset });
    this.endOffset = nextOffset;
  }

  failed(error: unknown): void {
    const nowMs = this.queue.context.clock.monotonicMs();
    const failure = (this.failure ??= { sinceMs: nowMs, isLogged: false });
    if (failure.isLogged || nowMs < failure.sinceMs + QUIET_FAILURE_MS || this.queue.closed) return;
    failure.isLogged = true;
    this.warn(`cannot read the stream ${quote(this.stream)}, and will keep trying: ${errorMessage(error)}`);
  }

  status(): FollowStatus {
    const { position, lag, head, stream } = this;
    const nowMs = this.queue.context.clock.wallMs();
    const isRecent = (atMs = -Infinity): boolean => nowMs < atMs + FLAGGED_FOR_MS;
    const problems: FollowProblem[] = [];
    if (isRecent(position?.missedAtMs)) problems.push('messages_missed');
    if (isRecent(position?.replacedAtMs)) problems.push('stream_replaced');
    if (isRecent(position?.lostAtMs)) problems.push('position_lost');
    if (this.isFailing) problems.push('stream_unavailable');
    // While the group moves, the age of a slightly earlier message stands in.
    const lagAgeMs = lag > 0 && head ? Math.max(nowMs - head.atMs, 0) : 0;
    return { stream, offset: position?.offset, lag, lagAgeMs, missed: position?.missed ?? 0, problems };
  }

  private async begin(): Promise<void> {
    const from = this.queue.settings.get(FOLLOW_FROM) ?? 'next';
    // Definitions may hold a group without its stream. All that such a stream gets comes after the group's start.
    if (typeof from === 'string' && !this.streamExists)
      return this.record.save({ streamId: '', offset: 0, missed: 0, ...this.reportIfLost(0) });
    const page = await this.locate(from);
    if (!this.position && !this.queue.closed) this.moveTo(page, this.reportIfLost(page.fromOffset));
  }

  /** A group that has stored something before, and has no position, has lost it. */
  private reportIfLost(offset: number): Pick<Position, 'lostAtMs'> {
    if (!this.queue.storage.hasPast) return {};
    this.warn(
      `has lost its position in the stream ${quote(this.stream)}, and starts anew at offset ${offset}; ` +
        'seek it to where it was',
    );
    return { lostAtMs: this.queue.context.clock.wallMs() };
  }

  private async ask(request: StreamRead): Promise<StreamPage> {
    const { host } = this.queue;
    try {
      const stream = host.findStream(this.stream);
      if (!stream) {
        this.endOffset = 0;
        throw new BrokerError('NOT_FOUND', 'there is no stream of that name');
      }
      const page = await stream.handle.readStream(request);
      this.failure = undefined;
      return page;
    } catch (error) {
      this.failed(error);
      throw error;
    }
  }

  /** Says whether the stream does not have the position, which has then been moved to where it goes on. */
  private correct(position: Position, page: StreamPage): boolean {
    const { streamId, fromOffset, nextOffset } = page;
    const nowMs = this.queue.context.clock.wallMs();
    const stream = `the stream ${quote(this.stream)}`;
    if (streamId !== position.streamId) {
      const isFirst = position.streamId === '';
      if (!isFirst) this.warn(`follows ${stream} from its start, because that was deleted and made again`);
      this.record.save({ ...position, streamId, offset: 0, ...(!isFirst && { replacedAtMs: nowMs }) });
    } else if (fromOffset < position.offset) {
      this.warn(
        `was at offset ${position.offset} of ${stream}, which now ends at ${fromOffset}, and goes on there`,
      );
      this.record.save({ ...position, offset: fromOffset, replacedAtMs: nowMs });
    } else if (fromOffset > position.offset) {
      const missed = position.missed + fromOffset - position.offset;
      this.warnOfMissed(`offsets ${position.offset} to ${fromOffset - 1} of ${stream}`, missed);
      this.record.save({ ...position, offset: fromOffset, missed, missedAtMs: nowMs });
    } else return false;
    this.endOffset = nextOffset;
    return true;
  }

  private warnOfMissed(range: string, missed: number): void {
    const nowMs = this.queue.context.clock.monotonicMs();
    if (nowMs < this.warnedAtMs + WARNING_INTERVAL_MS) return;
    this.warnedAtMs = nowMs;
    this.warn(`has missed ${range}, which retention dropped first; it has missed ${missed} messages in all`);
  }

  private warn(what: string): void {
    const { context, definition } = this.queue;
    context.log.warn(`The ${describeResource('queue', definition.name, definition.vhost)} ${what}.`);
  }
}
