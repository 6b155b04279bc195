import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import type { Overview, Paged, Queue } from '../../api/types';
import { History } from '../../components/history';
import { Card, Facts, Page } from '../../components/layout';
import { Loaded } from '../../components/loaded';
import { Table } from '../../components/table';
import { UnreachableNodes, UnreachableQueues } from '../../components/unreachable';
import { count, rate } from '../../format';
import { useTag } from '../../shell/session';
import { useQueueColumns } from '../queues/queue-columns';
import { Nodes } from './nodes';

const MAX_QUEUES_SHOWN = 10;
const ALARMS = {
  memory: 'Memory is over its limit.',
  disk: 'Free disk space is under its limit.',
};

export function OverviewPage(): ReactNode {
  const overview = useApi<Overview>('overview');
  return (
    <Page title="Overview">
      <Loaded query={overview}>
        {({
          alarms,
          alarm_reason: reason,
          alarms_elsewhere: elsewhere,
          queue_totals: depth,
          message_stats: rates,
          object_totals: totals,
        }) => (
          <>
            {alarms.map((alarm) => (
              <p key={alarm} className="notice bad" role="alert">
                <strong>Publishers are blocked.</strong>{' '}
                {alarm === 'database' ? `The cause: ${reason}.` : ALARMS[alarm]}
              </p>
            ))}
            {elsewhere.map(({ node, resource }) => (
              <p key={node} className="notice bad" role="alert">
                <strong>Publishers are blocked on the node {node}, and on their way to its queues.</strong>{' '}
                {ALARMS[resource]}
              </p>
            ))}
            <UnreachableNodes nodes={overview.data?.unreachable_nodes} lacking="clients" />
            <UnreachableQueues count={overview.data?.unreachable_queues} />
            <Facts
              as="figures"
              entries={[
                ['Enqueued', rate(rates.publish_details?.rate)],
                ['Acked', rate(rates.ack_details?.rate)],
                ['Ready', count(depth.messages_ready)],
                ['Unacked', count(depth.messages_unacknowledged)],
                ['Delayed', count(depth.messages_delayed)],
                ['Retrying', count(depth.messages_retrying)],
                ['Queues', count(totals.queues)],
                ['Connections', count(totals.connections)],
                ['Consumers', count(totals.consumers)],
              ]}
            />
          </>
        )}
      </Loaded>
      <Attention />
      <History path="history" />
      {useTag('monitoring') && <Nodes overview={overview.data} />}
    </Page>
  );
}

function Attention(): ReactNode {
  const { name, vhost, node, status, ready, retrying, oldest, consumers } = useQueueColumns();
  const query = useApi<Paged<Queue>>('queues', {
    attention: true,
    page: 1,
    page_size: MAX_QUEUES_SHOWN,
    sort: 'messages_ready',
    sort_reverse: true,
  });
  const total = query.data?.filtered_count ?? 0;
  const all = total > MAX_QUEUES_SHOWN && <Link to="/queues?attention=true">All {count(total)}</Link>;
  return (
    <Card title="Needs attention" actions={all}>
      <Loaded query={query}>
        {({ items }) => (
          <Table
            label="Queues that need attention"
            columns={[name, status, vhost, node, ready, retrying, oldest, consumers]}
            rows={items}
            identify={(queue) => [queue.vhost, queue.name]}
            empty="No queue is growing, failing, holding dead letters or keeping messages waiting."
          />
        )}
      </Loaded>
    </Card>
  );
}
