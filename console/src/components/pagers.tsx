import type { ReactNode } from 'react';
import { count } from '../format';
import { type Parameters, useView } from '../location';
import { PAGE_SIZE } from './table';

interface Props {
  readonly page: number;
  readonly total: number;
  /** How many rows the broker lets a page skip. */
  readonly maxOffset?: number;
  readonly turnTo: (page: number) => void;
}

export function Pager({ page, total, maxOffset = Infinity, turnTo }: Props): ReactNode {
  if (total <= PAGE_SIZE) return null;
  const last = Math.min(page * PAGE_SIZE, total);
  const isCutOff = last < total && last > maxOffset;
  return (
    <div className="row pager">
      <span className="muted">
        {count((page - 1) * PAGE_SIZE + 1)}–{count(last)} of {count(total)}
        {isCutOff && '. For the rest, search or reverse the order.'}
      </span>
      <button disabled={page === 1} onClick={() => turnTo(page - 1)}>
        Previous
      </button>
      <button disabled={last === total || isCutOff} onClick={() => turnTo(page + 1)}>
        Next
      </button>
    </div>
  );
}

interface LinkedProps {
  /** The parameter of the URL that says where the page starts. */
  readonly parameter: string;
  readonly next: string | number | null;
  /** Further parameters of the next page, which the first lacks. */
  readonly carried?: Parameters;
}

/** For a list whose pages the broker links, and does not number. The browser's Back gives the one before. */
export function LinkedPager({ parameter, next, carried }: LinkedProps): ReactNode {
  const { view, change } = useView();
  const isFirst = view[parameter] === undefined;
  if (isFirst && next === null) return null;
  const ofNext = { ...carried, [parameter]: next ?? undefined };
  const ofFirst = Object.fromEntries(Object.keys(ofNext).map((name) => [name, undefined]));
  return (
    <div className="row pager">
      <button disabled={isFirst} onClick={() => change(ofFirst, { remember: true })}>
        First
      </button>
      <button disabled={next === null} onClick={() => change(ofNext, { remember: true })}>
        Next
      </button>
    </div>
  );
}
