import type { ReactNode } from 'react';
import { useAllowed } from '../../api/queries';
import { path, queuePath, request } from '../../api/request';
import type { QueueDetails, SeekPreview, SeekResult } from '../../api/types';
import { Action } from '../../components/action';
import type { Answers } from '../../components/fields';
import { Preview, type Previewer, requireConsent } from '../../components/preview';
import { count, moment, plural } from '../../format';
import { PlaceFields, placeOf } from './place';

export function Seek({ group }: { group: QueueDetails }): ReactNode {
  const { vhost, name, follows, allowed, attention } = group;
  const onStream = useAllowed(queuePath({ vhost, name: follows! }));
  if (!allowed.read || !onStream.read || attention.includes('stream_unavailable')) return null;
  const preview: Previewer<SeekPreview> = {
    ask: (answers) => {
      const from = placeOf(answers);
      return from === undefined
        ? undefined
        : { url: path`previews/${vhost}/seek`, body: { queue: name, from } };
    },
    risks,
  };
  const seek = async (answers: Answers): Promise<string> => {
    await requireConsent(preview, answers);
    const { offset, discarded } = await request<SeekResult>('POST', `${queuePath(group)}/seek`, {
      from: placeOf(answers),
    });
    return `Moved ${name} to offset ${count(offset)}, and discarded ${plural(discarded, 'waiting message')}.`;
  };
  return (
    <Action label="Seek" title={`Move ${name} in ${follows}`} perform={seek}>
      <div className="row fields">
        <PlaceFields label="Move to" withEnds />
      </div>
      <Preview of={preview}>{outcome}</Preview>
    </Action>
  );
}

function outcome({ offset, stored_at: storedAt, discarded, replayed, skipped }: SeekPreview): ReactNode {
  return (
    <p>
      It would go on at offset <strong>{count(offset)}</strong>,{' '}
      {storedAt === null ? 'the end of the stream' : `stored at ${moment(storedAt)}`}.
      {discarded > 0 &&
        ` It would discard ${plural(discarded, 'waiting message')}, and copy anew from there.`}
      {replayed + skipped === 0
        ? ' Nothing is replayed or skipped.'
        : ' What consumers hold now stays with them.'}
    </p>
  );
}

function risks({ replayed, skipped, is_exact: isExact }: SeekPreview): string[] {
  const some = (messages: number): string => `${isExact ? '' : 'up to '}${plural(messages, 'message')}`;
  return [
    ...(replayed > 0 ? [`This replays ${some(replayed)}.`] : []),
    ...(skipped > 0 ? [`This skips ${some(skipped)}, which only a seek back would deliver.`] : []),
  ];
}
