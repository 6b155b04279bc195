import type { RouteObject } from 'react-router';
import { AdminPage } from './pages/admin/admin-page';
import { Definitions } from './pages/admin/definitions';
import { Permissions } from './pages/admin/permissions';
import { PoliciesPage } from './pages/admin/policies-page';
import { ShovelsPage } from './pages/admin/shovels-page';
import { Users } from './pages/admin/users';
import { Vhosts } from './pages/admin/vhosts';
import { Channels } from './pages/clients/channels';
import { ClientsPage } from './pages/clients/clients-page';
import { ConnectionPage, Connections } from './pages/clients/connections';
import { Consumers } from './pages/clients/consumers';
import { ExchangePage } from './pages/exchanges/exchange-page';
import { ExchangesPage } from './pages/exchanges/exchanges-page';
import { OverviewPage } from './pages/overview/overview-page';
import { QueuePage } from './pages/queues/queue-page';
import { QueuesPage } from './pages/queues/queues-page';
import { TopologyPage } from './pages/topology/topology-page';
import { TracePage } from './pages/trace-page';
import { Broken, Named, NotFound, Shell } from './shell/shell';

const PAGES: RouteObject[] = [
  { index: true, Component: OverviewPage },
  { path: 'queues', Component: QueuesPage },
  {
    path: 'queues/queue',
    element: (
      <Named>
        <QueuePage />
      </Named>
    ),
  },
  { path: 'exchanges', Component: ExchangesPage },
  { path: 'exchanges/exchange', Component: ExchangePage },
  { path: 'topology', Component: TopologyPage },
  { path: 'trace', Component: TracePage },
  {
    path: 'connections',
    Component: ClientsPage,
    children: [
      { index: true, Component: Connections },
      { path: 'channels', Component: Channels },
      { path: 'consumers', Component: Consumers },
    ],
  },
  {
    path: 'connections/connection',
    element: (
      <Named>
        <ConnectionPage />
      </Named>
    ),
  },
  { path: 'policies', Component: PoliciesPage },
  { path: 'shovels', Component: ShovelsPage },
  {
    path: 'admin',
    Component: AdminPage,
    children: [
      { index: true, Component: Vhosts },
      { path: 'users', Component: Users },
      { path: 'permissions', Component: Permissions },
      { path: 'definitions', Component: Definitions },
    ],
  },
  { path: '*', Component: NotFound },
];

export const ROUTES: RouteObject[] = [
  { Component: Shell, children: [{ ErrorBoundary: Broken, children: PAGES }] },
];
