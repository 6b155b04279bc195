import { Inject, Injectable } from '@nestjs/common';
import { type BrokerSettings, SETTINGS } from '../../../environment.js';
import { fromPortable } from '../../auth/portable-user.js';
import type { Broker } from '../../broker/broker.js';
import { type BrokerEvent, Hooks } from '../../broker/hooks.js';
import type { Message } from '../../broker/message/message.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import type { PublishOrigin, QueueStep, Tracer, TraceStep } from '../../broker/tracer.js';
import { Firehose } from './firehose.js';
import { type TracedStep, TraceRecord } from './trace-record.js';
import { SEARCH_TRACE, searchRecord, type TraceSearch } from './trace-search.js';

/** Someone who watches what enters a queue. */
export interface Tail {
  readonly queue: string;
  arrived(message: Message): void;
  /** The queue is gone, or the broker has stopped. */
  ended(): void;
}

class VhostTracer implements Tracer {
  steps: TraceRecord | undefined = undefined;
  firehose: Firehose | undefined = undefined;
  readonly tails = new Set<Tail>();

  published(message: Message, origin: PublishOrigin, queues: readonly string[]): void {
    this.steps?.published(message, origin, queues);
    this.firehose?.published(message, origin, queues);
  }

  announce(step: TraceStep, message: Message, queue: string, detail?: string): () => void {
    const { steps } = this;
    const number = steps?.add(step, message, queue, detail);
    return () => {
      if (number !== undefined) steps!.retract(number);
    };
  }

  emptied(step: QueueStep, queue: string): void {
    this.steps?.emptied(step, queue);
  }

  record(step: TraceStep, message: Message, queue: string, detail?: string): void {
    this.steps?.add(step, message, queue, detail);
    if (step === 'delivered') this.firehose?.delivered(message, queue);
    else if (this.tails.size > 0 && (step === 'enqueued' || step === 'delayed')) {
      for (const tail of this.tails) if (tail.queue === queue) tail.arrived(message);
    }
  }
}

/** Gives a virtual host a tracer for as long as it is traced or tailed, and no longer. */
@Injectable()
export class Tracing {
  private readonly tracers = new Map<string, VhostTracer>();
  private broker: Broker | undefined = undefined;

  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    hooks: Hooks,
  ) {
    hooks.observers.push((event) => this.observe(event));
    hooks.answerers.set(SEARCH_TRACE, (search, give) => this.search(search, give));
  }

  start(broker: Broker): void {
    this.broker = broker;
    for (const vhost of broker.topology.vhosts.values()) this.update(vhost);
  }

  /** Returns the function that ends it. */
  tail(vhost: VirtualHost, tail: Tail): () => void {
    const { tails } = this.tracerOf(vhost);
    tails.add(tail);
    this.update(vhost);
    return () => {
      if (tails.delete(tail)) this.update(vhost);
    };
  }

  stop(): void {
    this.broker = undefined;
    for (const vhost of this.tracers.keys()) this.endTails(vhost);
    this.tracers.clear();
  }

  private async search(search: TraceSearch, give: (step: TracedStep) => void): Promise<void> {
    const { broker } = this;
    const { vhost, user } = search;
    const record = this.tracers.get(vhost)?.steps;
    if (!broker || !record) return;
    await searchRecord(
      record,
      search,
      user ? broker.actor(fromPortable(user), vhost, 'look') : broker.trustedActor(vhost),
      give,
    );
  }

  private observe(event: BrokerEvent): void {
    if (!this.broker) return;
    if (event.type === 'vhost.deleted') {
      this.endTails(event.vhost);
      this.tracers.delete(event.vhost);
    } else if (
      event.type === 'queue.deleted' ||
      event.type === 'vhost.created' ||
      event.type === 'vhost.updated'
    ) {
      if (event.type === 'queue.deleted') this.endTails(event.vhost, event.name);
      this.update(this.broker.topology.vhost(event.vhost));
    }
  }

  private endTails(vhost: string, queue?: string): void {
    const tails = this.tracers.get(vhost)?.tails;
    for (const tail of tails ?? [])
      if ((queue ?? tail.queue) === tail.queue && tails!.delete(tail)) tail.ended();
  }

  private update(vhost: VirtualHost): void {
    const tracer = this.tracerOf(vhost);
    const { tracing } = vhost.definition;
    tracer.steps = tracing ? (tracer.steps ?? new TraceRecord(vhost.context.clock)) : undefined;
    tracer.firehose = tracing ? (tracer.firehose ?? new Firehose(vhost, this.settings.nodeName)) : undefined;
    vhost.tracer = tracing || tracer.tails.size > 0 ? tracer : undefined;
  }

  private tracerOf({ name }: VirtualHost): VhostTracer {
    if (!this.tracers.has(name)) this.tracers.set(name, new VhostTracer());
    return this.tracers.get(name)!;
  }
}
