import { path, queuePath } from '../../api/request';
import type { Resource } from '../../components/links';

export const END_STATES = ['completed', 'failed', 'cancelled'] as const;
export const JOB_STATES = ['delayed', 'ready', 'active', 'retrying', ...END_STATES] as const;
export type JobState = (typeof JOB_STATES)[number];

/** A list has only this much of each result. */
export const RESULT_CHARS = 160;

export interface Outcome {
  state: JobState;
  result?: unknown;
  /** It stands in for a result that is too long for a list. */
  result_start?: string;
  error?: string | null;
}

export interface Job extends Outcome {
  id: string;
  attempt: number;
  progress: unknown;
  enqueued_at: number;
  due_at: number | null;
  started_at: number | null;
  ended_at: number | null;
  children: { total: number; ended: number } | null;
}

export const jobPath = (queue: Resource, id: string): string => queuePath(queue) + path`/jobs/${id}`;

export const hasEnded = ({ state }: Outcome): boolean => END_STATES.some((end) => end === state);
