import type { ReactNode } from 'react';
import { Badge, type Tone } from '../../components/layout';
import { count, valueText } from '../../format';
import { hasEnded, type Job, type JobState, type Outcome, RESULT_CHARS } from './job';

const TONES: Partial<Record<JobState, Tone>> = { completed: 'good', retrying: 'warn', failed: 'bad' };

export function StateBadge({ state }: { state: JobState }): ReactNode {
  return <Badge tone={TONES[state]}>{state}</Badge>;
}

/** A bare number may count anything, so only a field `percent` is drawn as a bar. */
export function percentOf(job: Job): number | undefined {
  const percent = (job.progress as { percent?: unknown } | null)?.percent;
  return typeof percent === 'number' && percent >= 0 && percent <= 100 && !hasEnded(job)
    ? percent
    : undefined;
}

function Bar({ value, max, children }: { value: number; max: number; children: ReactNode }): ReactNode {
  return (
    <label>
      <progress value={value} max={max} />
      <small>{children}</small>
    </label>
  );
}

export function JobProgress({ job }: { job: Job }): ReactNode {
  const { progress, children, state } = job;
  const percent = percentOf(job);
  if (percent !== undefined) {
    return (
      <Bar value={percent} max={100}>
        {Math.floor(percent)}%
      </Bar>
    );
  }
  if (children && state === 'delayed') {
    return (
      <Bar value={children.ended} max={children.total}>
        {count(children.ended)} of {count(children.total)} children ended
      </Bar>
    );
  }
  return (
    progress !== null &&
    !hasEnded(job) && <code className="clamped">{valueText(progress).slice(0, RESULT_CHARS)}</code>
  );
}

export function OutcomeText({
  outcome: { error, result = null, result_start: start },
}: {
  outcome: Outcome;
}): ReactNode {
  if (error) return <span className="clamped">{error}</span>;
  if (start !== undefined) return <code className="clamped">{start}…</code>;
  return result !== null && <code className="clamped">{JSON.stringify(result)}</code>;
}
