import { type ReactNode, useEffect, useRef } from 'react';
import { Link, Navigate, NavLink, Outlet, useLocation, useRouteError } from 'react-router';
import { request, statusOf } from '../api/request';
import type { User } from '../api/types';
import { QuickAction } from '../components/action';
import { Dialogs } from '../components/dialogs';
import { Page } from '../components/layout';
import { Empty, Loaded } from '../components/loaded';
import { useIsVhostGone } from '../components/vhost';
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
  { to: '/shovels', label: 'Shovels', needs: 'monitoring' },
  { to: '/admin', label: 'Admin', needs: 'administrator' },
];

const FORBIDDEN = 403;

export function Shell(): ReactNode {
  const login = useLogin();
  const outage = login.error && (
    <p className="notice bad lost" role="alert">
      <strong>The broker is out of reach.</strong> What you see may be out of date. Trying again…
    </p>
  );
  if (statusOf(login.error) === FORBIDDEN) return <NoTag />;
  if (login.data) return <Frame user={login.data}>{outage}</Frame>;
  if (login.data === null) return <Login>{outage}</Login>;
  return (
    <main className="login">
      <title>NestMQ</title>
      <Loaded query={login}>{() => null}</Loaded>
    </main>
  );
}

function LogOut(): ReactNode {
  const logOut = async (): Promise<string> => {
    await request('POST', 'logout');
    return 'Logged out.';
  };
  return <QuickAction label="Log out" perform={logOut} />;
}

function NoTag(): ReactNode {
  return (
    <main className="login">
      <title>No access · NestMQ</title>
      <div className="card">
        <h1>
          <Brand />
        </h1>
        <p className="notice warn" role="alert">
          You no longer have a tag that lets you use the console. An administrator can give you one.
        </p>
        <LogOut />
      </div>
    </main>
  );
}

function Frame({ user, children }: { user: User; children: ReactNode }): ReactNode {
  const { vhost, name } = useView().view;
  const { pathname } = useLocation();
  const isGone = useIsVhostGone(vhost);
  const main = useRef<HTMLElement>(null);
  // As a page load would: the link that had the focus may be gone.
  useEffect(() => {
    main.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [pathname, name]);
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
              <NavLink key={to} to={withQuery(to, isGone ? {} : { vhost })}>
                {label}
              </NavLink>
            ))}
          </nav>
          <div className="row account">
            {user.name} <LogOut />
          </div>
        </header>
        <main ref={main} tabIndex={-1}>
          {children}
          <Dialogs key={`${pathname} ${name}`}>{isGone ? <NoVhost name={vhost!} /> : <Outlet />}</Dialogs>
        </main>
      </div>
    </UserContext>
  );
}

function NoVhost({ name }: { name: string }): ReactNode {
  return (
    <Page title="No such virtual host">
      <p className="notice warn" role="alert">
        The virtual host {name} does not exist, or you have no access to it.
      </p>
      <Link to="/queues">Show the queues of the others</Link>
    </Page>
  );
}

/** Shows a page that is about one thing, or the list above it if the URL names none. */
export function Named({ children }: { children: ReactNode }): ReactNode {
  const { vhost, name } = useView().view;
  const list = useLocation().pathname.replace(/\/[^/]+\/?$/, '');
  return name ? children : <Navigate to={withQuery(list, { vhost })} replace />;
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
      <p className="notice bad" role="alert">
        The console could not show this page. Reload it, or go on from another section.
      </p>
      <details className="muted">
        <summary>For a bug report</summary>
        {String(useRouteError())}
      </details>
    </Page>
  );
}
