import type { ReactNode } from 'react';
import { path, queuePath } from '../../api/request';
import type { QueueDetails } from '../../api/types';
import { History } from '../../components/history';
import { Card, Facts, FieldTable } from '../../components/layout';
import { yesNo } from '../../format';
import { useIsCluster } from '../../shell/session';
import { QueueConsumers } from '../clients/consumers';
import { AddBinding, Bindings } from '../exchanges/bindings';
import { HoldNotice } from '../limits/holds';
import { GroupSummary } from '../streams/group-summary';
import { StreamSummary } from '../streams/stream-summary';
import { oldestAge } from './queue-columns';

export function QueueSummary({ queue }: { queue: QueueDetails }): ReactNode {
  const { vhost, name, allowed } = queue;
  return (
    <>
      <HoldNotice queue={queue} />
      {queue.type === 'stream' && <StreamSummary stream={queue} />}
      {queue.follows !== undefined && <GroupSummary group={queue} />}
      <History path={path`history/${vhost}/${name}`} />
      <Card title="Consumers">
        <QueueConsumers consumers={queue.consumer_details} />
      </Card>
      <div className="columns">
        <Card
          title="Bindings"
          actions={allowed.write && !queue.exclusive && <AddBinding vhost={vhost} queue={name} />}
        >
          <Bindings path={`${queuePath(queue)}/bindings`} show="source" />
        </Card>
        <Card title="Settings">
          <Facts
            entries={[
              ['Type', queue.type],
              ['Owner', useIsCluster() ? queue.node : undefined],
              ['Durable', yesNo(queue.durable)],
              ['Auto-delete', yesNo(queue.auto_delete)],
              ['Exclusive', yesNo(queue.exclusive)],
              ['Oldest message', queue.type === 'stream' ? undefined : oldestAge(queue)],
              ['Arguments', <FieldTable table={queue.arguments} />],
              ['Policy', queue.policy ?? 'none'],
              ['Operator policy', queue.operator_policy ?? undefined],
              [
                'Set by policy',
                queue.policy || queue.operator_policy ? (
                  <FieldTable table={queue.effective_policy_definition} />
                ) : undefined,
              ],
            ]}
          />
        </Card>
      </div>
    </>
  );
}
