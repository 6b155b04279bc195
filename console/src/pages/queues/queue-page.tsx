import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import { queuePath } from '../../api/request';
import type { Depth, MessageState, QueueDetails } from '../../api/types';
import { Badge, Page, Tabs } from '../../components/layout';
import { queueUrl } from '../../components/links';
import { Loaded } from '../../components/loaded';
import { count } from '../../format';
import { useView, withQuery } from '../../location';
import { DeadLetters } from '../messages/dead-letters';
import { MessageBrowser } from '../messages/message-browser';
import { StreamTimeline } from '../streams/stream-timeline';
import { FEATURE_TABS } from './feature-tabs';
import { QueueActions } from './queue-actions';
import { isUnreachable, QueueStatus, UNKNOWN } from './queue-columns';
import { QueueSummary } from './queue-summary';

type States = ReadonlyArray<{ state: MessageState; label: string; field: keyof Depth }>;

const STATES: States = [
  { state: 'ready', label: 'Ready', field: 'messages_ready' },
  { state: 'unacked', label: 'Unacked', field: 'messages_unacknowledged' },
  { state: 'delayed', label: 'Delayed', field: 'messages_delayed' },
  { state: 'retrying', label: 'Retrying', field: 'messages_retrying' },
];
/** A stream keeps its messages where they are, whoever holds them, and retries none. */
const STREAM_STATES: States = [
  { state: 'ready', label: 'Messages', field: 'messages_ready' },
  { state: 'delayed', label: 'Delayed', field: 'messages_delayed' },
];

export function QueuePage(): ReactNode {
  const { vhost = '/', name = '' } = useView().view;
  const query = useApi<QueueDetails>(queuePath({ vhost, name }));
  const above = (
    <>
      <Link to={withQuery('/queues', { vhost })}>Queues</Link> · virtual host {vhost}
    </>
  );
  const actions = query.isSuccess && (
    <>
      <QueueStatus queue={query.data} />
      <QueueActions queue={query.data} />
    </>
  );
  return (
    <Page key={queuePath({ vhost, name })} title={name} above={above} actions={actions}>
      {query.data && isUnreachable(query.data) && (
        <p className="notice bad" role="alert">
          <strong>This queue cannot be reached</strong> on the node {query.data.node}, so what it holds is
          unknown.
        </p>
      )}
      <Loaded query={query}>{(queue) => <QueueTabs queue={queue} />}</Loaded>
    </Page>
  );
}

function QueueTabs({ queue }: { queue: QueueDetails }): ReactNode {
  const { view } = useView();
  if (!queue.allowed.look || queue.exclusive) {
    return (
      <>
        <p className="notice plain">
          {queue.exclusive
            ? 'Only the connection that declared this exclusive queue can read its messages.'
            : 'You may not read this queue’s messages.'}
        </p>
        <QueueSummary queue={queue} />
      </>
    );
  }
  const tab = view.tab ?? (queue.holds_dead_letters ? 'ready' : 'summary');
  const isStream = queue.type === 'stream';
  const states = isStream ? STREAM_STATES : STATES;
  const shown = states.find(({ state }) => state === tab);
  const feature = FEATURE_TABS.find(({ name }) => name === tab);
  const tabs = [
    { label: 'Summary', to: queueUrl(queue, { tab: 'summary' }), current: !shown && !feature },
    ...states.map(({ state, label, field }) => ({
      label: (
        <>
          {state === 'ready' && queue.holds_dead_letters ? 'Dead letters' : label}{' '}
          <Badge>{isUnreachable(queue) ? UNKNOWN : count(queue[field])}</Badge>
        </>
      ),
      to: queueUrl(queue, { tab: state }),
      current: state === shown?.state,
    })),
    ...FEATURE_TABS.filter((each) => each === feature || each.isOffered(queue)).map(
      ({ name, label, total }) => ({
        label: (
          <>
            {label} {total && <Badge>{isUnreachable(queue) ? UNKNOWN : count(total(queue))}</Badge>}
          </>
        ),
        to: queueUrl(queue, { tab: name }),
        current: name === tab,
      }),
    ),
    ...queue.dead_letter_queues
      .filter((name) => name !== queue.name)
      .map((name) => ({
        label: `Dead letters in ${name} →`,
        to: queueUrl({ vhost: queue.vhost, name }, { tab: 'ready' }),
        current: false,
      })),
  ];
  return (
    <>
      <Tabs label="Views of the queue" tabs={tabs} />
      {shown?.state === 'ready' && queue.holds_dead_letters && <DeadLetters queue={queue} />}
      {shown?.state === 'ready' && isStream && <StreamTimeline stream={queue} />}
      {shown && <MessageBrowser queue={queue} state={shown.state} depth={queue[shown.field] ?? 0} />}
      {feature && <feature.View queue={queue} />}
      {!shown && !feature && <QueueSummary queue={queue} />}
    </>
  );
}
