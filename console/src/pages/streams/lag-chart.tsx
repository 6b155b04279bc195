import { type ReactNode, useMemo } from 'react';
import { path } from '../../api/request';
import type { Sample } from '../../api/types';
import { Chart, type Line } from '../../components/chart';
import { JITTER_MS, Samples } from '../../components/history';
import { count } from '../../format';

const COLORS = ['--blue', '--amber', '--green', '--violet', '--red'];
export const MAX_LINES = COLORS.length;

/** A young group has no line before its first sample. */
const lagAt = (samples: Sample[], atMs: number): number | null =>
  samples.findLast(({ at }) => at <= atMs + JITTER_MS)?.lag ?? null;

export function LagChart({ vhost, groups }: { vhost: string; groups: readonly string[] }): ReactNode {
  // New lines rebuild the chart, so they are made only when the names change.
  const names = JSON.stringify(groups);
  const lines = useMemo(
    () => (JSON.parse(names) as string[]).map((label, index): Line => ({ label, color: COLORS[index]! })),
    [names],
  );
  return (
    <Samples paths={groups.map((name) => path`history/${vhost}/${name}`)}>
      {(all, seconds) => {
        const values = all.map((samples) => seconds.map((second) => lagAt(samples, 1000 * second)));
        return <Chart label="Lag" lines={lines} format={count} data={[seconds, ...values]} />;
      }}
    </Samples>
  );
}
