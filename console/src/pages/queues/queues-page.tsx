import type { ReactNode } from 'react';
import { within } from '../../api/request';
import type { Queue } from '../../api/types';
import { Check } from '../../components/fields';
import { Page } from '../../components/layout';
import { Listing } from '../../components/listing';
import { useAllowedHere, VhostPicker } from '../../components/vhost';
import { useView } from '../../location';
import { AddQueue } from './add-queue';
import { useQueueColumns } from './queue-columns';

export function QueuesPage(): ReactNode {
  const { view, change } = useView();
  const attention = view.attention === 'true' || undefined;
  const actions = (
    <>
      <VhostPicker />
      {useAllowedHere('configure') && <AddQueue />}
    </>
  );
  return (
    <Page title="Queues" actions={actions}>
      <div className="card">
        <Listing<Queue>
          label="Queues"
          path={within('queues', view.vhost)}
          filter={{ attention }}
          columns={Object.values(useQueueColumns())}
          identify={({ vhost, name }) => [vhost, name]}
          empty={attention ? 'No queue needs attention.' : 'There are no queues yet.'}
        >
          <Check
            label="Only those that need attention"
            checked={attention ?? false}
            onChange={({ target }) => change({ attention: target.checked || undefined, page: undefined })}
          />
        </Listing>
      </div>
    </Page>
  );
}
