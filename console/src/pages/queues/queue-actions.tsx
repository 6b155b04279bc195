import type { ReactNode } from 'react';
import { useNavigate } from 'react-router';
import { queuePath, request } from '../../api/request';
import type { Depth, QueueDetails } from '../../api/types';
import { Action, QuickAction } from '../../components/action';
import { count, plural } from '../../format';
import { withQuery } from '../../location';
import { Publish } from '../exchanges/publish';
import { Seek } from '../streams/seek';
import { GroupsLeft } from '../streams/stream-summary';
import { isUnreachable } from './queue-columns';

const purgeable = (depth: Depth): number =>
  (depth.messages_ready ?? 0) + (depth.messages_delayed ?? 0) + (depth.messages_retrying ?? 0);

export const messagesIn = (depth: Depth): number => purgeable(depth) + (depth.messages_unacknowledged ?? 0);

const UNKNOWN_CONTENTS = (
  <p>
    The queue cannot be reached, so this deletes <strong>an unknown number of messages</strong> for good.
  </p>
);

export function QueueActions({ queue }: { queue: QueueDetails }): ReactNode {
  const navigate = useNavigate();
  const { vhost, name, paused, allowed, exclusive, type } = queue;
  const togglePause = async (): Promise<string> => {
    await request('POST', `${queuePath(queue)}/${paused ? 'resume' : 'pause'}`);
    return paused ? `${name} delivers again.` : `${name} still takes messages, and delivers none.`;
  };
  const purge = async (): Promise<string> => {
    await request('DELETE', `${queuePath(queue)}/contents`);
    return `Purged ${name}.`;
  };
  const remove = async (): Promise<string> => {
    await request('DELETE', queuePath(queue));
    await navigate(withQuery('/queues', { vhost }));
    return `Deleted the queue ${name}.`;
  };
  return (
    <>
      {allowed.publish && <Publish vhost={vhost} exchange="" routingKey={name} />}
      {allowed.configure && <QuickAction label={paused ? 'Resume' : 'Pause'} perform={togglePause} />}
      {queue.follows !== undefined && <Seek group={queue} />}
      {allowed.read && !exclusive && type !== 'stream' && (
        <Action label="Purge" title={`Purge ${name}?`} tone="danger" perform={purge}>
          {isUnreachable(queue) ? (
            UNKNOWN_CONTENTS
          ) : (
            <p>
              This deletes <strong>{plural(purgeable(queue), 'message')}</strong> for good:{' '}
              {count(queue.messages_ready)} ready, {count(queue.messages_delayed)} delayed and{' '}
              {count(queue.messages_retrying)} retrying. Those that consumers hold stay.
            </p>
          )}
          {!!queue.messages_lag && (
            <p>
              It also skips its lag of <strong>{plural(queue.messages_lag, 'message')}</strong>. The stream
              keeps them, so a seek can bring them back.
            </p>
          )}
        </Action>
      )}
      {allowed.configure && !exclusive && (
        <Action label="Delete queue" title={`Delete ${name}?`} tone="danger" perform={remove}>
          {isUnreachable(queue) ? (
            UNKNOWN_CONTENTS
          ) : (
            <p>
              This deletes the queue and its <strong>{plural(messagesIn(queue), 'message')}</strong> for good,
              and cancels {plural(queue.consumers ?? 0, 'consumer')}.
            </p>
          )}
          {type === 'stream' && <GroupsLeft stream={queue} />}
        </Action>
      )}
    </>
  );
}
