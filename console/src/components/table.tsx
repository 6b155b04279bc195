import type { ReactNode } from 'react';
import { count } from '../format';
import { Empty } from './loaded';

export const PAGE_SIZE = 50;

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ReactNode;
  readonly kind?: 'name' | 'number' | 'actions';
  /** The API's name for the field, if the list can be sorted by it. */
  readonly sort?: string;
  readonly hidden?: boolean;
}

export interface Order {
  readonly by: string;
  readonly descending: boolean;
}

export interface TableProps<Row> {
  readonly label: string;
  readonly columns: ReadonlyArray<Column<Row>>;
  readonly rows: readonly Row[];
  readonly identify: (row: Row) => unknown;
  readonly empty: string;
  readonly sorting?: { readonly order: Order; readonly change: (order: Order) => void };
}

/** Draws every row. `Listing` and `LocalListing` add the search, the order and the pages. */
export function Table<Row>({ label, columns, rows, identify, empty, sorting }: TableProps<Row>): ReactNode {
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  const shown = columns.filter((column) => !column.hidden);
  return (
    <div className="scroller" role="group" aria-label={label} tabIndex={0}>
      <table aria-label={label}>
        <thead>
          <tr>
            {shown.map((column) => (
              <Heading key={column.title} column={column} sorting={sorting} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={JSON.stringify(identify(row))}>
              {shown.map(({ title, kind, cell }) => (
                <td key={title} className={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Heading<Row>({
  column: { title, kind, sort },
  sorting,
}: { column: Column<Row> } & Pick<TableProps<Row>, 'sorting'>): ReactNode {
  if (!sort || !sorting) {
    return <th className={kind}>{kind === 'actions' ? <span className="unseen">{title}</span> : title}</th>;
  }
  const { by, descending } = sorting.order;
  const direction = descending ? 'descending' : 'ascending';
  const next = { by: sort, descending: by === sort ? !descending : kind === 'number' };
  return (
    <th className={kind} aria-sort={by === sort ? direction : undefined}>
      <button onClick={() => sorting.change(next)}>{title}</button>
    </th>
  );
}

export function Quantity({
  value = 0,
  format = count,
}: {
  value?: number;
  format?: typeof count;
}): ReactNode {
  return <span className={value === 0 ? 'muted' : undefined}>{format(value)}</span>;
}
