import type { ReactNode } from 'react';
import { useSearchParams } from 'react-router';
import { useApi } from '../api/queries';
import { path, statusOf } from '../api/request';
import type { Vhost } from '../api/types';
import { useView } from '../location';
import { Choice } from './fields';
import { Empty, Loaded } from './loaded';
import type { Column } from './table';

type Need = keyof Vhost['allowed'];

/** The virtual hosts that the user sees, or only those in which they have a right. */
export function useVhostNames(right?: Need): string[] {
  const vhosts = useApi<Vhost[]>('vhosts').data ?? [];
  return vhosts.filter(({ allowed }) => !right || allowed[right]).map(({ name }) => name);
}

/** Whether the user has the right in the virtual host of the URL, or in any if that names none. */
export function useAllowedHere(right: Need): boolean {
  const { vhost } = useView().view;
  return useVhostNames(right).some((name) => name === (vhost ?? name));
}

/** The list may be seconds old, so a virtual host that it lacks is asked for by name. */
export function useIsVhostGone(vhost: string | undefined): boolean {
  const listed = useApi<Vhost[]>('vhosts').data;
  const isInDoubt = vhost !== undefined && listed?.every(({ name }) => name !== vhost) === true;
  const { error } = useApi(path`vhosts/${vhost ?? ''}`, {}, { enabled: isInDoubt });
  return isInDoubt && [403, 404].includes(statusOf(error) ?? 0);
}

/** `only` is for a page that cannot show all virtual hosts at once. */
export function VhostPicker({ only }: { only?: string }): ReactNode {
  const [parameters, setParameters] = useSearchParams();
  const names = useVhostNames();
  if (names.length < 2) return null;
  return (
    <select
      aria-label="Virtual host"
      value={only ?? parameters.get('vhost') ?? ''}
      onChange={({ target }) => setParameters(target.value ? { vhost: target.value } : {})}
    >
      {only === undefined && <option value="">All virtual hosts</option>}
      {names.map((name) => (
        <option key={name} value={name}>
          Virtual host {name}
        </option>
      ))}
    </select>
  );
}

/** The virtual host of the URL, or else the user's first. */
export function InOneVhost({ children }: { children: (vhost: string) => ReactNode }): ReactNode {
  const { vhost } = useView().view;
  return (
    <Loaded query={useApi<Vhost[]>('vhosts')}>
      {([first]) =>
        first ? children(vhost ?? first.name) : <Empty>You have access to no virtual host.</Empty>
      }
    </Loaded>
  );
}

export function VhostField({ needs }: { needs?: Need }): ReactNode {
  return (
    <Choice
      label="Virtual host"
      name="vhost"
      options={useVhostNames(needs)}
      defaultValue={useView().view.vhost}
      required
    />
  );
}

export function useVhostColumn(): Column<{ vhost: string }> {
  const hidden = useVhostNames().length < 2;
  return { title: 'Virtual host', sort: 'vhost', cell: ({ vhost }) => vhost, hidden };
}
