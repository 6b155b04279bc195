import type { ReactNode } from 'react';
import { path, queuePath, request, statusOf } from '../../api/request';
import type { QueueDetails } from '../../api/types';
import { Action } from '../../components/action';
import { Blocked, useIsBlocked } from '../../components/alarms';
import { Badge, Card } from '../../components/layout';
import { Listing, MAX_QUEUE_LIST_OFFSET } from '../../components/listing';
import { RelativeTime } from '../../components/relative-time';
import { type Column, Quantity } from '../../components/table';
import { exactDuration, moment } from '../../format';

interface Schedule {
  id: string;
  cron: string | null;
  time_zone: string | null;
  every_ms: number | null;
  missed: string;
  overlap: 'skip' | 'allow';
  by_decorator: boolean;
  next_tick_at: number;
  last_tick_at: number | null;
  unfinished: boolean;
  skipped_ticks: number;
}

export function Schedules({ queue }: { queue: QueueDetails }): ReactNode {
  const isBlocked = useIsBlocked(queue.node);
  const columns: Array<Column<Schedule>> = [
    {
      title: 'Schedule',
      kind: 'name',
      sort: 'id',
      cell: ({ id, by_decorator }) => (
        <>
          {id}
          {by_decorator && <small className="clamped">from a decorator</small>}
        </>
      ),
    },
    { title: 'When', kind: 'name', cell: timing },
    { title: 'Next tick', sort: 'next_tick_at', cell: (schedule) => tick(schedule.next_tick_at) },
    {
      title: 'Last tick',
      sort: 'last_tick_at',
      cell: ({ last_tick_at: atMs, unfinished }) =>
        atMs === null ? <span className="muted">none yet</span> : tick(atMs, unfinished),
    },
    {
      title: 'Skipped',
      kind: 'number',
      sort: 'skipped_ticks',
      cell: (schedule) => <Quantity value={schedule.skipped_ticks} />,
    },
    {
      title: 'Actions',
      kind: 'actions',
      hidden: !queue.allowed.write,
      cell: (schedule) => (
        <ScheduleActions queue={queue} schedule={schedule} mayRun={queue.allowed.publish && !isBlocked} />
      ),
    },
  ];
  return (
    <Card title="Schedules" actions={isBlocked && <Blocked />}>
      <Listing
        path={`${queuePath(queue)}/schedules`}
        maxOffset={MAX_QUEUE_LIST_OFFSET}
        label="Schedules"
        search={{ by: 'id', fields: ['id'] }}
        columns={columns}
        identify={({ id }) => id}
        empty="This queue has no schedules."
      />
    </Card>
  );
}

function timing({ cron, time_zone: zone, every_ms: everyMs, missed, overlap }: Schedule): ReactNode {
  return (
    <>
      {cron === null ? (
        `every ${exactDuration(everyMs!)}`
      ) : (
        <>
          <code>{cron}</code> {zone}
        </>
      )}
      <small className="clamped">
        missed: {missed}, overlap: {overlap}
      </small>
    </>
  );
}

function tick(epochMs: number, isUnfinished = false): ReactNode {
  return (
    <>
      <RelativeTime epochMs={epochMs} /> {isUnfinished && <Badge tone="warn">unfinished</Badge>}
      <small className="clamped">{moment(epochMs)}</small>
    </>
  );
}

interface ActionProps {
  readonly queue: QueueDetails;
  readonly schedule: Schedule;
  readonly mayRun: boolean;
}

function ScheduleActions({ queue, schedule, mayRun }: ActionProps): ReactNode {
  const { id, overlap, unfinished, by_decorator: isDecorated } = schedule;
  const act = (method: 'POST' | 'DELETE', route: string, outcome: string) => async (): Promise<string> => {
    await request(method, queuePath(queue) + path`/schedules/${id}` + route).catch((error: unknown) => {
      throw statusOf(error) === 404 ? new Error(`The schedule ${id} is gone, so nothing was done.`) : error;
    });
    return outcome;
  };
  return (
    <>
      {mayRun && !(unfinished && overlap === 'skip') && (
        <Action
          label="Run now"
          title={`Run ${id} now?`}
          perform={act('POST', '/run', `Added a tick of ${id} to ${queue.name}.`)}
        >
          <p>
            This adds one tick to {queue.name}. The regular ticks keep their times
            {overlap === 'skip' && ', but those that fall due before this one has finished are skipped'}.
          </p>
        </Action>
      )}
      <Action
        label="Delete"
        title={`Delete the schedule ${id}?`}
        verb="Delete schedule"
        tone="danger"
        perform={act('DELETE', '', `Deleted the schedule ${id}.`)}
      >
        <p>It will add no further ticks. One that is in the queue already stays.</p>
        {isDecorated && (
          <p className="notice warn">
            A decorator declared it. It comes back as soon as an app that still has that decorator connects.
          </p>
        )}
      </Action>
    </>
  );
}
