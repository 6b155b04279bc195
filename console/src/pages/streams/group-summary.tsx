import type { ReactNode } from 'react';
import type { Concern, Queue } from '../../api/types';
import { Card, Facts } from '../../components/layout';
import { QueueLink } from '../../components/links';
import { count } from '../../format';
import { CONCERNS, lagAge, UNKNOWN } from '../queues/queue-columns';
import { LagChart } from './lag-chart';

const ENDS = 'A seek clears this flag, as does a day.';
const FLAGS: Partial<Record<Concern, string>> = {
  messages_missed: `Retention dropped messages before this group got to them, and it went on from the oldest that was left. ${ENDS}`,
  stream_replaced: `Its stream was made again or lost its end, and the group went on from the new start or end. ${ENDS}`,
  position_lost: 'Its stored position was damaged, so it started anew. Seek it to where it was.',
  stream_unavailable:
    'Its stream is gone or does not answer, so the lag may be out of date. The group keeps trying.',
  copies_blocked:
    'So many copies wait for their key or a retry that the group takes no more until some are done.',
};

export function GroupSummary({ group }: { group: Queue }): ReactNode {
  const { vhost, name, follows, attention, follow_offset: offset } = group;
  return (
    <>
      {attention
        .filter((concern) => FLAGS[concern])
        .map((concern) => (
          <p key={concern} className={`notice ${CONCERNS[concern][1]}`}>
            {FLAGS[concern]}
          </p>
        ))}
      <Facts
        as="figures"
        entries={[
          ['Lag', count(group.messages_lag)],
          ['Behind by', lagAge(group)],
          ['At offset', offset === null ? UNKNOWN : count(offset)],
          ['Missed', count(group.messages_missed)],
        ]}
      />
      <Card title="Lag">
        <p className="muted prose">
          These are the messages of the stream <QueueLink vhost={vhost} name={follows!} /> that the group has
          yet to look at. Those that it has copied count as ready.
        </p>
        <LagChart vhost={vhost} groups={[name]} />
      </Card>
    </>
  );
}
