import { deadLetterQueueName } from '../../broker/queues/features/dead-letters/dead-letters.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import type { FollowStatus } from '../../broker/queues/features/follow/follow-status.js';
import { MESSAGE_TTL } from '../../broker/queues/features/message-expiry.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import { deadLetterQueuesOf } from '../../broker/topology/dead-letter-queues.js';
import { effectivePolicy } from '../../broker/topology/operator-policies.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import type { Nodes } from '../nodes.js';
import { type History, readingOf } from '../observing/history.js';
import { type Reading, TICK_MS } from '../observing/series.js';
import { tableView, type View } from './fields.js';
import { depthView, statsView } from './figures.js';
import { queueFields } from './topology.js';

function followingView({ stream, offset, lag, lagAgeMs, missed }: FollowStatus): View {
  return {
    follows: stream,
    follow_offset: offset ?? null,
    messages_lag: lag,
    lag_age_ms: Math.round(lagAgeMs),
    messages_missed: missed,
  };
}

/** The queues that get dead letters, by the kind of queue that sends them. */
interface DeadLetterTargets {
  /** From any but a wait queue, which has a TTL and from which nobody takes messages. */
  readonly ofWork: Set<string>;
  /** From any with a TTL. */
  readonly ofExpiry: Set<string>;
}

/** Describes queues for one request. */
export class QueueViews {
  private readonly targets = new Map<VirtualHost, DeadLetterTargets>();

  constructor(
    private readonly history: History,
    private readonly nodes: Nodes,
  ) {}

  /** A queue without a status cannot be reached, and gets no figures. */
  of(vhost: VirtualHost, queue: DeclaredQueue, status: QueueStatus | undefined): View {
    const { history, nodes } = this;
    const { definition, policy, operatorPolicy, settings } = queue;
    const placement = nodes.placementOf(definition.id);
    const node = placement?.node ?? nodes.name;
    const holdsDeadLetters = this.holdsDeadLetters(vhost, queue, status?.consumers);
    const view = Object.assign(queueFields(definition), {
      type: settings.type.name,
      node,
      leader: node,
      ...(placement && { storage: placement.storage }),
      exclusive: definition.exclusive,
      policy: policy?.name ?? null,
      operator_policy: operatorPolicy?.name ?? null,
      effective_policy_definition: tableView(effectivePolicy(policy, operatorPolicy)),
      ...(settings.type.countsDeliveries && {
        delivery_limit: Number.isFinite(settings.deliveryLimit) ? settings.deliveryLimit : 'unlimited',
      }),
      paused: definition.paused,
      holds_dead_letters: holdsDeadLetters,
    });
    if (!status) return { ...view, state: 'down', attention: ['unreachable'] };
    const [now, rates] = [readingOf(status), history.rates([queue])];
    const attention: string[] = [];
    if (status.stream) {
      const { firstOffset, nextOffset, sizeBytes } = status.stream;
      Object.assign(view, { first_offset: firstOffset, next_offset: nextOffset, stream_bytes: sizeBytes });
    } else attention.push(...this.concerns(queue, status, holdsDeadLetters, rates));
    if (status.following) {
      Object.assign(view, followingView(status.following));
      attention.push(...status.following.problems);
    }
    return Object.assign(view, depthView(now, rates), {
      state: 'running',
      consumers: status.consumers,
      message_bytes_ready: status.readyBytes,
      head_message_age_ms: Math.round(status.headAgeMs),
      message_stats: statsView(now, rates),
      ...(status.heldBy && { held_by: status.heldBy }),
      ...(status.fairKeys && { fair_keys: status.fairKeys.count, fair_keys_held: status.fairKeys.held }),
      ...(status.jobs && { jobs: status.jobs }),
      ...(status.schedules && { schedules: status.schedules.count }),
      attention,
    });
  }

  private concerns(
    queue: DeclaredQueue,
    status: QueueStatus,
    holdsDeadLetters: boolean,
    rates: Reading,
  ): string[] {
    const { ready, unsettled, retrying, consumers } = status;
    const concerns: string[] = [];
    if (ready > 0) {
      if (this.history.isGrowing(queue, readingOf(status))) concerns.push('growing');
      if (queue.definition.paused) concerns.push('paused');
      if (holdsDeadLetters) concerns.push('dead_letters');
      else if (consumers === 0) concerns.push('no_consumers');
    }
    // A few retries beside much that succeeds are normal.
    if (retrying > ready + unsettled + (rates.acked * TICK_MS) / 1000) concerns.push('retrying');
    return concerns;
  }

  /**
   * Dead-lettering also serves to delay: messages expire from a wait queue into the one where the work is done.
   * That one is known by getting them only from wait queues, by its consumers, or by sending its own failures on.
   */
  private holdsDeadLetters(vhost: VirtualHost, { name, settings }: DeclaredQueue, consumers = 0): boolean {
    if (name.endsWith(deadLetterQueueName(''))) return true;
    const { ofWork, ofExpiry } = this.targetsIn(vhost);
    const isBehindWait = ofExpiry.has(name) && settings.deadLetterExchange !== undefined;
    return ofWork.has(name) && consumers === 0 && !isBehindWait;
  }

  private targetsIn(vhost: VirtualHost): DeadLetterTargets {
    if (!this.targets.has(vhost)) {
      const sources = [...vhost.queues.values()].filter(
        ({ settings }) => settings.deadLetterExchange !== undefined,
      );
      const expires = ({ settings }: DeclaredQueue): boolean => settings.get(MESSAGE_TTL) !== undefined;
      const working = sources.filter((queue) => !expires(queue) || this.history.hasDelivered(queue));
      this.targets.set(vhost, {
        ofWork: deadLetterQueuesOf(vhost, working),
        ofExpiry: deadLetterQueuesOf(vhost, sources.filter(expires)),
      });
    }
    return this.targets.get(vhost)!;
  }
}
