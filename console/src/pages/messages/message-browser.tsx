import { useQueryClient } from '@tanstack/react-query';
import { type ReactNode, useEffect } from 'react';
import type { MessageState, QueueDetails } from '../../api/types';
import { Card } from '../../components/layout';
import { Loaded } from '../../components/loaded';
import { LinkedPager } from '../../components/pagers';
import { count, plural } from '../../format';
import { useView } from '../../location';
import { MessageDialog } from './message-dialog';
import { ALL_WAYS, MessageSearch, useMessageSearch } from './message-search';
import { MessageTable } from './message-table';
import { errorLabel } from './redrives';
import { useCatchUp } from './use-catch-up';
import { type SearchPage, useMessagePage } from './use-message-page';

const FIRST_PAGE = { cursor: undefined, searched: undefined };
/** A stream's messages go by their offsets. */
const STREAM_WAYS = ALL_WAYS.filter((way) => way !== 'number');

interface Props {
  readonly queue: QueueDetails;
  readonly state: MessageState;
  /** How many messages the queue has in that state. */
  readonly depth: number;
}

/** Lists the messages of one state, or those of all states that a search finds. */
export function MessageBrowser({ queue, state, depth }: Props): ReactNode {
  const { view, change } = useView();
  const { error, cursor } = view;
  const client = useQueryClient();
  const isStream = queue.type === 'stream';
  const from = isStream ? view.from : undefined;
  const ways = isStream ? STREAM_WAYS : ALL_WAYS;
  const search = useMessageSearch(ways);
  const { query, progress, stop } = useMessagePage(
    queue,
    { ...(search ?? { states: [state] }), error, from },
    cursor,
  );
  const searchedThrough = ({ scanned }: SearchPage): number => (Number(view.searched) || 0) + scanned;

  const isFiltered = search !== undefined || error !== undefined;
  const isBare = !isFiltered && from === undefined && query.data?.items.length === 0;
  useCatchUp(query, isBare && depth > 0);
  useEffect(() => {
    if (isBare && cursor !== undefined && !query.isFetching) change(FIRST_PAGE);
  });
  const emptiness = (page: SearchPage): string => {
    if (!isFiltered && from !== undefined) return 'The stream has no message from there on.';
    if (!isFiltered) return depth > 0 ? 'Reading the messages…' : `There are no ${state} messages.`;
    if (page.cursor !== null) return 'Nothing matches so far.';
    return cursor === undefined ? 'No message matches.' : 'No further message matches.';
  };
  const table = (page: SearchPage): ReactNode => (
    <MessageTable queue={queue} messages={page.items} showsState={!!search} empty={emptiness(page)} />
  );
  const shown = query.isError ? undefined : query.data;
  const isWholeList = !isFiltered && from === undefined && cursor === undefined && shown?.cursor === null;
  const isOutdated = isWholeList && !isBare && !query.isFetching && shown.items.length !== depth;
  return (
    <Card
      title={search ? 'Messages in all states' : 'Messages'}
      actions={<button onClick={() => void client.invalidateQueries()}>Refresh</button>}
    >
      <MessageSearch ways={ways} />
      {error !== undefined && (
        <div className="notice plain heading">
          <span className="clamped">Only: {errorLabel(error)}</span>
          <button onClick={() => change({ error: undefined, ...FIRST_PAGE })}>Show all</button>
        </div>
      )}
      {progress && !query.data ? table(progress) : <Loaded query={query}>{table}</Loaded>}
      {progress && <Searching searched={searchedThrough(progress)} total={progress.total} stop={stop} />}
      {!progress && shown && isFiltered && <Coverage page={shown} searched={searchedThrough(shown)} />}
      {isOutdated && (
        <p className="muted">
          The count has changed since this list was read. Press Refresh to read it again.
        </p>
      )}
      <LinkedPager
        parameter="cursor"
        next={shown?.cursor ?? null}
        carried={{ searched: shown && searchedThrough(shown) }}
      />
      {view.message && (
        <MessageDialog
          queue={queue}
          state={view.state ?? state}
          id={view.message}
          close={() => change({ message: undefined, state: undefined })}
        />
      )}
    </Card>
  );
}

function Searching({
  searched,
  total,
  stop,
}: {
  searched: number;
  total: number;
  stop: () => void;
}): ReactNode {
  const max = Math.max(searched, total);
  return (
    <div className="heading">
      <label role="status">
        <progress value={searched} max={max} />
        Searched {count(searched)} of {plural(max, 'message')}…
      </label>
      <button onClick={stop}>Stop</button>
    </div>
  );
}

/** Says what a search has not looked at, since finding nothing there means nothing. */
function Coverage({ page, searched }: { page: SearchPage; searched: number }): ReactNode {
  const { cursor, total, unsearched_queues: unsearched } = page;
  if (cursor === null && unsearched.length === 0) return null;
  return (
    <p className="muted">
      {cursor !== null &&
        `Searched ${count(searched)} of ${plural(Math.max(searched, total), 'message')}. Press Next to search on. `}
      {unsearched.length > 0 && `You may not read the dead letters in ${unsearched.join(', ')}.`}
    </p>
  );
}
