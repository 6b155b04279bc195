import { useQueryClient } from '@tanstack/react-query';
import { type ReactNode, useEffect, useState } from 'react';
import { useApi } from '../../api/queries';
import { queuePath, request } from '../../api/request';
import type { Outcome, QueueDetails } from '../../api/types';
import { Action, QuickAction } from '../../components/action';
import { RelativeTime } from '../../components/relative-time';
import { type Report, useAnnounce } from '../../components/toasts';
import { count, plural } from '../../format';

const POLL_MS = 250;
/** A redrive that ends within so many polls is reported by its dialog, like any other action. */
const POLLS_IN_DIALOG = 4;

interface Redrive extends Outcome {
  id: string;
  state: 'running' | 'finished' | 'stopped' | 'failed';
  selection: { error?: string };
  scanned: number;
  total: number;
  ended_at: number | null;
  failure: string | null;
}

export const errorLabel = (error: string): string => error || '(no error given)';

const pathOf = (queue: QueueDetails): string => `${queuePath(queue)}/redrives`;
const isRunning = ({ state }: Redrive): boolean => state === 'running';
const wentWell = ({ state, done, skipped }: Redrive): boolean =>
  state === 'finished' && done > 0 && skipped === 0;

function outcomeOf({ state, done, skipped, failure }: Redrive): string {
  if (state === 'finished' && done + skipped === 0)
    return 'Nothing was redriven, as those dead letters are gone.';
  return [
    `Redrove ${plural(done, 'message')}.`,
    skipped > 0 && `${count(skipped)} stayed, as their queue is unknown, gone or full.`,
    state === 'stopped' && 'Then it was stopped.',
    state === 'failed' && `Then it failed: ${failure}`,
  ]
    .filter(Boolean)
    .join(' ');
}

interface StartProps {
  readonly queue: QueueDetails;
  readonly error?: string;
  readonly total: number;
  /** There may be more than were counted. */
  readonly isAtLeast?: boolean;
}

export function StartRedrive({ queue, error, total, isAtLeast }: StartProps): ReactNode {
  const perform = async (): Promise<Report> => {
    const { id } = await request<Redrive>('POST', pathOf(queue), { error });
    for (let polls = 0; polls < POLLS_IN_DIALOG; polls++) {
      const redrive = (await request<Redrive[]>('GET', pathOf(queue))).find((each) => each.id === id);
      if (redrive && !isRunning(redrive)) {
        if (redrive.done === 0) throw new Error(outcomeOf(redrive));
        return wentWell(redrive) ? outcomeOf(redrive) : { warning: outcomeOf(redrive) };
      }
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
    return 'The redrive has started. It goes on if you close this page.';
  };
  return (
    <Action
      label={error === undefined ? 'Redrive all' : 'Redrive'}
      title={`Redrive ${isAtLeast ? 'at least ' : ''}${plural(total, 'message')}?`}
      verb="Redrive"
      tone={error === undefined ? 'primary' : undefined}
      perform={perform}
    >
      {error !== undefined && (
        <p className="notice plain">
          <span className="clamped">{errorLabel(error)}</span>
        </p>
      )}
      <p>Each goes back once to the queue in which it failed, and starts its attempts over.</p>
    </Action>
  );
}

/** The redrives that run in the broker, whoever started them, and how the last one ended. */
export function Redrives({ queue }: { queue: QueueDetails }): ReactNode {
  const [client, announce] = [useQueryClient(), useAnnounce()];
  const [watched, watch] = useState<readonly Redrive[]>([]);
  const { data: all } = useApi<Redrive[]>(
    pathOf(queue),
    {},
    watched.length > 0 ? { refreshMs: POLL_MS } : {},
  );
  const running = all?.filter(isRunning) ?? [];
  useEffect(() => {
    const ended = watched.filter(({ id }) => !running.some((each) => each.id === id));
    if (ended.length === 0 && running.length === watched.length) return;
    watch(running);
    if (ended.length > 0) void client.invalidateQueries();
    if (ended.some(({ id }) => !all?.some((each) => each.id === id)))
      announce({
        warning:
          'A restart or a move of the queue ended a redrive. The remaining dead letters are still here.',
      });
  });
  const last = all
    ?.filter((each) => !isRunning(each))
    .sort((left, right) => right.ended_at! - left.ended_at!)[0];
  return (
    <>
      {running.map((redrive) => (
        <Running key={redrive.id} queue={queue} redrive={redrive} />
      ))}
      {last && (
        <p className={wentWell(last) ? 'muted' : 'notice warn'}>
          The last redrive, <RelativeTime epochMs={last.ended_at!} />: {outcomeOf(last)}
        </p>
      )}
    </>
  );
}

function Running({ queue, redrive }: { queue: QueueDetails; redrive: Redrive }): ReactNode {
  const { id, selection, done, scanned, total } = redrive;
  const stop = async (): Promise<Report> => {
    const stopped = await request<Redrive>('DELETE', `${pathOf(queue)}/${id}`);
    return isRunning(stopped)
      ? 'Stopped the redrive.'
      : { warning: `It had ended already. ${outcomeOf(stopped)}` };
  };
  return (
    <div className="notice plain heading">
      <label role="status">
        <progress value={scanned} max={total} />
        Redriving: {count(done)} sent back, {count(scanned)} of {count(total)} looked at.
        {selection.error !== undefined && <small className="clamped">{errorLabel(selection.error)}</small>}
      </label>
      {queue.allowed.read && <QuickAction label="Stop redrive" perform={stop} />}
    </div>
  );
}
