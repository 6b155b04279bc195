import { once } from 'node:events';
import type { FieldTable } from '../../codec/field-table.js';
import type { Clock } from '../../common/clock.js';
import { errorMessage } from '../../common/error-message.js';
import { atMost, pauseUntilAborted } from '../../common/timers.js';
import type { Broker } from '../broker/broker.js';
import type { ParameterDefinition } from '../broker/ports/topology-store.js';
import { quote } from '../broker/quote.js';
import { REPLY_CODES } from '../transport/amqp/amqp-error.js';
import { addressMessage } from './address-message.js';
import { AmqpClient } from './client/amqp-client.js';
import { type AmqpUri, describeBroker } from './client/amqp-uri.js';
import { openSocket } from './client/open-socket.js';
import { directSocket } from './direct-socket.js';
import { type Destination, forward, type Stall } from './forward.js';
import {
  readShovelSettings,
  type ShovelEnd,
  type ShovelSettings,
  type ShovelValue,
  withoutPasswords,
} from './shovel-settings.js';
import { SHOVEL_COMPONENT, type ShovelStatus } from './shovel-status.js';
import { Source, STREAM_OFFSET } from './source.js';

/** A stop waits this long for the confirms that are under way, so that it repeats no message. */
const STOP_WAIT_MS = 2000;
/** A broker counts failed logins, so trying again at once would lock out the user's other clients. */
const REFUSED_LOGIN_PAUSE_MS = 30_000;
const FULL_QUEUE_PAUSE_MS = 100;
const BACKLOG_QUIET_MS = 1000;
/** A failure that lasts is logged again this often. */
const LOG_AGAIN_MS = 60_000;

/** One shovel on this node, from its start until it is stopped, replaced or done. */
export class Shovel {
  private readonly settings: ShovelSettings;
  private readonly clock: Clock;
  private readonly stopping = new AbortController();
  private readonly running: Promise<void>;
  private condition: Pick<ShovelStatus, 'state' | 'reason' | 'sinceMs'>;
  private from: AmqpClient | undefined = undefined;
  private to: AmqpClient | undefined = undefined;
  private source: Source | undefined = undefined;
  private wasLoginRefused = false;
  private forwarded = 0;
  private remaining: number | undefined;
  private streamOffset: number | undefined = undefined;
  private logged: { readonly reason: string; readonly atMs: number } | undefined = undefined;

  constructor(
    readonly parameter: ParameterDefinition,
    private readonly broker: Broker,
    private readonly node: string,
  ) {
    this.settings = readShovelSettings(parameter.value);
    this.clock = broker.context.clock;
    this.condition = { state: 'starting', reason: undefined, sinceMs: this.clock.wallMs() };
    const { deleteAfter, ackMode } = this.settings;
    this.remaining = typeof deleteAfter === 'number' ? deleteAfter : undefined;
    if (ackMode !== 'on-confirm')
      broker.context.log.log(`${this.subject} acks after the confirm, although its ack-mode is ${ackMode}.`);
    this.running = this.run();
  }

  get status(): ShovelStatus {
    const { parameter, node, condition, forwarded, remaining } = this;
    const blockedBy = condition.state === 'running' ? this.to?.blockedBy : undefined;
    const reason =
      blockedBy === undefined ? condition.reason : `the destination has an alarm: ${quote(blockedBy)}`;
    const pending = this.source?.waitingCount ?? 0;
    return {
      vhost: parameter.vhost,
      name: parameter.name,
      node,
      ...condition,
      reason,
      forwarded,
      pending,
      remaining,
    };
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await atMost(this.clock, STOP_WAIT_MS, this.running);
    await this.disconnect();
    await this.running;
  }

  private get subject(): string {
    return `Shovel ${quote(this.parameter.name)} in vhost ${quote(this.parameter.vhost)}`;
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const { reconnectDelayMs } = this.settings;
    do {
      try {
        await this.move().finally(() => this.disconnect());
        // A stop does not wait for the deletion, which may be waiting for a database that is away.
        await Promise.race([this.deleteItself(), once(signal, 'abort')]);
        return;
      } catch (error) {
        if (!signal.aborted) this.report('terminated', errorMessage(error));
      }
      if (reconnectDelayMs === 0) return;
      await this.pauseBeforeReconnect();
    } while (!signal.aborted);
  }

  private pauseBeforeReconnect(): Promise<void> {
    const delayMs = Math.max(
      this.settings.reconnectDelayMs,
      this.wasLoginRefused ? REFUSED_LOGIN_PAUSE_MS : 0,
    );
    this.wasLoginRefused = false;
    return pauseUntilAborted(this.clock, delayMs, this.stopping.signal);
  }

  /** Resolves only for a shovel that has moved all that it was made for. */
  private async move(): Promise<void> {
    const { source: end, deleteAfter, prefetch, consumerArguments } = this.settings;
    if (this.remaining === 0) return;
    // Nothing is taken from the source until there is somewhere to put it.
    await this.connectDestination();
    const from = (this.from = await this.connect(end, 'source'));
    const queue = end.queue ?? (await from.declareQueue('', {}));
    if (end.exchange === undefined) await provideQueue(from, queue, end);
    else await from.bindQueue(queue, end.exchange, end.exchangeKey ?? '');
    const isBacklog = deleteAfter === 'queue-length';
    do {
      if (isBacklog)
        this.remaining = Math.min(this.remaining ?? Infinity, (await from.checkQueue(queue))?.ready ?? 0);
      const resumes = STREAM_OFFSET in consumerArguments && this.streamOffset !== undefined;
      const args = resumes ? { ...consumerArguments, [STREAM_OFFSET]: this.streamOffset } : consumerArguments;
      const quietMs = isBacklog ? BACKLOG_QUIET_MS : undefined;
      const source = new Source(
        from,
        { queue, prefetch, arguments: args, limit: this.remaining, quietMs },
        this.clock,
      );
      this.source = source;
      await source.start();
      this.report('running');
      await forward(source, this.destination(), this.stopping.signal).finally(() => {
        this.streamOffset = source.nextStreamOffset ?? this.streamOffset;
        this.source = undefined;
      });
    } while (this.remaining !== 0);
  }

  private destination(): Destination {
    const { settings, clock } = this;
    const hop = this.describeHop();
    return {
      connect: async () => {
        if (this.to && !this.to.ended.aborted) return this.to;
        const client = await this.connectDestination();
        if (this.source?.waitingCount === 0) this.report('running');
        return client;
      },
      address: ({ message }, client) => addressMessage(message, client, settings, hop, clock.wallMs()),
      confirmed: (count) => {
        this.forwarded += count;
        if (this.remaining !== undefined) this.remaining -= count;
        if (count > 0) this.report('running');
      },
      stalled: (stall) => this.waitOut(stall),
    };
  }

  private async waitOut({ reason, isRefusal }: Stall): Promise<void> {
    const { signal } = this.stopping;
    const { reconnectDelayMs } = this.settings;
    signal.throwIfAborted();
    if (!isRefusal && reconnectDelayMs === 0) throw new Error(reason);
    this.report(isRefusal ? 'running' : 'terminated', reason);
    if (isRefusal) return pauseUntilAborted(this.clock, FULL_QUEUE_PAUSE_MS, signal);
    // A new connection declares the queue again, in case it was deleted.
    await this.to?.close();
    await this.pauseBeforeReconnect();
  }

  private async connectDestination(): Promise<AmqpClient> {
    const { destination } = this.settings;
    const client = (this.to = await this.connect(destination, 'destination'));
    try {
      if (destination.queue !== undefined) await provideQueue(client, destination.queue, destination);
      return client;
    } catch (error) {
      await client.close();
      throw error;
    }
  }

  /** Takes the first of the URIs that works. */
  private async connect({ uris }: ShovelEnd, role: string): Promise<AmqpClient> {
    const problems: string[] = [];
    for (const uri of uris) {
      this.stopping.signal.throwIfAborted();
      try {
        return await this.open(uri, `${this.subject}, ${role}`);
      } catch (error) {
        problems.push(errorMessage(error));
      }
    }
    throw new Error(`cannot reach the ${role}: ${problems.join('; ')}`);
  }

  private async open(uri: AmqpUri, name: string): Promise<AmqpClient> {
    if (uri.username !== undefined && uri.password === undefined && uri.options.auth_mechanism === 'plain')
      throw new Error(
        `the URI of ${describeBroker(uri)} has a user and no password; set the shovel again with it`,
      );
    const socket = uri.host === '' ? directSocket(this.broker, uri, name) : await openSocket(uri);
    const client = new AmqpClient(socket, uri, this.clock);
    return client.open(name, this.stopping.signal).finally(() => {
      this.wasLoginRefused ||= client.closeCode === REPLY_CODES.ACCESS_REFUSED;
    });
  }

  private async disconnect(): Promise<void> {
    await Promise.all([this.from?.close(), this.to?.close()]);
  }

  /** Leaves alone a parameter that was replaced meanwhile. */
  private deleteItself(): Promise<void> {
    const { topology } = this.broker;
    const { parameter } = this;
    return topology.edit(async () => {
      if (
        topology.vhosts.get(parameter.vhost)?.parameters.find(SHOVEL_COMPONENT, parameter.name) !== parameter
      )
        return;
      await topology.commit([{ action: 'remove', parameter }]);
      topology.context.log.log(`${this.subject} has moved its ${this.forwarded} messages, and is deleted.`);
    });
  }

  private describeHop(): FieldTable {
    const { vhost, name, value } = this.parameter;
    const shown = withoutPasswords(value as ShovelValue);
    const hop: FieldTable = {
      'shovelled-by': this.node,
      'shovel-type': 'dynamic',
      'shovel-name': name,
      'shovel-vhost': vhost,
    };
    for (const side of ['src', 'dest'])
      for (const key of ['uri', 'queue', 'exchange', 'exchange-key'])
        hop[`${side}-${key}`] = [shown[`${side}-${key}`]].flat()[0] as string | undefined;
    return hop;
  }

  private report(state: ShovelStatus['state'], reason?: string): void {
    const { condition, logged, clock } = this;
    if (state === condition.state && reason === condition.reason && reason === undefined) return;
    this.condition = {
      state,
      reason,
      sinceMs: state === condition.state ? condition.sinceMs : clock.wallMs(),
    };
    const atMs = clock.monotonicMs();
    if (reason === undefined || (reason === logged?.reason && atMs - logged.atMs < LOG_AGAIN_MS)) return;
    this.logged = { reason, atMs };
    this.broker.context.log.warn(`${this.subject} cannot go on: ${reason}`);
  }
}

/** A queue that exists is taken as it is, whatever its arguments. */
async function provideQueue(client: AmqpClient, queue: string, end: ShovelEnd): Promise<void> {
  if (await client.checkQueue(queue)) return;
  if (end.predeclared) throw new Error(`the queue ${quote(queue)} does not exist yet`);
  await client.declareQueue(queue, end.queueArguments);
}
