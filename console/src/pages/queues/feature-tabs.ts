import type { ComponentType } from 'react';
import type { QueueDetails } from '../../api/types';
import { Jobs } from '../jobs/jobs';
import { FairKeys } from '../limits/fair-keys';
import { Limits } from '../limits/limits';
import { Schedules } from '../schedules/schedules';

interface FeatureTab {
  /** Its name in the URL. */
  readonly name: string;
  readonly label: string;
  /** A tab that is open stays, even if its queue no longer has anything for it. */
  readonly isOffered: (queue: QueueDetails) => boolean;
  readonly total?: (queue: QueueDetails) => number;
  readonly View: ComponentType<{ queue: QueueDetails }>;
}

const counted = (total: (queue: QueueDetails) => number): Pick<FeatureTab, 'isOffered' | 'total'> => ({
  total,
  isOffered: (queue) => total(queue) > 0,
});

/** The tabs of a queue's page that follow those of its messages. */
export const FEATURE_TABS: readonly FeatureTab[] = [
  {
    name: 'jobs',
    label: 'Jobs',
    ...counted(({ jobs }) => Object.values(jobs ?? {}).reduce<number>((sum, each) => sum + Number(each), 0)),
    View: Jobs,
  },
  { name: 'schedules', label: 'Schedules', ...counted(({ schedules = 0 }) => schedules), View: Schedules },
  {
    name: 'keys',
    label: 'Fair keys',
    isOffered: (queue) => queue.fair_keys !== undefined,
    total: (queue) => queue.fair_keys ?? 0,
    View: FairKeys,
  },
  { name: 'limits', label: 'Limits', isOffered: ({ type }) => type !== 'stream', View: Limits },
];
