import {
  keepPreviousData,
  MutationCache,
  QueryClient,
  useQuery,
  type UseQueryOptions,
  type UseQueryResult,
} from '@tanstack/react-query';
import { type Parameters, withQuery } from '../location';
import { request } from './request';
import type { Allowed } from './types';

const REFRESH_MS = 3000;

export function createQueryClient(): QueryClient {
  const client: QueryClient = new QueryClient({
    // Polling is the retry, and a broker on this machine answers even when the browser is offline.
    defaultOptions: {
      queries: { retry: false, networkMode: 'always', refetchInterval: REFRESH_MS, gcTime: 30_000 },
      mutations: { networkMode: 'always' },
    },
    mutationCache: new MutationCache({ onSettled: () => void client.invalidateQueries() }),
  });
  return client;
}

export interface Reading {
  readonly enabled?: boolean;
  /** For what is costly for the broker to answer. */
  readonly refreshMs?: number | false;
  /** Shows the previous answer while the one for new parameters loads. */
  readonly smooth?: boolean;
}

/** Reads a path of the API, and keeps the answer fresh while the tab is visible. */
export function useApi<Answer>(
  path: string,
  parameters?: Parameters,
  reading?: Reading,
): UseQueryResult<Answer> {
  return useQuery(apiQuery<Answer>(path, parameters, reading));
}

export function apiQuery<Answer>(
  path: string,
  parameters?: Parameters,
  { enabled = true, refreshMs = REFRESH_MS, smooth = false }: Reading = {},
): UseQueryOptions<Answer> {
  const url = withQuery(path, parameters);
  return {
    queryKey: [url],
    queryFn: ({ signal }) => request<Answer>('GET', url, undefined, signal),
    enabled,
    refetchInterval: ({ state }) => (state.error ? REFRESH_MS : refreshMs),
    refetchOnWindowFocus: refreshMs !== false,
    placeholderData: smooth ? keepPreviousData : undefined,
  };
}

/** What the user may do with the queue or exchange at a path, for a page that has not loaded its details. */
export function useAllowed(path: string | undefined): Partial<Allowed> {
  const query = useApi<{ allowed: Allowed }>(path ?? '', { columns: 'allowed' }, { enabled: !!path });
  return query.data?.allowed ?? {};
}
