import type { ReactNode } from 'react';
import type { Concern, Depth, Queue, Rates } from '../../api/types';
import { Badge, type Tone } from '../../components/layout';
import { QueueLink } from '../../components/links';
import { type Column, Quantity } from '../../components/table';
import { useVhostColumn } from '../../components/vhost';
import { count, duration, rate } from '../../format';
import { useIsCluster } from '../../shell/session';
import { holdOf, HOLDS } from '../limits/holds';

export const CONCERNS: Record<Concern, [label: string, tone: Tone]> = {
  unreachable: ['unreachable', 'bad'],
  dead_letters: ['dead letters', 'bad'],
  no_consumers: ['no consumers', 'warn'],
  messages_missed: ['missed messages', 'bad'],
  position_lost: ['position lost', 'bad'],
  stream_unavailable: ['stream unavailable', 'bad'],
  stream_replaced: ['stream replaced', 'warn'],
  copies_blocked: ['blocked', 'warn'],
  paused: ['paused with a backlog', 'warn'],
  retrying: ['failing and retrying', 'bad'],
  growing: ['growing', 'warn'],
};

export function QueueStatus({ queue }: { queue: Queue }): ReactNode {
  const { paused, attention } = queue;
  const hold = holdOf(queue);
  return (
    <span className="badges">
      {paused && !attention.includes('paused') && <Badge tone="warn">paused</Badge>}
      {attention.map((concern) => (
        <Badge key={concern} tone={CONCERNS[concern][1]}>
          {CONCERNS[concern][0]}
        </Badge>
      ))}
      {hold && <Badge>held by {HOLDS[hold].label}</Badge>}
      {!paused && !hold && attention.length === 0 && <Badge>ok</Badge>}
    </span>
  );
}

/** It stands for a figure of a queue that cannot be reached, which must not look empty. */
export const UNKNOWN = '?';

export const isUnreachable = ({ state }: Queue): boolean => state === 'down';

export function oldestAge(queue: Queue): string {
  if (isUnreachable(queue)) return UNKNOWN;
  // Nothing waits in a stream, so the broker gives no age.
  return queue.messages_ready && queue.type !== 'stream' ? duration(queue.head_message_age_ms ?? 0) : '–';
}

export function lagAge(group: Queue): string {
  if (isUnreachable(group)) return UNKNOWN;
  return group.messages_lag ? duration(group.lag_age_ms ?? 0) : '–';
}

export function counted(
  title: string,
  field: keyof Depth | 'consumers' | 'messages_lag' | 'messages_missed',
): Column<Queue> {
  return {
    title,
    kind: 'number',
    sort: field,
    cell: (queue) => (isUnreachable(queue) ? UNKNOWN : <Quantity value={queue[field]} />),
  };
}

function rated(title: string, field: keyof Rates): Column<Queue> {
  return {
    title,
    kind: 'number',
    sort: `message_stats.${field}.rate`,
    cell: (queue) =>
      isUnreachable(queue) ? UNKNOWN : <Quantity value={queue.message_stats?.[field]?.rate} format={rate} />,
  };
}

type Shared = 'name' | 'status' | 'vhost' | 'node' | 'ready' | 'retrying' | 'oldest' | 'consumers';

export function useQueueColumns(): Record<Shared, Column<Queue>> & Record<string, Column<Queue>> {
  const ready = counted('Ready', 'messages_ready');
  return {
    name: {
      title: 'Name',
      kind: 'name',
      sort: 'name',
      cell: ({ vhost, name }) => <QueueLink vhost={vhost} name={name} />,
    },
    status: { title: 'Status', cell: (queue) => <QueueStatus queue={queue} /> },
    vhost: useVhostColumn(),
    node: { title: 'Owner', sort: 'node', cell: ({ node }) => node, hidden: !useIsCluster() },
    ready: {
      ...ready,
      // A group has only a window of copies ready, so that figure alone would hide its backlog.
      cell: (queue) => (
        <>
          {ready.cell(queue)}
          {!!queue.messages_lag && <small className="clamped">lag {count(queue.messages_lag)}</small>}
        </>
      ),
    },
    unacked: counted('Unacked', 'messages_unacknowledged'),
    delayed: counted('Delayed', 'messages_delayed'),
    retrying: counted('Retrying', 'messages_retrying'),
    oldest: { title: 'Oldest', kind: 'number', sort: 'head_message_age_ms', cell: oldestAge },
    consumers: counted('Consumers', 'consumers'),
    incoming: rated('In', 'publish_details'),
    outgoing: rated('Out', 'deliver_get_details'),
  };
}
