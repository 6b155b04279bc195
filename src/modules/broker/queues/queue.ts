import { BrokerError } from '../broker-error.js';
import type { BrokerContext } from '../context.js';
import type { Message } from '../message/message.js';
import type { QueueDefinition } from '../ports/topology-store.js';
import { describeResource } from '../quote.js';
import { BehaviourView } from './behaviour-view.js';
import { Behaviours, FEATURES } from './behaviours.js';
import { DeadLetters } from './features/dead-letters/dead-letters.js';
import * as componentKinds from './features/components.js';
import { deduplication } from './features/deduplication/deduplication.js';
import { schedules } from './features/schedules/schedules.js';
import { Dispatcher } from './delivery/dispatcher.js';
import { Gate } from './delivery/gate.js';
import { LateSettlements } from './delivery/late-settlements.js';
import { diedOf } from './features/dead-letters/death-headers.js';
import { Entry } from './entry.js';
import { Failures } from './features/failures.js';
import { followedStream } from './features/follow/follow-settings.js';
import { type Follower, following } from './features/follow/follower.js';
import { QueueCore } from './queue-core.js';
import { Inspector } from './features/inspector.js';
import { jobs } from './features/jobs/jobs-component.js';
import { messageExpiry } from './features/message-expiry.js';
import { type ComponentKind, Components, type QueueInternals } from './queue-component.js';
import { answerOperation, type OperationName, serve } from './queue-operation.js';
import { CONSUMED, type Ending } from './message-watcher.js';
import type { QueueFeature } from './queue-feature.js';
import type {
  Acceptance,
  Ack,
  ActionResult,
  BrowsedPage,
  BrowseRequest,
  Directives,
  Fetched,
  MessageAction,
  MessageSelector,
  QueueHandle,
  QueueStatus,
  Settlement,
  Subscriber,
} from './queue-handle.js';
import type { QueueHost } from './queue-host.js';
import { IS_REPEAT } from './repeat-check.js';
import type { QueueSettings } from './settings/queue-settings.js';
import { Delays } from './features/delays/delays.js';

const COMPONENT_KINDS: readonly ComponentKind[] = Object.values(componentKinds);
const OPERATIONS = [
  ...COMPONENT_KINDS.flatMap(({ operations = [] }) => operations),
  serve(
    IS_REPEAT,
    ({ components }: QueueInternals, { dedupId, job }) =>
      (job !== undefined && components.find(jobs)?.examine(job) === 'repeat') ||
      (dedupId !== undefined && components.find(deduplication)?.examine(dedupId) === 'repeat'),
  ),
];
const WITHDRAWN: Settlement = { outcome: 'ack' };

/** A queue that lives in this process. It joins its parts to one another, and decides little itself. */
export class Queue implements QueueHandle {
  readonly name: string;
  private readonly core: QueueCore;
  private readonly delays: Delays;
  private readonly deadLetters: DeadLetters;
  private readonly failures: Failures;
  private readonly behaviours: Behaviours;
  private readonly gate: Gate;
  private readonly dispatcher: Dispatcher;
  private readonly components = new Components(() => this.internals());
  private readonly follower: Follower | undefined = undefined;
  private destroyed = false;

  constructor(
    context: BrokerContext,
    host: QueueHost,
    definition: QueueDefinition,
    settings: QueueSettings,
    features: readonly QueueFeature[] = FEATURES,
  ) {
    this.name = definition.name;
    this.core = new QueueCore(context, host, definition, settings, () => this.dispatcher.pump());
    this.delays = new Delays(this.core, (entry) => this.dispatcher.offer(entry));
    const deadLetters = (this.deadLetters = new DeadLetters(this.core, this.delays));
    this.failures = new Failures(this.core, this.delays, deadLetters);
    this.behaviours = new Behaviours(features, () => new BehaviourView(this.core, this.gate, deadLetters));
    this.gate = new Gate(this.core, this.behaviours, this.failures);
    this.dispatcher = new Dispatcher(this.core, this.gate, this.behaviours, this.failures, deadLetters);
    if (followedStream(definition) !== undefined)
      this.core.source = this.follower = this.components.of(following);
  }

  async open(): Promise<void> {
    const { core } = this;
    // This reads a whole backlog, so the broker does not wait for it, and the queue takes publishes meanwhile.
    if (core.lanes.isRecovering) void core.exclusively(() => core.lanes.recover());
    await this.core.ttls.recover();
    await this.delays.recover();
    await this.components.recover(COMPONENT_KINDS, this.core.storage.recoveredSeries);
  }

  configure(settings: QueueSettings, paused: boolean): void {
    this.core.settings = settings;
    this.gate.paused = paused;
    if (this.core.closed) return;
    this.core.ttls.configure(settings);
    if (this.core.ttls.limitsAny) this.behaviours.start(messageExpiry);
    this.behaviours.configure(settings);
    if (this.core.limits || settings.limits.length > 0) this.core.deliveryLimits().configure(settings.limits);
    this.touch();
    this.components.configure();
    for (const timed of this.delays.all) timed.arm();
    this.dispatcher.pump();
  }

  enqueue(message: Message, directives?: Directives): Acceptance {
    const { context, storage, closed } = this.core;
    // A deleted queue drops the message, as if it had never been bound. A broker that is stopping refuses it.
    if (closed) return this.destroyed;
    const durable = storage.isDurable(message);
    // While writes fail, only a client's publish is refused. A message that the broker moves is already in the
    // store's care, which writes the move when it can.
    if (durable && !context.store.writable && directives && !directives.isMove) return this.refuse(message);
    if (directives?.needsRoom && this.behaviours.isFullFor(message)) return false;
    const verdict = directives?.job && this.components.of(jobs).examine(directives.job);
    if (verdict === 'repeat') return this.dropRepeat(message);
    if (verdict === 'refused' && !directives!.isCommitted) return this.refuse(message);
    if (directives?.dedupId !== undefined) return this.admitOnce(message, directives, directives.dedupId);
    const admitted = this.core.watchers
      ? this.admitAtomically(message, directives)
      : this.admit(message, directives);
    if (!admitted) return this.refuse(message);
    return durable ? context.store.synced() : true;
  }

  async subscribe(subscriber: Subscriber): Promise<void> {
    const { consumers, definition, settings, closed } = this.core;
    const queue = describeResource('queue', definition.name, definition.vhost);
    if (closed) throw new BrokerError('NOT_FOUND', `no ${queue}`);
    if (settings.type.allowsExclusiveConsumers && !consumers.admits(subscriber))
      throw new BrokerError('ACCESS_REFUSED', `${queue} in exclusive use`);
    const { limits } = subscriber.options;
    if (limits) this.core.deliveryLimits().addConsumer(limits);
    consumers.add(subscriber);
  }

  unsubscribe(subscriber: Subscriber): void {
    const { consumers, definition, host } = this.core;
    if (!consumers.remove(subscriber)) return;
    if (subscriber.options.limits) this.core.limits!.removeConsumer(subscriber.options.limits);
    if (definition.autoDelete && consumers.count === 0)
      host.retireQueue(definition.name, definition.id, 'last-consumer');
    this.touch();
  }

  wake(subscriber?: Subscriber): void {
    if (subscriber) this.core.consumers.wake(subscriber);
    this.dispatcher.pump();
  }

  settle(id: number, settlement: Settlement): void {
    const { core } = this;
    const isAck = settlement.outcome === 'ack';
    const paged = core.unsettled.paged(id);
    if (!paged && (isAck || !settlement.inBulk)) return this.settleNow(id, settlement);
    if (paged && (isAck || this.failures.onlyDrops(settlement, paged.subscriber))) {
      if (isAck) core.counters.acked++;
      core.unsettled.takePaged(id);
      return core.discardPaged(paged, isAck ? consumedWith(settlement) : diedOf('rejected'));
    }
    core.late ??= new LateSettlements(core, (each, how) => this.settleNow(each, how));
    if (core.unsettled.has(id)) core.late.add(id, settlement);
  }

  get(): Promise<Fetched | undefined> {
    this.touch();
    return (this.follower ?? this.dispatcher).get();
  }

  async readStream(): Promise<never> {
    const { name, vhost } = this.core.definition;
    throw new BrokerError('PRECONDITION_FAILED', `${describeResource('queue', name, vhost)} is no stream`);
  }

  async status(): Promise<QueueStatus> {
    const { follower } = this;
    if (follower) await follower.look();
    const { readyCount, readyBytes, unsettled, consumers, lanes, counters, context, late } = this.core;
    // While limits hold every key back no message is next, but the backlog still ages.
    const head = (lanes.next() ?? lanes.oldest())?.head();
    const scheduled = this.components.find(schedules);
    return {
      ready: readyCount + (late?.returningCount ?? 0),
      readyBytes,
      unsettled: unsettled.size - (late?.returningCount ?? 0),
      delayed: this.delays.count('delayed'),
      retrying: this.delays.count('retrying'),
      consumers: consumers.count,
      paused: this.gate.paused,
      busy: this.dispatcher.hasWork || this.components.find(jobs)?.isBusy || follower?.isCopying === true,
      overdue: scheduled?.overdue === true || this.delays.all.some(({ overdue }) => overdue),
      headAgeMs: head ? Math.max(context.time.nowMs() - head.enqueuedAtMs, 0) : 0,
      counters,
      heldBy: this.core.limits?.heldBy(),
      fairKeys: lanes.keys?.figures,
      jobs: this.components.find(jobs)?.counts,
      following: follower?.status(),
      ...(scheduled && { schedules: scheduled.figures }),
    };
  }

  touch(): void {
    this.behaviours.used();
  }

  purge(): Promise<number> {
    return this.follower ? this.follower.purge() : this.discardWaiting();
  }

  async browse(request: BrowseRequest): Promise<BrowsedPage> {
    const page = await new Inspector(this.core, this.delays).browse(request);
    // After a burst, a number may be ahead of the stored bound, and a crash would then let it be given again.
    await this.core.context.numbers.settled();
    this.core.storage.refuseIfInterrupted();
    return page;
  }

  async act(action: MessageAction, selector: MessageSelector, limit: number): Promise<ActionResult> {
    const result = await new Inspector(this.core, this.delays).act(action, selector, limit);
    await this.core.storage.synced({ onlyRemoved: action !== 'release' && action !== 'redrive' });
    return result;
  }

  async call<Request, Answer>(operation: OperationName<Request, Answer>, request: Request): Promise<Answer> {
    this.core.storage.refuseIfClosed();
    return answerOperation(OPERATIONS, this.internals(), operation, request);
  }

  close(): void {
    const { core } = this;
    core.storage.close();
    core.unsettled.close();
    core.keys?.forget();
    this.components.close(this.destroyed);
    for (const part of [this.dispatcher, this.failures, core.throttle, this.behaviours, ...this.delays.all])
      part?.close();
    core.limits?.close();
    core.lanes.close();
    core.consumers.close();
  }

  destroy(): Promise<void> {
    this.destroyed = true;
    this.core.host.tracer?.emptied('queue-deleted', this.name);
    this.close();
    return this.core.storage.destroy();
  }

  checkInvariants(): void {
    if (this.core.closed) return;
    this.core.checkInvariants();
    this.components.checkInvariants();
    for (const timed of this.delays.all) timed.checkInvariants();
  }

  private internals(): QueueInternals {
    const { core, delays, deadLetters, dispatcher, components } = this;
    return {
      core,
      delays,
      deadLetters,
      dispatcher,
      components,
      enqueue: this.enqueue.bind(this),
      discardWaiting: this.discardWaiting.bind(this),
    };
  }

  private async discardWaiting(alongside?: () => void): Promise<number> {
    const { core, delays } = this;
    // What was requeued before the purge must be back in line, to go with the rest.
    if (core.late?.done) await core.late.untilDoneOrStuck();
    const count = await core.exclusively(async () => {
      if (core.closed) return 0;
      const waiting = core.readyCount + delays.count('delayed') + delays.count('retrying');
      const spared = core.unsettled.bySeries();
      core.atomically(() => {
        alongside?.();
        core.lanes.clear(spared, !!core.keys?.parkedCount);
        core.limits?.purged();
        for (const timed of delays.all) timed.clear();
        core.keys?.clear(core.unsettled.unpacked());
        core.watchers?.purged();
      });
      core.host.tracer?.emptied('purged', this.name);
      core.pump();
      return waiting;
    });
    await core.storage.synced({ onlyRemoved: !alongside });
    return count;
  }

  private settleNow(id: number, given: Settlement): void {
    const { core } = this;
    const settlement = core.withdrawnIds?.has(id) ? WITHDRAWN : given;
    const isWatched = core.host.tracer !== undefined || this.behaviours.watchesSettlements;
    if (settlement.outcome === 'ack' && !isWatched && !core.watchers && core.unsettled.discardPacked(id)) {
      core.counters.acked++;
      return;
    }
    const entry = core.unsettled.take(id);
    if (!entry) return;
    if (isWatched) this.behaviours.settled(entry, settlement);
    const isolated =
      entry.suspectedPoison && !!entry.subscriber && core.consumers.endIsolation(entry.subscriber);
    if (settlement.outcome === 'ack') {
      core.counters.acked++;
      core.trace('acked', entry.message);
      core.discard(entry, consumedWith(settlement));
    } else if (settlement.outcome === 'abandon') this.failures.abandoned(entry, settlement, isolated);
    else this.failures.refused(entry, settlement);
  }

  private admitAtomically(message: Message, directives: Directives | undefined): boolean {
    return this.core.atomically(() => this.admit(message, directives));
  }

  private admit(message: Message, directives: Directives | undefined, accepted?: () => void): boolean {
    const { core, dispatcher } = this;
    if (!directives?.isCommitted && (core.lanes.keys?.refuses(message) || this.behaviours.refuses(message)))
      return false;
    accepted?.();
    core.counters.published++;
    this.behaviours.accepted(message);
    if (directives && this.delays.delay(message, directives)) return true;
    const lane = core.lanes.numberFor(message);
    const readyAtMs = core.ttls.readyAtMs();
    const entry = new Entry(core.nextId(), message, readyAtMs, lane);
    core.trace('enqueued', message);
    core.persist(entry);
    core.watchers?.admitted(entry, 'ready', directives);
    const isBehind = this.deadLetters.awaitsTurn;
    dispatcher.offer(entry);
    if (isBehind && directives) this.keepUpWith(message);
    return true;
  }

  private keepUpWith(message: Message): void {
    if (!this.core.throttle.wait) this.deadLetters.keepUpWith(message, () => void this.behaviours.drop());
  }

  private admitOnce(message: Message, directives: Directives, dedupId: string): Acceptance {
    const { core } = this;
    const { store } = core.context;
    const ids = this.components.of(deduplication);
    const verdict = ids.examine(dedupId);
    if (verdict === 'repeat') return this.dropRepeat(message);
    const durable = core.storage.isDurable(message);
    const remember = verdict === 'new' ? (): void => ids.remember(durable) : undefined;
    const admit = (): boolean => this.admit(message, directives, remember);
    if ((!remember && !directives.isCommitted) || !core.atomically(admit)) return this.refuse(message);
    return durable ? store.synced() : true;
  }

  /** Even a transient repeat waits, since its original may be on its way to the disk. */
  private dropRepeat(message: Message): Acceptance {
    this.core.trace('duplicate', message);
    return this.core.context.store.synced();
  }

  private refuse(message: Message): false {
    this.core.trace('refused', message);
    return false;
  }
}

function consumedWith({ result }: Ack): Ending {
  return result === undefined ? CONSUMED : { kind: 'consumed', result };
}
