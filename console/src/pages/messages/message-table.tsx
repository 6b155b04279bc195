import type { ReactNode } from 'react';
import { Link } from 'react-router';
import type { Message, QueueDetails } from '../../api/types';
import { queueUrl } from '../../components/links';
import { RelativeTime } from '../../components/relative-time';
import { type Column, Table } from '../../components/table';
import { bytes, moment } from '../../format';
import { useView } from '../../location';
import { binaryOf } from './body-text';
import { MessageActions, nameOf } from './message-actions';
import { keyOf } from './message-dialog';
import type { FoundMessage } from './use-message-page';

interface Props {
  readonly queue: QueueDetails;
  readonly messages: readonly FoundMessage[];
  readonly showsState: boolean;
  readonly empty: string;
}

export function MessageTable({ queue, messages, showsState, empty }: Props): ReactNode {
  const { view } = useView();
  const isHere = (message: FoundMessage): boolean => message.queue === queue.name;
  const urlOf = (message: FoundMessage): string =>
    isHere(message)
      ? queueUrl(queue, { ...view, message: message.id, state: message.state })
      : queueUrl({ vhost: queue.vhost, name: message.queue }, { tab: 'ready', message: message.id });
  const columns: Array<Column<FoundMessage>> = [
    {
      title: 'Message',
      kind: 'name',
      cell: (message) => (
        <>
          {/* Opening and closing a message both replace the step in the history, so Back has no step that does nothing. */}
          <Link to={urlOf(message)} replace={isHere(message)}>
            {nameOf(message)}
          </Link>
          <small className="clamped">{keyOf(message)}</small>
        </>
      ),
    },
    {
      title: 'State',
      kind: 'name',
      hidden: !showsState && !messages.some(({ parked }) => parked),
      cell: (message) =>
        isHere(message) ? (message.parked ? 'parked' : message.state) : `dead letter in ${message.queue}`,
    },
    {
      title: 'Offset',
      kind: 'number',
      // A message without an id is named by its offset.
      hidden: !messages.some(({ offset, properties }) => offset !== undefined && properties.message_id),
      cell: ({ offset }) => offset,
    },
    { title: 'Body', kind: 'name', cell: preview },
    {
      title: 'Error',
      kind: 'name',
      hidden: messages.every(({ error }) => !error),
      cell: ({ error }) => error && <span className="clamped">{error}</span>,
    },
    {
      title: 'Arrived',
      kind: 'number',
      cell: ({ offset, enqueued_at: atMs }) =>
        offset === undefined ? <RelativeTime epochMs={atMs} /> : moment(atMs),
    },
    {
      title: 'Due',
      kind: 'number',
      hidden: messages.every((message) => message.due_at === null),
      cell: (message) => message.due_at !== null && <RelativeTime epochMs={message.due_at} />,
    },
    {
      title: 'Actions',
      kind: 'actions',
      hidden: !queue.allowed.read || messages.every(({ offset }) => offset !== undefined),
      cell: (message) => isHere(message) && <MessageActions queue={queue} message={message} />,
    },
  ];
  return (
    <Table
      label="Messages"
      columns={columns}
      rows={messages}
      identify={(message) => [message.queue, message.state, message.id]}
      empty={empty}
    />
  );
}

function preview(message: Message): ReactNode {
  const { payload, payload_bytes, truncated } = message;
  if (payload_bytes === 0) return <span className="muted">empty</span>;
  if (binaryOf(message)) return <span className="muted">binary, {bytes(payload_bytes)}</span>;
  return <code className="clamped">{truncated ? `${payload}…` : payload}</code>;
}
