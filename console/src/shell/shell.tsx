import { type ReactNode, useEffect, useRef } from 'react';
import { NavLink, Outlet, useLocation, useRouteError } from 'react-router';
import { request } from '../api/request';
import type { User } from '../api/types';
import { QuickAction } from '../components/action';
import { Dialogs } from '../components/dialogs';
import { Page } from '../components/layout';
import { Empty, Loaded, Problem } from '../components/loaded';
import { useView, withQuery } from '../location';
import { Brand, Login } from './login';
import { hasTag, type Tag, useLogin, UserContext } from './session';

const SECTIONS: ReadonlyArray<{ to: string; label: string; needs?: Tag }> = [
  { to: '/', label: 'Overview' },
  { to: '/queues', label: 'Queues' },
  { to: '/exchanges', label: 'Exchanges' },
  { to: '/topology', label: 'Topology' },
  { to: '/trace', label: 'Trace' },
  { to: '/connections', label: 'Connections' },
  { to: '/policies', label: 'Policies', needs: 'policymaker' },
  { to: '/admin', label: 'Admin', needs: 'administrator' },
];

export function Shell(): ReactNode {
  const login = useLogin();
  const outage = login.error && (
    <p className="notice bad lost" role="alert">
      <strong>The broker is out of reach.</strong> What you see may be out of date. Trying again…
    </p>
  );
  if (login.data) return <Frame user={login.data}>{outage}</Frame>;
  if (login.data === null) return <Login>{outage}</Login>;
  return (
    <main className="login">
      <title>NestMQ</title>
      <Loaded query={login}>{() => null}</Loaded>
    </main>
  );
}

function Frame({ user, children }: { user: User; children: ReactNode }): ReactNode {
  const { vhost, name } = useView().view;
  const { pathname } = useLocation();
  const main = useRef<HTMLElement>(null);
  // As a page load would: the link that had the focus may be gone.
  useEffect(() => {
    main.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [pathname, name]);
  const logOut = async (): Promise<string> => {
    await request('POST', 'logout');
    return 'Logged out.';
  };
  return (
    <UserContext value={user}>
      <div className="shell">
        <header className="sidebar">
          <button className="unseen" onClick={() => main.current!.focus()}>
            Skip to the content
          </button>
          <Brand />
          <nav aria-label="Sections">
            {SECTIONS.filter(({ needs }) => !needs || hasTag(user, needs)).map(({ to, label }) => (
              <NavLink key={to} to={withQuery(to, { vhost })}>
                {label}
              </NavLink>
            ))}
          </nav>
          <div className="row account">
            {user.name} <QuickAction label="Log out" perform={logOut} />
          </div>
        </header>
        <main ref={main} tabIndex={-1}>
          {children}
          <Dialogs key={`${pathname} ${name}`}>
            <Outlet />
          </Dialogs>
        </main>
      </div>
    </UserContext>
  );
}

export function NotFound(): ReactNode {
  return (
    <Page title="Not found">
      <Empty>The console has no such page.</Empty>
    </Page>
  );
}

export function Broken(): ReactNode {
  return (
    <Page title="This page failed">
      <Problem error={new Error(String(useRouteError()))} />
    </Page>
  );
}
