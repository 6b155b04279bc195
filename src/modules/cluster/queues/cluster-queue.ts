import type { Clock } from '../../../common/clock.js';
import { atMost, pause } from '../../../common/timers.js';
import { BrokerError } from '../../broker/broker-error.js';
import type { BrokerContext } from '../../broker/context.js';
import { Counters } from '../../broker/counters.js';
import type { Message } from '../../broker/message/message.js';
import type { QueueDefinition } from '../../broker/ports/topology-store.js';
import type {
  Acceptance,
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
} from '../../broker/queues/queue-handle.js';
import type { QueueHost } from '../../broker/queues/queue-host.js';
import type { OperationName } from '../../broker/queues/queue-operation.js';
import type { QueueSettings } from '../../broker/queues/settings/queue-settings.js';
import { offsetOf } from '../../broker/queues/stream/offset-header.js';
import type { StreamPage, StreamRead, StreamStart } from '../../broker/queues/stream/stream-read.js';
import { describeResource } from '../../broker/quote.js';
import { SlidingMap } from '../../../common/sliding-map.js';
import { UnreachableError } from '../links/peer.js';
import { weightOf } from '../links/protocol.js';
import type { CommitEndpoint } from '../transactions/commit-endpoint.js';
import type { QueueEndpoint } from './queue-endpoint.js';
import { PendingOperations } from './pending-operations.js';
import { staleAnswerRefusal } from './stale-answers.js';

/** An operation waits this long for an owner, which is longer than a takeover needs. */
const WAIT_MS = 15_000;
/** This is short, because declarations ask for a status, and so do edits that hold the topology's lock. */
const STATUS_WAIT_MS = 2000;
const RETRY_MS = 100;

/** How a queue finds its owner. */
export interface Locator {
  /** Tries once to reach the owner. `onEnd` is called when the endpoint stops working. */
  connect(queue: ClusterQueue, onEnd: (endpoint: QueueEndpoint) => void): Promise<QueueEndpoint>;
  /** Whether its messages are on a node that is down, so that there is no takeover to wait for. */
  isDown(queue: ClusterQueue): boolean;
  /** Resolves once its owner knows which nodes have left, or cannot be asked. */
  refreshOwner(queue: ClusterQueue): Promise<void>;
  /** Resolves with `undefined` if a node does not answer. */
  isConsumedElsewhere(queue: ClusterQueue): Promise<boolean | undefined>;
  /** Resolves when this node is sure of its lease again; `undefined` if it is now. */
  untilLeased(): Promise<void> | undefined;
  /** The queue must be open on this node. */
  participantOf(queue: ClusterQueue): CommitEndpoint;
  configured(queue: ClusterQueue): void;
  congested(queue: ClusterQueue, active: boolean): void;
}

/** A queue as every node's clients see it: a handle that outlives its owners. */
export class ClusterQueue implements QueueHandle {
  readonly name: string;
  paused = true;
  endpoint: QueueEndpoint | undefined = undefined;
  private state: 'open' | 'closed' | 'deleted' = 'open';
  private connecting = false;
  private readonly waiting: PendingOperations;
  private readonly relays = new Map<Subscriber, { relay: Subscriber; joined: boolean }>();
  /** A new owner may give an id to another message, so deliveries get numbers that end with the endpoint. */
  private readonly ownerIds = new SlidingMap<number>();
  private lastDeliveryId = 0;

  constructor(
    private readonly locator: Locator,
    private readonly clock: Clock,
    readonly context: BrokerContext,
    readonly host: QueueHost,
    readonly definition: QueueDefinition,
    public settings: QueueSettings,
  ) {
    this.name = definition.name;
    this.waiting = new PendingOperations(clock, (active) => locator.congested(this, active));
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  get isDeleted(): boolean {
    return this.state === 'deleted';
  }

  get isHere(): boolean {
    return this.endpoint !== undefined && !this.endpoint.isRemote;
  }

  /** Whether clients of this node consume from it, or wait to. */
  get isConsumedHere(): boolean {
    return this.relays.size > 0;
  }

  enqueue(message: Message, directives?: Directives): Acceptance {
    if (directives?.heldBy) return directives.heldBy.hold(this, message, directives);
    if (this.endpoint) return this.endpoint.enqueue(message, directives);
    message.retain();
    return this.use((queue) => queue.enqueue(message, directives), WAIT_MS, weightOf(message)).catch(
      () => this.state === 'deleted',
    );
  }

  async subscribe(subscriber: Subscriber): Promise<void> {
    const entry = { relay: this.relayFor(subscriber), joined: false };
    this.relays.set(subscriber, entry);
    const join = (): Promise<void> =>
      this.use((queue) => {
        entry.joined = this.relays.has(subscriber);
        return entry.joined ? queue.subscribe(entry.relay) : undefined;
      });
    try {
      const { stream } = entry.relay.options;
      if (stream) stream.from = await this.fixStart(stream.from);
      await join().catch(async (error: unknown) => {
        if (!(error instanceof BrokerError && error.code === 'ACCESS_REFUSED')) throw error;
        // The refusal may be due to a consumer on a node that was just dropped, which the owner has yet to learn.
        entry.joined = false;
        await this.locator.refreshOwner(this);
        await join();
      });
    } catch (error) {
      // The consumer stays, and is subscribed at the next owner.
      if (entry.joined && error instanceof UnreachableError) return;
      this.unsubscribe(subscriber);
      throw error;
    }
  }

  unsubscribe(subscriber: Subscriber): void {
    const entry = this.relays.get(subscriber);
    this.relays.delete(subscriber);
    if (entry) this.endpoint?.unsubscribe(entry.relay);
  }

  wake(subscriber?: Subscriber): void {
    this.endpoint?.wake(subscriber && this.relays.get(subscriber)?.relay);
  }

  settle(deliveryId: number, settlement: Settlement): void {
    const id = this.ownerIds.take(deliveryId);
    if (id !== undefined) this.endpoint?.settle(id, settlement);
  }

  /** The queue's own number for a delivery, unless that has gone back to the queue with its owner or its link. */
  ownerIdOf(deliveryId: number): number | undefined {
    return this.ownerIds.get(deliveryId);
  }

  withOwner<Result>(action: (owner: CommitEndpoint) => Promise<Result>): Promise<Result> {
    return this.use(async (endpoint) => action(endpoint.commits ?? this.locator.participantOf(this)));
  }

  get(): Promise<Fetched | undefined> {
    return this.use(async (queue) => {
      const fetched = await queue.get();
      return (
        fetched && {
          ...fetched,
          sequence: fetched.id,
          id: queue === this.endpoint ? this.deliveryIdFor(fetched.id) : ++this.lastDeliveryId,
        }
      );
    });
  }

  /** A stream that may have a new owner is not read here, since its end could lie before the reader's start. */
  readStream(request: StreamRead): Promise<StreamPage> {
    return this.use((queue) => {
      const renewal = queue.isRemote ? undefined : this.locator.untilLeased();
      return renewal ? renewal.then(() => this.readStream(request)) : queue.readStream(request);
    });
  }

  async status(): Promise<QueueStatus> {
    if (this.isHere) return this.endpoint!.status();
    const asked = this.use((queue) => queue.status(), STATUS_WAIT_MS);
    // A link that has gone silent is closed only later.
    const status = await atMost(this.clock, STATUS_WAIT_MS, asked).catch(() => undefined);
    return (
      status ?? {
        ready: 0,
        readyBytes: 0,
        unsettled: 0,
        delayed: 0,
        retrying: 0,
        consumers: 0,
        headAgeMs: 0,
        paused: this.paused,
        busy: false,
        overdue: false,
        counters: new Counters(),
        unavailable: true,
      }
    );
  }

  async isConsumed(): Promise<boolean | undefined> {
    const elsewhere = !this.definition.exclusive && (await this.locator.isConsumedElsewhere(this));
    return this.isConsumedHere || elsewhere;
  }

  touch(): void {
    if (this.settings.expiresMs < Infinity) this.use((queue) => queue.touch()).catch(() => undefined);
  }

  purge(): Promise<number> {
    return this.use((queue) => queue.purge());
  }

  browse(request: BrowseRequest): Promise<BrowsedPage> {
    return this.use((queue) => queue.browse(request));
  }

  act(action: MessageAction, selector: MessageSelector, limit: number): Promise<ActionResult> {
    return this.use((queue) => queue.act(action, selector, limit));
  }

  async call<Request, Answer>(operation: OperationName<Request, Answer>, request: Request): Promise<Answer> {
    try {
      return await this.use((queue) => {
        const refusal = queue.isRemote ? undefined : staleAnswerRefusal(operation.name, this.locator);
        return refusal ?? queue.call(operation, request);
      });
    } catch (error) {
      // A caller has to tell a queue that is gone from one that is worth asking again.
      const isPassing = error instanceof UnreachableError && !this.isDeleted;
      throw isPassing ? new BrokerError('RESOURCE_ERROR', error.message) : error;
    }
  }

  configure(settings: QueueSettings, paused: boolean): void {
    [this.settings, this.paused] = [settings, paused];
    this.locator.configured(this);
  }

  /** Its owner opens it in the background, so that one long recovery holds up nothing else. */
  async open(): Promise<void> {}

  /** The owner discards the messages when it hears that the definition is gone. */
  async destroy(): Promise<void> {}

  close(state: 'closed' | 'deleted' = 'closed'): void {
    if (!this.isOpen) return;
    this.state = state;
    this.endpoint = undefined;
    this.waiting.fail();
    for (const [subscriber, { joined }] of this.relays) if (joined) subscriber.cancelled();
    this.relays.clear();
  }

  /** Looks for the owner at least once, and then for as long as anyone waits. */
  async connect(): Promise<void> {
    if (this.connecting || this.endpoint) return;
    this.connecting = true;
    while (this.isOpen) {
      let over = false;
      const onEnd = (ended: QueueEndpoint): void => {
        over = true;
        this.disconnect(ended);
      };
      const endpoint = await this.locator.connect(this, onEnd).catch(() => undefined);
      if (endpoint && this.isOpen && !over) {
        this.connecting = false;
        return this.resume(endpoint);
      }
      if (this.locator.isDown(this)) this.waiting.fail();
      if (this.waiting.isEmpty && this.relays.size === 0) break;
      await pause(this.clock, RETRY_MS);
    }
    this.connecting = false;
  }

  private resume(endpoint: QueueEndpoint): void {
    this.endpoint = endpoint;
    for (const [subscriber, { relay, joined }] of this.relays) {
      if (!joined) continue;
      endpoint.subscribe(relay).then(
        () => this.wake(subscriber),
        (error: unknown) => {
          if (error instanceof UnreachableError || !this.relays.has(subscriber)) return;
          this.unsubscribe(subscriber);
          subscriber.cancelled();
        },
      );
    }
    this.waiting.runAll(endpoint);
  }

  private disconnect(ended: QueueEndpoint): void {
    if (ended !== this.endpoint) return;
    this.endpoint = undefined;
    this.ownerIds.clear();
    if (this.relays.size > 0) void this.connect();
  }

  private async use<Result>(
    action: (queue: QueueEndpoint) => Promise<Result> | Result,
    limitMs: number = WAIT_MS,
    bytes: number = 0,
  ): Promise<Result> {
    if (this.endpoint) return action(this.endpoint);
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(this.unavailable());
      if (!this.isOpen || this.locator.isDown(this)) return fail();
      this.waiting.add({ bytes, run: (queue) => resolve(action(queue)), fail }, limitMs);
      void this.connect();
    });
  }

  private unavailable(): UnreachableError {
    const queue = describeResource('queue', this.name, this.definition.vhost);
    return new UnreachableError(
      this.state === 'deleted' ? `no ${queue}` : `the node of ${queue} is down or inaccessible`,
    );
  }

  private deliveryIdFor(id: number): number {
    this.ownerIds.add(++this.lastDeliveryId, id);
    return this.lastDeliveryId;
  }

  /** A start such as `next` would mean another place to the next owner. The owner may change during the call. */
  private async fixStart(from: StreamStart): Promise<StreamStart> {
    const locate = (): Promise<StreamPage> => this.readStream({ from, maxMessages: 0, maxBytes: 0 });
    return { offset: (await locate().catch(locate)).fromOffset };
  }

  private relayFor(subscriber: Subscriber): Subscriber {
    const { options } = subscriber;
    // The next owner of a stream goes on after the last delivery.
    const stream = options.stream && { from: options.stream.from, select: options.stream.select };
    return {
      options: stream ? { ...options, stream } : options,
      get prefetch() {
        return subscriber.prefetch;
      },
      get unsettledCount() {
        return subscriber.unsettledCount;
      },
      ready: () => subscriber.ready(),
      readyForIsolation: () => subscriber.readyForIsolation(),
      setIsolated: (isolated) => subscriber.setIsolated(isolated),
      deliver: (id, message, redelivered) => {
        const sequence = stream ? offsetOf(message) + 1 : id;
        if (stream) stream.from = { offset: sequence };
        subscriber.deliver(options.noAck ? 0 : this.deliveryIdFor(id), message, redelivered, sequence);
      },
      withdrawn: (id) => {
        const { ownerIds } = this;
        for (const row of ownerIds.rows())
          if (ownerIds.valueAt(row) === id) subscriber.withdrawn?.(ownerIds.keyAt(row));
      },
      // The queue closed on one owner, and goes on elsewhere.
      cancelled: () => undefined,
    };
  }
}
