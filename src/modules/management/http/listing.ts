import { Readable } from 'node:stream';
import { StreamableFile } from '@nestjs/common';
import { z } from 'zod';
import { preconditionFailed } from '../../broker/broker-error.js';
import { BoundedPattern } from '../../broker/patterns/bounded-pattern.js';
import { flag, whole } from '../input.js';
import { forEachInSlices, sortInSlices, textInSlices } from '../../../common/slices.js';
import type { View } from '../views/fields.js';
import { NamedRefusal } from './api-error.js';

const MAX_PAGE_SIZE = 500;

export const COLUMNS = z.object({ columns: z.string().max(4096).optional() });

/** Forms send an unticked box as an empty value. */
const SWITCH = z.preprocess((value) => value || undefined, flag.default(false));

export const LIST = COLUMNS.extend({
  page: whole(1).optional(),
  page_size: whole(Number.MIN_SAFE_INTEGER).default(100),
  name: z.string().optional(),
  use_regex: SWITCH,
  search: z.string().optional(),
  search_in: z.string().max(1024).default('name'),
  sort: z.string().max(255).optional(),
  sort_reverse: SWITCH,
});
export type ListQuery = z.output<typeof LIST>;

interface ListOptions<Item> {
  readonly keep?: (view: View) => boolean;
  /** Adds what is too large to hold for every item, just before a view is written. */
  readonly expand?: (view: View, item: Item) => View;
}

/** Filters, sorts and pages as RabbitMQ does. However long the list, traffic goes on meanwhile. */
export async function listing<Item>(
  items: readonly Item[],
  query: ListQuery,
  describe: (item: Item) => View | Promise<View>,
  { keep = () => true, expand = (view) => view }: ListOptions<Item> = {},
): Promise<StreamableFile> {
  const { page, page_size: size } = query;
  if (page !== undefined && (size < 1 || size > MAX_PAGE_SIZE))
    throw preconditionFailed(`page_size: expected 1 to ${MAX_PAGE_SIZE}`);
  const filters = [nameFilter(query), searchFilter(query), keep];
  const sortPaths = [...(query.sort ? [query.sort] : []), 'vhost', 'name'].map((path) => path.split('.'));
  const kept: Array<{ item: Item; view: View; keys: unknown[] }> = [];
  await forEachInSlices(items, async (item) => {
    const view = await describe(item);
    if (filters.every((matches) => matches(view)))
      kept.push({ item, view, keys: sortPaths.map((path) => valueAt(view, path)) });
  });
  const rows = await sortInSlices(kept, (left, right) => compare(left.keys, right.keys));
  if (query.sort_reverse) rows.reverse();

  const pageCount = Math.ceil(rows.length / size);
  if (page !== undefined && page > Math.max(pageCount, 1)) {
    throw new NamedRefusal(
      'page_out_of_range',
      `Page out of range, page: ${page} page size: ${size}, len: ${rows.length}`,
    );
  }
  const shown = page === undefined ? rows : rows.slice((page - 1) * size, page * size);
  const counts = {
    page,
    page_size: size,
    page_count: pageCount,
    item_count: shown.length,
    filtered_count: rows.length,
    total_count: items.length,
  };
  async function* json(): AsyncGenerator<string> {
    yield page === undefined ? '[' : `${JSON.stringify(counts).slice(0, -1)},"items":[`;
    yield* textInSlices(
      shown,
      ({ item, view }, index) =>
        (index > 0 ? ',' : '') + JSON.stringify(withColumns(expand(view, item), query)),
    );
    yield page === undefined ? ']' : ']}';
  }
  return streamed(json(), 'application/json');
}

/** For an answer with fields that may be long lists. */
export function streamedView(view: View): StreamableFile {
  async function* json(): AsyncGenerator<string> {
    const fields = Object.entries(view).filter(([, value]) => value !== undefined);
    yield '{';
    for (const [position, [name, value]] of fields.entries()) {
      const label = `${position > 0 ? ',' : ''}${JSON.stringify(name)}:`;
      if (Array.isArray(value)) {
        yield `${label}[`;
        yield* textInSlices(value, (item, index) => (index > 0 ? ',' : '') + JSON.stringify(item));
        yield ']';
      } else yield label + JSON.stringify(value);
    }
    yield '}';
  }
  return streamed(json(), 'application/json');
}

export function streamed(pieces: AsyncIterable<string>, type: string): StreamableFile {
  return new StreamableFile(Readable.from(pieces, { objectMode: false }), { type });
}

export function withColumns(view: View, { columns }: z.output<typeof COLUMNS>): View {
  return columns
    ? pick(
        view,
        columns.split(',').map((column) => column.split('.')),
      )
    : view;
}

function pick(view: View, paths: readonly string[][]): View {
  const entries = Object.entries(view).flatMap(([name, value]) => {
    const rests = paths.filter(([first]) => first === name).map((path) => path.slice(1));
    if (rests.some((rest) => rest.length === 0)) return [[name, value]];
    return rests.length > 0 && isView(value) ? [[name, pick(value, rests)]] : [];
  });
  return Object.fromEntries(entries) as View;
}

const isView = (value: unknown): value is View => typeof value === 'object' && value !== null;

function valueAt(view: View, path: readonly string[]): unknown {
  return path.reduce<unknown>(
    (value, name) => (isView(value) && Object.hasOwn(value, name) ? value[name] : undefined),
    view,
  );
}

/** What has no value to sort by comes first. */
function compare(left: readonly unknown[], right: readonly unknown[]): number {
  for (let index = 0; index < left.length; index++) {
    const [one, other] = [left[index] ?? undefined, right[index] ?? undefined] as Array<string | undefined>;
    if (one === other) continue;
    if (one === undefined || other === undefined) return one === undefined ? -1 : 1;
    if (one < other) return -1;
    if (one > other) return 1;
  }
  return 0;
}

function nameFilter({ name: wanted, use_regex: isPattern }: ListQuery): (view: View) => boolean {
  if (!wanted) return () => true;
  const pattern = isPattern ? BoundedPattern.checked(wanted, { ignoresCase: true }) : undefined;
  const matches = (text: unknown): boolean => {
    if (typeof text !== 'string') return false;
    const result = pattern?.matches(text) ?? text.toLowerCase().includes(wanted.toLowerCase());
    if (typeof result === 'boolean') return result;
    throw preconditionFailed(result.message);
  };
  return ({ name, user_provided_name: alias }) => matches(name) || matches(alias);
}

/** A field that is a list or a table is searched as its JSON. */
function searchFilter({ search, search_in: fields }: ListQuery): (view: View) => boolean {
  if (!search) return () => true;
  const wanted = search.toLowerCase();
  const paths = fields.split(',').map((field) => field.split('.'));
  return (view) =>
    paths.some((path) => {
      const value = valueAt(view, path) ?? '';
      return (typeof value === 'string' ? value : JSON.stringify(value)).toLowerCase().includes(wanted);
    });
}
