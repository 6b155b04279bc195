import { Inject, Injectable } from '@nestjs/common';
import type { AlarmResource } from '../../broker/flow/flow.js';
import type { MemoryAccount } from '../../broker/flow/memory-account.js';
import type { FollowStatus } from '../../broker/queues/features/follow/follow-status.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import { Certificates } from '../../../common/certificates.js';
import { textInSlices } from '../../../common/slices.js';
import { type BrokerSettings, SETTINGS } from '../../../environment.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import type { Cluster } from '../../cluster/cluster.js';
import { CLUSTER } from '../../cluster/cluster.module.js';
import { MessageFiles } from '../../storage/messages/message-files.js';
import { clusterMetrics } from './cluster-metrics.js';
import { History } from './history.js';
import { limitMetrics, type ScrapedQueue } from './limit-metrics.js';
import { durations, heading, queueLabels, single } from './prometheus-text.js';
import { sumOf, type TOTALS } from './series.js';
import { Vitals } from './vitals.js';

const COUNTERS: ReadonlyArray<[figure: (typeof TOTALS)[number], name: string, help: string]> = [
  ['published', 'messages_published_total', 'Messages that were enqueued.'],
  ['delivered', 'messages_delivered_total', 'Deliveries, repeated ones included.'],
  ['redelivered', 'messages_redelivered_total', 'Repeated deliveries.'],
  ['acked', 'messages_acked_total', 'Deliveries that were acknowledged.'],
  ['deadLettered', 'messages_dead_lettered_total', 'Messages that were dead-lettered.'],
];

/** A queue has no line for a figure that is `undefined`, as those of a feature are that it does not use. */
const QUEUE_METRICS: ReadonlyArray<
  [name: string, help: string, value: (status: QueueStatus) => number | undefined]
> = [
  ['messages_ready', 'Messages that wait for a consumer.', ({ ready }) => ready],
  ['messages_ready_bytes', 'The size of the ready messages.', ({ readyBytes }) => readyBytes],
  ['messages_unacked', 'Messages that consumers hold.', ({ unsettled }) => unsettled],
  ['messages_delayed', 'Messages that are not due yet.', ({ delayed }) => delayed],
  ['messages_retrying', 'Messages that wait for another attempt.', ({ retrying }) => retrying],
  [
    'head_message_age_seconds',
    'The age of the message that is next in line.',
    ({ headAgeMs }) => headAgeMs / 1000,
  ],
  ['consumers', 'Consumers.', ({ consumers }) => consumers],
  ['paused', '1 while it is paused.', ({ paused }) => Number(paused)],
  ['jobs_unfinished', 'Jobs that wait or run.', ({ jobs }) => jobs?.unfinished],
  ['jobs_completed', 'Completed jobs whose records are kept.', ({ jobs }) => jobs?.completed],
  ['jobs_failed', 'Failed jobs whose records are kept.', ({ jobs }) => jobs?.failed],
  ['jobs_cancelled', 'Cancelled jobs whose records are kept.', ({ jobs }) => jobs?.cancelled],
  ['stream_first_offset', "The offset of a stream's oldest message.", ({ stream }) => stream?.firstOffset],
  ['stream_next_offset', "The offset of a stream's next message.", ({ stream }) => stream?.nextOffset],
  ['stream_bytes', 'The size of a stream, which its retention limits.', ({ stream }) => stream?.sizeBytes],
  ['fair_keys', 'Fair keys with ready or unacked messages.', ({ fairKeys }) => fairKeys?.count],
  ['fair_keys_held', 'Fair keys that a limit holds back.', ({ fairKeys }) => fairKeys?.held],
  ['schedules', 'Schedules.', ({ schedules }) => schedules?.count],
  ['ticks_total', 'Ticks of schedules that entered the queue.', ({ schedules }) => schedules?.ticks],
  [
    'ticks_skipped_total',
    'Ticks that were missed, overlapped another, or met a full queue.',
    ({ schedules }) => schedules?.skippedTicks,
  ],
  ...COUNTERS.map(([figure, name, help]): (typeof QUEUE_METRICS)[number] => [
    name,
    help,
    ({ counters }) => counters[figure],
  ]),
];

const GROUP_METRICS: ReadonlyArray<[name: string, help: string, value: (status: FollowStatus) => number]> = [
  ['messages_lag', 'Messages of its stream that a consumer group has yet to look at.', ({ lag }) => lag],
  ['lag_age_seconds', 'The age of the oldest of those.', ({ lagAgeMs }) => lagAgeMs / 1000],
  [
    'messages_missed_total',
    'Messages that retention dropped before the group got to them.',
    ({ missed }) => missed,
  ],
  ['follow_problems', 'How many flags the group has about its stream.', ({ problems }) => problems.length],
];

/** Prometheus's text format, in pieces: a registry would build that of 10,000 queues in one long turn. */
@Injectable()
export class Metrics {
  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    private readonly current: CurrentBroker,
    private readonly files: MessageFiles,
    private readonly history: History,
    private readonly vitals: Vitals,
    private readonly certificates: Certificates,
    @Inject(CLUSTER) private readonly cluster: Cluster | null,
  ) {}

  async *text(mayRead: (queue: DeclaredQueue) => boolean): AsyncGenerator<string> {
    const queues: ScrapedQueue[] = [];
    const vhosts = [...(this.current.running?.topology.vhosts.values() ?? [])];
    const readings = await this.history.read(vhosts, (queue, status) =>
      queues.push({
        queue,
        labels: `{${queueLabels(queue)}}`,
        status,
      }),
    );
    const totals = sumOf(readings);
    yield* COUNTERS.map(([figure, name, help]) => single(name, help, totals[figure]));
    yield this.nodeMetrics() + single('queues', 'Queues.', queues.length);
    yield single(
      'unavailable_queues',
      'Queues that do not answer.',
      queues.filter(({ status }) => !status).length,
    );
    yield durations(
      'journal_sync_seconds',
      'How long the syncs took that confirms wait for.',
      this.files.syncMs,
    );
    if (this.current.running && this.cluster?.node) yield clusterMetrics(this.cluster.node);
    yield heading('queue_up', '1 if the queue answers. One that does not has no other figures.');
    yield* textInSlices(queues, ({ labels, status }) => `nestmq_queue_up${labels} ${status ? 1 : 0}\n`);
    for (const [name, help, value] of QUEUE_METRICS) {
      yield heading(`queue_${name}`, help);
      yield* textInSlices(queues, ({ labels, status }) => {
        const figure = status && value(status);
        return figure === undefined ? '' : `nestmq_queue_${name}${labels} ${figure}\n`;
      });
    }
    const groups = queues.filter(({ status }) => status?.following);
    for (const [name, help, value] of GROUP_METRICS) {
      yield heading(`queue_${name}`, help);
      yield* textInSlices(
        groups,
        ({ labels, status }) => `nestmq_queue_${name}${labels} ${value(status!.following!)}\n`,
      );
    }
    yield* limitMetrics(queues, mayRead);
  }

  private nodeMetrics(): string {
    const { vitals, settings } = this;
    const { running } = this.current;
    const store = running && this.files.store;
    const connections = [...(running?.connections.all ?? [])];
    const { endsAtMs } = this.certificates;
    const alarm = (resource: AlarmResource): string =>
      `nestmq_alarm{resource="${resource}"} ${Number(running?.context.flow.alarms.has(resource) ?? false)}\n`;
    return [
      single(
        'up',
        '1 while the broker runs and its disk has not failed.',
        Number(running !== undefined && !running.failure),
      ),
      single('uptime_seconds', 'Time since the start.', vitals.uptimeMs / 1000),
      single('connections', 'Open connections.', connections.length),
      single(
        'channels',
        'Open channels.',
        connections.reduce((sum, { sessions }) => sum + sessions.size, 0),
      ),
      single('memory_used_bytes', 'The resident size of the process.', process.memoryUsage.rss()),
      single('memory_limit_bytes', 'The size above which publishers are blocked.', settings.memoryLimitBytes),
      running ? messageMemory(running.context.memory) : '',
      single('event_loop_delay_seconds', 'The longest stall in the last minute.', vitals.loopDelayMs / 1000),
      endsAtMs < Infinity
        ? single(
            'certificate_expiry_timestamp_seconds',
            'When the served certificate expires.',
            endsAtMs / 1000,
          )
        : '',
      heading('alarm', '1 while publishers are blocked for want of this resource.') +
        alarm('memory') +
        alarm('disk') +
        (this.cluster ? alarm('database') : ''),
      ...(store
        ? [
            single('disk_free_bytes', 'Free space for the data directory.', store.health.freeBytes),
            single(
              'disk_free_limit_bytes',
              'The space below which publishers are blocked.',
              store.health.minFreeBytes,
            ),
            single(
              'damaged_ranges',
              'Damaged places that were found in the files.',
              store.health.damagedRanges,
            ),
          ]
        : []),
    ].join('');
  }
}

function messageMemory(account: MemoryAccount): string {
  const holders = Object.entries(account.byHolder());
  return (
    single(
      'message_memory_limit_bytes',
      'The memory that the broker allows itself for messages.',
      account.limitBytes,
    ) +
    heading('message_memory_bytes', 'What each part of the broker holds of the memory for messages.') +
    holders.map(([holder, bytes]) => `nestmq_message_memory_bytes{holder="${holder}"} ${bytes}\n`).join('')
  );
}
