import type { UseQueryResult } from '@tanstack/react-query';
import { useEffect } from 'react';

const PAUSE_MS = 500;

/** Asks again while an answer that is not polled disagrees with a count that is. A costly one waits longer. */
export function useCatchUp({ refetch, dataUpdatedAt }: UseQueryResult, isBehind: boolean, extraMs = 0): void {
  useEffect(() => {
    if (!isBehind) return undefined;
    const timer = setTimeout(() => void refetch({ cancelRefetch: false }), PAUSE_MS + extraMs);
    return () => clearTimeout(timer);
  }, [refetch, dataUpdatedAt, isBehind, extraMs]);
}
