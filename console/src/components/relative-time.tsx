import { type ReactNode, useEffect, useReducer } from 'react';
import { fromNow, moment } from '../format';

const REFRESH_MS = 1000;

/** It keeps its own time, since a row whose data stays the same is not drawn again. */
export function RelativeTime({ epochMs }: { epochMs: number }): ReactNode {
  const [, redraw] = useReducer((draws: number) => draws + 1, 0);
  useEffect(() => {
    const timer = setInterval(redraw, REFRESH_MS);
    return () => clearInterval(timer);
  }, []);
  return <span title={moment(epochMs)}>{fromNow(epochMs)}</span>;
}

export function DatedTime({ epochMs }: { epochMs: number }): ReactNode {
  return (
    <>
      {moment(epochMs)} (<RelativeTime epochMs={epochMs} />)
    </>
  );
}
