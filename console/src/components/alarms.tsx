import type { ReactNode } from 'react';
import { useApi } from '../api/queries';
import type { Overview } from '../api/types';
import { Badge } from './layout';

/** The overview costs the broker a look at every queue. */
const REFRESH_MS = 15_000;

type Alarms = Pick<Overview, 'alarms' | 'alarms_elsewhere'>;

/** Whether an alarm refuses new messages: on the node that serves the console, or on a queue's `owner`. */
export function useIsBlocked(owner?: string): boolean {
  const { data } = useApi<Alarms>(
    'overview',
    { columns: 'alarms,alarms_elsewhere' },
    { refreshMs: REFRESH_MS },
  );
  return !!data && (data.alarms.length > 0 || data.alarms_elsewhere.some(({ node }) => node === owner));
}

/** It stands in for a button that would add a message. */
export function Blocked(): ReactNode {
  return <Badge tone="bad">an alarm blocks publishing</Badge>;
}
