import { type ReactNode, useEffect } from 'react';
import { useApi } from '../api/queries';
import { statusOf } from '../api/request';
import type { Paged } from '../api/types';
import { valueText } from '../format';
import { type Parameters, useView } from '../location';
import { Loaded } from './loaded';
import { Pager } from './pagers';
import { type Order, PAGE_SIZE, Table, type TableProps } from './table';
import { ViewInput } from './view-input';

/** How far the broker pages into a list that a queue keeps, such as that of its schedules. */
export const MAX_QUEUE_LIST_OFFSET = 10_000;

type Props<Row> = Omit<TableProps<Row>, 'rows' | 'sorting'> & {
  /** Starts the names of its parameters in the URL, on a page that has other lists or searches. */
  readonly id?: string;
  /** What the search box offers in words, and the fields that it looks in, such as `queue.name`. */
  readonly search?: { readonly by: string; readonly fields: readonly string[] };
  /** The order until the user chooses one. */
  readonly order?: Order;
  /** Controls beside the search box. */
  readonly children?: ReactNode;
};

interface ListView {
  readonly text: string;
  readonly search: NonNullable<Props<unknown>['search']>;
  readonly order: Order;
  readonly page: number;
  readonly parameter: (name: string) => string;
  readonly change: (changes: Parameters) => void;
}

function useListView({
  id,
  search = { by: 'name', fields: ['name'] },
  order = { by: search.fields[0]!, descending: false },
}: Pick<Props<unknown>, 'id' | 'search' | 'order'>): ListView {
  const { view, change } = useView();
  const parameter = (name: string): string => (id ? `${id}.${name}` : name);
  const by = view[parameter('sort')];
  return {
    text: view[parameter('search')] ?? '',
    search,
    order: by ? { by, descending: view[parameter('descending')] === 'true' } : order,
    page: Math.max(Math.floor(Number(view[parameter('page')])) || 1, 1),
    parameter,
    change: (changes) =>
      change(Object.fromEntries(Object.entries(changes).map(([name, value]) => [parameter(name), value]))),
  };
}

/** A list that the broker searches, sorts and pages, so that its length costs the browser nothing. */
export function Listing<Row>({
  path,
  filter,
  refreshMs,
  ...props
}: Props<Row> & { path: string; filter?: Parameters; refreshMs?: number; maxOffset?: number }): ReactNode {
  const list = useListView(props);
  const { text, search, order, page } = list;
  const query = useApi<Paged<Row>>(
    path,
    {
      page,
      page_size: PAGE_SIZE,
      ...(text && { search: text, search_in: search.fields.join() }),
      sort: order.by,
      sort_reverse: order.descending,
      ...filter,
    },
    { smooth: true, refreshMs },
  );
  const isPastTheEnd = page !== 1 && statusOf(query.error) === 400;
  useEffect(() => {
    if (isPastTheEnd) list.change({ page: undefined });
  });
  return (
    <>
      <Controls list={list} total={query.data?.total_count}>
        {props.children}
      </Controls>
      <Loaded query={query}>
        {({ items, filtered_count }) => <Rows {...props} list={list} rows={items} total={filtered_count} />}
      </Loaded>
    </>
  );
}

/** For a list that most brokers leave empty, and that a page then does not show. */
export function useHasRows(path: string): boolean {
  const query = useApi<Paged<unknown>>(path, { page: 1, page_size: 1 }, { refreshMs: 15_000 });
  return !!query.data?.total_count;
}

/** The same as `Listing`, for rows that the browser has already. */
export function LocalListing<Row>({ rows, ...props }: Props<Row> & { rows: readonly Row[] }): ReactNode {
  const list = useListView(props);
  const { text, search, order } = list;
  const matches = (row: Row): boolean =>
    search.fields.some((field) =>
      valueText(valueAt(row, field) ?? '')
        .toLowerCase()
        .includes(text.toLowerCase()),
    );
  const kept = rows.filter(matches).sort((left, right) => {
    const [one = '', other = ''] = [left, right].map((row) => valueAt(row, order.by) ?? '') as string[];
    return (+(one > other) - +(one < other)) * (order.descending ? -1 : 1);
  });
  const page = Math.min(list.page, Math.ceil(kept.length / PAGE_SIZE));
  const shown = kept.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  return (
    <>
      <Controls list={list} total={rows.length}>
        {props.children}
      </Controls>
      <Rows {...props} list={{ ...list, page }} rows={shown} total={kept.length} />
    </>
  );
}

const valueAt = (row: unknown, field: string): unknown =>
  field.split('.').reduce((value, name) => (value as Record<string, unknown> | undefined)?.[name], row);

function Controls({
  list: { text, search, parameter },
  total = Infinity,
  children,
}: {
  list: ListView;
  total: number | undefined;
  children: ReactNode;
}): ReactNode {
  if (total < 2 && !text && !children) return null;
  return (
    <div className="heading">
      <ViewInput
        parameter={parameter('search')}
        resets={parameter('page')}
        type="search"
        aria-label={`Search by ${search.by}`}
        placeholder={`Search by ${search.by}`}
      />
      {children}
    </div>
  );
}

function Rows<Row>({
  list: { text, search, order, page, change },
  total,
  maxOffset,
  ...table
}: Omit<TableProps<Row>, 'sorting'> & { list: ListView; total: number; maxOffset?: number }): ReactNode {
  const sortBy = ({ by, descending }: Order): void => change({ sort: by, descending, page: undefined });
  return (
    <>
      <Table
        {...table}
        empty={text ? `No ${search.by} contains “${text}”.` : table.empty}
        sorting={{ order, change: sortBy }}
      />
      <Pager page={page} total={total} maxOffset={maxOffset} turnTo={(next) => change({ page: next })} />
    </>
  );
}
