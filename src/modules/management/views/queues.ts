import { deadLetterQueueName } from '../../broker/queues/features/dead-letters/dead-letters.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import type { FollowStatus } from '../../broker/queues/features/follow/follow-status.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import { deadLetterQueuesOf } from '../../broker/topology/dead-letter-queues.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import type { Nodes } from '../nodes.js';
import { type History, readingOf } from '../observing/history.js';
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

/** Describes queues for one request. */
export class QueueViews {
  private readonly deadLetterQueues = new Map<VirtualHost, Set<string>>();

  constructor(
    private readonly history: History,
    private readonly nodes: Nodes,
  ) {}

  /** A queue without a status cannot be reached, and gets no figures. */
  of(vhost: VirtualHost, queue: DeclaredQueue, status: QueueStatus | undefined): View {
    const { history, nodes } = this;
    const { definition, policy, settings } = queue;
    const placement = nodes.placementOf(definition.id);
    const holdsDeadLetters = this.holdsDeadLetters(vhost, queue);
    const view = Object.assign(queueFields(definition), {
      type: settings.type.name,
      node: placement?.node ?? nodes.name,
      ...(placement && { storage: placement.storage }),
      exclusive: definition.exclusive,
      policy: policy?.name ?? null,
      operator_policy: null,
      effective_policy_definition: tableView(policy?.definition),
      paused: definition.paused,
      holds_dead_letters: holdsDeadLetters,
    });
    if (!status) return { ...view, state: 'down', attention: ['unreachable'] };
    const [now, rates] = [readingOf(status), history.rates([queue])];
    const attention: string[] = [];
    if (status.stream) {
      const { firstOffset, nextOffset, sizeBytes } = status.stream;
      Object.assign(view, { first_offset: firstOffset, next_offset: nextOffset, stream_bytes: sizeBytes });
    } else if (status.ready > 0) {
      if (history.isGrowing(queue, status.ready)) attention.push('growing');
      if (holdsDeadLetters) attention.push('dead_letters');
      else if (status.consumers === 0) attention.push('no_consumers');
    }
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

  private holdsDeadLetters(vhost: VirtualHost, { name }: DeclaredQueue): boolean {
    if (!this.deadLetterQueues.has(vhost))
      this.deadLetterQueues.set(vhost, deadLetterQueuesOf(vhost, vhost.queues.values()));
    return name.endsWith(deadLetterQueueName('')) || this.deadLetterQueues.get(vhost)!.has(name);
  }
}
