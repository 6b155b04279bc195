import { useQueries, type UseQueryOptions } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { apiQuery, type Reading } from '../api/queries';
import type { Sample } from '../api/types';
import { count, rate } from '../format';
import { useView } from '../location';
import { Chart, type Line } from './chart';
import { Card } from './layout';
import { Empty, Loaded } from './loaded';

type Lines = ReadonlyArray<Line & { field: keyof Sample }>;

const RATES: Lines = [
  { label: 'Enqueued', field: 'publish_rate', color: '--blue' },
  { label: 'Delivered', field: 'deliver_rate', color: '--amber' },
  { label: 'Acked', field: 'ack_rate', color: '--green' },
  { label: 'Dead', field: 'dead_letter_rate', color: '--red' },
];
const DEPTHS: Lines = [
  { label: 'Ready', field: 'ready', color: '--blue' },
  { label: 'Unacked', field: 'unacked', color: '--amber' },
  { label: 'Delayed', field: 'delayed', color: '--violet' },
  { label: 'Retrying', field: 'retrying', color: '--red' },
];

/** Two answers may date the same sample a little differently. */
export const JITTER_MS = 1000;

/** The hour has a sample a minute, and the newest fine one keeps its end live. A young broker has only fine ones. */
function overTheHour(coarse: Sample[], fine: Sample[]): Sample[] {
  const newest = fine.at(-1);
  if (!newest || coarse.every(({ at }) => at >= fine[0]!.at - JITTER_MS)) return fine;
  return [...coarse.filter(({ at }) => at < newest.at - JITTER_MS), newest];
}

interface SamplesProps {
  readonly paths: readonly string[];
  /** Gets the samples of each path, and the times of the one that has most, in epoch seconds. */
  readonly children: (samples: Sample[][], seconds: number[]) => ReactNode;
}

/** Loads histories over the time span that the URL names. */
export function Samples({ paths, children }: SamplesProps): ReactNode {
  const isHour = useView().view.span !== '5m';
  const queriesFor = (age: number, reading?: Reading): Array<UseQueryOptions<{ samples: Sample[] }>> =>
    paths.map((path) => apiQuery(path, { age }, reading));
  const recent = useQueries({ queries: queriesFor(300) });
  const hour = useQueries({ queries: queriesFor(3600, { enabled: isHour, refreshMs: 30_000 }) });
  const draw = (): ReactNode => {
    const all = recent.map(({ data }, index) =>
      isHour ? overTheHour(hour[index]!.data?.samples ?? [], data!.samples) : data!.samples,
    );
    const longest = all.reduce((most, each) => (each.length > most.length ? each : most));
    if (longest.length < 2) return <Empty>The first samples take ten seconds.</Empty>;
    return children(
      all,
      longest.map(({ at }) => at / 1000),
    );
  };
  return <Loaded query={recent.find(({ data }) => !data) ?? recent[0]!}>{draw}</Loaded>;
}

/** The charts of the broker, a virtual host or a queue. */
export function History({ path }: { path: string }): ReactNode {
  const { view, change } = useView();
  const isHour = view.span !== '5m';
  const chart = (label: string, lines: Lines, format: typeof count): ReactNode => (
    <Samples paths={[path]}>
      {([samples], seconds) => {
        const values = lines.map(({ field }) => samples!.map((sample) => sample[field]));
        return <Chart label={label} lines={lines} format={format} data={[seconds, ...values]} />;
      }}
    </Samples>
  );
  const span = (
    <select
      className="compact"
      aria-label="Time span"
      value={isHour ? '1h' : '5m'}
      onChange={({ target }) => change({ span: target.value })}
    >
      <option value="1h">Last hour</option>
      <option value="5m">Last 5 minutes</option>
    </select>
  );
  return (
    <div className="columns">
      <Card title="Rates">{chart('Rates', RATES, rate)}</Card>
      <Card title="Depth" actions={span}>
        {chart('Depth', DEPTHS, count)}
      </Card>
    </div>
  );
}
