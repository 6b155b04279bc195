import type { FieldTable } from '../../src/codec/field-table.js';
import { BrokerTime } from '../../src/modules/broker/broker-time.js';
import type { BrokerContext } from '../../src/modules/broker/context.js';
import { Flow } from '../../src/modules/broker/flow/flow.js';
import { MemoryAccount } from '../../src/modules/broker/flow/memory-account.js';
import { Hooks } from '../../src/modules/broker/hooks.js';
import { type BrokerLimits, DEFAULT_LIMITS } from '../../src/modules/broker/limits.js';
import { MessageNumbers } from '../../src/modules/broker/message-numbers.js';
import { Message } from '../../src/modules/broker/message/message.js';
import type { MessageSeries, StoredMessage } from '../../src/modules/broker/ports/message-store.js';
import { FEATURES } from '../../src/modules/broker/queues/behaviours.js';
import { revised } from '../../src/modules/broker/queues/entry.js';
import { DeadLetterPace } from '../../src/modules/broker/queues/features/dead-letters/dead-letter-pace.js';
import type { QueueFeature } from '../../src/modules/broker/queues/queue-feature.js';
import type {
  ConsumerOptions,
  Settlement,
  Subscriber,
} from '../../src/modules/broker/queues/queue-handle.js';
import { Queue } from '../../src/modules/broker/queues/queue.js';
import { resolveQueueSettings } from '../../src/modules/broker/queues/settings/resolve-settings.js';
import { MemoryTopologyStore } from '../simulation/memory-topology-store.js';
import { SimulatedClock } from '../simulation/simulated-clock.js';

export const ACK: Settlement = { outcome: 'ack' };
export const NACK: Settlement = { outcome: 'requeue', by: 'nack' };
export const LOST: Settlement = { outcome: 'abandon', cause: 'lost' };

const nameOf = (message: Message) => message.address().routingKey;

/** One durable queue with no broker around it, for unit tests. Its invariants are checked after every action. */
export class LoneQueue {
  readonly clock = new SimulatedClock();
  readonly queue: Queue;
  readonly memory: MemoryAccount;
  /** What reached the dead-letter exchange, or the queue `q.dlq`. */
  readonly deadLetters: Message[] = [];
  acceptsDeadLetters = true;
  /** What the store answers to a request for a sync. */
  synced = Promise.resolve(true);
  warn = (line: string): void => {
    throw new Error(line);
  };
  private readonly series = new Map<string, MemorySeries>();
  private readonly definition;

  constructor(
    args: FieldTable = {},
    features: QueueFeature[] = [],
    memoryBytes = DEFAULT_LIMITS.messageMemoryBytes,
    limits: Partial<BrokerLimits> = {},
  ) {
    this.memory = new MemoryAccount(memoryBytes, DEFAULT_LIMITS.maxMessageBytes);
    const { clock } = this;
    const flags = { durable: true, exclusive: false, autoDelete: false, paused: false };
    this.definition = { id: '1', vhost: '/', name: 'q', arguments: args, declaredBy: 'guest', ...flags };
    const fail = (line: string) => {
      throw new Error(line);
    };
    const store = {
      writable: true,
      durable: () => this.store('durable'),
      scratch: () => this.store('scratch'),
      begin() {},
      commit() {},
      synced: () => this.synced,
    };
    const context = {
      clock,
      time: new BrokerTime(clock),
      log: { log: fail, warn: (line: string) => this.warn(line), error: fail },
      store,
      deadLetterPace: new DeadLetterPace(clock),
      numbers: new MessageNumbers(new MemoryTopologyStore(), clock, { log: fail, warn: fail, error: fail }),
      limits: { ...DEFAULT_LIMITS, ...limits },
      flow: new Flow(new Hooks()),
      memory: this.memory,
    } as unknown as BrokerContext;
    const dead = {
      name: 'q.dlq',
      enqueue: (message: Message) => this.acceptsDeadLetters && this.deadLetters.push(message) > 0,
    };
    const host = {
      tracer: undefined,
      routeThrough: () => [dead],
      findQueue: () => undefined,
      findTarget: () => dead,
      findStream: () => undefined,
      provideQueue: async () => undefined,
      retireQueue() {},
    };
    const settings = resolveQueueSettings(this.definition);
    this.queue = new Queue(context, host, this.definition, settings, [...FEATURES, ...features]);
    this.configure();
  }

  /** The durable messages, as a restart would find them. */
  get stored() {
    return [...this.series].flatMap(([name, { rows }]) =>
      name.startsWith('durable') ? [...rows.values()] : [],
    );
  }

  get deadNames() {
    return this.deadLetters.map((message) => message.messageId());
  }

  configure({ policy, paused = false }: { policy?: FieldTable; paused?: boolean } = {}) {
    this.queue.configure(resolveQueueSettings(this.definition, policy), paused);
    this.queue.checkInvariants();
  }

  /** Says whether the queue took the message. */
  publish(name: string, { key, fairKey, delayMs, bytes = 0, ...properties }: PublishOptions = {}) {
    const headers =
      (key ?? fairKey) === undefined ? undefined : { 'x-order-key': key, 'x-fair-key': fairKey };
    const all = { deliveryMode: 2, messageId: name, headers, ...properties };
    const accepted = this.queue.enqueue(
      Message.of({ exchange: '', routingKey: name }, all, Buffer.alloc(bytes)),
      { delayMs },
    );
    this.queue.checkInvariants();
    return accepted !== false;
  }

  /** Makes a stored message unreadable. */
  damage(name: string) {
    for (const { rows } of this.series.values())
      for (const [id, { message }] of rows) if (nameOf(message) === name) rows.delete(id);
  }

  async consume(prefetch = Infinity, options: Partial<ConsumerOptions> = {}) {
    const consumer = new TestConsumer(this.queue, prefetch, options);
    await this.queue.subscribe(consumer);
    this.queue.wake(consumer);
    this.queue.checkInvariants();
    return consumer;
  }

  /** Moves the clock, and lets reads and deferred work finish. */
  async pass(durationMs = 1) {
    await this.clock.run(this.clock.sleep(durationMs));
    this.queue.checkInvariants();
  }

  private store(kind: string) {
    const series = (number: number) => {
      const name = `${kind} ${number}`;
      if (!this.series.has(name)) this.series.set(name, new MemorySeries());
      return this.series.get(name)!;
    };
    return { recoveredLastId: 0, recoveredSeries: [], series };
  }
}

interface PublishOptions {
  key?: string;
  fairKey?: string;
  delayMs?: number;
  bytes?: number;
  deliveryMode?: number;
  priority?: number;
  expiration?: string;
}

class TestConsumer implements Subscriber {
  readonly options: ConsumerOptions;
  /** The name of every message that it was given, in order. */
  readonly seen: string[] = [];
  readonly held = new Map<string, { id: number; message: Message; redelivered: boolean }>();
  isolated = false;

  constructor(
    private readonly queue: Queue,
    readonly prefetch: number,
    options: Partial<ConsumerOptions>,
  ) {
    this.options = { noAck: false, exclusive: false, priority: 0, retryDelaysMs: undefined, ...options };
  }

  get unsettledCount() {
    return this.held.size;
  }

  ready() {
    return this.held.size < this.prefetch;
  }

  readyForIsolation() {
    return this.held.size === 0;
  }

  setIsolated(isolated: boolean) {
    this.isolated = isolated;
  }

  deliver(id: number, message: Message, redelivered: boolean) {
    this.seen.push(nameOf(message));
    if (!this.options.noAck) this.held.set(nameOf(message), { id, message, redelivered });
  }

  cancelled() {}

  settle(name: string, settlement = ACK) {
    const { id } = this.held.get(name)!;
    this.held.delete(name);
    this.queue.settle(id, settlement);
    this.queue.wake(this);
    this.queue.checkInvariants();
  }

  /** Ends the consumer without settling what it holds. */
  leave(settlement = LOST) {
    this.queue.unsubscribe(this);
    for (const { id } of this.held.values()) this.queue.settle(id, settlement);
    this.queue.wake();
    this.queue.checkInvariants();
  }
}

class MemorySeries implements MessageSeries {
  readonly recovered = { count: 0, bodyBytes: 0, deliveredThroughId: 0 };
  readonly rows = new Map<number, StoredMessage>();

  lastId = 0;

  removeThrough(lastId: number) {
    for (const id of this.rows.keys()) if (id <= lastId) this.rows.delete(id);
  }

  append(stored: StoredMessage) {
    this.lastId = Math.max(this.lastId, stored.id);
    this.rows.set(stored.id, revised(stored, {}));
  }

  remove(id: number) {
    if (!this.rows.delete(id)) throw new Error(`message ${id} is removed twice`);
  }

  update(stored: StoredMessage) {
    if (!this.rows.has(stored.id)) throw new Error(`message ${stored.id} is updated after its removal`);
    this.append(stored);
  }

  markDelivered() {}

  clear(keep?: { ids: Float64Array }) {
    for (const id of this.rows.keys()) if (!keep?.ids.includes(id)) this.rows.delete(id);
  }

  async read(afterId: number, limit: { messages: number }) {
    return [...this.rows.values()].filter(({ id }) => id > afterId).slice(0, limit.messages);
  }

  async fetch(ids: readonly number[]) {
    return [...this.rows.values()].filter(({ id }) => ids.includes(id));
  }
}
