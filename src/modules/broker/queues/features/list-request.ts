import { z } from 'zod';

/** What comes before a page has to be sorted too, so a list is paged only this far. */
export const MAX_LIST_OFFSET = 10_000;
export const MAX_SEARCH_LENGTH = 1024;

/** The fields of a request for a page of a list that a queue has in memory. */
export const LIST_REQUEST = {
  search: z.string().max(MAX_SEARCH_LENGTH).default(''),
  offset: z.int().min(0).max(MAX_LIST_OFFSET).default(0),
};

/** Says whether a name contains the text, in any case. */
export function nameSearch(text: string): (name: string) => boolean {
  const wanted = text.toLowerCase();
  return (name) => wanted === '' || name.toLowerCase().includes(wanted);
}

export function ascending<Value extends string | number>(left: Value, right: Value): number {
  return Number(left > right) - Number(left < right);
}
