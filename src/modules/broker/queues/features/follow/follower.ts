import { isDeepStrictEqual } from 'node:util';
import type { Timer } from '../../../../../common/clock.js';
import { Deferred } from '../../../../../common/deferred.js';
import { errorMessage } from '../../../../../common/error-message.js';
import { atMost, repeat } from '../../../../../common/timers.js';
import { BrokerError, preconditionFailed } from '../../../broker-error.js';
import type { Message } from '../../../message/message.js';
import type { ReadLimit } from '../../../ports/message-store.js';
import { describeResource, quote } from '../../../quote.js';
import { MoveThrottle } from '../../move-throttle.js';
import type { ComponentKind, QueueComponent, QueueInternals } from '../../queue-component.js';
import type { Directives, Fetched } from '../../queue-handle.js';
import { serve } from '../../queue-operation.js';
import { SERIES } from '../../queue-storage.js';
import type { StreamPage, StreamSelection, StreamStart } from '../../stream/stream-read.js';
import { queuesSinceRejection } from '../dead-letters/death-headers.js';
import { deathsOf, historyAuthor } from '../dead-letters/death-history.js';
import { CopyWindow } from './copy-window.js';
import { DirectMessages } from './direct-messages.js';
import { PREVIEW_SEEK, SEEK, START_FOLLOWING } from './follow-operations.js';
import { FOLLOW_FILTER, FOLLOW_KEYS, followedStream } from './follow-settings.js';
import type { FollowStatus, SeekPreview, SeekResult } from './follow-status.js';
import { StreamTracker } from './stream-tracker.js';

/** A read at the end of the stream waits this long for a message. */
const POLL_MS = 10_000;
const RETRY_MS = 500;
/** A group whose window is full reads nothing, so it looks this often whether retention has passed it. */
const CHECK_MS = 10_000;
/** A status gives the last known lag if the stream takes longer. Another node waits twice as long for the status. */
const LOOK_WAIT_MS = 500;
/** As with any queue, a `basic.get` is answered as empty after this long. */
const MAX_GET_WAIT_MS = 5000;
/** The stream has accepted the message, so the group may not refuse its copy. */
const COPY: Directives = { isMove: true, isCommitted: true };

/** `x-follow` makes a queue a consumer group, which copies the messages of a stream as its consumers need them. */
export const following: ComponentKind<Follower> = {
  series: [SERIES.followPosition],
  create: (queue) => new Follower(queue),
  operations: [
    serve(START_FOLLOWING, (queue: QueueInternals) => followerOf(queue).start()),
    serve(SEEK, (queue: QueueInternals, { from }) => followerOf(queue).seek(from)),
    serve(PREVIEW_SEEK, (queue: QueueInternals, { from }) => followerOf(queue).previewSeek(from)),
  ],
};

function followerOf({ components, core: { definition } }: QueueInternals): Follower {
  const follower = components.find(following);
  if (follower) return follower;
  throw preconditionFailed(
    `${describeResource('queue', definition.name, definition.vhost)} follows no stream`,
  );
}

/** Fills a queue from a stream. The copies and the position past them are one atomic change. */
export class Follower implements QueueComponent {
  private readonly tracker: StreamTracker;
  private readonly window: CopyWindow;
  /** It is not the queue's own, whose wait would also hold up the delivery of what is copied already. */
  private readonly throttle: MoveThrottle;
  private selection: StreamSelection | undefined = undefined;
  /** The read that is under way, or the pause after it. One that is no longer named here has been given up. */
  private attempt: object | undefined = undefined;
  private attemptEnded: Deferred<void> | undefined = undefined;
  /** While a look at the stream is overdue, no other waits for it. */
  private overdueLook: Promise<void> | undefined = undefined;
  /** It is set from the queue's start on. */
  private checks: Timer | undefined = undefined;
  private isStartStored = false;

  constructor(private readonly queue: QueueInternals) {
    this.tracker = new StreamTracker(queue.core, followedStream(queue.core.definition)!);
    this.window = new CopyWindow(queue);
    this.throttle = new MoveThrottle(queue.core.context, () => this.refill());
  }

  /** The stream has messages for which there is room. */
  get isCopying(): boolean {
    return this.tracker.lag > 0 && !this.tracker.isFailing && !this.tracker.isPaused && !!this.window.room();
  }

  async recover(): Promise<void> {
    await this.tracker.record.recover();
    this.isStartStored = this.tracker.position !== undefined;
  }

  configure(): void {
    const { settings, context } = this.queue.core;
    const [keys, filter] = [settings.get(FOLLOW_KEYS), settings.get(FOLLOW_FILTER)];
    const selection = keys || filter !== undefined ? { keys, filter } : undefined;
    // What a selection passes over leaves no other trace, and a seek needs the offset to get it back.
    if (this.checks && this.tracker.position && !isDeepStrictEqual(selection, this.selection))
      this.log(`has a new selection from offset ${this.tracker.position.offset} on`);
    this.selection = selection;
    this.window.configure();
    this.checks ??= repeat(context.clock, CHECK_MS, () => this.attempt ?? void this.look());
    this.readAnew();
  }

  close(): void {
    this.checks?.cancel();
    this.throttle.close();
    this.endAttempt();
  }

  /** Begins a read, if it is time for one. The dispatcher calls it whenever it has done what it can. */
  refill(): void {
    const { core } = this.queue;
    if (this.attempt || !this.checks || core.closed) return;
    const room = this.window.room();
    if (!room) return;
    // A read may wait for long, so the throttle only hears of what it has brought.
    if (!this.throttle.wait) this.read(room);
    else if (core.readyCount === 0 && core.hasConsumers()) this.throttle.hurry();
  }

  /** A later declaration needs no write, so that consumers can still boot while the disk is full. */
  async start(): Promise<null> {
    if (this.isStartStored) return null;
    if (!this.tracker.position) await this.needingStream(this.tracker.look());
    await this.queue.core.storage.synced({ onlyRemoved: false });
    this.isStartStored = true;
    return null;
  }

  /** It also ends the flags of earlier trouble, since an operator has dealt with that. */
  async seek(from: StreamStart): Promise<SeekResult> {
    const { tracker } = this;
    const { core } = this.queue;
    const direct = new DirectMessages(this.queue);
    core.watch(direct);
    try {
      await direct.search();
      const page = await this.needingStream(tracker.locate(from));
      let before: number | undefined;
      const discarded = await this.discardWaiting(() => {
        direct.refuseIfFound();
        before = tracker.position?.offset;
        tracker.moveTo(page, { missed: tracker.position?.missed ?? 0 });
      });
      const offset = page.fromOffset;
      this.log(`was moved from offset ${before ?? 'none'} to ${offset}, which discarded ${discarded} copies`);
      return { offset, discarded };
    } finally {
      core.unwatch(direct);
    }
  }

  /** Changes nothing, and is refused whenever the seek would be. The group goes on meanwhile. */
  async previewSeek(from: StreamStart): Promise<SeekPreview> {
    const { tracker } = this;
    await this.needingStream(tracker.look());
    const { fromOffset: offset, headAtMs: storedAtMs } = await this.needingStream(tracker.locate(from, true));
    const current = tracker.position?.offset ?? offset;
    let [replayed, skipped, discarded] = [Math.max(current - offset, 0), Math.max(offset - current, 0), 0];
    const direct = new DirectMessages(this.queue);
    // A waiting copy is behind the position, but has yet to be handled.
    await direct.search((waiting) => {
      discarded++;
      if (waiting >= current) return;
      if (waiting < offset) skipped++;
      else if (replayed > 0) replayed--;
    });
    direct.refuseIfFound();
    return { offset, storedAtMs, replayed, skipped, discarded, isExact: this.selection === undefined };
  }

  /** The lag is a part of the queue's backlog, so it goes too, and is counted. */
  async purge(): Promise<number> {
    const { tracker } = this;
    if (!tracker.streamExists) return this.discardWaiting(() => undefined);
    // A stream that was made again, or has passed the group, must be noticed before the position changes.
    await this.needingStream(tracker.look());
    const page = await this.needingStream(tracker.locate('next'));
    let skipped = 0;
    const discarded = await this.discardWaiting(() => {
      if (tracker.position?.streamId !== page.streamId) return;
      skipped = Math.max(page.fromOffset - tracker.position.offset, 0);
      tracker.advanceTo(page.fromOffset);
    });
    return discarded + skipped;
  }

  /** Answers as empty only once the group has been through all that the stream had when it was asked. */
  async get(): Promise<Fetched | undefined> {
    const { tracker, queue } = this;
    const { clock } = queue.core.context;
    const untilMs = clock.monotonicMs() + MAX_GET_WAIT_MS;
    let fetched = await queue.dispatcher.get();
    if (fetched) return fetched;
    await this.look();
    for (const { endOffset } = tracker; ;) {
      const { position } = tracker;
      fetched = await queue.dispatcher.get();
      const leftMs = untilMs - clock.monotonicMs();
      if (fetched || !position || position.offset >= endOffset || leftMs <= 0) return fetched;
      if (position !== tracker.position) continue;
      if (!this.isCopying || queue.core.closed) return undefined;
      await atMost(clock, leftMs, (this.attemptEnded ??= new Deferred()).promise);
    }
  }

  /** Asks the stream how far it reaches. It never rejects, and waits only briefly. */
  async look(): Promise<void> {
    const { tracker } = this;
    const { core } = this.queue;
    if (!this.checks || core.closed || this.overdueLook) return;
    const { position, isFailing } = tracker;
    let isOver = false;
    const looking = tracker
      .look()
      .catch(() => undefined)
      .then(() => {
        isOver = true;
        if (this.overdueLook === looking) this.overdueLook = undefined;
        const isNews = isFailing || position?.streamId !== tracker.position?.streamId;
        if (isNews && !tracker.isFailing) this.readAnew();
        else this.refill();
      });
    await atMost(core.context.clock, LOOK_WAIT_MS, looking);
    if (isOver) return;
    this.overdueLook = looking;
    tracker.failed(new Error('it does not answer'));
  }

  status(): FollowStatus {
    const status = this.tracker.status();
    const isBlocked = status.lag > 0 && this.window.isBlocked;
    return isBlocked ? { ...status, problems: [...status.problems, 'copies_blocked'] } : status;
  }

  private read({ messages: maxMessages, bytes: maxBytes }: ReadLimit): void {
    const { tracker } = this;
    const { clock } = this.queue.core.context;
    const { position } = tracker;
    const attempt = (this.attempt = {});
    const next = (): void => {
      if (this.attempt === attempt) this.readAnew();
    };
    tracker.read({ maxMessages, maxBytes, waitMs: POLL_MS, select: this.selection }).then(
      (page) => {
        if (page && this.attempt === attempt && position === tracker.position) this.copy(page);
        // A long stretch without a selected message must not keep the event loop to itself.
        clock.defer(next);
      },
      () => clock.setTimer(RETRY_MS, next),
    );
  }

  /** Gives up the read that is under way, which may wait at a position or with a selection that no longer holds. */
  private readAnew(): void {
    this.endAttempt();
    this.refill();
  }

  private endAttempt(): void {
    this.attemptEnded?.resolve();
    this.attempt = this.attemptEnded = undefined;
  }

  private copy({ messages, fromOffset, resumeOffset }: StreamPage): void {
    const { queue, tracker } = this;
    if (messages.length === 0) this.window.passedOver(resumeOffset - fromOffset);
    queue.core.atomically(() => {
      for (const { offset, message } of messages) {
        if (this.hasDiedHere(message)) continue;
        if (!this.window.admits(message)) return tracker.advanceTo(offset);
        void queue.enqueue(message, COPY);
        this.throttle.moved(message);
      }
      tracker.advanceTo(resumeOffset);
    });
  }

  /** A group may dead-letter to its own stream. Taking such a message again would be a cycle with no consumer in it. */
  private hasDiedHere(message: Message): boolean {
    if (message.brokerHeader('x-death') === undefined) return false;
    const headers = message.headers();
    // A dead letter that a client has published again is meant to be handled.
    if (historyAuthor(headers) === 'client') return false;
    return queuesSinceRejection(deathsOf(headers)).has(this.queue.core.definition.name);
  }

  private log(what: string): void {
    const { context, definition } = this.queue.core;
    context.log.log(`The ${describeResource('queue', definition.name, definition.vhost)} ${what}.`);
  }

  private discardWaiting(move: () => void): Promise<number> {
    return this.queue.discardWaiting(() => {
      move();
      this.endAttempt();
    });
  }

  /** A request cannot wait for the stream as the copying does, so it is refused. */
  private async needingStream<Result>(work: Promise<Result>): Promise<Result> {
    try {
      return await work;
    } catch (error) {
      const { name, vhost } = this.queue.core.definition;
      const subject = `${describeResource('queue', name, vhost)} cannot read the stream ${quote(this.tracker.stream)}`;
      const code = this.tracker.streamExists ? 'RESOURCE_ERROR' : 'PRECONDITION_FAILED';
      throw new BrokerError(code, `${subject}: ${errorMessage(error)}`);
    }
  }
}
