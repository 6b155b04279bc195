import type { ReactNode } from 'react';
import { Link } from 'react-router';
import type { Hold, Queue, QueueDetails } from '../../api/types';
import { queueUrl } from '../../components/links';
import { useView } from '../../location';

export const HOLDS: Record<Hold, { readonly label: string; readonly reason: string }> = {
  'rate-limit': { label: 'rate limit', reason: 'It delivers as fast as its rate limit allows.' },
  'max-active': {
    label: 'active limit',
    reason: 'Its consumers hold as many messages as its active limit allows.',
  },
  deferral: {
    label: 'deferral',
    reason: 'A consumer has deferred a message together with the whole queue, which waits until that is due.',
  },
  'key-rate-limit': {
    label: 'key rate limit',
    reason: 'Every fair key with ready messages has to wait, most often for the rate limit of each key.',
  },
  'key-max-active': {
    label: 'key active limit',
    reason: 'Every fair key with ready messages has to wait, most often for the active limit of each key.',
  },
  'key-deferral': {
    label: 'key deferral',
    reason:
      'Every fair key with ready messages has to wait, most often for a message that a consumer deferred.',
  },
};

/** A paused queue would deliver nothing without its limits either. */
export const holdOf = ({ held_by: hold, paused }: Queue): Hold | undefined => (paused ? undefined : hold);

/** It comes and goes, so it must not stand above rows with buttons. */
export function HoldNotice({ queue }: { queue: QueueDetails }): ReactNode {
  const { view } = useView();
  const [hold, { allowed, exclusive }] = [holdOf(queue), queue];
  if (!hold) return null;
  const [tab, label] = hold.endsWith('deferral') ? ['retrying', 'deferred messages'] : ['limits', 'limits'];
  return (
    <p className="notice plain">
      <strong>This queue is held back.</strong> {HOLDS[hold].reason}{' '}
      {allowed.look && !exclusive && view.tab !== tab && (
        <Link to={queueUrl(queue, { tab })}>Show its {label}</Link>
      )}
    </p>
  );
}
