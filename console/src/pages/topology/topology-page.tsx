import { keepPreviousData, useQuery, type UseQueryResult } from '@tanstack/react-query';
import { type ReactNode, useMemo } from 'react';
import { useAllowed, useApi } from '../../api/queries';
import { exchangePath, inquire, path } from '../../api/request';
import type { Binding, Exchange, Queue, Route } from '../../api/types';
import { parseTable } from '../../components/fields';
import { Card, Page } from '../../components/layout';
import { QueueLink } from '../../components/links';
import { Empty, Loaded, Problem } from '../../components/loaded';
import { ViewInput } from '../../components/view-input';
import { InOneVhost, VhostPicker } from '../../components/vhost';
import { count, exchangeLabel, plural } from '../../format';
import { useView } from '../../location';
import { Publish } from '../exchanges/publish';
import {
  declaredEdges,
  drawable,
  edgeId,
  idOf,
  MAX_EDGES,
  reachableFrom,
  routeEdges,
  type Vertex,
} from './graph-model';
import { GraphView } from './graph-view';

const SELDOM = { refreshMs: 15_000 };
const MAX_NAMED_QUEUES = 10;
/** A larger graph may not fit on the screen, so its route is drawn above it. */
const MAX_EDGES_AROUND_ROUTE = 6;

export function TopologyPage(): ReactNode {
  return <InOneVhost>{(vhost) => <Topology key={vhost} vhost={vhost} />}</InOneVhost>;
}

function Topology({ vhost }: { vhost: string }): ReactNode {
  const { view, change } = useView();
  const exchanges = useApi<Exchange[]>(path`exchanges/${vhost}`, {}, SELDOM);
  const bindings = useApi<Binding[]>(path`bindings/${vhost}`, {}, SELDOM);
  const tried = useRoute(vhost);
  const route = view.exchange === undefined || tried.isError ? undefined : tried.data;
  const names = (exchanges.data ?? []).map(({ name }) => name);
  const chosen = exchanges.data?.find(({ name }) => name === view.exchange);
  const allowed = useAllowed(chosen && exchangePath(vhost, chosen.name));
  const publish = chosen && !chosen.internal && allowed.publish && (
    <Publish vhost={vhost} exchange={chosen.name} routingKey={view.key} headers={view.headers} />
  );
  return (
    <Page title="Topology" actions={<VhostPicker only={vhost} />}>
      <Card title="Try a route" actions={publish}>
        <div className="row fields">
          <label className="field">
            Exchange
            <select
              value={view.exchange === undefined ? -1 : names.indexOf(view.exchange)}
              onChange={({ target }) => change({ exchange: names[Number(target.value)] })}
            >
              <option value={-1}>Choose one…</option>
              {names.map((name, index) => (
                <option key={name} value={index}>
                  {exchangeLabel(name)}
                </option>
              ))}
            </select>
          </label>
          <label className="field">
            Routing key
            <ViewInput parameter="key" placeholder="such as order.placed" />
          </label>
          <label className="field">
            Headers, as JSON
            <ViewInput parameter="headers" placeholder='such as {"region": "eu"}' />
          </label>
        </div>
        <Problem error={tried.error} />
        {!tried.error && <Verdict route={route} />}
      </Card>
      <div className="card">
        <Loaded query={exchanges}>
          {(all) => (
            <Loaded query={bindings}>
              {(bound) => <Picture vhost={vhost} exchanges={all} bindings={bound} route={route} />}
            </Loaded>
          )}
        </Loaded>
      </div>
    </Page>
  );
}

function useRoute(vhost: string): UseQueryResult<Route> {
  const { exchange, key = '', headers = '' } = useView().view;
  return useQuery({
    queryKey: ['route', vhost, exchange, key, headers],
    queryFn: ({ signal }) =>
      inquire<Route>(
        `${exchangePath(vhost, exchange!)}/route`,
        { routing_key: key, headers: parseTable(headers, 'headers') },
        signal,
      ),
    enabled: exchange !== undefined,
    placeholderData: keepPreviousData,
  });
}

function Verdict({ route }: { route: Route | undefined }): ReactNode {
  if (!route)
    return (
      <p className="muted">
        Choose an exchange and type a key to see where a message would go. Nothing is sent.
      </p>
    );
  const { queues } = route;
  const names = queues.slice(0, MAX_NAMED_QUEUES).join(', ') + (queues.length > MAX_NAMED_QUEUES ? '…' : '');
  return (
    <p role="status" className={queues.length > 0 ? 'notice good' : 'notice warn'}>
      {queues.length > 0
        ? `It would reach ${plural(queues.length, 'queue')}: ${names}`
        : 'It would reach no queue.'}
    </p>
  );
}

interface PictureProps {
  readonly vhost: string;
  readonly exchanges: Exchange[];
  readonly bindings: Binding[];
  readonly route: Route | undefined;
}

function Picture({ vhost, exchanges, bindings, route }: PictureProps): ReactNode {
  const { exchange } = useView().view;
  const queues = useApi<Queue[]>(path`queues/${vhost}`, { columns: 'name,messages_ready' }, SELDOM).data;
  const captions = useMemo(
    () =>
      new Map([
        ...exchanges.map(({ name, type }) => [idOf({ kind: 'exchange', name }), `${type} exchange`] as const),
        ...(queues ?? []).map(
          ({ name, messages_ready }) =>
            [
              idOf({ kind: 'queue', name }),
              messages_ready === undefined ? 'queue, unreachable' : `queue, ${count(messages_ready)} ready`,
            ] as const,
        ),
      ]),
    [exchanges, queues],
  );
  const declared = useMemo(() => declaredEdges(exchanges, bindings), [exchanges, bindings]);
  const taken = route ? routeEdges(route) : [];
  const { edges, total } = drawable(
    exchange === undefined ? declared : reachableFrom(exchange, declared),
    taken,
  );
  const reached: Vertex[] = [
    ...(route?.exchanges ?? []).map((name) => ({ kind: 'exchange' as const, name })),
    ...(route?.queues ?? []).map((name) => ({ kind: 'queue' as const, name })),
  ];
  const loose: Vertex[] = exchange === undefined ? [] : [{ kind: 'exchange', name: exchange }];
  if (edges.length + loose.length === 0) return <Empty>There are no bindings in {vhost} yet.</Empty>;
  const lit = route && new Set([...taken.map(edgeId), ...reached.map(idOf)]);
  const isRouteApart = route !== undefined && total > MAX_EDGES_AROUND_ROUTE && total > taken.length;
  // A binding goes with its queue, so only an alternate exchange can be missing.
  const caption = (vertex: Vertex): string | undefined =>
    captions.get(idOf(vertex)) ?? (vertex.kind === 'queue' ? 'queue' : undefined);
  const picture = { vhost, loose, caption };
  const bound = new Set(declared.map(({ to }) => idOf(to)));
  const unbound = (queues ?? []).filter(({ name }) => !bound.has(idOf({ kind: 'queue', name })));
  return (
    <>
      {isRouteApart && (
        <>
          <GraphView {...picture} label="The route" edges={drawable([], taken).edges} lit={lit} />
          <h2>All links from {exchangeLabel(exchange ?? '')}</h2>
        </>
      )}
      {total > MAX_EDGES && (
        <p className="notice plain">
          This shows {MAX_EDGES} of {count(total)} links. Choose an exchange and a key to see a route among
          the rest.
        </p>
      )}
      <GraphView
        {...picture}
        label="Exchanges, bindings and queues"
        edges={edges}
        lit={isRouteApart ? undefined : lit}
      />
      {exchange === undefined && unbound.length > 0 && (
        <p className="row muted">
          Reached only through the default exchange:
          {unbound.slice(0, MAX_NAMED_QUEUES).map(({ name }) => (
            <QueueLink key={name} vhost={vhost} name={name} />
          ))}
          {unbound.length > MAX_NAMED_QUEUES && `and ${count(unbound.length - MAX_NAMED_QUEUES)} more`}
        </p>
      )}
    </>
  );
}
