import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import { queuePath } from '../../api/request';
import type { QueueDetails, Timeline } from '../../api/types';
import { Answers } from '../../components/fields';
import { Card } from '../../components/layout';
import { queueUrl } from '../../components/links';
import { Loaded } from '../../components/loaded';
import { count, duration, moment, plural } from '../../format';
import { type Parameters, useView } from '../../location';
import { useCatchUp } from '../messages/use-catch-up';
import { PlaceFields, placeOf } from './place';

/** Each bar costs the broker a search. */
const REFRESH_MS = 30_000;

const startingAt = (from: string | undefined): Parameters => ({
  from,
  cursor: undefined,
  searched: undefined,
});
const isOffset = (from: string): boolean => /^\d+$/.test(from);

/** Chooses the place from which the messages below it are listed. */
export function StreamTimeline({ stream }: { stream: QueueDetails }): ReactNode {
  const { view, change } = useView();
  const query = useApi<Timeline>(`${queuePath(stream)}/timeline`, {}, { refreshMs: REFRESH_MS });
  useCatchUp(query, query.data?.intervals.length === 0 && stream.messages_ready! > 0);
  const start = (from: string | undefined): void => change(startingAt(from), { remember: true });
  return (
    <Card title="By time">
      <Loaded query={query}>
        {(timeline) => timeline.intervals.length > 0 && <Bars stream={stream} timeline={timeline} />}
      </Loaded>
      <form
        className="row fields place"
        onSubmit={(event) => {
          event.preventDefault();
          start(placeOf(new Answers(event.currentTarget)));
        }}
      >
        <PlaceFields label="List from" />
        <button>Show</button>
      </form>
      {view.from !== undefined && (
        <div className="notice plain heading">
          <span className="clamped">From {describe(view.from)} on</span>
          <button onClick={() => start(undefined)}>From the oldest</button>
        </div>
      )}
    </Card>
  );
}

function describe(from: string): string {
  if (isOffset(from)) return `offset ${count(Number(from))}`;
  return Number.isNaN(Date.parse(from)) ? from : moment(Date.parse(from));
}

function Bars({ stream, timeline }: { stream: QueueDetails; timeline: Timeline }): ReactNode {
  const { view } = useView();
  const { from = '' } = view;
  const { intervals, interval_ms: spanMs } = timeline;
  const most = Math.max(...intervals.map(({ messages }) => messages), 1);
  const chosen = intervals.find(({ at, offset, messages }) =>
    isOffset(from) ? Number(from) < offset + messages : Date.parse(from) < at + spanMs!,
  );
  return (
    <div>
      <p className="muted">
        A bar is {duration(spanMs!)}, and the highest has {plural(most, 'message')}. Choose one to list from
        there.
      </p>
      <nav className="bars" aria-label="Messages by time">
        {intervals.map((interval) => {
          const label = `${moment(interval.at)}: ${plural(interval.messages, 'message')}`;
          return (
            <Link
              key={interval.at}
              to={queueUrl(stream, { ...view, ...startingAt(new Date(interval.at).toISOString()) })}
              title={label}
              aria-label={label}
              aria-current={interval === chosen}
            >
              {interval.messages > 0 && <span style={{ height: `${(100 * interval.messages) / most}%` }} />}
            </Link>
          );
        })}
      </nav>
      <div className="heading">
        <small>Oldest: {moment(timeline.oldest_at!)}</small>
        <small>Newest: {moment(timeline.newest_at!)}</small>
      </div>
    </div>
  );
}
