import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../api/queries';
import { path, replace } from '../api/request';
import type { TraceEvent } from '../api/types';
import { Action, QuickAction } from '../components/action';
import { Badge, Card, Page, type Tone } from '../components/layout';
import { ExchangeLink, QueueLink } from '../components/links';
import { LocalListing } from '../components/listing';
import { Empty, Loaded } from '../components/loaded';
import { UnreachableNodes } from '../components/unreachable';
import { InOneVhost, VhostPicker } from '../components/vhost';
import { RelativeTime } from '../components/relative-time';
import { duration, moment } from '../format';
import { withQuery } from '../location';
import { useTag } from '../shell/session';
import { MessageSearch, useMessageSearch } from './messages/message-search';

const TONES: Partial<Record<string, Tone>> = {
  acked: 'good',
  redriven: 'good',
  delayed: 'warn',
  duplicate: 'warn',
  requeued: 'warn',
  retrying: 'warn',
  refused: 'bad',
  expired: 'bad',
  dropped: 'bad',
  deleted: 'bad',
  purged: 'bad',
  'queue-deleted': 'bad',
  'dead-lettered': 'bad',
};

export function TracePage(): ReactNode {
  return <InOneVhost>{(vhost) => <Trace vhost={vhost} />}</InOneVhost>;
}

export function TracingSwitch({ vhost, isOn }: { vhost: string; isOn: boolean }): ReactNode {
  const toggle = async (): Promise<string> => {
    await replace(path`vhosts/${vhost}`, { tracing: !isOn });
    return `Tracing is ${isOn ? 'off' : 'on'} in ${vhost}.`;
  };
  if (!useTag('administrator')) return null;
  if (!isOn) return <QuickAction label="Start tracing" perform={toggle} />;
  return (
    <Action label="Stop tracing" title={`Stop tracing in ${vhost}?`} tone="danger" perform={toggle}>
      <p>
        This erases <strong>every timeline</strong> that was recorded there. No message is affected.
      </p>
    </Action>
  );
}

function Trace({ vhost }: { vhost: string }): ReactNode {
  const search = useMessageSearch();
  const query = useApi<{ tracing: boolean; events: TraceEvent[]; unreachable_nodes?: string[] }>(
    path`vhosts/${vhost}/trace`,
    search,
    {
      refreshMs: search ? undefined : 15_000,
    },
  );
  const actions = (
    <>
      <VhostPicker only={vhost} />
      {query.data && <TracingSwitch vhost={vhost} isOn={query.data.tracing} />}
    </>
  );
  return (
    <Page title="Trace" actions={actions}>
      {query.data?.tracing === false && (
        <p className="notice warn">
          Tracing is off in {vhost}, so nothing is recorded. An administrator can start it.
        </p>
      )}
      <UnreachableNodes nodes={query.data?.unreachable_nodes} lacking="steps" />
      <Card title={search ? 'Timeline' : 'Recent messages'}>
        <MessageSearch />
        <Loaded query={query}>
          {({ events }) =>
            search ? <Timeline vhost={vhost} events={events} /> : <Recent vhost={vhost} events={events} />
          }
        </Loaded>
      </Card>
    </Page>
  );
}

interface Props {
  readonly vhost: string;
  readonly events: TraceEvent[];
}

function Recent({ vhost, events }: Props): ReactNode {
  const named = events.filter((event) => event.message_id ?? event.key);
  const lastSteps = new Map(named.map((event) => [event.message_id ?? event.key, event]));
  const link = (by: string, find: string | null): ReactNode =>
    find && <Link to={withQuery('/trace', { vhost, by, find })}>{find}</Link>;
  return (
    <LocalListing
      id="recent"
      search={{ by: 'id, key, step or queue', fields: ['message_id', 'key', 'step', 'queue'] }}
      order={{ by: 'at', descending: true }}
      label="Recent messages"
      columns={[
        {
          title: 'Message id',
          sort: 'message_id',
          kind: 'name',
          cell: (event) => link('id', event.message_id),
        },
        { title: 'Key', sort: 'key', kind: 'name', cell: ({ key }) => link('key', key) },
        { title: 'Last step', sort: 'step', cell: ({ step }) => <Badge tone={TONES[step]}>{step}</Badge> },
        {
          title: 'Queue',
          sort: 'queue',
          kind: 'name',
          cell: ({ queue }) => queue && <QueueLink vhost={vhost} name={queue} />,
        },
        { title: 'When', sort: 'at', kind: 'number', cell: ({ at }) => <RelativeTime epochMs={at} /> },
      ]}
      rows={[...lastSteps.values()]}
      identify={(event) => event.message_id ?? event.key}
      empty="No message with an id or a key has been recorded."
    />
  );
}

function Timeline({ vhost, events }: Props): ReactNode {
  const [first] = events;
  if (!first) return <Empty>Nothing is recorded for it. It may be older than the record.</Empty>;
  const hasSeveral = events.some((event) => event.message_id !== first.message_id);
  return (
    <>
      <p className="muted">From {moment(first.at)}</p>
      <ol className="timeline" aria-label="Steps">
        {events.map((event, index) => (
          <li key={index} className={TONES[event.step] ?? 'plain'}>
            <span className="muted" title={moment(event.at)}>
              +{duration(event.at - first.at)}
            </span>
            <div>
              <strong>{event.step}</strong> <Place vhost={vhost} event={event} />
              {hasSeveral && <small> · {event.message_id}</small>}
              {event.detail && <p className="muted">{event.detail}</p>}
            </div>
          </li>
        ))}
      </ol>
    </>
  );
}

function Place({ vhost, event }: { vhost: string; event: TraceEvent }): ReactNode {
  if (event.queue !== null)
    return (
      <>
        in <QueueLink vhost={vhost} name={event.queue} />
      </>
    );
  return (
    <>
      to <ExchangeLink vhost={vhost} name={event.exchange ?? ''} /> as <code>{event.routing_key}</code> by{' '}
      {event.user}
      {event.routed_to?.length === 0 && ', and reached no queue'}
    </>
  );
}
