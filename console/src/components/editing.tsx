import { useQuery } from '@tanstack/react-query';
import { Fragment, type ReactNode } from 'react';
import { readVersioned, replace, statusOf } from '../api/request';
import type { Answers } from './fields';
import { Loaded } from './loaded';

const CHANGED = 412;

/** Fills a form with what the broker has at a path now, and notes its version for `saveEdit`. */
export function Editing<Thing>({
  path,
  children,
}: {
  path: string;
  children: (thing: Thing) => ReactNode;
}): ReactNode {
  // It is read again only after an attempt to save, so that no field changes under the user's hands.
  const query = useQuery({
    queryKey: ['editing', path],
    queryFn: () => readVersioned<Thing>(path),
    refetchInterval: false,
    refetchOnWindowFocus: false,
    refetchOnReconnect: false,
    gcTime: 0,
  });
  return (
    <Loaded query={query}>
      {({ thing, version }) => (
        <Fragment key={version}>
          <input type="hidden" name="version" value={version} />
          {children(thing)}
        </Fragment>
      )}
    </Loaded>
  );
}

/** The broker refuses this if someone else has changed the thing since the form was filled. */
export async function saveEdit(url: string, body: object, answers: Answers): Promise<void> {
  if (!answers.text('version')) throw new Error('Nothing was saved, as the form has not been loaded.');
  await replace(url, body, answers.text('version')).catch((error: unknown) => {
    if (statusOf(error) !== CHANGED) throw error;
    throw new Error('Nothing was saved: someone changed this meanwhile. The form now shows it as it is.');
  });
}
