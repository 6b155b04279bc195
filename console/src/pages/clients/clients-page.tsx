import type { ReactNode } from 'react';
import { Outlet } from 'react-router';
import { Page, PathTabs } from '../../components/layout';
import { UnreachableClients } from '../../components/unreachable';
import { VhostPicker } from '../../components/vhost';

const TABS = {
  Connections: '/connections',
  Channels: '/connections/channels',
  Consumers: '/connections/consumers',
};

export function ClientsPage(): ReactNode {
  return (
    <Page title="Connections" actions={<VhostPicker />}>
      <PathTabs label="Clients" paths={TABS} />
      <UnreachableClients />
      <div className="card">
        <Outlet />
      </div>
    </Page>
  );
}
