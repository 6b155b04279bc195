import type { ReactNode } from 'react';
import { Link, useNavigate } from 'react-router';
import { useApi } from '../../api/queries';
import { exchangePath, request } from '../../api/request';
import type { Allowed, Exchange } from '../../api/types';
import { Action } from '../../components/action';
import { Card, Facts, FieldTable, Page } from '../../components/layout';
import { Loaded } from '../../components/loaded';
import { exchangeLabel, yesNo } from '../../format';
import { useView, withQuery } from '../../location';
import { AddBinding, Bindings } from './bindings';
import { Publish } from './publish';

export function ExchangePage(): ReactNode {
  const { vhost = '/', name = '' } = useView().view;
  const navigate = useNavigate();
  const path = exchangePath(vhost, name);
  const query = useApi<Exchange & { allowed: Allowed }>(path);
  const list = withQuery('/exchanges', { vhost });
  const remove = async (): Promise<string> => {
    await request('DELETE', path);
    await navigate(list);
    return `Deleted the exchange ${name}.`;
  };
  const isBuiltIn = name === '' || name.startsWith('amq.');
  const actions = query.isSuccess && (
    <>
      <Link className="button" to={withQuery('/topology', { vhost, exchange: name })}>
        Try a route
      </Link>
      {query.data.allowed.publish && !query.data.internal && <Publish vhost={vhost} exchange={name} />}
      {query.data.allowed.configure && !isBuiltIn && (
        <Action label="Delete exchange" title={`Delete ${name}?`} tone="danger" perform={remove}>
          <p>
            This deletes the exchange and its bindings, and publishing to it will fail. No queued message is
            affected.
          </p>
        </Action>
      )}
    </>
  );
  const above = (
    <>
      <Link to={list}>Exchanges</Link> · virtual host {vhost}
    </>
  );
  return (
    <Page key={path} title={exchangeLabel(name)} above={above} actions={actions}>
      <Loaded query={query}>
        {(exchange) => (
          <>
            <Card
              title="Routes to"
              actions={
                name &&
                !name.startsWith('amq.nestmq.') &&
                exchange.allowed.read && <AddBinding vhost={vhost} source={name} />
              }
            >
              <Bindings path={`${path}/bindings/source`} show="destination" />
            </Card>
            <div className="columns">
              <Card title="Receives from">
                <Bindings path={`${path}/bindings/destination`} show="source" />
              </Card>
              <Card title="Settings">
                <Facts
                  entries={[
                    ['Type', exchange.type],
                    ['Durable', yesNo(exchange.durable)],
                    ['Auto-delete', yesNo(exchange.auto_delete)],
                    ['Internal', yesNo(exchange.internal)],
                    ['Arguments', <FieldTable table={exchange.arguments} />],
                    ['Alternate exchange', exchange.alternate_exchange],
                    ['Policy', exchange.policy ?? 'none'],
                  ]}
                />
              </Card>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
