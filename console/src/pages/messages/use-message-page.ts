import { useQuery, type UseQueryResult } from '@tanstack/react-query';
import { useRef, useState } from 'react';
import { inquire, isUnreachable, queuePath } from '../../api/request';
import type { Message, QueueDetails } from '../../api/types';
import { PAGE_SIZE } from '../../components/table';

const PREVIEW_BYTES = 160;
const RETRY_MS = 3000;

export interface FoundMessage extends Message {
  queue: string;
  parked?: true;
}

export interface SearchPage {
  items: FoundMessage[];
  scanned: number;
  total: number;
  cursor: string | null;
  unsearched_queues: string[];
}

interface MessagePage {
  readonly query: UseQueryResult<SearchPage>;
  /** What it has found so far, while it is searching on. */
  readonly progress: SearchPage | undefined;
  /** Ends the page at the next step, from where a later page can go on. */
  readonly stop: () => void;
}

/** Has the broker search, step by step, until it has a page of messages or reaches the end. */
export function useMessagePage(
  queue: QueueDetails,
  selection: object,
  cursor: string | undefined,
): MessagePage {
  const path = `${queuePath(queue)}/messages/search`;
  const key = JSON.stringify([path, selection, cursor]);
  const [progress, setProgress] = useState<{ key: string; page: SearchPage }>();
  const isStopped = useRef(false);
  const query = useQuery({
    queryKey: [key],
    queryFn: async ({ signal }) => {
      isStopped.current = false;
      setProgress(undefined);
      for (let page: SearchPage | undefined; ;) {
        const { items = [], scanned = 0, cursor: from = cursor } = page ?? {};
        const body = { ...selection, cursor: from, limit: PAGE_SIZE - items.length, truncate: PREVIEW_BYTES };
        const step = await inquire<SearchPage>(path, body, signal);
        page = { ...step, items: [...items, ...step.items], scanned: scanned + step.scanned };
        if (page.cursor === null || page.items.length >= PAGE_SIZE || isStopped.current) return page;
        setProgress({ key, page });
      }
    },
    // Rows must not move under a hand that is about to delete one.
    refetchInterval: ({ state }) => isUnreachable(state.error) && RETRY_MS,
    refetchOnWindowFocus: false,
  });
  return {
    query,
    progress: query.isFetching && progress?.key === key ? progress.page : undefined,
    stop: () => (isStopped.current = true),
  };
}
