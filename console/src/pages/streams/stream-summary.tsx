import type { ReactNode } from 'react';
import { useApi } from '../../api/queries';
import { within } from '../../api/request';
import type { Paged, Queue } from '../../api/types';
import { Card, Facts } from '../../components/layout';
import { Listing } from '../../components/listing';
import { bytes, count, plural } from '../../format';
import { counted, isUnreachable, lagAge, useQueueColumns } from '../queues/queue-columns';
import { LagChart, MAX_LINES } from './lag-chart';

/** The groups that are furthest behind, with the count of all. */
function useSlowestGroups({ vhost, name }: Queue): Paged<Pick<Queue, 'name'>> | undefined {
  const order = { sort: 'messages_lag', sort_reverse: true, page: 1, page_size: MAX_LINES };
  return useApi<Paged<Queue>>(within('queues', vhost), { follows: name, columns: 'name', ...order }).data;
}

export function StreamSummary({ stream }: { stream: Queue }): ReactNode {
  const { name, status, consumers } = useQueueColumns();
  const { items = [], filtered_count: groupCount = 0 } = useSlowestGroups(stream) ?? {};
  return (
    <>
      {!isUnreachable(stream) && (
        <Facts
          as="figures"
          entries={[
            ['Messages', count(stream.messages_ready)],
            ['Size', bytes(stream.stream_bytes!)],
            ['First offset', count(stream.first_offset)],
            ['Next offset', count(stream.next_offset)],
          ]}
        />
      )}
      <Card title="Consumer groups and their lag">
        {items.length > 0 && (
          <LagChart vhost={stream.vhost} groups={items.map((group) => group.name).sort()} />
        )}
        {groupCount > MAX_LINES && (
          <p className="muted">The chart has the {MAX_LINES} that are furthest behind.</p>
        )}
        <Listing<Queue>
          id="groups"
          label="Consumer groups"
          path={within('queues', stream.vhost)}
          filter={{ follows: stream.name }}
          columns={[
            name,
            status,
            counted('Lag', 'messages_lag'),
            { title: 'Behind by', kind: 'number', sort: 'lag_age_ms', cell: lagAge },
            counted('Ready', 'messages_ready'),
            counted('Missed', 'messages_missed'),
            consumers,
          ]}
          identify={(group) => group.name}
          empty="No group follows this stream. A queue with the argument x-follow would."
        />
      </Card>
    </>
  );
}

/** What the deletion of a stream means for its groups. */
export function GroupsLeft({ stream }: { stream: Queue }): ReactNode {
  const groupCount = useSlowestGroups(stream)?.filtered_count;
  if (!groupCount) return null;
  return (
    <p className="notice warn">
      It is followed by {plural(groupCount, 'consumer group')}. What a group has not copied yet is lost to it.
    </p>
  );
}
